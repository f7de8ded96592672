"""Requests to sessions, and which sessions a load can have changed.

Every rule looks a bounded time around a session, so a load works out a few days again and no more.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns
from cocluster_spark.logs.packing import packed_row
from cocluster_spark.logs.times import SECOND
from cocluster_spark.logs.urls import ROBOTS
from cocluster_spark.logs.visits import DAY, ENDLESS, HOUR, Rules, sessions_of
from cocluster_spark.sql import on_dates
from cocluster_spark.store.erasures import digest
from cocluster_spark.worker import map_batches

NAME_DELAY = 6 * HOUR  # How long before its cookie or login a view can still belong to it.
VIEWS_PER_TASK = 500_000
MAX_STRAYS = 1000

# The columns of `requests` that are read here.
NEEDED = [
    "time",
    "visitor_id",
    "client_id",
    "session_id",
    "page",
    "referrer",
    "referrer_page",
    "kind",
    "reason",
    "date",
]


def is_visit(requests: pa.RecordBatch) -> np.ndarray:
    """Page views and fetches of robots.txt: all that sessions need, unless visitors have names."""
    is_view = columns.where(requests["kind"], lambda kinds: pc.equal(kinds, "page"))
    return is_view | columns.where(requests["reason"], lambda reasons: pc.equal(reasons, ROBOTS))


def find_sessions(
    requests: DataFrame, views: int, settings: IngestSettings, scope: "Scope | None" = None
) -> DataFrame:
    """Packed `sessions` and `session_pages` of `scope`. Each `value` counts its row's sessions by reason.

    `views` is about how many page views there are in `requests`.
    """
    unit, gap = _unit(settings), round(settings.gap_minutes * 60 * SECOND)
    rules = Rules(gap if unit == "visitor_id" else None, settings.max_session_views)
    dates, strays = (sorted(scope.dates), scope.strays) if scope else (None, [])

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        held = list(batches)
        tables = sessions_of(pa.Table.from_batches(held), rules) if held else ()
        if dates is not None:
            days, of_strays = pa.array(dates, pa.date32()), pa.array(strays, pa.string())
            tables = tuple(
                table.filter(pc.or_(pc.is_in(table["date"], days), pc.is_in(table[unit], of_strays)))
                for table in tables
            )
        for day in tables[0]["date"].unique() if tables else ():
            sessions, pages = (table.filter(pc.equal(table["date"], day)) for table in tables)
            row = packed_row(
                Counter(sessions["reason"].to_pylist()), sessions=[sessions], session_pages=[pages]
            )
            yield pa.record_batch([*row.columns, pa.array([day.as_py()])], [*row.schema.names, "date"])

    rows = requests.withColumn("at", F.unix_micros("time"))
    if settings.has_named_visitors:
        rows = _adopt_first_views(rows, gap)
    rows = rows.where(f"kind = 'page' OR reason = '{ROBOTS}'").selectExpr(
        *(f"{unit} AS unit", "visitor_id", "at", "page", "kind = 'page' AS is_view"),
        *("referrer_page IS NOT NULL AS is_internal", "if(referrer_page IS NULL, referrer, NULL) AS source"),
    )
    schema = "value binary, sessions array<binary>, session_pages array<binary>, date date"
    tasks = views // VIEWS_PER_TASK + 1
    packed = map_batches(rows.repartition(tasks, "unit"), task, schema)
    return packed.repartition("date") if tasks > 1 else packed  # One file a day, however many tasks.


def _unit(settings: IngestSettings) -> str:
    return "session_id" if settings.events and settings.events.session else "visitor_id"


def _adopt_first_views(rows: DataFrame, gap: int) -> DataFrame:
    """A request without a cookie belongs to the next cookie that its client shows without a pause."""
    is_named = F.col("visitor_id") != F.col("client_id")
    backwards = Window.partitionBy("client_id").orderBy(F.desc("at"), is_named.desc(), "visitor_id")
    so_far = backwards.rowsBetween(Window.unboundedPreceding, 0)
    is_last_of_run = F.lag("at").over(backwards) - F.col("at") > gap
    named = F.when(is_named, F.struct("at", "visitor_id"))
    rows = rows.where(
        F.col("kind").isin("page", "asset", "api", "redirect", "other") | (F.col("reason") == ROBOTS)
    )
    rows = rows.withColumn("pause", F.when(is_last_of_run, F.col("at")))
    rows = rows.withColumns({"named": F.last(named, True).over(so_far), "pause": F.min("pause").over(so_far)})
    is_near = F.col("named.at") <= F.least("pause", F.col("at") + NAME_DELAY)
    return rows.withColumn(
        "visitor_id", F.when(is_near, F.col("named.visitor_id")).otherwise(F.col("visitor_id"))
    )


@dataclass(frozen=True)
class Scope:
    """The sessions to make again: those that start on `dates`, and all that have one of `strays` as `unit`.

    `requests` selects the requests that decide them.
    """

    dates: set[date]
    unit: str
    strays: list[str]
    requests: Column

    @property
    def sessions(self) -> str:
        """As SQL. Delta's history keeps it long after a visitor is erased, so it names no id."""
        listed = ", ".join(f"'{digest(stray)}'" for stray in self.strays)
        return on_dates(self.dates) + (f" OR sha2({self.unit}, 256) IN ({listed})" if listed else "")


def scope_of(
    dates: Collection[date],
    new: DataFrame,
    requests: DataFrame,
    sessions: DataFrame,
    settings: IngestSettings,
) -> Scope | None:
    """What changes to the requests of `dates` can reach; None for everything.

    That is the sessions of the days around them, and all of any visitor with an endless session there.
    `new` are the added requests; `requests` and `sessions` are the tables as they were.
    """
    unit = _unit(settings)
    margin = math.ceil((ENDLESS + NAME_DELAY + settings.gap_minutes * 60 * SECOND) / DAY)
    remade = _around(dates, margin)
    is_long = F.unix_micros("end") - F.unix_micros("start") > ENDLESS
    strays = sessions.where(
        is_long & (F.col("date") <= max(remade)) & (utc_date("end") >= min(remade))
    ).select(unit)
    if unit == "session_id":
        elsewhere = sessions.where(f"NOT ({on_dates(remade)})").select(unit)
        strays = strays.union(elsewhere.join(new.select(unit), unit, "left_semi"))
    ids = [row[0] for row in strays.distinct().limit(MAX_STRAYS + 1).collect()]
    if len(ids) > MAX_STRAYS:
        return None
    read = F.expr(on_dates(_around(remade, margin)))
    if ids:
        read |= F.col(unit).isin(ids)
    if ids and settings.has_named_visitors:
        clients = requests.where(F.col(unit).isin(ids)).select("client_id").distinct().collect()
        read |= F.col("client_id").isin([row[0] for row in clients])
    return Scope(remade, unit, ids, read)


def utc_date(time: str) -> Column:
    """Whatever the session's time zone."""
    return F.date_from_unix_date(F.floor(F.unix_micros(time) / DAY).cast("int"))


def _around(dates: Collection[date], days: int) -> set[date]:
    return {day + timedelta(shift) for day in dates for shift in range(-days, days + 1)}
