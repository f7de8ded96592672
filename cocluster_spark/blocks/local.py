"""Blocks in process, for matrices that fit the driver: a round costs no Spark job."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, Kernel, Size, Sums, dense, scramble, total

THREADS = min(os.cpu_count() or 1, 16)
# With less work a thread costs more than it saves: each fills its own sums for all the columns.
NONZEROS_PER_THREAD, NONZEROS_PER_COLUMN = 40_000, 4
_pool = ThreadPoolExecutor(THREADS, "cocluster")


class LocalBlocks:
    """The objects of `whole`, shared among threads. Kernels gain from that if they release the GIL."""

    def __init__(self, whole: Block) -> None:
        self.whole = whole
        self.size = Size(
            len(whole),
            {name: matrix.shape[1] for name, matrix in whole.relations.items()},
            {name: matrix.nnz for name, matrix in whole.relations.items()},
        )

    @classmethod
    def of(cls, **relations: Any) -> "LocalBlocks":
        """Blocks from SciPy or NumPy matrices that share their rows."""
        matrices = {name: sparse.csr_matrix(m, dtype=np.float32, copy=True) for name, m in relations.items()}
        for matrix in matrices.values():
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        rows = np.arange(next(iter(matrices.values())).shape[0])
        return cls(Block(matrices, scramble(rows.astype(np.uint64)), rows))

    @cached_property
    def parts(self) -> list[Block]:
        least = max(NONZEROS_PER_THREAD, NONZEROS_PER_COLUMN * sum(self.size.columns.values()))
        count = min(THREADS, sum(self.size.nonzeros.values()) // least)
        if count <= 1:
            return [self.whole]
        return [self.whole.take(self.whole.owners % count == part) for part in range(count)]

    def sum(self, kernel: Kernel) -> Sums:
        first, *others = self.parts
        pending = [_pool.submit(kernel, part) for part in others]
        return tuple(map(dense, total(chain([kernel(first)], (future.result() for future in pending)))))

    def sample(self, share: float, seed: int = 0) -> "LocalBlocks":
        rows = np.flatnonzero(in_sample(self.whole, share, seed))
        return LocalBlocks(self.whole.take(rows[np.argsort(self.whole.draws[rows])]))


def in_sample(block: Block, share: float, seed: int) -> np.ndarray:
    """Which objects a sample holds. With one seed, a smaller sample lies within a larger one."""
    return block.uniform(seed) < share
