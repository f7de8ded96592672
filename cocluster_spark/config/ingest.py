"""Settings of `ingest`."""

from cocluster_spark.config.base import Section


class IngestSettings(Section):
    """The [ingest] section."""
