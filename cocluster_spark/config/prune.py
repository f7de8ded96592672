"""Settings of `prune`."""

from pydantic import Field

from cocluster_spark.config.base import Section
from cocluster_spark.config.ingest import Names


class PruneSettings(Section):
    """The [prune] section. With none of the first three, no finished run and no visitor's row is removed."""

    keep_runs: int | None = Field(None, ge=1)
    keep_days: int | None = Field(None, ge=1, le=36_500)
    visitors: Names = ()
    # Younger files and unfinished runs may belong to a job that is still at work.
    grace_hours: int = Field(24, ge=0, le=24 * 30)
