"""Requests to sessions, and which sessions a load can have changed.

Every rule looks a bounded time around a session, so a load works out a few days again and no more.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs.urls import ROBOTS
from cocluster_spark.store.delta import text_literal

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

ENDLESS = 12 * HOUR
ROBOTS_MEMORY = DAY  # RFC 9309: a crawler should fetch robots.txt again after 24 hours.
NAME_DELAY = 6 * HOUR  # How long before its cookie or login a view can still belong to it.
RATE_VIEWS, RATE_SECONDS = 20, 2
MONITOR_VIEWS, MONITOR_SESSIONS = 60, 12
LONE_VIEW_SECONDS = 30
AUTOMATED_PAGES = 50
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


def find_sessions(requests: DataFrame, settings: IngestSettings) -> DataFrame:
    """The rows of `sessions`, with `visits`, from which `session_pages` makes its own."""
    gap = round(settings.gap_minutes * 60 * SECOND)
    has_own_ids = _unit(settings) == "session_id"
    rows = requests.withColumn("at", F.unix_micros("time"))
    if settings.has_named_visitors:
        rows = _adopt_first_views(rows, gap)
    views = _numbered_views(rows, _unit(settings), None if has_own_ids else gap)

    is_first = F.col("number") == 0
    visit = F.struct("number", "page", "dwell")
    sessions = views.groupBy(F.col(_unit(settings)).alias("unit"), "began").agg(
        F.max(F.when(is_first, F.col("visitor_id"))).alias("visitor_id"),
        F.max("at").alias("ended"),
        F.count("*").alias("views"),
        F.max(F.when(F.col("dwell").isNull(), F.col("page"))).alias("exit_page"),
        F.max(F.when(is_first, F.col("source"))).alias("source"),
        F.max("knows_robots").alias("knows_robots"),
        (F.min("page") == F.max("page")).alias("is_one_page"),
        F.coalesce(
            F.sum("dwell") / F.nullif(F.count("dwell"), F.lit(0)), F.lit(LONE_VIEW_SECONDS * SECOND)
        ).alias("mean_dwell"),
        F.sort_array(F.collect_list(F.when(F.col("number") < settings.max_session_views, visit))).alias(
            "visits"
        ),
    )
    sessions = sessions.withColumn("date", F.date_from_unix_date(F.floor(F.col("began") / DAY).cast("int")))
    sessions = sessions.withColumn("reason", _why_automated(settings))
    is_automated, pages = F.col("reason").isNotNull(), F.col("visits.page")
    return sessions.select(
        (F.col("unit") if has_own_ids else F.expr(f"concat(unit, '-', began div {SECOND})")).alias(
            "session_id"
        ),
        "visitor_id",
        F.timestamp_micros("began").alias("start"),
        F.timestamp_micros("ended").alias("end"),
        "views",
        pages[0].alias("entry_page"),
        "exit_page",
        is_automated.alias("is_automated"),
        "reason",
        "source",
        F.when(is_automated, F.slice(pages, 1, AUTOMATED_PAGES)).otherwise(pages).alias("pages"),
        "date",
        "visits",
        "mean_dwell",
    )


def session_pages(sessions: DataFrame) -> DataFrame:
    """An exit view has no duration of its own, and gets the mean of its session's other views."""
    keys = ["session_id", "visitor_id", "start", "date"]
    views = sessions.where(~F.col("is_automated")).select(*keys, "mean_dwell", F.inline("visits"))
    dwell = F.coalesce("dwell", F.round("mean_dwell").cast("long"))
    cells = views.repartition("date").groupBy(*keys, "page")
    return cells.agg(F.count("*").alias("hits"), (F.sum(dwell) / SECOND).alias("seconds"))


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


def _numbered_views(rows: DataFrame, unit: str, gap: int | None) -> DataFrame:
    """Page views, each with its session's start, its place in the session and the time until the next."""
    at, is_view = F.col("at"), F.col("kind") == "page"
    is_internal = F.col("referrer_page").isNotNull()
    rows = rows.where(is_view | (F.col("reason") == ROBOTS)).select(
        *(
            "session_id",
            "visitor_id",
            "at",
            "page",
            is_view.alias("is_view"),
            is_internal.alias("is_internal"),
        ),
        F.when(~is_internal, F.col("referrer")).alias("source"),
    )
    # Logs count in seconds. Ties are broken by content, so that the order of files and lines cannot matter.
    in_order = Window.partitionBy(unit).orderBy(
        "at", "is_view", "is_internal", "page", "source", "visitor_id"
    )
    so_far = in_order.rowsBetween(Window.unboundedPreceding, 0)
    robots_at = F.when(~F.col("is_view"), at)
    rows = rows.withColumn(
        "knows_robots",
        (at - F.max(robots_at).over(so_far) <= ROBOTS_MEMORY)
        | (F.lead(robots_at).over(in_order) - at <= (gap or 0)),
    ).where("is_view")

    def within_gap(pause: Column) -> Column:
        return pause if gap is None else F.when(pause <= gap, pause)

    until_next = within_gap(F.lead(at).over(in_order) - at)
    rows = rows.withColumns(
        {
            "opens": within_gap(at - F.lag(at).over(in_order)).isNull(),
            "dwell": F.when(until_next < SECOND, SECOND).otherwise(until_next),
            "row": F.row_number().over(in_order),
        }
    )
    began, first_row = (F.max(F.when(F.col("opens"), F.col(name))).over(so_far) for name in ("at", "row"))
    return rows.withColumns({"began": began, "number": F.col("row") - first_row})


def _why_automated(settings: IngestSettings) -> Column:
    views, length = F.col("views"), F.col("ended") - F.col("began")
    alike = Window.partitionBy("unit", "date", "is_one_page", "exit_page")
    is_monitor = F.col("is_one_page") & (
        (views >= MONITOR_VIEWS) | (F.count("*").over(alike) >= MONITOR_SESSIONS)
    )
    # A table's own sessions may rightly span days, and its times may be no finer than days.
    is_timed = F.lit(_unit(settings) == "visitor_id")
    return (
        F.when(F.col("knows_robots"), ROBOTS)
        .when(is_monitor, "monitor")
        .when(is_timed & (views >= RATE_VIEWS) & (length < views * RATE_SECONDS * SECOND), "rate")
        .when((views > settings.max_session_views) | (is_timed & (length > ENDLESS)), "endless")
    )


@dataclass(frozen=True)
class Scope:
    """SQL for the sessions to make again, and a test for the requests that decide them."""

    sessions: str
    requests: Column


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
    last_day = F.date_from_unix_date(F.floor(F.unix_micros("end") / DAY).cast("int"))
    strays = sessions.where(is_long & (F.col("date") <= max(remade)) & (last_day >= min(remade))).select(unit)
    if unit == "session_id":
        elsewhere = sessions.where(f"NOT ({_on(remade)})").select(unit)
        strays = strays.union(elsewhere.join(new.select(unit), unit, "left_semi"))
    ids = [row[0] for row in strays.distinct().limit(MAX_STRAYS + 1).collect()]
    if len(ids) > MAX_STRAYS:
        return None
    read = F.expr(_on(_around(remade, margin)))
    if not ids:
        return Scope(_on(remade), read)
    is_stray = F.col(unit).isin(ids)
    if settings.has_named_visitors:
        clients = requests.where(is_stray).select("client_id").distinct().collect()
        is_stray |= F.col("client_id").isin([row[0] for row in clients])
    listed = ", ".join(map(text_literal, ids))
    return Scope(f"{_on(remade)} OR {unit} IN ({listed})", read | is_stray)


def _around(dates: Collection[date], days: int) -> set[date]:
    return {day + timedelta(shift) for day in dates for shift in range(-days, days + 1)}


def _on(dates: Collection[date]) -> str:
    return "date IN ({})".format(", ".join(f"DATE'{day}'" for day in sorted(dates)))
