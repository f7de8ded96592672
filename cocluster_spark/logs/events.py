"""A user's own table of page views, made into the same requests as log lines are."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import EventColumns, IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.logs import times
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.columns import plain
from cocluster_spark.logs.learning import learn
from cocluster_spark.logs.parse import Fields
from cocluster_spark.logs.requests import to_requests
from cocluster_spark.sql import quoted
from cocluster_spark.worker import map_batches

SAMPLE_ROWS = 200_000
ROLES = {"visitor": "client", "url": "target", "session": "session", "referrer": "referrer", "agent": "agent"}
YEAR_LAST = r"^\s*(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}"


@dataclass(frozen=True)
class Events:
    """`rows` has the text columns `time`, `client` and `target`, and perhaps others of ROLES."""

    rows: DataFrame
    time_format: str | None
    order: int

    @classmethod
    def of(cls, table: DataFrame, names: EventColumns) -> "Events":
        time, kind = _column(table, "time", names.time)
        others = {
            role: _text(*_column(table, setting, getattr(names, setting)))
            for setting, role in ROLES.items()
            if getattr(names, setting)
        }
        if kind == "timestamp":
            time = F.format_string("%016d", F.unix_micros(time))
        elif kind in {"double", "float"}:
            time = F.expr("try_cast({} AS decimal(25, 6))".format(quoted(_name(table, "time", names.time))))
        rows = table.select(
            _text(time, "string").alias("time"), *(text.alias(role) for role, text in others.items())
        )
        if kind != "string" or names.time_format:
            is_spelled = kind in {"string", "int", "bigint"}
            return cls(rows, names.time_format if is_spelled else None, times.UNKNOWN_ORDER)
        return cls(rows, None, _date_order(rows, names.time))

    def learn(self, settings: IngestSettings) -> IngestSettings:
        if settings.site_hosts is not None and settings.content_parameters is not None:
            return settings
        # Whole visitors, chosen by a hash, so that neither order nor partitioning decides.
        sample = to_arrow(self.rows.orderBy(F.xxhash64("client"), *self.rows.columns).limit(SAMPLE_ROWS))
        batches = sample.combine_chunks().to_batches()
        found = (_split(batch, settings, self.time_format, self.order)[0] for batch in batches)
        return learn((fields for fields in found if len(fields.time)), settings)

    def parse(self, schema: pa.Schema, settings: IngestSettings, hasher: Hasher) -> DataFrame:
        """Requests in the time window, and rejects, which have a `reason` and no `kind`."""
        time_format, order = self.time_format, self.order

        def parse(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                fields, rejects = _split(batch, settings, time_format, order)
                if len(fields.time):
                    requests = to_requests(fields, fields.text["client"], settings, hasher)
                    yield plain(requests, schema)
                if count := len(rejects["reason"]):
                    empty = {field.name: pa.nulls(count, field.type) for field in schema}
                    yield pa.RecordBatch.from_pydict(empty | rejects, schema)

        return map_batches(self.rows, parse, schema)


def not_among(rows: DataFrame, held: DataFrame) -> DataFrame:
    """Like `exceptAll`, but blind to what the lists of bots and browsers decide, which an upgrade can change."""
    keys = [name for name in rows.columns if name not in ("agent", "kind", "reason")]
    alike = Window.partitionBy(*keys, F.when(F.col("kind").isNull(), F.col("reason")))
    both = rows.withColumn("is_held", F.lit(False)).unionByName(held.withColumn("is_held", F.lit(True)))
    number = F.row_number().over(alike.orderBy(F.desc("is_held"), "agent", "kind", "reason"))
    # The held rows come first, and each cancels one of the others.
    is_new = number > 2 * F.count_if("is_held").over(alike)
    return both.withColumn("is_new", is_new).where("is_new").select(*rows.columns)


def _split(
    batch: pa.RecordBatch, settings: IngestSettings, time_format: str | None, order: int
) -> tuple[Fields, dict[str, pa.Array]]:
    """The usable rows of the window, and the reason and time of each unusable one."""
    text = {name: batch[name].cast(pa.string()) for name in batch.schema.names}
    time = times.parse_times(text.pop("time"), settings.timezone, time_format, order)
    reason = pc.if_else(time.is_null(), "bad_timestamp", pa.scalar(None, pa.string()))
    for role, why in {"client": "no_visitor", "target": "no_url", "session": "no_session"}.items():
        if role in text:
            reason = pc.coalesce(
                reason, pc.if_else(pc.equal(text[role], ""), why, pa.scalar(None, pa.string()))
            )
    is_inside = pa.repeat(True, len(batch))
    for bound, compare in ((settings.since, pc.greater_equal), (settings.until, pc.less)):
        if bound:
            is_inside = pc.and_(is_inside, compare(time, pa.scalar(bound, time.type)).fill_null(True))
    is_good = pc.and_(is_inside, reason.is_null())
    kept = {role: values.filter(is_good).dictionary_encode() for role, values in text.items()}
    is_bad = pc.and_(is_inside, reason.is_valid())
    return Fields(time.filter(is_good), kept, {}), {
        "reason": reason.filter(is_bad),
        "time": time.filter(is_bad),
    }


def _name(table: DataFrame, setting: str, wanted: str) -> str:
    def loose(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    found = [name for name in table.columns if name == wanted] or [
        name for name in table.columns if loose(name) == loose(wanted)
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"Several columns could be the {setting} column {wanted!r}. Rename all but one.")
    nearest = difflib.get_close_matches(wanted, table.columns, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "Name one of its header's columns."
    raise InputError(f"The event table has no column {wanted!r} for the {setting}. {advice}")


def _column(table: DataFrame, setting: str, wanted: str) -> tuple[Column, str]:
    name = _name(table, setting, wanted)
    return F.col(quoted(name)), dict(table.dtypes)[name]


def _text(column: Column, kind: str) -> Column:
    text = F.hex(column) if kind == "binary" else column.cast("string")
    return F.coalesce(F.trim(text), F.lit(""))


def _date_order(rows: DataFrame, name: str) -> int:
    """Whether dates such as 03/04/2025 start with the day, going by the whole column."""
    first, mark, second = (F.regexp_extract("time", YEAR_LAST, group) for group in (1, 2, 3))
    first, second = first.cast("int"), second.cast("int")
    facts = rows.where(F.col("time").rlike(YEAR_LAST)).agg(
        F.count(F.when(first > 12, 1)),
        F.count(F.when(second > 12, 1)),
        F.count(F.when((first != second) & (mark != "."), 1)),
        F.min(F.when(first != second, F.col("time"))),
    )
    day_first, month_first, in_doubt, example = facts.collect()[0]
    if month_first and not day_first:
        return times.MONTH_FIRST
    if not month_first and (day_first or not in_doubt):
        return times.DAY_FIRST
    raise InputError(
        f"The column {name!r} has dates such as {example[:30]!r}, which could start with the day or the month. "
        "Give their spelling with --time-format, such as '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M'."
    )
