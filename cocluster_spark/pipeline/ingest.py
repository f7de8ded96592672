"""`ingest`: logs to requests, rejects, sessions and session_pages, and last the `loads` rows."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import GateError, InputError
from cocluster_spark.logs import sessions
from cocluster_spark.logs.builtin import candidates
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import list_files
from cocluster_spark.logs.packing import unpack, values_of
from cocluster_spark.pipeline import arrivals
from cocluster_spark.pipeline.arrivals import Arrival
from cocluster_spark.progress import stage
from cocluster_spark.sources import Source
from cocluster_spark.store import keys, loading
from cocluster_spark.store.delta import Store
from cocluster_spark.store.destination import ALL_TABLES, refuse_unusable
from cocluster_spark.store.erasures import Erasures
from cocluster_spark.store.loads import LineCounts, Loaded, current
from cocluster_spark.store.lock import exclusive
from cocluster_spark.store.log_tables import DATA_TABLES, LOADS, REJECTS, REQUESTS, SESSION_PAGES, SESSIONS
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.store.table import Table

Writes = dict[Table, tuple[DataFrame, str | None]]

# A later load with fewer rejects than this is not refused: it may be one half-written line.
FEW_REJECTS = 20
DECIDE_VISITORS = ("visitor", "trusted_proxies", "events", "format")


@dataclass(frozen=True)
class LoadSummary:
    """What one ingest added. `sessions` and `automated` count the sessions that it made or made again."""

    dest: str
    load_id: int
    lines: LineCounts
    files_read: int
    files_unchanged: int
    files_left_out: dict[str, str]
    formats: dict[str, int]
    kinds: dict[str, int]
    rejects: dict[str, int]
    sessions: int
    automated: dict[str, int]
    site_hosts: list[str]
    content_parameters: list[str]
    warnings: list[str] = field(default_factory=list)


def ingest(
    spark: SparkSession,
    logs: Source | Sequence[Source],
    dest: str | os.PathLike[str],
    settings: IngestSettings,
    *,
    key: str | None = None,
    rebuild: bool = False,
) -> LoadSummary:
    """Add to DEST what it does not hold of `logs`: files, folders, globs or URIs, or else event tables.

    Settings that are not given stay as DEST recorded them. `rebuild` replaces the tables and the settings.
    """
    store = Store(spark, dest)
    sources = logs if isinstance(logs, Sequence) and not isinstance(logs, str) else [logs]
    candidates(settings.format)
    refuse_unusable(store, (*DATA_TABLES, LOADS) if store.exists(LOADS) else ALL_TABLES)
    given_key = keys.find_key(store, key)
    with exclusive(store) as check_lock, Scratch() as scratch:
        last = current(store)
        before = None if rebuild else last
        given_key = given_key or keys.find_key(store, key)  # Another first load may just have made one.
        secret = given_key or keys.new_key()
        hasher = Hasher(secret)
        if before:
            settings = settings.continuing(before.settings)
            _check_key(before, hasher)
        erasures = Erasures.read(store)
        if rebuild and last and erasures.visitors:
            _check_same_visitors(last, settings, hasher)
        read = _reader(store, sources, settings)
        versions = loading.repair(before) if before else {}
        if before and versions != before.versions:
            before = replace(before, versions=versions)
        arrival = read(before, settings, hasher, scratch, erasures)
        _check_rejects(arrival, is_first=before is None)

        load_id = last.load_id + 1 if last else 1
        writes, found = _plan_writes(store, arrival, before, load_id, scratch)
        if store.folder and not given_key:
            keys.keep_key(store.folder, secret)
        if arrival.files or (last and versions != last.versions):
            with stage("Writing the tables"):
                check_lock()
                versions = versions | loading.write_tables(store, writes)
                check_lock()
                loading.commit(
                    store,
                    load_id,
                    arrival.files,
                    settings=arrival.settings,
                    versions=versions,
                    key_fingerprint=hasher.fingerprint(),
                    is_fresh=before is None,
                )
        else:
            load_id -= 1
        counts = sum(values_of(found) if found else [], Counter[str | None]())
    return _summary(store, load_id, arrival, counts)


def _reader(store: Store, sources: Sequence[Source], settings: IngestSettings) -> partial[Arrival]:
    if not sources:
        raise InputError("No logs were given. Name files, folders or globs.")
    if settings.events:
        return partial(arrivals.from_events, arrivals.open_events(store, sources, settings.events))
    paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) < len(sources):
        raise InputError(
            "To ingest a DataFrame, name its time, visitor and url columns in the events settings."
        )
    if settings.since or settings.until:
        raise InputError(
            "since and until choose rows of an event table. Log files are loaded whole: leave them out."
        )
    return partial(arrivals.from_files, store, list_files(store.spark, paths, store.folder))


def _check_key(before: Loaded, hasher: Hasher) -> None:
    if hasher.fingerprint() != before.key_fingerprint:
        raise InputError(
            f"The visitors in {before.store.location} were hashed with another key. Set {keys.KEY_VARIABLE} to "
            "the key of its first load, or give all your logs with --rebuild."
        )


def _check_same_visitors(last: Loaded, settings: IngestSettings, hasher: Hasher) -> None:
    """Pruned visitors are known by their ids alone, so under other ids they would come back."""
    changed = [name for name in DECIDE_VISITORS if getattr(settings, name) != getattr(last.settings, name)]
    changed += ["the key"] if hasher.fingerprint() != last.key_fingerprint else []
    if changed:
        raise InputError(
            f"Visitors were pruned from {last.store.location}, and changing {' and '.join(changed)} would bring "
            "them back under other ids. Rebuild with what the tables were made with, or ingest into a new --out "
            "and prune them there."
        )


def _check_rejects(arrival: Arrival, is_first: bool) -> None:
    rejects, allowed = arrival.tally.rejects(), arrival.settings.max_rejected_share
    rejected = rejects.total()
    lines = rejected + arrival.tally.kinds.total()
    if not rejected or rejected <= lines * (0.5 if allowed is None else allowed):
        return
    worst = max(arrival.files, key=lambda row: row.get("rejected", 0))["file"]
    facts = f"{rejected:,} of {lines:,} lines were rejected, most as {rejects.most_common(1)[0][0]} and in {worst}."
    if allowed is not None:
        raise GateError(f"{facts} That is above max_rejected_share = {allowed}, so nothing was loaded.")
    if is_first or rejected >= FEW_REJECTS:
        remedy = (
            "Check the names of the columns, and --time-format."
            if arrival.settings.events
            else "Give the server's own format string with --format; `cocluster inspect` shows what it makes of a log."
        )
        raise InputError(
            f"{facts} Nothing was loaded. {remedy} --max-rejected-share 1 loads the other lines as they are."
        )


def _plan_writes(
    store: Store, arrival: Arrival, before: Loaded | None, load_id: int, scratch: Scratch
) -> tuple[Writes, DataFrame | None]:
    """What to write to each table, and the packed sessions among it."""
    if arrival.requests is None or arrival.rejects is None or arrival.visits is None:
        return {}, None
    tally, withdrawn = arrival.tally, arrival.withdrawn
    replacing = "true" if before is None else withdrawn and f"load_id = {load_id} OR {withdrawn}"
    writes: Writes = {}
    for table, frame, count in (
        (REQUESTS, arrival.requests, tally.kinds.total()),
        (REJECTS, arrival.rejects.coalesce(4), tally.rejects().total()),
    ):
        if count or replacing:
            writes[table] = (
                frame.withColumn("load_id", F.lit(load_id)) if count else store.frame(table, []),
                replacing,
            )
    if before and not tally.dates:
        return writes, None

    visits, views, scope = arrival.visits, tally.kinds["page"], None
    if before:
        earlier = before.read(REQUESTS).where(f"NOT ({withdrawn or 'false'})").select(*sessions.NEEDED)
        scope = sessions.scope_of(tally.dates, visits, earlier, before.read(SESSIONS), arrival.settings)
        earlier = earlier.where(scope.requests) if scope else earlier
        visits = visits.unionByName(earlier)
        is_small = before.lines.requests < sessions.VIEWS_PER_TASK
        views += 0 if is_small else earlier.where("kind = 'page'").count()
    found = scratch.hold(sessions.find_sessions(visits, views, arrival.settings, scope))
    for table in (SESSIONS, SESSION_PAGES):
        writes[table] = unpack(found, table.name, table.schema), scope.sessions if scope else "true"
    return writes, found


def _summary(store: Store, load_id: int, arrival: Arrival, by_reason: Counter[str | None]) -> LoadSummary:
    tally, settings = arrival.tally, arrival.settings
    read = [row for row in arrival.files if row["status"] != "copy"]
    counts = (
        sum(row.get(name, 0) for row in read) for name in ("lines_read", "requests", "rejected", "skipped")
    )
    return LoadSummary(
        dest=store.location,
        load_id=load_id,
        lines=LineCounts(*counts),
        files_read=len(read),
        files_unchanged=arrival.unchanged + len(arrival.files) - len(read),
        files_left_out=arrival.left_out,
        formats=dict(Counter(row["format"] for row in read if row["format"]).most_common()),
        kinds=dict(tally.kinds.most_common()),
        rejects=dict(tally.rejects().most_common()),
        sessions=by_reason.total(),
        automated={reason: count for reason, count in by_reason.most_common() if reason},
        site_hosts=list(settings.site_hosts or ()),
        content_parameters=list(settings.content_parameters or ()),
        warnings=tally.warnings(settings),
    )
