"""What each co-cluster's sessions did, from one pass over the logs' tables.

Spark only gathers each visitor's rows. The same counts in Spark SQL spend seconds on compiling their stages.
"""

import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.blocks.block import Block
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.frames import to_arrow
from cocluster_spark.logs.urls import EXTENSIONS
from cocluster_spark.models.fitted import RowModel
from cocluster_spark.pipeline.lineage import Row
from cocluster_spark.pipeline.profile_counts import COUNTS, TOTALS, commonest, count_by_visitor, total_by_item
from cocluster_spark.pipeline.results import Results
from cocluster_spark.pipeline.window import LogWindow, Span
from cocluster_spark.worker import map_batches

# Time is cut into the first of these units that gives at most MAX_PERIODS.
PERIODS = {"hour": 3_600, "day": 86_400, "week": 7 * 86_400}
MAX_PERIODS = 92
A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
# A browser asks for these by itself, so a visitor does not meet their errors.
EMBEDDED = [name for name, (_, what) in EXTENSIONS.items() if what in ("image", "style or script", "font")]
# Sessions and their links, which bounds a Python worker's memory.
ROWS_PER_TASK = 1_000_000
PLACED = pa.schema({"id": pa.string(), "cocluster": pa.int32()})


def profile_logs(
    logs: LogWindow, span: Span, settings: FitSettings, results: Results, common: pa.Array
) -> tuple[list[Row], Counter[tuple[str, str]]]:
    """Rows of `profiles`, and how many fitted sessions (or visitors) stepped between the `common` pages."""
    assert span.start and span.end
    seconds = (span.end - span.start).total_seconds()
    unit = next((name for name, length in PERIODS.items() if seconds <= MAX_PERIODS * length), "week")
    problem, size = results.problem, results.problem.blocks.size
    rows = _sessions(logs, results, settings.min_pages, PERIODS[unit]).unionByName(
        _requests(logs), allowMissingColumns=True
    )
    held = size.nonzeros[problem.column_type] + sum(problem.left_out.values()) + span.automated
    tasks = max(problem.blocks.tasks, math.ceil(held / ROWS_PER_TASK))
    count = partial(count_by_visitor, logs.loaded.settings.gap_minutes * 60)
    counts = map_batches(rows.repartition(tasks, "visitor_id"), count, COUNTS)
    step_unit = "count" if problem.row_type == "session" else "visitors"
    total = partial(total_by_item, settings.min_visitors, common.cast(pa.string()), step_unit)
    by_item = counts.repartition(tasks, "aspect", "item") if tasks > 1 else counts
    totals = to_arrow(map_batches(by_item, total, TOTALS))

    is_step_total = pc.field("steps").is_valid()
    steps = {(row["item"], row["detail"]): row["steps"] for row in totals.filter(is_step_total).to_pylist()}
    kept = commonest(totals.filter(~is_step_total))
    for row in kept:
        if row["aspect"] == "period":
            start = A_MONDAY + timedelta(seconds=int(row["item"]) * PERIODS[unit])
            row.update(item=start.isoformat(), detail=unit)
    lines = [{"aspect": "line", "item": name, "count": n} for name, n in vars(logs.loaded.lines).items()]
    return lines + kept, Counter(steps)


def _sessions(logs: LogWindow, results: Results, min_pages: int, period: int) -> DataFrame:
    """Every session, with its co-cluster or the reason why it has none. Times are in seconds."""
    row_type = results.problem.row_type
    placed = results.problem.blocks.emit(partial(_place, results.fitted.model, results.lineage.ids), PLACED)
    left_out = "'visitor_left_out'"
    if row_type == "session":
        left_out = f"IF(size(array_distinct(pages)) < {min_pages}, 'too_few_pages', 'only_rare_pages')"
    # Spark cannot tell how many rows the blocks hold, and might broadcast them through the driver.
    sessions = logs.sessions().join(
        placed.hint("shuffle_hash"), F.col("id") == F.col(f"{row_type}_id"), "left"
    )
    return sessions.selectExpr(
        "visitor_id",
        "unix_seconds(start) AS time",
        "unix_seconds(`end`) AS `end`",
        "views",
        "CASE WHEN is_automated THEN 'automated' WHEN cocluster IS NOT NULL THEN 'fitted' "
        f"WHEN id IS NOT NULL THEN 'unplaced' ELSE {left_out} END AS outcome",
        "IF(is_automated, NULL, cocluster) AS cocluster",
        "IF(is_automated OR cocluster IS NULL, NULL, pages) AS pages",
        "entry_page AS entry",
        "exit_page AS exit",
        "source",
        f"floor((unix_seconds(start) - {int(A_MONDAY.timestamp())}) / {period}) AS period",
    )


def _place(model: RowModel, ids: np.ndarray, block: Block) -> dict[str, Any]:
    scores = model.place(block).scores
    return {"id": block.ids, "cocluster": pa.array(ids[scores.argmax(axis=1)], mask=~scores.any(axis=1))}


def _requests(logs: LogWindow) -> DataFrame:
    """The number of requests of each kind, as `views`. Errors that a visitor can meet stay apart."""
    is_met = f"kind = 'error' AND (page IS NOT NULL OR path NOT RLIKE '(?i)[.]({'|'.join(EMBEDDED)})$')"
    kept = {
        "visitor_id": "visitor_id",
        "time": "unix_seconds(time)",
        "path": "coalesce(page, path)",
        "status": "status",
    }
    keys = (F.expr(f"IF({is_met}, {value}, NULL)").alias(name) for name, value in kept.items())
    return logs.requests().groupBy("kind", *keys).agg(F.count("*").alias("views"))
