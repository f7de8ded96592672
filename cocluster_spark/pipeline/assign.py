"""`assign`: place sessions in an existing run's co-clusters, without a refit."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from cocluster_spark.blocks.block import Block, pattern
from cocluster_spark.blocks.packing import pack
from cocluster_spark.config.base import Window
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_frame
from cocluster_spark.models.fitted import RowModel
from cocluster_spark.pipeline.run import Run
from cocluster_spark.pipeline.saved import Saved
from cocluster_spark.pipeline.window import LogWindow
from cocluster_spark.progress import stage
from cocluster_spark.store.run_tables import ASSIGNMENTS

PLACED = pa.schema(
    {
        "id": pa.string(),
        "cocluster": pa.int32(),
        "label": pa.string(),
        "score": pa.float64(),
        "evidence_pages": pa.int32(),
    }
)
NO_KNOWN_PAGE = "no_known_page"


@dataclass(frozen=True)
class Assigned:
    """What one `assign` wrote: the UTC days it brought up to date, and their sessions by outcome."""

    run_id: str
    days: list[date]
    sessions: dict[str, int]


def place(run: Run, links: DataFrame) -> DataFrame:
    """One row for each source of a relation: id, cocluster, label, score, evidence_pages and reason."""
    if links.isEmpty():
        placed = to_frame(run.store.spark, PLACED.empty_table())
    else:
        saved, relation = Saved.read(run.store, run.run_id), run.record.column_type
        labels = {row["cocluster"]: row["label"] for row in run.overview()}
        binary = run.record.settings["weight"] == "binary"
        packed = pack({relation: links}, hold=lambda frame: frame)  # each block is read once
        blocks = packed.index({relation: saved.pages}, partial(_as_fitted, relation, saved.widths, binary))
        in_order = pa.array([labels[cocluster] for cocluster in saved.coclusters], pa.string())
        placed = blocks.emit(partial(_place, relation, saved.model, saved.coclusters, in_order), PLACED)
    return placed.withColumn("reason", F.when(F.col("cocluster").isNull(), NO_KNOWN_PAGE))


def _as_fitted(relation: str, widths: dict[str, int], binary: bool, block: Block) -> Block:
    empty = {name: sparse.csr_matrix((len(block), width), dtype=np.float32) for name, width in widths.items()}
    return replace(
        block, relations=empty | {relation: pattern(block[relation]) if binary else block[relation]}
    )


def _place(relation: str, model: RowModel, ids: np.ndarray, labels: pa.Array, block: Block) -> dict[str, Any]:
    scores, evidence = model.place(block).scores, block[relation].getnnz(axis=1)
    unplaced = ~scores.any(axis=1) | (evidence == 0)
    best = pa.array(scores.argmax(axis=1), mask=unplaced)
    return {
        "id": block.ids,
        "cocluster": pa.array(ids).take(best),
        "label": labels.take(best),
        "score": pa.array(scores.max(axis=1).astype(np.float64), mask=unplaced),
        "evidence_pages": evidence,
    }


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
        on_days = f"""date IN ({", ".join(f"DATE'{day}'" for day in days)})"""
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
    current = dict(map(tuple, sessions.groupBy("date").agg(_digest()).collect()))
    stored = {day: rest for day, *rest in assignments.groupBy("date").agg(_digest(), shown).collect()}
    first = window.since.date() if window.since else date.min
    last = (window.until - timedelta(microseconds=1)).date() if window.until else date.max

    def is_stale(day: date) -> bool:
        if day not in stored:
            return first <= day <= last
        digest, seen = stored[day]
        return digest != current.get(day) or (first <= day <= last and not set(map(tuple, seen)) <= labels)

    return sorted(filter(is_stale, current | stored))


def _digest() -> Column:
    return F.struct(F.count("*"), F.bit_xor(F.xxhash64("session_id", "start", "end", "views")))
