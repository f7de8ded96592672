"""What a load adds: the lines of log files, or the rows of an event table, that DEST does not hold yet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import EventColumns, IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.logs import identity, parse, reading
from cocluster_spark.logs.batches import Tally
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.events import Events, not_among
from cocluster_spark.logs.files import LogFile, printable
from cocluster_spark.logs.identity import KnownLog, Reading
from cocluster_spark.logs.learning import learn_from_logs, sample_sizes
from cocluster_spark.logs.packing import unpack
from cocluster_spark.logs.sessions import NEEDED, is_visit
from cocluster_spark.logs.survey import EMPTY, Survey, Surveyor, nothing_to_read
from cocluster_spark.places import without_credentials
from cocluster_spark.progress import stage
from cocluster_spark.sources import Source, read_table
from cocluster_spark.sources.locate import explained, name_of
from cocluster_spark.sql import text_literal
from cocluster_spark.store.delta import Store
from cocluster_spark.store.erasures import Erasures
from cocluster_spark.store.loads import Loaded
from cocluster_spark.store.log_tables import LOADS, REJECTS, REQUESTS
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.store.table import Table


@dataclass
class Arrival:
    """`visits` are the requests that sessions need. `withdrawn` is SQL for earlier rows that these replace."""

    settings: IngestSettings
    files: list[dict[str, Any]] = field(default_factory=list)  # Rows of `loads`.
    tally: Tally = field(default_factory=Tally)
    requests: DataFrame | None = None
    rejects: DataFrame | None = None
    visits: DataFrame | None = None
    withdrawn: str | None = None
    unchanged: int = 0
    left_out: dict[str, str] = field(default_factory=dict)


def _schema(table: Table, *without: str) -> pa.Schema:
    return pa.schema(column for column in table.schema if column.name not in {"load_id", *without})


def from_files(
    store: Store,
    files: Sequence[LogFile],
    before: Loaded | None,
    settings: IngestSettings,
    hasher: Hasher,
    scratch: Scratch,
    erasures: Erasures,
) -> Arrival:
    stamps, known = _known_logs(before) if before else (set(), [])
    changed = [file for file in files if file.stamp not in stamps]
    lengths = identity.lengths_by_head((log.head, log.bytes_read) for log in known)
    surveyor = Surveyor(settings, hasher, lengths, {} if before else sample_sizes(changed))
    with stage(f"Checking {len(changed):,} new or changed of {len(files):,} files"):
        surveys = identity.with_shared_prefixes(
            surveyor.survey_all(store.spark, changed), surveyor, store.spark
        )
        logs = [survey for survey in surveys if not survey.problem]
        arrival = Arrival(
            settings if before else learn_from_logs(logs, settings), unchanged=len(files) - len(changed)
        )
    arrival.left_out = {
        printable(s.file.name): s.problem for s in surveys if s.problem and s.problem != EMPTY
    }
    if not logs and not arrival.unchanged and (arrival.left_out or not before):
        raise nothing_to_read(surveys)

    readings, copies = identity.plan(logs, known, lambda heads: _ladders(before, heads) if before else [])
    if readings:
        with stage(f"Parsing {sum(one.size for one in readings) / 1e6:,.1f} MB"):
            packed = scratch.hold(reading.parse_logs(store.spark, readings, arrival.settings, hasher))
            arrival.tally = reading.total(packed)
        arrival.requests = erasures.drop(unpack(packed, "requests", _schema(REQUESTS)))
        arrival.rejects = unpack(packed, "rejects", _schema(REJECTS, "time")).withColumn("time", F.lit(None))
        needed = pa.schema(map(REQUESTS.schema.field, NEEDED))
        arrival.visits = erasures.drop(
            unpack(packed, "requests", needed, None if settings.has_named_visitors else is_visit)
        )
    arrival.files = _file_rows(readings, arrival.tally) + [
        _identity(copy) | {"status": "copy"} for copy in copies
    ]
    if before:
        _withdraw_half_lines(arrival, readings, before)
    return arrival


def _known_logs(before: Loaded) -> tuple[set[str], list[KnownLog]]:
    """The stamps of all files seen, and each log as far as it has been read."""
    names = [known.name for known in fields(KnownLog)]
    rows = to_arrow(before.read(LOADS).select("stamp", "status", "continues", *names)).to_pylist()
    continued = {row["continues"] for row in rows}
    ends = (row for row in rows if row["status"] in {"new", "grown"} and row["fingerprint"] not in continued)
    return {row["stamp"] for row in rows}, [KnownLog(*(row[name] for name in names)) for row in ends]


def _ladders(before: Loaded, heads: set[str]) -> list[bytes]:
    rows = before.read(LOADS).where(F.col("ladder").isNotNull())
    rows = rows if "" in heads else rows.where(F.col("head").isin(heads))
    return to_arrow(rows.select("ladder"))["ladder"].to_pylist()


def _identity(survey: Survey) -> dict[str, Any]:
    return {
        "file": printable(survey.file.name),
        "stamp": survey.file.stamp,
        "fingerprint": survey.fingerprint,
    }


def _file_rows(readings: Sequence[Reading], tally: Tally) -> list[dict[str, Any]]:
    formats = {number: name for (number, name), _ in reversed(tally.formats.most_common())}
    rows = []
    for number, one in enumerate(readings):
        counts = [tally.lines[number, outcome] for outcome in range(len(parse.REASONS))]
        survey = one.survey
        rows.append(
            _identity(survey)
            | {"status": "grown" if one.continues else "new", "format": formats.get(number)}
            | {"lines_read": sum(counts), "requests": counts[parse.REQUEST], "skipped": counts[parse.SKIPPED]}
            | {
                "rejected": sum(counts[parse.TOO_LONG :]),
                "continues": one.continues and one.continues.fingerprint,
            }
            | {
                "bytes_read": survey.size,
                "whole_bytes": survey.whole_bytes,
                "whole_lines": survey.whole_lines,
            }
            | {"head": survey.head, "ladder": survey.ladder}
        )
    return rows


def _withdraw_half_lines(arrival: Arrival, readings: Sequence[Reading], before: Loaded) -> None:
    """A last line without a newline was loaded as it stood. Now that its file has grown, it is read again."""
    halves = {
        (log.load_id, log.file): (log.whole_lines + 1, row)
        for one, row in zip(readings, arrival.files, strict=False)
        if (log := one.continues) and log.bytes_read > log.whole_bytes
    }
    if not halves:
        return
    arrival.withdrawn = " OR ".join(
        f"(load_id = {load_id} AND position = {position} AND file = {text_literal(file)})"
        for (load_id, file), (position, _) in halves.items()
    )
    requests, rejects = (before.read(table).where(arrival.withdrawn) for table in (REQUESTS, REJECTS))
    found = requests.select("load_id", "file", "date").union(rejects.select("load_id", "file", F.lit(None)))
    dates: dict[tuple[int, str], date | None] = {(row[0], row[1]): row[2] for row in found.collect()}
    arrival.tally.dates.update(filter(None, dates.values()))
    for line, (_, row) in halves.items():
        row["lines_read"] -= 1
        row["skipped" if line not in dates else "requests" if dates[line] else "rejected"] -= 1


def open_events(store: Store, sources: Sequence[Source], names: EventColumns) -> list[tuple[str, Events]]:
    expected = [names.time, names.visitor, names.url]
    return [
        (without_credentials(name_of(source)), Events.of(read_table(store.spark, source, expected), names))
        for source in sources
    ]


def from_events(
    tables: Sequence[tuple[str, Events]],
    before: Loaded | None,
    settings: IngestSettings,
    hasher: Hasher,
    scratch: Scratch,
    erasures: Erasures,
) -> Arrival:
    """Rows have no position, so one that stands n times here and m times in DEST is added n - m times."""
    name = ", ".join(name for name, _ in tables)
    schema = _schema(REQUESTS, "file", "position")
    with stage("Reading the events"), explained(name):
        settings = settings if before else tables[0][1].learn(settings)
        rows, *others = (events.parse(schema, settings, hasher) for _, events in tables)
        for other in others:
            rows = rows.union(other.exceptAll(rows))
        rows = scratch.hold(erasures.drop(rows))
        if before:
            dates = [row[0] for row in rows.select("date").distinct().dropna().collect()]
            held = before.read(REQUESTS).where(F.col("date").isin(dates)).select(*schema.names)
            rejected = before.read(REJECTS).where(F.col("file") == name).select("reason", "time")
            rows = scratch.hold(not_among(rows, held.unionByName(rejected, allowMissingColumns=True)))
        groups = rows.groupBy("date", "kind", "reason").count().collect()
    if not groups:
        if before:
            return Arrival(settings, unchanged=len(tables))
        raise InputError(
            f"{name} has no events{' in that time window' if settings.since or settings.until else ''}."
        )

    tally, counts = Tally(dates={group.date for group in groups if group.kind}), Counter[str]()
    for _, kind, reason, count in groups:
        tally.kinds[kind] += count if kind else 0
        tally.lines[0, parse.REQUEST if kind else parse.REASONS.index(reason)] += count
        counts.update({"lines_read": count, "requests" if kind else "rejected": count})
    tally.kinds = +tally.kinds
    rows = rows.withColumns({"file": F.lit(name), "position": F.lit(None)})
    requests, rejects = rows.where(F.col("kind").isNotNull()), rows.where(F.col("kind").isNull())
    row = {"file": name, "status": "events", "format": "events", **counts}
    return Arrival(settings, [row], tally, requests, rejects, requests.select(*NEEDED))
