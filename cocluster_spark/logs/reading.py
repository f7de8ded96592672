"""The one parsing pass on Spark. Its result is packed, so that holding it for several writes costs little."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import RetryableError
from cocluster_spark.logs import columns
from cocluster_spark.logs.batches import Tally, batched, pack, parse_batch, plain, read_chunks
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import READ_ERRORS, LogFile, grouped, map_files, pickled, printable
from cocluster_spark.logs.identity import Reading
from cocluster_spark.logs.parse import Chunk
from cocluster_spark.logs.urls import ROBOTS

Batches = Iterable[pa.RecordBatch]

MIN_TASK_BYTES, MAX_TASK_BYTES = 32 << 20, 128 << 20
ROWS_PER_BATCH = 20_000
PACKED = "value binary, requests array<binary>, rejects binary"
CHANGED = "A log changed while it was read"


def parse_logs(
    spark: SparkSession, readings: Sequence[Reading], settings: IngestSettings, hasher: Hasher
) -> DataFrame:
    """A row of PACKED for each batch of lines; `value` is its tally. Files are numbered as in `readings`."""
    numbered = {
        reading.survey.file.name: (
            number,
            replace(reading, survey=replace(reading.survey, ladder=b"", sample=b"")),
        )
        for number, reading in enumerate(readings)
    }
    names = pa.array([*map(printable, numbered)])
    limit = min(max(sum(reading.size for reading in readings) // 8, MIN_TASK_BYTES), MAX_TASK_BYTES)

    def read(files: Iterable[LogFile]) -> Iterator[Chunk]:
        for file in files:
            number, reading = numbered[file.name]
            try:
                with file.open() as stream:
                    yield from read_chunks(stream, reading, number)
            except READ_ERRORS:
                raise RuntimeError(f"{CHANGED}: <{file.name}>") from None

    def parse(chunks: Iterable[Chunk]) -> Batches:
        for lot in batched(chunks):
            batch = parse_batch(lot, names, settings, hasher)
            yield pickled(
                batch.tally,
                requests=pa.array([[*map(pack, batch.requests)]], pa.list_(pa.binary())),
                rejects=[pack(batch.rejects)],
            )

    def deal(files: Iterable[LogFile]) -> Batches:
        done = 0
        for chunk in read(files):
            small = replace(chunk, text=pa.compress(chunk.text, "lz4", asbytes=True))
            yield pickled((small, len(chunk.text)), run=[f"{chunk.file} {done // (limit // 4)}"])
            done += len(chunk.text)

    def dealt(batches: Batches) -> Iterator[Chunk]:
        for chunk, size in (pickle.loads(value.as_buffer()) for batch in batches for value in batch["value"]):
            yield replace(chunk, text=pa.decompress(chunk.text, size, "lz4", asbytes=True))

    small = [reading for reading in readings if reading.size <= 2 * limit]
    groups = grouped([reading.survey.file for reading in small], [reading.size for reading in small], limit)
    packed = map_files(spark, groups, lambda files: parse(read(files)), PACKED)
    if large := [reading for reading in readings if reading.size > 2 * limit]:
        # An archive can only be read from its start, so one task reads a large file and deals it out.
        chunks = map_files(
            spark, [[reading.survey.file] for reading in large], deal, "value binary, run string"
        )
        chunks = chunks.repartition(sum(reading.size for reading in large) // limit, "run")
        from_large = chunks.mapInArrow(lambda batches: parse(dealt(batches)), PACKED)
        return packed.union(from_large) if small else from_large
    return packed


def total(packed: DataFrame) -> Tally:
    try:
        rows = packed.select("value").collect()
    except Exception as error:
        _, changed, rest = str(error).rpartition(f"{CHANGED}: <")
        if not changed:
            raise
        raise RetryableError(
            f"{rest.partition('>')[0]} changed while it was read, so nothing was loaded. Run the command again. "
            "On a cluster, every worker must see the file at that path."
        ) from None
    tally = Tally()
    for row in rows:
        tally.add(pickle.loads(row.value))
    return tally


def unpack(packed: DataFrame, column: str, schema: pa.Schema, only_visits: bool = False) -> DataFrame:
    """The rows in `column`, which is requests or rejects. `only_visits` are those that sessions need."""

    def rows(batches: Batches) -> Batches:
        for values in (batch[column] for batch in batches):
            for value in values.flatten() if column == "requests" else values:
                batch = pa.ipc.open_stream(value.as_buffer()).read_next_batch()
                if only_visits:
                    is_view = columns.where(batch["kind"], lambda kinds: pc.equal(kinds, "page"))
                    is_robots = columns.where(batch["reason"], lambda reasons: pc.equal(reasons, ROBOTS))
                    batch = batch.select(schema.names).filter(is_view | is_robots)
                for start in range(0, len(batch), ROWS_PER_BATCH):
                    yield plain(batch.slice(start, ROWS_PER_BATCH), schema)

    return packed.select(column).mapInArrow(rows, from_arrow_schema(schema))
