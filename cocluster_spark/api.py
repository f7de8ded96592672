"""The Python API. Each function works on the caller's SparkSession, and never stops or reconfigures it.

Keyword settings are the keys of docs/settings.md, and override those of the TOML file `config`.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from cocluster_spark.config import Settings, load_settings
from cocluster_spark.config.base import Window
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.pipeline import assign as assigning
from cocluster_spark.pipeline import fit as fitting
from cocluster_spark.pipeline import ingest as ingesting
from cocluster_spark.pipeline import inspect as inspecting
from cocluster_spark.pipeline import prune as pruning
from cocluster_spark.pipeline.run import Run
from cocluster_spark.pipeline.standalone import hits, kmeans
from cocluster_spark.pipeline.whole import ingest_fit_report
from cocluster_spark.sources import Source
from cocluster_spark.synthetic.site import generate_site as generate

__all__ = [
    "Run",
    "assign",
    "fit",
    "generate",
    "hits",
    "ingest",
    "inspect",
    "kmeans",
    "load_run",
    "prune",
    "run",
]

Place = str | os.PathLike[str]


def run(
    spark: SparkSession,
    logs: Source | Sequence[Source],
    out: Place,
    *,
    ingest: Mapping[str, Any] | None = None,
    html: Place | None = None,
    key: str | None = None,
    rebuild: bool = False,
    config: Place | None = None,
    **settings: Any,
) -> Run:
    """Ingest `logs` into `out`, fit them and write the report. `settings` are the fit's, `ingest` the load's."""
    base = _load(config)
    chosen = Settings(ingest=base.ingest.updated(**ingest or {}), fit=_fit_settings(base, settings))
    return ingest_fit_report(spark, logs, out, chosen, key=key, rebuild=rebuild, html=html)[1]


def ingest(
    spark: SparkSession,
    logs: Source | Sequence[Source],
    out: Place,
    *,
    key: str | None = None,
    rebuild: bool = False,
    config: Place | None = None,
    **settings: Any,
) -> ingesting.LoadSummary:
    """Add the new lines of log files, or with `events={...}` a table of page views, to the tables in `out`."""
    return ingesting.ingest(
        spark, logs, out, _load(config).ingest.updated(**settings), key=key, rebuild=rebuild
    )


def inspect(
    spark: SparkSession, logs: Place | Sequence[Place], *, config: Place | None = None, **settings: Any
) -> inspecting.Inspection:
    """What `ingest` would make of a sample of the logs. Nothing is stored."""
    paths = [logs] if isinstance(logs, str | os.PathLike) else logs
    return inspecting.inspect(
        spark, [os.fspath(path) for path in paths], _load(config).ingest.updated(**settings)
    )


def fit(
    spark: SparkSession,
    out: Place,
    *,
    relations: Mapping[str, Source] | None = None,
    content: Mapping[str, Source] | None = None,
    labels: Mapping[str, Source] | None = None,
    config: Place | None = None,
    **settings: Any,
) -> Run:
    """Find co-clusters in the logs ingested into `out`, or in `relations` such as {"session:page": clicks}.

    A source is a DataFrame, a path or a table's name. `k` is a number, "auto" or, for ReCoM, a dict by type.
    """
    chosen = _fit_settings(_load(config), settings)
    return fitting.fit(spark, out, chosen, relations=relations, content=content, labels=labels)


def assign(
    spark: SparkSession,
    out: Place,
    run: Run | str | None = None,
    *,
    since: date | str | None = None,
    until: date | str | None = None,
) -> assigning.Assigned:
    """Bring the `assignments` table up to date. `Run.assign` places the sessions of any DataFrame instead."""
    window = Window().updated(since=since, until=until)
    run_id = run.run_id if isinstance(run, Run) else run
    return assigning.assign(Run.load(spark, out, run_id, to_build_on=True), window)


def load_run(spark: SparkSession, out: Place, run_id: str | None = None) -> Run:
    """The run with this id or, by default, the one with the newest data that failed no quality gate."""
    return Run.load(spark, out, run_id)


def prune(
    spark: SparkSession, out: Place, *, key: str | None = None, config: Place | None = None, **settings: Any
) -> pruning.Pruned:
    """Remove the leftovers of failed runs and what `keep_runs`, `keep_days` and `visitors` name; then vacuum."""
    return pruning.prune(spark, out, _load(config).prune.updated(**settings), key=key)


def _load(config: Place | None) -> Settings:
    return load_settings(None if config is None else Path(config))


def _fit_settings(base: Settings, settings: dict[str, Any]) -> FitSettings:
    if isinstance(settings.get("k"), Mapping):
        settings = settings | {"k": None, "k_by_type": settings["k"]}
    return base.fit.updated(**settings)
