"""Arrow batches as single binary values. Spark then caches and shuffles a few rows instead of millions."""

import pickle
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cocluster_spark.logs.columns import plain
from cocluster_spark.worker import map_batches

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROWS_PER_BATCH = 20_000


def packed_row(value: object, **tables: list[pa.RecordBatch]) -> pa.RecordBatch:
    """One row: any Python object in `value`, and a column of packed batches for each of `tables`."""
    packed = {
        name: pa.array([[*map(_pack, batches)]], pa.list_(pa.binary())) for name, batches in tables.items()
    }
    return pa.RecordBatch.from_pydict({"value": [pickle.dumps(value)], **packed})


def values_of(packed: "DataFrame") -> list[Any]:
    return [pickle.loads(row.value) for row in packed.select("value").collect()]


def unpack(
    packed: "DataFrame", column: str, schema: pa.Schema, choose: Callable[[pa.RecordBatch], Any] | None = None
) -> "DataFrame":
    """The rows in `column`, or those of them that `choose` marks."""

    def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for value in (value for batch in batches for value in batch[column].flatten()):
            batch = pa.ipc.open_stream(value.as_buffer()).read_next_batch()
            if choose:
                batch = batch.select(schema.names).filter(choose(batch))
            for start in range(0, len(batch), ROWS_PER_BATCH):
                yield plain(batch.slice(start, ROWS_PER_BATCH), schema)

    return map_batches(packed.select(column), rows, schema)


def _pack(batch: pa.RecordBatch) -> bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()
