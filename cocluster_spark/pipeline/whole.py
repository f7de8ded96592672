"""`run`: ingest, fit and report in one go."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from pyspark.sql import SparkSession

from cocluster_spark.config import Settings
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.pipeline.ingest import LoadSummary, ingest
from cocluster_spark.pipeline.report import write_report
from cocluster_spark.pipeline.run import Run
from cocluster_spark.sources import Source


def ingest_fit_report(
    spark: SparkSession,
    logs: Source | Sequence[Source],
    dest: str | os.PathLike[str],
    settings: Settings,
    *,
    key: str | None = None,
    rebuild: bool = False,
    html: str | os.PathLike[str] | None = None,
    on_load: Callable[[LoadSummary], None] | None = None,
) -> tuple[LoadSummary, Run, Path]:
    """`on_load` hears of the load at once, since it stands even if the fit then fails."""
    load = ingest(spark, logs, dest, settings.ingest, key=key, rebuild=rebuild)
    if on_load:
        on_load(load)
    run = fit(spark, dest, settings.fit)
    return load, run, write_report(run, html)
