"""Blocks on Spark: one DataFrame row a block, and one `mapInArrow` job a round."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cocluster_spark.blocks import wire
from cocluster_spark.blocks.block import Block, Blocks, Kernel, Size, Sums, stack, total
from cocluster_spark.blocks.local import LocalBlocks, in_sample
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.worker import Batches, map_batches

# Keeps a DataFrame ready for many reads, in memory or not (store.scratch.Scratch.hold).
Hold = Callable[[DataFrame, bool], DataFrame]

# With more tasks or more values than this, the executors add up their results and the driver receives one copy.
DRIVER_ADDS_TASKS, DRIVER_ADDS_CELLS = 8, 16_000_000
AUTO_LOCAL_NONZEROS = 10_000_000
MAX_LOCAL_NONZEROS = 200_000_000


class SparkBlocks:
    """At least one block, with the named relations indexed to these numbers of columns.

    `k` is about how many values a kernel makes for each row or column.
    """

    def __init__(self, frame: DataFrame, tasks: int, columns: dict[str, int]) -> None:
        self.frame = frame
        self.tasks = tasks
        self.columns = columns
        self.k = 1
        self._numbers = frame.select("numbers")

    @cached_property
    def size(self) -> Size:
        rows, *nonzeros = map(int, self.sum(partial(_count, list(self.columns))))
        return Size(rows, self.columns, dict(zip(self.columns, nonzeros, strict=True)))

    def sum(self, kernel: Kernel) -> Sums:
        slices = map_batches(self._numbers, partial(_sum_task, kernel), wire.SUMS_SCHEMA)
        if (
            self.tasks > DRIVER_ADDS_TASKS
            or self.tasks * self.k * sum(self.columns.values()) > DRIVER_ADDS_CELLS
        ):
            slices = slices.repartition(DRIVER_ADDS_TASKS, "part", "start")
            slices = map_batches(slices, wire.add_slices, wire.SUMS_SCHEMA)
        return wire.join_slices(to_arrow(slices).to_batches())

    def sample(self, share: float, seed: int = 0) -> LocalBlocks:
        chosen = self._numbers
        if share < 1:
            chosen = map_batches(chosen, partial(_sample_task, share, seed), wire.BLOCK_SCHEMA).select(
                "numbers"
            )
        blocks = list(wire.decode(to_arrow(chosen).to_batches()))
        # Owners are numbered within each block.
        firsts = np.cumsum([0, *(block.owners.max(initial=0) + 1 for block in blocks[:-1])])
        blocks = [replace(block, owners=block.owners + at) for block, at in zip(blocks, firsts, strict=True)]
        return LocalBlocks(stack(blocks)).sample(share, seed)

    def emit(self, kernel: Callable[[Block], dict[str, object]], schema: pa.Schema) -> DataFrame:
        """Run `kernel` on all rows, a piece at a time and with their ids. It returns the columns of `schema`."""
        return emit(self.frame, kernel, schema, self.k)

    def on(self, engine: str) -> Blocks:
        """These blocks on the `local` or `spark` engine; `auto` takes the one that is faster at this size."""
        nonzeros = sum(self.size.nonzeros.values())
        if engine == "spark" or (engine == "auto" and nonzeros > AUTO_LOCAL_NONZEROS):
            return self
        if nonzeros > MAX_LOCAL_NONZEROS:
            raise InputError(
                f"{nonzeros:,} non-zeros are past the local engine's limit of {MAX_LOCAL_NONZEROS:,}. "
                "Use --engine spark."
            )
        return self.sample(1.0)


def emit(
    frame: DataFrame, kernel: Callable[[Block], dict[str, object]], schema: pa.Schema, k: int = 1
) -> DataFrame:
    return map_batches(frame, partial(_emit_task, kernel, schema, k), schema)


def _count(relations: list[str], block: Block) -> Sums:
    return len(block), *(block[name].nnz for name in relations)


def _sum_task(kernel: Kernel, batches: Batches) -> Batches:
    yield from wire.slice_sums(total(map(kernel, wire.decode(batches))))


def _sample_task(share: float, seed: int, batches: Batches) -> Batches:
    for block in wire.decode(batches):
        yield wire.encode(block.take(in_sample(block, share, seed)))


def _emit_task(
    kernel: Callable[[Block], dict[str, object]], schema: pa.Schema, k: int, batches: Batches
) -> Batches:
    for block in wire.decode(batches):
        for piece in block.pieces(k):
            yield from pa.Table.from_pydict(kernel(piece), schema).to_batches(100_000)
