"""`prune`: remove old runs and visitors' rows, then compact and vacuum."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from cocluster_spark.config.prune import PruneSettings
from cocluster_spark.errors import InputError
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.progress import stage
from cocluster_spark.sql import text_literal
from cocluster_spark.store import erasures, keys, loading
from cocluster_spark.store.delta import Store
from cocluster_spark.store.destination import ALL_TABLES, refuse_unusable
from cocluster_spark.store.erasures import Erasures
from cocluster_spark.store.loads import Loaded, current
from cocluster_spark.store.lock import LOCKS, exclusive
from cocluster_spark.store.log_tables import DATA_TABLES, REQUESTS, SESSION_PAGES, SESSIONS
from cocluster_spark.store.run_tables import ASSIGNMENTS, MEMBERSHIPS, RESULT_TABLES, RUNS
from cocluster_spark.store.runs import RunRecord, dependable, list_runs, written_at
from cocluster_spark.store.scratch import SCRATCH
from cocluster_spark.store.table import Table, side_by_side

# The tables of visitors' rows, each with its time. `sessions` is last: it leads to a visitor's other rows.
VISITOR_TABLES = {ASSIGNMENTS: "start", SESSION_PAGES: "start", REQUESTS: "time", SESSIONS: "start"}


@dataclass(frozen=True)
class Pruned:
    """What one `prune` removed. `rows` counts visitors' rows by table."""

    runs: list[str]
    unfinished_runs: list[str]
    before: date | None
    rows: dict[str, int]


def prune(
    spark: SparkSession, dest: str | os.PathLike[str], settings: PruneSettings, *, key: str | None = None
) -> Pruned:
    """Safe to repeat: what is to go is recorded first, and each prune finishes all that is recorded."""
    store, now = Store(spark, dest), datetime.now(UTC)
    refuse_unusable(store)
    tables = [table for table in ALL_TABLES if table is not LOCKS and store.exists(table)]
    if not tables:
        raise InputError(f"{store.location} holds no tables of cocluster. Check --out.")
    before = now.date() - timedelta(days=settings.keep_days) if settings.keep_days else None
    settled = now - timedelta(hours=settings.grace_hours)
    with exclusive(store) as check_lock:
        loaded = current(store)
        if loaded:
            loading.repair(loaded)
        visitor_ids = _visitor_ids(store, loaded, settings.visitors, key)
        with stage("Removing runs"):
            old, unfinished = _remove_runs(store, list_runs(store), settings.keep_runs, settled)
            if SCRATCH in tables:
                store.delete(SCRATCH, f"made_at < TIMESTAMP'{settled.isoformat()}'")
        with stage("Removing visitors' rows"):
            erasures.record(store, before, visitor_ids)
            rows = _erase(store, Erasures.read(store), loaded)
        with stage("Compacting"):
            # A run's partition is written once.
            side_by_side(store.compact, [table for table in tables if table not in (*RESULT_TABLES, SCRATCH)])
            if loaded:
                check_lock()
                versions = {table.name: store.version(table) for table in DATA_TABLES}
                fingerprint = loaded.key_fingerprint
                loading.commit(
                    store,
                    loaded.load_id + 1,
                    [],
                    settings=loaded.settings,
                    versions=versions,
                    key_fingerprint=fingerprint,
                )
        with stage("Vacuuming"):
            side_by_side(partial(_vacuum, store, settings.grace_hours), tables)
    return Pruned(old, unfinished, before, rows)


def _vacuum(store: Store, grace_hours: int, table: Table) -> None:
    store.keep_old_files(table, grace_hours)
    try:
        store.vacuum(table)
    finally:
        if table in DATA_TABLES:
            store.keep_old_files(table, loading.HISTORY_HOURS)


def _remove_runs(
    store: Store, records: Sequence[RunRecord], keep: int | None, settled: datetime
) -> tuple[list[str], list[str]]:
    """Keep each method's newest runs, its newest dependable one, and those that assignments name."""
    kept = {row[0] for row in store.read(ASSIGNMENTS).select("run_id").distinct().collect()}
    for family in {record.family for record in records}:
        own = [record for record in records if record.family == family]
        kept.update(record.run_id for record in [*own[-(keep or len(own)) :], *dependable(own)[-1:]])
    old = [record.run_id for record in records if record.run_id not in kept]
    if old:
        store.delete(RUNS, _among("run_id", old))  # first, so that no reader meets half a run

    def remove(table: Table) -> set[str]:
        held = {row[0] for row in store.read(table).select("run_id").distinct().collect()}
        left = {run_id for run_id in held - kept - set(old) if written_at(run_id) <= settled}
        if gone := left | held.intersection(old):
            store.delete(table, _among("run_id", sorted(gone)))
        return left

    return old, sorted(set().union(*side_by_side(remove, RESULT_TABLES).values()))


def _visitor_ids(store: Store, loaded: Loaded | None, given: Sequence[str], key: str | None) -> list[str]:
    """The stored ids of visitors given by such an id, or by the user name, cookie or address behind it."""
    if not given:
        return []
    spellings = {visitor: [visitor] for visitor in given}
    if (
        loaded
        and (key or store.folder or keys.KEY_VARIABLE in os.environ)
        and (secret := keys.find_key(store, key))
    ):
        hasher = Hasher(secret)
        spellings = {visitor: [visitor, *hasher(visitor), *hasher("", "", visitor)] for visitor in given}
    wanted = [each for some in spellings.values() for each in some]
    # An address and agent that led to a named visitor also made that visitor's first views.
    requests = store.read(REQUESTS).where(F.col("visitor_id").isin(wanted)).select("visitor_id", "client_id")
    members = store.read(MEMBERSHIPS).where(
        (F.col("object_type") == "visitor") & F.col("object_id").isin(wanted)
    )
    pairs = requests.union(members.select("object_id", F.lit(None))).distinct().collect()
    found = {each for pair in pairs for each in pair if each}
    erased = Erasures.read(store)
    for position, some in enumerate(spellings.values(), 1):
        if not any(each in found or erasures.digest(each) in erased.visitors for each in some):
            raise InputError(
                f"Visitor {position} of those given has no row in {store.location}, so nothing was removed. "
                "Give a visitor_id from its tables or, with its key, the user name or cookie value."
            )
    return sorted(found)


def _erase(store: Store, erased: Erasures, loaded: Loaded | None) -> dict[str, int]:
    rows: Counter[str] = Counter()
    if not erased:
        return {}
    if store.exists(MEMBERSHIPS):
        rows[MEMBERSHIPS.name] = _erase_memberships(store, erased, loaded)
    for table, time in VISITOR_TABLES.items():
        if count := store.read(table).where(erased.erased(time)).count():
            store.delete(table, erased.erased(time))
            rows[table.name] = count
    return dict(+rows)


def _erase_memberships(store: Store, erased: Erasures, loaded: Loaded | None) -> int:
    """Those of erased sessions and visitors, and of visitors with no session left."""
    sessions, is_erased = store.read(SESSIONS), F.expr(erased.erased("start"))
    kept = sessions.where(~is_erased)
    gone = sessions.where(is_erased).selectExpr("session_id AS object_id")
    gone = gone.union(sessions.where(is_erased).select("visitor_id").subtract(kept.select("visitor_id")))
    members = store.read(MEMBERSHIPS).where(F.col("object_type").isin("session", "visitor"))
    doomed = members.join(gone, "object_id", "left_semi")
    # A late line or a rebuild can have replaced a fitted session, but our ids still tell its visitor and start.
    records, events = list_runs(store), loaded and loaded.settings.events
    of_logs = [] if events and events.session else [record.run_id for record in records if record.load_id]
    has_our_id = f"object_type = 'session' AND {_among('run_id', of_logs)}"
    tests = []
    if erased.before:
        past = [r.run_id for r in records if (r.data_end or r.finished_at).date() < erased.before]
        start = "try_cast(substring_index(object_id, '-', -1) AS bigint)"
        tests += [
            _among("run_id", past),
            f"{has_our_id} AND {start} < unix_date(DATE'{erased.before}') * 86400L",
        ]
    if erased.visitors and records:
        starts = " ".join(f"WHEN '{r.run_id}' THEN TIMESTAMP'{r.started_at.isoformat()}'" for r in records)
        of_session = f"WHEN {has_our_id} THEN regexp_replace(object_id, '-[0-9]+$', '')"
        visitor = f"CASE WHEN object_type = 'visitor' THEN object_id {of_session} END"
        tests.append(erased.visitor_erased(visitor, f"CASE run_id {starts} END"))
    doomed = doomed.unionByName(members.where(" OR ".join(tests) or "false"))
    return store.delete_matching(MEMBERSHIPS, doomed.select("run_id", "object_type", "object_id").distinct())


def _among(column: str, values: Sequence[str]) -> str:
    return f"{column} IN ({', '.join(map(text_literal, values))})" if values else "false"
