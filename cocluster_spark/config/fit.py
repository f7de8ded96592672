"""Settings of `fit`."""

from cocluster_spark.config.base import Section


class FitSettings(Section):
    """The [fit] section."""
