"""`assign`: keep `assignments` at one row for each current session."""

from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cocluster_spark.config.base import Window
from cocluster_spark.errors import InputError
from cocluster_spark.pipeline.placing import NO_KNOWN_PAGE, place
from cocluster_spark.pipeline.run import Run
from cocluster_spark.pipeline.window import LogWindow
from cocluster_spark.progress import stage
from cocluster_spark.sql import on_dates
from cocluster_spark.store.run_tables import ASSIGNMENTS


@dataclass(frozen=True)
class Assigned:
    """What one `assign` wrote: the UTC days it brought up to date, and their sessions by outcome."""

    run_id: str
    days: list[date]
    sessions: dict[str, int]


def assign(run: Run, window: Window) -> Assigned:
    """Bring `assignments` to one row for each current session, in one commit that rewrites only stale days."""
    if run.record.failed_gate:
        raise InputError(
            f"Run {run.run_id} failed a quality gate: {run.record.failed_gate}. Name another with --run."
        )
    if run.record.column_type != "page":
        raise InputError(
            f"Run {run.run_id} clusters {run.record.row_type} by {run.record.column_type}, not by page, "
            "so it cannot place ingested sessions. Name another with --run."
        )
    store = run.store
    logs = LogWindow.open(store, None, None)
    days = _stale_days(run, logs.sessions(), store.read(ASSIGNMENTS), window)
    if not days:
        return Assigned(run.run_id, [], {})
    with stage("Assigning sessions"):
        on_days = on_dates(days)
        placed = place(run, logs.page_views("session_id", run.record.settings["weight"], on_days))
        sessions = logs.sessions().where(on_days).drop("reason")
        rows = sessions.join(placed.withColumnRenamed("id", "session_id"), "session_id", "left").withColumns(
            {
                "run_id": F.lit(run.run_id),
                "evidence_pages": F.coalesce("evidence_pages", F.lit(0)),
                "reason": F.when(F.col("is_automated"), "automated").when(
                    F.col("cocluster").isNull(), NO_KNOWN_PAGE
                ),
            }
        )
        store.replace(ASSIGNMENTS, rows, on_days)
        outcomes = store.read(ASSIGNMENTS).where(on_days).groupBy("reason").count().collect()
    return Assigned(run.run_id, days, {reason or "assigned": count for reason, count in outcomes})


def _stale_days(run: Run, sessions: DataFrame, assignments: DataFrame, window: Window) -> list[date]:
    """Days of the window that do not show this run's labels, and assigned days whose sessions have changed."""
    labels = {(run.run_id, row["cocluster"], row["label"]) for row in run.overview()} | {
        (run.run_id, None, None)
    }
    shown = F.collect_set(F.struct("run_id", "cocluster", "label"))
    current = dict(map(tuple, sessions.groupBy("date").agg(_digest("is_automated")).collect()))
    stored = {
        day: rest
        for day, *rest in assignments.groupBy("date").agg(_digest("reason <=> 'automated'"), shown).collect()
    }
    first = window.since.date() if window.since else date.min
    last = (window.until - timedelta(microseconds=1)).date() if window.until else date.max

    def is_stale(day: date) -> bool:
        if day not in stored:
            return first <= day <= last
        digest, seen = stored[day]
        return digest != current.get(day) or (first <= day <= last and not set(map(tuple, seen)) <= labels)

    return sorted(filter(is_stale, current | stored))


def _digest(is_automated: str) -> Column:
    return F.struct(
        F.count("*"), F.bit_xor(F.xxhash64("session_id", "start", "end", "views", F.expr(is_automated)))
    )
