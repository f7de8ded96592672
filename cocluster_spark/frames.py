"""Arrow tables to and from DataFrames, on every Spark we support, classic or Connect.

Spark 3.5 has no public call for either direction, so there the batches travel as binary values.
"""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from cocluster_spark.worker import map_batches

SPEAKS_ARROW = int(pyspark.__version__.split(".")[0]) >= 4
PARTITION_BYTES = 32 << 20


def to_arrow(frame: DataFrame) -> pa.Table:
    """Collect a DataFrame. Timestamps arrive in UTC, whatever the session's zone."""
    if SPEAKS_ARROW:
        return frame.toArrow()
    schema = to_arrow_schema(frame.schema)

    def serialise(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.RecordBatch.from_pydict({"ipc": [batch.serialize().to_pybytes()]})

    rows = map_batches(frame, serialise, "ipc binary").collect()
    batches = [pa.ipc.read_record_batch(pa.py_buffer(row.ipc), schema) for row in rows]
    return pa.Table.from_batches(batches, schema)


def to_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Hand an Arrow table to Spark, in as few partitions as fit a task's message."""
    schema, partitions = table.schema, table.nbytes // PARTITION_BYTES + 1
    if SPEAKS_ARROW:
        return spark.createDataFrame(table, from_arrow_schema(schema)).coalesce(partitions)

    def deserialise(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for value in batch["ipc"]:
                yield pa.ipc.read_record_batch(pa.py_buffer(value.as_py()), schema)

    rows = [(batch.serialize().to_pybytes(),) for batch in table.to_batches(100_000)]
    return map_batches(spark.createDataFrame(rows, "ipc binary").coalesce(partitions), deserialise, schema)


def parallelism(spark: SparkSession) -> int:
    """How many tasks the session runs at once, as far as its public interface tells."""
    return spark.range(1 << 12).selectExpr("spark_partition_id() AS task").groupBy().max().collect()[0][0] + 1
