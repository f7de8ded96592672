"""The one parsing pass on Spark. Its result is packed, so that holding it for several writes costs little."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import RetryableError
from cocluster_spark.logs.batches import Tally, batched, parse_batch, read_chunks
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import READ_ERRORS, LogFile, grouped, map_files, printable
from cocluster_spark.logs.identity import Reading
from cocluster_spark.logs.packing import packed_row, values_of
from cocluster_spark.logs.parse import Chunk
from cocluster_spark.worker import Batches, map_batches

MIN_TASK_BYTES, MAX_TASK_BYTES = 32 << 20, 128 << 20

PACKED = "value binary, requests array<binary>, rejects array<binary>"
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
            yield packed_row(batch.tally, requests=batch.requests, rejects=[batch.rejects])

    def deal(files: Iterable[LogFile]) -> Batches:
        done = 0
        for chunk in read(files):
            small = replace(chunk, text=pa.compress(chunk.text, "lz4", asbytes=True))
            run = pa.array([f"{chunk.file} {done // (limit // 4)}"])
            yield pa.record_batch([*packed_row((small, len(chunk.text))).columns, run], ["value", "run"])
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
        from_large = map_batches(chunks, lambda batches: parse(dealt(batches)), PACKED)
        return packed.union(from_large) if small else from_large
    return packed


def total(packed: DataFrame) -> Tally:
    try:
        parts = values_of(packed)
    except Exception as error:
        _, changed, rest = str(error).rpartition(f"{CHANGED}: <")
        if not changed:
            raise
        raise RetryableError(
            f"{rest.partition('>')[0]} changed while it was read, so nothing was loaded. Run the command again. "
            "On a cluster, every worker must see the file at that path."
        ) from None
    tally = Tally()
    for part in parts:
        tally.add(part)
    return tally
