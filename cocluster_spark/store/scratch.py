"""Keeps packed blocks ready for many rounds: in Spark's cache or, where there is none, in a Delta table."""

import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cocluster_spark.store.delta import Store
from cocluster_spark.store.table import TIMESTAMP, Table

SCRATCH = Table(
    "scratch",
    pa.schema({"scratch_id": pa.string(), "made_at": TIMESTAMP, "numbers": pa.binary(), "text": pa.binary()}),
    partition_by=("scratch_id",),
)


class Scratch(ExitStack):
    """A context that releases what it holds. Without cache or store, every read computes the blocks again."""

    def __init__(self, store: Store | None = None) -> None:
        super().__init__()
        self.store = store

    def hold(self, blocks: DataFrame, in_memory: bool = False) -> DataFrame:
        """On the executors' disks, unless `in_memory`.

        The JVM's G1 collector does not move large values. A heap that caches many is left with no gap
        for the sort of a Delta write, which then fails or stalls.
        """
        level = StorageLevel.MEMORY_AND_DISK_DESER if in_memory else StorageLevel.DISK_ONLY
        # Not localCheckpoint: it cuts the lineage, so a lost executor would end the run.
        try:
            cached = blocks.persist(level)
        except PySparkException:  # Databricks serverless
            return blocks if self.store is None else self._write(self.store, blocks)
        self.callback(cached.unpersist)
        return cached

    def _write(self, store: Store, blocks: DataFrame) -> DataFrame:
        scratch_id = uuid.uuid4().hex
        mine = f"scratch_id = '{scratch_id}'"
        store.append(
            SCRATCH,
            blocks.withColumns({"scratch_id": F.lit(scratch_id), "made_at": F.lit(datetime.now(UTC))}),
        )
        self.callback(store.delete, SCRATCH, mine)
        return store.read(SCRATCH).where(mine).select(*blocks.columns)
