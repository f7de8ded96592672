"""Relations to blocks, with one shuffle.

`pack` gathers each object's links into a block that still names its columns. The caller counts those
columns, chooses a vocabulary for each relation, and calls `index` to get blocks ready for the algorithms.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from cocluster_spark.blocks import wire
from cocluster_spark.blocks.block import Block, Kernel, Sums, count_owners, scramble
from cocluster_spark.blocks.spark import Hold, SparkBlocks, emit
from cocluster_spark.errors import InputError
from cocluster_spark.frames import parallelism, to_arrow
from cocluster_spark.worker import Batches, map_batches

MIN_LINKS_PER_BLOCK = 100_000
MAX_LINKS_PER_BLOCK = 2_500_000  # bounds a Python worker's memory while it packs
MAX_LINKS_PER_TASK = 40_000_000
MAX_WAVES = 4  # of the tasks that `partitions` asks for: a cluster may yet grow
MAX_WEIGHT = 1e18  # leaves room to square and sum in float32
COLUMN_COUNTS = pa.schema({"name": pa.string(), "rows": pa.int64(), "owners": pa.int64()})


@dataclass(frozen=True)
class Packed:
    """Blocks whose columns are not indexed yet. `fits_memory`: each core's share is small enough for its heap."""

    frame: DataFrame
    tasks: int
    hold: Hold
    fits_memory: bool

    def sum(self, kernel: Kernel) -> Sums:
        """As `Blocks.sum`, for kernels that look at rows only."""
        return SparkBlocks(self.frame, self.tasks, {}).sum(kernel)

    def columns(
        self, relation: str, limit: int, *, min_rows: int = 1, min_owners: int = 1, min_row_length: int = 1
    ) -> pa.Array:
        """The sorted names of the columns that enough objects and owners link to; at most `limit` + 1.

        Objects with fewer than `min_row_length` links are not counted.
        """
        counts = emit(self.frame, partial(_count_columns, relation, min_row_length), COLUMN_COUNTS)
        totals = counts.groupBy("name").agg(F.sum("rows").alias("rows"), F.sum("owners").alias("owners"))
        common = totals.where((F.col("rows") >= min_rows) & (F.col("owners") >= min_owners))
        return to_arrow(common.select("name").limit(limit + 1))["name"].combine_chunks().sort()

    def index(
        self, vocabularies: Mapping[str, pa.Array], prepare: Callable[[Block], Block] | None = None
    ) -> SparkBlocks:
        """Number each relation's columns by its vocabulary, dropping others, then apply `prepare`."""
        indexed = map_batches(
            self.frame, partial(_index_task, dict(vocabularies), prepare), wire.BLOCK_SCHEMA
        )
        columns = {name: len(vocabulary) for name, vocabulary in vocabularies.items()}
        return SparkBlocks(self.hold(indexed.coalesce(self.tasks), self.fits_memory), self.tasks, columns)


def pack(relations: Mapping[str, DataFrame], hold: Hold, partitions: int | None = None) -> Packed:
    """Pack relations that share their source type. Repeated pairs add up.

    Each has the columns `source`, `target` (strings) and `weight`. A link of weight 0 only says that
    its source exists. Where ids are keyed hashes, all relations add `salt`, a long made from content,
    to draw samples by. Where several objects belong to one visitor, they all add its id as `owner`.
    """
    frames = [_links(frame, number) for number, frame in enumerate(relations.values())]
    links = reduce(lambda left, right: left.unionByName(right), frames)
    count = links.count()
    if count == 0:
        raise InputError(
            "There is nothing to cluster: the input has no rows. Check the source and the dates."
        )
    cores = parallelism(links.sparkSession)
    tasks, blocks = layout(count, cores)
    if partitions:
        tasks = min(partitions, max(tasks, MAX_WAVES * cores))
    gathered = links.repartition(partitions or blocks, "owner" if "owner" in links.columns else "source")
    if len(relations) == 1:  # handing a column to Python costs more than the shuffle
        gathered = gathered.drop("relation")
    packed = map_batches(gathered, partial(_pack_task, list(relations)), wire.BLOCK_SCHEMA)
    held = hold(packed.coalesce(max(tasks, blocks)), False)
    return Packed(held, tasks, hold, fits_memory=count <= MAX_LINKS_PER_TASK * cores)


def layout(links: int, cores: int) -> tuple[int, int]:
    """The tasks of a round, and the blocks. Tasks fill whole waves of the cores, and have equally many blocks."""
    cores = min(cores, math.ceil(links / MIN_LINKS_PER_BLOCK))
    tasks = cores * math.ceil(links / MAX_LINKS_PER_TASK / cores)
    return tasks, tasks * math.ceil(links / MAX_LINKS_PER_BLOCK / tasks)


def _links(frame: DataFrame, number: int) -> DataFrame:
    optional = {"salt": F.col("salt"), "owner": F.xxhash64("owner")}
    return frame.select(
        "source",
        "target",
        F.col("weight").cast("double"),
        F.lit(number).cast("byte").alias("relation"),
        *(column.alias(name) for name, column in optional.items() if name in frame.columns),
    )


def _pack_task(relations: list[str], batches: Batches) -> Batches:
    if received := [batch for batch in batches if batch.num_rows]:
        yield wire.encode(_pack_block(relations, pa.Table.from_batches(received)))


def _pack_block(relations: list[str], links: pa.Table) -> Block:
    rows, ids = _encode(links["source"])
    weights = links["weight"].to_numpy()
    if "salt" in links.column_names:
        salts = np.full(len(ids), np.iinfo(np.int64).max)
        np.minimum.at(salts, rows, links["salt"].to_numpy())
    else:
        salts = hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)
    owners = np.arange(len(ids))
    if "owner" in links.column_names:
        owners[rows] = _encode(links["owner"])[0]
    matrices, names = {}, {}
    for number, relation in enumerate(relations):
        mine = weights > 0
        if len(relations) > 1:
            mine &= links["relation"].to_numpy() == number
        targets = links["target"] if mine.all() else links["target"].filter(pa.array(mine))
        columns, names[relation] = _encode(targets)
        matrix = sparse.csr_matrix((weights[mine], (rows[mine], columns)), (len(ids), len(names[relation])))
        matrix.data = matrix.data.clip(1 / MAX_WEIGHT, MAX_WEIGHT).astype(np.float32)
        matrices[relation] = matrix
    return Block(matrices, salts.view(np.uint64), owners, ids, names)


def _encode(values: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each value's position among the distinct values, and those."""
    encoded = values.dictionary_encode().combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _count_columns(relation: str, min_row_length: int, block: Block) -> dict[str, object]:
    block = block.take(block[relation].getnnz(axis=1) >= min_row_length)
    matrix = block[relation]
    owners = np.repeat(block.owners, np.diff(matrix.indptr))
    return {
        "name": block.names[relation],
        "rows": np.bincount(matrix.indices, minlength=matrix.shape[1]),
        "owners": count_owners(owners, matrix.indices, matrix.shape[1]),
    }


def _index_task(
    vocabularies: dict[str, pa.Array], prepare: Callable[[Block], Block] | None, batches: Batches
) -> Batches:
    for block in wire.decode(batches):
        matrices = {
            name: _reindex(block[name], block.names[name], words) for name, words in vocabularies.items()
        }
        draws = scramble(block.draws)
        for matrix in matrices.values():  # objects with equal salts still differ by their links
            running = np.concatenate([[0], np.cumsum(matrix.indices, dtype=np.int64)])
            draws = scramble(draws + np.diff(running[matrix.indptr]).astype(np.uint64))
        block = replace(block, relations=matrices, draws=draws, names={})
        yield wire.encode(prepare(block) if prepare else block)


def _reindex(matrix: sparse.csr_matrix, names: pa.Array, vocabulary: pa.Array) -> sparse.csr_matrix:
    positions = pc.index_in(names, vocabulary.cast(names.type)).fill_null(-1).to_numpy()[matrix.indices]
    known = positions >= 0
    indptr = np.concatenate([[0], np.cumsum(known)])[matrix.indptr]
    indexed = sparse.csr_matrix(
        (matrix.data[known], positions[known], indptr), (matrix.shape[0], len(vocabulary))
    )
    indexed.sort_indices()
    return indexed
