"""Writing a load so that it becomes visible last, and undoing one that was cut short."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.progress import log
from cocluster_spark.store.delta import Store
from cocluster_spark.store.loads import Loaded
from cocluster_spark.store.log_tables import DATA_TABLES, LOADS
from cocluster_spark.store.table import FORMAT_VERSION, Table, side_by_side

# In the history of each table, this marks our commits from those of a user's OPTIMIZE or DELETE.
NOTE = "cocluster ingest"

# Readers and repairs go back to the last finished load, which Delta allows only within these periods.
HISTORY_HOURS = 400 * 24
HISTORY = dict.fromkeys(
    ("delta.logRetentionDuration", "delta.deletedFileRetentionDuration"), f"interval {HISTORY_HOURS} hours"
)


def repair(loaded: Loaded) -> dict[str, int]:
    """Undo what an unfinished load wrote after `loaded`. Returns the tables' versions after that."""
    store = loaded.store

    def repaired(table: Table) -> int:
        if not store.exists(table):
            raise InputError(
                f"The table {table.name} is gone from {store.location}. Load all logs with --rebuild."
            )
        version, recorded = store.version(table), loaded.versions[table.name]
        if version <= recorded:
            return version
        ours = [number for number, note in store.notes(table, version - recorded).items() if note == NOTE]
        if not ours:
            return version
        log.info("Undoing an unfinished load in %s ...", table.name)
        store.restore(table, min(ours) - 1)
        return store.version(table)

    return side_by_side(repaired, DATA_TABLES)


def write_tables(store: Store, writes: Mapping[Table, tuple[DataFrame, str | None]]) -> dict[str, int]:
    """Write each frame in place of the rows that its SQL selects, and return the new versions.

    "true" selects all rows, and None appends.
    """

    def write(table: Table) -> int:
        frame, replacing = writes[table]
        options = {"userMetadata": NOTE, **HISTORY}
        if replacing is None:
            store.append(table, frame, **options)
        else:
            store.replace(table, frame, None if replacing == "true" else replacing, **options)
        return store.version(table)

    return side_by_side(write, writes)


def commit(
    store: Store,
    load_id: int,
    files: Sequence[Mapping[str, Any]],
    *,
    settings: IngestSettings,
    versions: Mapping[str, int],
    key_fingerprint: str,
    is_fresh: bool = False,
) -> None:
    """Finish a load. With no `files`, one row records the versions. `is_fresh` forgets earlier loads."""
    shared = {
        **dict.fromkeys(("lines_read", "requests", "rejected", "skipped"), 0),
        "load_id": load_id,
        "finished_at": datetime.now(UTC),
        "settings": settings.recorded(),
        "versions": json.dumps(versions, sort_keys=True),
        "key_fingerprint": key_fingerprint,
        "format_version": FORMAT_VERSION,
    }
    rows = store.frame(LOADS, [{**shared, **file} for file in files or [{"status": "upkeep"}]])
    (store.replace if is_fresh else store.append)(LOADS, rows)
