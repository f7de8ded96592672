"""Blocks on Spark: one DataFrame row a block, and one `mapInArrow` job a round."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from cocluster_spark.blocks import wire
from cocluster_spark.blocks.block import Block, Blocks, Kernel, Size, Sums, add, stack
from cocluster_spark.blocks.local import LocalBlocks, in_sample
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.worker import task

# Keeps a DataFrame ready for many reads (store.scratch.Scratch.hold).
Hold = Callable[[DataFrame], DataFrame]

# With more tasks than this, the executors add up their results and the driver receives one copy.
DRIVER_ADDS_UP_TO = 8
AUTO_LOCAL_NONZEROS = 10_000_000
MAX_LOCAL_NONZEROS = 200_000_000


class SparkBlocks:
    """At least one block, with the named relations indexed to these numbers of columns."""

    def __init__(self, frame: DataFrame, tasks: int, columns: dict[str, int]) -> None:
        self.frame = frame
        self.tasks = tasks
        self.columns = columns
        self._numbers = frame.select("numbers")

    @cached_property
    def size(self) -> Size:
        rows, *nonzeros = map(int, self.sum(partial(_count, list(self.columns))))
        return Size(rows, self.columns, dict(zip(self.columns, nonzeros, strict=True)))

    def sum(self, kernel: Kernel) -> Sums:
        slices = self._numbers.mapInArrow(partial(_sum_task, kernel), wire.SUMS_SCHEMA)
        if self.tasks > DRIVER_ADDS_UP_TO:
            slices = slices.repartition(DRIVER_ADDS_UP_TO, "part", "start")
            slices = slices.mapInArrow(wire.add_slices, wire.SUMS_SCHEMA)
        return wire.join_slices(to_arrow(slices).to_batches())

    def sample(self, share: float, seed: int = 0) -> LocalBlocks:
        chosen = self._numbers
        if share < 1:
            chosen = chosen.mapInArrow(partial(_sample_task, share, seed), wire.BLOCK_SCHEMA).select(
                "numbers"
            )
        blocks = list(wire.decode(to_arrow(chosen).to_batches()))
        # Owners are numbered within each block.
        firsts = np.cumsum([0, *(block.owners.max(initial=0) + 1 for block in blocks[:-1])])
        blocks = [replace(block, owners=block.owners + at) for block, at in zip(blocks, firsts, strict=True)]
        return LocalBlocks(stack(blocks)).sample(share, seed)

    def emit(self, kernel: Callable[[Block], dict[str, object]], schema: pa.Schema) -> DataFrame:
        """Run `kernel` on every block, with its ids. It returns the columns of `schema`."""
        return emit(self.frame, kernel, schema)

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


def emit(frame: DataFrame, kernel: Callable[[Block], dict[str, object]], schema: pa.Schema) -> DataFrame:
    return frame.mapInArrow(partial(_emit_task, kernel, schema), from_arrow_schema(schema))


def _count(relations: list[str], block: Block) -> Sums:
    return len(block), *(block[name].nnz for name in relations)


@task
def _sum_task(kernel: Kernel, batches: wire.Batches) -> Iterator[pa.RecordBatch]:
    total: Sums | None = reduce(add, map(kernel, wire.decode(batches)), None)
    yield from wire.slice_sums(total or ())


@task
def _sample_task(share: float, seed: int, batches: wire.Batches) -> Iterator[pa.RecordBatch]:
    for block in wire.decode(batches):
        yield wire.encode(block.take(in_sample(block, share, seed)))


@task
def _emit_task(
    kernel: Callable[[Block], dict[str, object]], schema: pa.Schema, batches: wire.Batches
) -> Iterator[pa.RecordBatch]:
    for block in wire.decode(batches):
        yield from pa.Table.from_pydict(kernel(block), schema).to_batches(100_000)
