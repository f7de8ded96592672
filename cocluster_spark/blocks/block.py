"""A block of sparse rows, and the interface that every algorithm is written against."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import iadd
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

if TYPE_CHECKING:
    from cocluster_spark.blocks.local import LocalBlocks

# The sample on which fits start and are tested, and K is chosen.
SAMPLE_ROWS, SAMPLE_NONZEROS = 50_000, 1_000_000
CELLS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Block:
    """Some objects of the big type (sessions, visitors) with all their relations.

    relations: for each name, a float32 CSR matrix of shape (objects, columns) with sorted indices.
    draws: for each object, a uniform uint64 made from its content. Sample and seed by this, never
        by position or id, so that results do not depend on partitioning or on the hashing key.
    owners: for each object, a number for its visitor. One visitor's objects share a block.
    ids, names: the objects' ids and, before the columns are indexed, each relation's column names.
        Present only in `SparkBlocks.emit`.
    """

    relations: dict[str, sparse.csr_matrix]
    draws: np.ndarray
    owners: np.ndarray
    ids: pa.Array | None = None
    names: dict[str, pa.Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, relation: str) -> sparse.csr_matrix:
        return self.relations[relation]

    def take(self, rows: np.ndarray) -> "Block":
        """The objects at these positions, or under this mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            relations={name: matrix[rows] for name, matrix in self.relations.items()},
            draws=self.draws[rows],
            owners=self.owners[rows],
            ids=None if self.ids is None else self.ids.take(rows),
        )

    def pieces(self, width: int) -> Iterator["Block"]:
        """The block in order, in pieces for which a dense (objects, width) array is of bounded size."""
        step = max(CELLS_AT_ONCE // width, 1)
        if len(self) <= step:
            yield self
        else:
            for first in range(0, len(self), step):
                yield self.take(np.arange(first, min(first + step, len(self))))

    def uniform(self, *seeds: int) -> np.ndarray:
        """A number in [0, 1) for each object, independent for each sequence of seeds."""
        state = self.draws
        for seed in seeds:
            state = scramble(state ^ scramble(np.array([seed % 2**64], np.uint64)))
        return (state >> np.uint64(11)) * 2.0**-53


# What a kernel returns: numbers, arrays and sparse matrices, of the same shapes for every block.
Sums = tuple[Any, ...]
Kernel = Callable[[Block], Sums]


@dataclass(frozen=True)
class Size:
    """How many objects a set of blocks has, and each relation's columns and non-zeros."""

    rows: int
    columns: dict[str, int]
    nonzeros: dict[str, int]

    def share_within(self, rows: int = SAMPLE_ROWS, nonzeros: int = SAMPLE_NONZEROS) -> float:
        """The largest share of the objects that stays within both bounds."""
        return min(1.0, rows / max(self.rows, 1), nonzeros / max(sum(self.nonzeros.values()), 1))


class Blocks(Protocol):
    @property
    def size(self) -> Size: ...

    def sum(self, kernel: Kernel) -> Sums:
        """Run `kernel` on every block and add up its results, as float64 arrays.

        On Spark the kernel is pickled: pass a module-level function or a `functools.partial` of one.
        """

    def sample(self, share: float, seed: int = 0) -> "LocalBlocks":
        """About this share of the objects, in process. The same objects in the same order on every engine."""


def scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 step: a bijection of uint64 that spreads similar values evenly."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def stack(blocks: Sequence[Block]) -> Block:
    """One block of all these objects, without their ids."""
    return Block(
        {
            name: sparse.vstack([block[name] for block in blocks], format="csr")
            for name in blocks[0].relations
        },
        np.concatenate([block.draws for block in blocks]),
        np.concatenate([block.owners for block in blocks]),
    )


def total(results: Iterable[Sums]) -> Sums:
    """Add up kernel results in float64, holding one at a time beside the total. Sparse ones stay sparse."""
    sums: list[Any] = []
    for result in results:
        if sums:
            sums = [iadd(*pair) for pair in zip(sums, result, strict=True)]
        else:
            sums = [
                each.astype(np.float64) if sparse.issparse(each) else np.array(each, np.float64)
                for each in result
            ]
        del result
    return tuple(sums)


def dense(value: Any) -> np.ndarray:
    return value.toarray(order="C") if sparse.issparse(value) else value


def pattern(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """The matrix with every non-zero set to 1."""
    return sparse.csr_matrix((np.ones_like(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def count_owners(owners: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """The number of distinct owners in each group, given one (owner, group) pair a row."""
    pairs = sparse.csr_matrix(
        (np.ones(len(owners), bool), (owners, groups)), (int(owners.max(initial=0)) + 1, n_groups)
    )
    return np.bincount(pairs.indices, minlength=n_groups)
