"""The `loads` table: what the last finished ingest left, and the way to read exactly that."""

import json
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.store.delta import Store
from cocluster_spark.store.log_tables import LOADS
from cocluster_spark.store.table import Table, refuse_newer_format


@dataclass(frozen=True)
class LineCounts:
    """read = requests + rejected + skipped, where skipped lines are headers and blank lines."""

    read: int = 0
    requests: int = 0
    rejected: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Loaded:
    """DEST as its last finished load left it. `lines` covers all loads."""

    store: Store
    load_id: int
    settings: IngestSettings
    versions: dict[str, int]
    key_fingerprint: str
    lines: LineCounts

    def read(self, table: Table) -> DataFrame:
        """A table without the work of any ingest that is running or was cut short."""
        if table is LOADS:
            return self.store.read(LOADS).where(F.col("load_id") <= self.load_id)
        return self.store.read(table, self.versions[table.name])


def current(store: Store) -> Loaded | None:
    """The last finished load, or None if there has been none."""
    if not store.exists(LOADS):
        return None
    loads = store.read(LOADS)
    if not {"format_version", "versions"} <= set(loads.columns):
        raise InputError(f"{store.location} holds a `loads` table that is not ours. Choose another --out.")
    last = F.struct("load_id", "format_version", "settings", "versions", "key_fingerprint")
    counts = (F.sum(name) for name in ("lines_read", "requests", "rejected", "skipped"))
    row, *lines = loads.agg(F.max(last), *counts).collect()[0]
    if row is None:
        return None
    refuse_newer_format(store.location, row.format_version)
    settings = IngestSettings.parse(json.loads(row.settings))
    versions = json.loads(row.versions)
    return Loaded(store, row.load_id, settings, versions, row.key_fingerprint, LineCounts(*lines))
