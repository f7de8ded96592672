"""The ingested logs within a time window, as of one finished load."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.store.delta import Store
from cocluster_spark.store.loads import Loaded, current
from cocluster_spark.store.log_tables import REQUESTS, SESSION_PAGES, SESSIONS


@dataclass(frozen=True)
class Span:
    """When a window's first session starts and its last one ends, and how many are automated."""

    start: datetime | None = None
    end: datetime | None = None
    automated: int = 0


@dataclass(frozen=True)
class LogWindow:
    """Sessions that start, and requests made, from `since` up to but not including `until`."""

    loaded: Loaded
    since: datetime | None
    until: datetime | None

    @classmethod
    def open(cls, store: Store, since: datetime | None, until: datetime | None) -> "LogWindow":
        loaded = current(store)
        if loaded is None:
            raise InputError(
                f"{store.location} holds no ingested logs. Run `cocluster ingest LOGS --out DEST` first, "
                "or give fit your own table with --relation session:page=FILE."
            )
        return cls(loaded, since, until)

    def span(self) -> Span:
        """Refuses a window without a person's session."""
        totals = F.min("start"), F.max("end"), F.count_if("is_automated"), F.count("*")
        start, end, automated, count = (
            column[0].as_py() for column in to_arrow(self.sessions().agg(*totals)).columns
        )
        if automated == count:
            found = f"all {count:,} sessions are automated" if count else "there is no page view by a person"
            remedy = (
                "Widen --since and --until." if self.since or self.until else "See `cocluster inspect LOGS`."
            )
            raise InputError(f"There is nothing to cluster: {found}. {remedy}")
        return Span(start, end, automated)

    def sessions(self) -> DataFrame:
        return self.within(self.loaded.read(SESSIONS), "start")

    def session_pages(self) -> DataFrame:
        return self.within(self.loaded.read(SESSION_PAGES), "start")

    def requests(self) -> DataFrame:
        return self.within(self.loaded.read(REQUESTS), "time")

    def within(self, frame: DataFrame, time: str) -> DataFrame:
        return frame.where(self.predicate(time))

    def predicate(self, time: str) -> str:
        """The window as SQL. The bounds on `date` let Delta skip other days' files."""
        bounds = ["true"]
        if self.since:
            bounds.append(
                f"date >= DATE'{self.since.date()}' AND {time} >= TIMESTAMP'{self.since.isoformat()}'"
            )
        if self.until:
            bounds.append(
                f"date <= DATE'{self.until.date()}' AND {time} < TIMESTAMP'{self.until.isoformat()}'"
            )
        return " AND ".join(bounds)

    def page_views(self, source: str, weight: str, where: str = "true") -> DataFrame:
        """Links to pages from `session_id` or `visitor_id`, ready for `pack`."""
        return (
            self.session_pages()
            .where(where)
            .select(
                F.col(source).alias("source"),
                F.col("page").alias("target"),
                F.col("seconds" if weight == "time" else "hits").alias("weight"),
                F.xxhash64("start", "page").alias("salt"),
                F.col("visitor_id").alias("owner"),
            )
        )
