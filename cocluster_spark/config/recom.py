"""Settings of ReCoM."""

from cocluster_spark.config.base import Section


class RecomSettings(Section):
    """The [fit.recom] section."""
