"""Finished runs. A run exists from the moment its `runs` row does, and every reader starts there."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow, to_frame
from cocluster_spark.store.delta import Store
from cocluster_spark.store.run_tables import RUNS
from cocluster_spark.store.table import FORMAT_VERSION, Table, refuse_newer_format, side_by_side

JSON_COLUMNS = ("settings", "left_out", "sources", "seconds")
LONG_AGO = datetime.min.replace(tzinfo=UTC)
ID_TIME = "%Y%m%d-%H%M%S"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A row of `runs`."""

    run_id: str
    method: str
    started_at: datetime
    finished_at: datetime
    settings: dict[str, Any]
    engine: str
    k: int
    converged: bool
    verdict: str
    failed_gate: str | None
    row_type: str
    column_type: str
    rows: int
    columns: int
    nonzeros: int
    left_out: dict[str, int]
    sources: dict[str, str]
    load_id: int | None
    data_start: datetime | None
    data_end: datetime | None
    previous_run_id: str | None
    next_cocluster: int
    seconds: dict[str, float] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def family(self) -> tuple[str, str, str, bool]:
        """Runs of one family follow each other: they share co-cluster ids. Logs and relations stay apart."""
        return self.method, self.row_type, self.column_type, self.load_id is not None


def new_run_id() -> str:
    """Made just before a run's first write, so that `prune` can tell a leftover from work in progress."""
    return f"{datetime.now(UTC):{ID_TIME}}-{secrets.token_hex(3)}"


def written_at(run_id: str) -> datetime:
    return datetime.strptime(run_id.rpartition("-")[0], ID_TIME).replace(tzinfo=UTC)


def list_runs(store: Store) -> list[RunRecord]:
    """From the oldest data to the newest, since a backfill may finish in any order; then by finishing time.

    A run with no `until` saw all there was, so it follows every earlier one even if data has since been removed.
    """
    if not store.exists(RUNS):
        return []
    rows = to_arrow(store.read(RUNS))
    if not {"run_id", "format_version"} <= set(rows.column_names):
        raise InputError(f"{store.location} holds a `runs` table that is not ours. Choose another --out.")
    refuse_newer_format(store.location, max(rows["format_version"].to_pylist(), default=0))
    records = [
        RunRecord(**row | {name: json.loads(row[name]) for name in JSON_COLUMNS}) for row in rows.to_pylist()
    ]
    records.sort(key=lambda record: record.finished_at)
    reach: dict[str, datetime] = {}
    for record in records:
        earlier = [] if record.settings["until"] else reach.values()
        reach[record.run_id] = max([record.data_end or LONG_AGO, *earlier])
    return sorted(records, key=lambda record: reach[record.run_id])


def dependable(records: Sequence[RunRecord]) -> list[RunRecord]:
    """The runs to build on: those that failed no gate and, if there are such, were not found wanting."""
    passed = [record for record in records if not record.failed_gate]
    return [
        record for record in passed if record.verdict not in ("no_structure", "too_little_data")
    ] or passed


def pick_run(
    store: Store, records: Sequence[RunRecord], run_id: str | None, *, to_build_on: bool = False
) -> RunRecord:
    """The run with this id; for None or "latest", the last of `records` that failed no gate.

    `to_build_on` prefers a dependable run, and one fitted to the logs, so that a trial takes nothing over.
    """
    if not records:
        raise InputError(f"{store.location} holds no finished run. Run `cocluster fit --out DEST` first.")
    latest = run_id in (None, "latest")
    sound = dependable(records) if latest and to_build_on else []
    for record in reversed([record for record in sound if record.load_id] or sound or records):
        if record.run_id == run_id or (latest and not record.failed_gate):
            return record
    problem = "Every run failed a quality gate" if latest else f"There is no run {run_id!r}"
    known = ", ".join(record.run_id for record in records[-5:])
    raise InputError(f"{problem} in {store.location}. Fit again, or name one with --run: {known}.")


def read_results(store: Store, table: Table, run_id: str) -> DataFrame:
    return store.read(table).where(F.col("run_id") == run_id)


def write_results(store: Store, run_id: str, results: Mapping[Table, DataFrame | pa.Table]) -> None:
    """Write a run's rows, several tables at once. They stay invisible to our readers until `finish_run`."""

    def write(table: Table) -> None:
        rows = results[table]
        frame = to_frame(store.spark, rows) if isinstance(rows, pa.Table) else rows
        store.append(table, frame.withColumn("run_id", F.lit(run_id)))

    side_by_side(write, results)


def finish_run(store: Store, record: RunRecord) -> None:
    row = asdict(record)
    store.append(RUNS, store.frame(RUNS, [row | {name: json.dumps(row[name]) for name in JSON_COLUMNS}]))
