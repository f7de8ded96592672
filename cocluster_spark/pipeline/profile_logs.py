"""What each co-cluster's sessions did, counted from the logs in one Spark query."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.blocks.block import Block
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.frames import to_arrow
from cocluster_spark.logs.urls import EXTENSIONS
from cocluster_spark.models.fitted import RowModel
from cocluster_spark.pipeline.lineage import Row
from cocluster_spark.pipeline.results import Results
from cocluster_spark.pipeline.window import LogWindow, Span

# Of each aspect that names pages or hosts, a co-cluster keeps this many items.
KEPT_ITEMS = 10
NAMING_ASPECTS = ("entry", "exit", "step", "source", "error")
# Time is cut into the first of these units that gives at most MAX_PERIODS.
PERIODS = {"hour": 3_600, "day": 86_400, "week": 7 * 86_400}
MAX_PERIODS = 92
A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
# A browser asks for these by itself, so a visitor does not meet their errors.
EMBEDDED = [name for name, (_, what) in EXTENSIONS.items() if what in ("image", "style or script", "font")]
ADDRESS = r"^([0-9.]+|\[.*\])(:[0-9]+)?$"
PLACED = pa.schema({"id": pa.string(), "cocluster": pa.int32()})


def profile_logs(
    logs: LogWindow, span: Span, settings: FitSettings, results: Results, common: list[str]
) -> tuple[list[Row], Counter[tuple[str, str]]]:
    """Rows of `profiles`, and how many fitted sessions (or visitors) stepped between the `common` pages."""
    assert span.start and span.end
    seconds = (span.end - span.start).total_seconds()
    unit = next((name for name, length in PERIODS.items() if seconds <= MAX_PERIODS * length), "week")
    by_session = results.problem.row_type == "session"
    place = partial(_place, results.fitted.model, results.lineage.ids)
    placed = results.problem.blocks.emit(place, PLACED)
    requests, sessions = logs.requests(), logs.sessions()
    errors = _errors_met(requests, sessions, logs.loaded.settings.gap_minutes)
    visits = sessions.join(errors, "session_id", "left").join(
        placed, F.col("id") == F.col("session_id" if by_session else "visitor_id"), "left"
    )
    facts = _facts(visits, settings.min_pages if by_session else None, PERIODS[unit])
    counted = _count(facts, settings.min_visitors, common, "count" if by_session else "visitors")
    kinds = requests.groupBy(F.col("kind").alias("item")).count()
    kinds = kinds.withColumns({"aspect": F.lit("request"), "kept": F.lit(True)})
    found = to_arrow(counted.unionByName(kinds, allowMissingColumns=True)).to_pylist()

    steps = Counter({(row["item"], row["detail"]): row["steps"] for row in found if row["steps"]})
    rows = [row | {"steps": None} for row in found if row["kept"]]
    for row in rows:
        if row["aspect"] == "period":
            start = A_MONDAY + timedelta(seconds=int(row["item"]) * PERIODS[unit])
            row.update(item=start.isoformat(), detail=unit)
    lines = [{"aspect": "line", "item": name, "count": n} for name, n in vars(logs.loaded.lines).items()]
    return lines + rows, steps


def _place(model: RowModel, ids: np.ndarray, block: Block) -> dict[str, Any]:
    scores = model.place(block).scores
    return {"id": block.ids, "cocluster": pa.array(ids[scores.argmax(axis=1)], mask=~scores.any(axis=1))}


def _errors_met(requests: DataFrame, sessions: DataFrame, gap_minutes: float) -> DataFrame:
    """Each session's distinct errors: its visitor's, from its start until it would have timed out."""
    is_embedded = F.col("page").isNull() & F.col("path").rlike(rf"(?i)\.({'|'.join(EMBEDDED)})$")
    errors = requests.where((F.col("kind") == "error") & F.col("path").isNotNull() & ~is_embedded)
    errors = errors.selectExpr("visitor_id", "time", "coalesce(page, path) AS item", "status")
    people = sessions.where("NOT is_automated").select("session_id", "visitor_id", "start", "end")
    during = f"time >= start AND unix_seconds(time) - unix_seconds(`end`) < {gap_minutes * 60}"
    met = errors.join(people, "visitor_id", "inner").where(during)
    return met.groupBy("session_id").agg(F.expr(f"collect_set({_fact('error', 'item', 'status')}) AS errors"))


def _fact(aspect: str, item: str = "NULL", detail: str = "NULL") -> str:
    return f"named_struct('aspect', '{aspect}', 'item', string({item}), 'detail', string({detail}))"


def _facts(visits: DataFrame, min_pages: int | None, period: int) -> DataFrame:
    """A row for each thing that is true of a session. One in no co-cluster has only its outcome."""
    left_out = "'visitor_left_out'"
    if min_pages:
        left_out = f"IF(size(array_distinct(pages)) < {min_pages}, 'too_few_pages', 'only_rare_pages')"
    outcome = _fact(
        "outcome",
        "CASE WHEN is_automated THEN 'automated' WHEN cocluster IS NOT NULL THEN 'fitted' "
        f"WHEN id IS NOT NULL THEN 'unplaced' ELSE {left_out} END",
    )
    single = [
        outcome,
        _fact("entry", "entry_page"),
        _fact("exit", "exit_page"),
        _fact("period", f"floor((unix_seconds(start) - {int(A_MONDAY.timestamp())}) / {period})"),
        f"IF(source IS NULL, {_fact('no_source')}, {_fact('source', 'source')})",
    ]
    pairs = f"transform(slice(pages, 2, size(pages)), (page, i) -> {_fact('step', 'pages[i]', 'page')})"
    steps = f"array_distinct(filter({pairs}, step -> step.item != step.detail))"
    errors = f"IF(errors IS NULL, array(), concat(errors, array({_fact('any_error')})))"
    every = f"concat(array({', '.join(single)}), {steps}, {errors})"
    return visits.selectExpr(
        "IF(is_automated, NULL, cocluster) AS cocluster",
        "visitor_id",
        "views",
        f"inline(IF(is_automated OR cocluster IS NULL, array({outcome}), {every}))",
    )


def _count(facts: DataFrame, min_visitors: int, common: list[str], step_unit: str) -> DataFrame:
    """The counts worth keeping (`kept`), and one row with the total `steps` for each pair of common pages."""
    counts = facts.groupBy("cocluster", "aspect", "item", "detail").agg(
        F.count("*").alias("count"),
        F.count_distinct("visitor_id").alias("visitors"),
        F.sum("views").alias("views"),
    )
    names = F.col("aspect").isin(*NAMING_ASPECTS)
    is_address = (F.col("aspect") == "source") & F.col("item").rlike(ADDRESS)
    between_common = (F.col("aspect") == "step") & F.col("item").isin(common) & F.col("detail").isin(common)
    site = "OVER (PARTITION BY aspect, item, detail)"
    totals = counts.withColumns(
        {
            "site_count": F.expr(f"sum(count) {site}"),
            "steps": F.when(
                between_common & F.expr(f"cocluster = min(cocluster) {site}"),
                F.expr(f"sum({step_unit}) {site}"),
            ),
            "shown": ~names | ((F.col("visitors") >= min_visitors) & ~is_address),
        }
    ).where("shown OR steps IS NOT NULL")
    rank = "row_number() OVER (PARTITION BY cocluster, aspect ORDER BY shown DESC, count DESC, item, detail)"
    ranked = totals.withColumn("rank", F.when(names, F.expr(rank)))
    return ranked.withColumns(
        {
            "kept": F.expr(f"shown AND coalesce(rank, 0) <= {KEPT_ITEMS}"),
            "views": F.expr("IF(aspect = 'outcome', views, NULL)"),
        }
    ).where("kept OR steps IS NOT NULL")
