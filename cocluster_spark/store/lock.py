"""Lets one writer of the log tables work at a time. Another gets a RetryableError at once."""

import fcntl
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
from pyspark.sql import functions as F

from cocluster_spark.errors import InputError, RetryableError
from cocluster_spark.frames import to_arrow
from cocluster_spark.places import on_databricks
from cocluster_spark.progress import log
from cocluster_spark.store.delta import Store
from cocluster_spark.store.table import TIMESTAMP, Table

LOCK_FILE = ".cocluster-lock"
LEASE = timedelta(minutes=5)

# Rows are only appended. The newest row of a holder says until when its lease runs.
LOCKS = Table(
    "locks",
    pa.schema(
        {
            "holder": pa.string(),
            "machine": pa.string(),
            "pid": pa.int64(),
            "at": TIMESTAMP,
            "until": TIMESTAMP,
        }
    ),
)

# Raises if the lock has been lost. Call it before a commit.
Check = Callable[[], None]


def exclusive(store: Store) -> AbstractContextManager[Check]:
    # Databricks shows cloud storage as folders, in which a file lock does not reach other machines.
    if store.folder is None or on_databricks():
        return _lease(store)
    return _file_lock(store, store.folder)


def _busy(store: Store, advice: str = "") -> RetryableError:
    return RetryableError(
        f"Another ingest is writing to {store.location}. Try again when it has finished.{advice}"
    )


@contextmanager
def _file_lock(store: Store, folder: Path) -> Iterator[Check]:
    """The system releases this lock when its process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / LOCK_FILE).open("a")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(store) from None
        yield lambda: None


@contextmanager
def _lease(store: Store) -> Iterator[Check]:
    """Of all who find the table free at one version, the writer of the next version holds the lease."""
    holder, until = uuid.uuid4().hex, datetime.now(UTC)

    def renew(length: timedelta) -> None:
        nonlocal until
        now = datetime.now(UTC)
        row = {"holder": holder, "machine": _machine(), "pid": os.getpid(), "at": now, "until": now + length}
        store.append(LOCKS, store.frame(LOCKS, [row]))
        until = now + length

    def check() -> None:
        if datetime.now(UTC) >= until:
            raise RetryableError(
                f"The lock on {store.location} ran out before the load was done. Run it again."
            )

    def keep_alive() -> None:
        while not finished.wait(LEASE.total_seconds() / 5) and datetime.now(UTC) < until:
            try:
                renew(LEASE)
            except Exception as error:
                log.warning("Could not renew the lock on %s: %s", store.location, type(error).__name__)

    version = store.version(LOCKS) if store.exists(LOCKS) else -1
    if version >= 0 and _holders(store, version):
        raise _busy(store, f" If it was killed, its lock ends within {LEASE.seconds // 60} minutes.")
    finished = threading.Event()
    heart = threading.Thread(target=keep_alive, daemon=True)
    renew(LEASE)
    heart.start()
    try:
        if holder not in _holders(store, version + 1):
            raise _busy(store)
        yield check
    finally:
        finished.set()
        heart.join()
        with suppress(Exception):  # The lease runs out by itself, and the load's own outcome matters more.
            renew(timedelta(0))


def _holders(store: Store, version: int) -> set[str]:
    """Those whose lease still runs, unless they are known to have died."""
    leases = (
        store.read(LOCKS, version)
        .groupBy("holder", "machine", "pid")
        .agg(F.max_by("until", "at").alias("until"))
    )
    running = to_arrow(leases.where(F.col("until") > F.lit(datetime.now(UTC)))).to_pylist()
    return {
        lease["holder"]
        for lease in running
        if not (lease["machine"] == _machine() != "" and not Path("/proc", str(lease["pid"])).exists())
    }


def _machine() -> str:
    """Names the processes that this one can see; empty where the system does not tell."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return ""
