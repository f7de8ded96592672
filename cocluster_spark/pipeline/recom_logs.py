"""The types and relations that ingested logs hold: visitors, pages and, if any were searched, queries."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow, to_frame
from cocluster_spark.limits import MAX_OBJECTS
from cocluster_spark.logs.sessions import utc_date
from cocluster_spark.pipeline.recom_graph import Tables
from cocluster_spark.pipeline.window import LogWindow

TYPES = ("visitor", "page", "query")


def log_tables(logs: LogWindow, settings: FitSettings, content: Mapping[str, DataFrame]) -> Tables:
    """Only pages and queries that several visitors share take part, so none can name a person."""
    pages = _shared(logs.session_pages(), "page", settings)
    if not len(pages):
        raise InputError(
            f"There is nothing to cluster: no page has {settings.min_sessions} sessions from "
            f"{settings.min_visitors} visitors. Load more data, or lower --min-sessions and --min-visitors."
        )
    only, requests = {"page": pages}, _peoples_requests(logs)
    relations = {
        ("visitor", "page"): logs.page_views("visitor_id", settings.weight),
        ("page", "page"): _page_links(logs, requests, pages),
    }
    searches = requests.where(F.col("search").isNotNull())
    if len(queries := _shared(searches, "search", settings)):
        only["query"] = queries
        relations["visitor", "query"] = searches.select(
            F.col("visitor_id").alias("source"),
            F.col("search").alias("target"),
            F.lit(1.0).alias("weight"),
            F.xxhash64("time", "search").alias("salt"),
            F.col("visitor_id").alias("owner"),
        )
        relations["query", "page"] = _counted(_with_next_page(requests), "search", "next", queries, pages)
    return Tables(
        "visitor",
        relations,
        content,
        only,
        frozenset(only.keys() - content.keys()),
        settings.min_pages,
        settings.weight == "binary",
    )


def _peoples_requests(logs: LogWindow) -> DataFrame:
    """Page views in people's sessions, and searches there that redirected straight to their result."""
    # Joined by day, so that a visitor's views do not meet all of that visitor's sessions.
    days = F.explode(F.sequence("date", utc_date("end"))).alias("date")
    sessions = logs.sessions().where(~F.col("is_automated"))
    sessions = sessions.select("visitor_id", "session_id", "start", "end", days)
    is_view = F.col("kind") == "page"
    requests = logs.requests().where(is_view | ((F.col("kind") == "redirect") & F.col("search").isNotNull()))
    requests = requests.select("visitor_id", "date", "time", "page", "referrer_page", "search")
    return requests.join(sessions, ["visitor_id", "date"], "inner").where(
        F.col("time").between(F.col("start"), F.col("end"))
    )


def _shared(rows: DataFrame, column: str, settings: FitSettings) -> pa.Array:
    """The sorted values of `column` that enough sessions and visitors have."""
    by_visitor = rows.groupBy(column, "visitor_id").agg(F.size(F.collect_set("session_id")).alias("sessions"))
    totals = by_visitor.groupBy(column).agg(
        F.sum("sessions").alias("sessions"), F.count("*").alias("visitors")
    )
    enough = (F.col("sessions") >= settings.min_sessions) & (F.col("visitors") >= settings.min_visitors)
    values = to_arrow(totals.where(enough).select(column).limit(MAX_OBJECTS + 1))[column].combine_chunks()
    if len(values) > MAX_OBJECTS:
        raise InputError(f"More than {MAX_OBJECTS:,} {column} ids are past the limit. Raise --min-sessions.")
    return values.cast(pa.string()).sort()


def _page_links(logs: LogWindow, requests: DataFrame, pages: pa.Array) -> DataFrame:
    """From internal referrers or, in logs that have none, from consecutive views."""
    if not logs.requests().where("kind = 'page' AND referrer_page IS NOT NULL").isEmpty():
        steps = requests.select(F.col("referrer_page").alias("from"), F.col("page").alias("to"))
    else:
        path, count = F.col("pages"), F.size("pages") - 1
        pairs = F.arrays_zip(F.slice(path, 1, count).alias("from"), F.slice(path, 2, count).alias("to"))
        steps = logs.sessions().where(~F.col("is_automated") & (count > 0)).select(F.inline(pairs))
    return _counted(steps.where(F.col("from") != F.col("to")), "from", "to", pages, pages)


def _with_next_page(requests: DataFrame) -> DataFrame:
    """`next` is null where the next request is another search. Within a second, the search comes first."""
    is_plain = F.col("search").isNull()
    in_order = Window.partitionBy("session_id").orderBy("time", is_plain, "page", "search")
    return requests.withColumn("next", F.lead(F.when(is_plain, F.col("page"))).over(in_order))


def _counted(rows: DataFrame, source: str, target: str, sources: pa.Array, targets: pa.Array) -> DataFrame:
    """How often each pair of kept ids occurs, as a relation."""
    links = rows.select(F.col(source).alias("source"), F.col(target).alias("target"))
    for end, ids in ("source", sources), ("target", targets):
        links = links.join(F.broadcast(to_frame(rows.sparkSession, pa.table({end: ids}))), end, "left_semi")
    return links.groupBy("source", "target").agg(F.count("*").cast("double").alias("weight"))
