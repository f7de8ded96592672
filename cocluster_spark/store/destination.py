"""All the tables that DEST can hold, and the checks that come before any work on it."""

import os

from pyspark.errors import AnalysisException

from cocluster_spark.errors import InputError
from cocluster_spark.store.delta import Store
from cocluster_spark.store.erasures import ERASURES
from cocluster_spark.store.lock import LOCKS
from cocluster_spark.store.log_tables import DATA_TABLES, LOADS
from cocluster_spark.store.run_tables import ASSIGNMENTS, RESULT_TABLES, RUNS
from cocluster_spark.store.scratch import SCRATCH
from cocluster_spark.store.table import Table

ALL_TABLES = (*DATA_TABLES, LOADS, *RESULT_TABLES, RUNS, ASSIGNMENTS, ERASURES, LOCKS, SCRATCH)


def refuse_unusable(store: Store, tables: tuple[Table, ...] = ALL_TABLES) -> None:
    """Whatever has the name of one of these tables must be ours, and a folder must be writable. Changes nothing."""
    if store.folder:
        nearest = next(path for path in (store.folder, *store.folder.parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            why = "may not be written to" if nearest.is_dir() else "is not a folder"
            raise InputError(f"Cannot write to {store.location}: {nearest} {why}. Choose another --out.")
    for table in tables:
        if not _is_free_or_ours(store, table):
            raise InputError(
                f"{store.location} already holds something called {table.name} that cocluster did not write. "
                "Choose another --out."
            )


def _is_free_or_ours(store: Store, table: Table) -> bool:
    folder = store.folder and store.folder / table.name
    if folder and not folder.exists():
        return True
    try:
        if store.exists(table):
            return set(table.schema.names) <= set(store.read(table).columns)
    except AnalysisException:  # a table of another format
        return False
    # A first write that is under way, or was cut short, has made the folder but no commit.
    return not folder or (folder.is_dir() and (not any(folder.iterdir()) or (folder / "_delta_log").is_dir()))


def refuse_unwritable(store: Store) -> None:
    """Only a write can tell whether a bucket or a catalog takes one. This one adds no row."""
    if store.folder is None:
        try:
            store.append(RUNS, store.frame(RUNS, []))
        except Exception as error:
            if not any(
                word in str(error) for word in ("AccessDenied", "PERMISSION", "NOT_FOUND", "NoSuchBucket")
            ):
                raise
            raise InputError(
                f"Cannot write to {store.location}: check that it exists and that you may write to it, "
                "or choose another --out."
            ) from error
