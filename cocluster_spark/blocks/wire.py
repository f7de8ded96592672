"""Blocks and kernel results as Arrow rows. These functions run on the executors."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from cocluster_spark.blocks.block import Block, Sums, dense

# Text has a column of its own, so that a round does not read it.
BLOCK_SCHEMA = "numbers binary, text binary"
SUMS_SCHEMA = "part int, start long, shape array<long>, values binary"
SLICE = 1 << 18  # float64 values in one row of a result


def encode(block: Block) -> pa.RecordBatch:
    """One row. Each array travels in the narrowest type that holds it: the copy is most of a round's cost."""
    matrices = {
        name: (_narrow(matrix.data), _narrow(matrix.indices), _narrow(np.diff(matrix.indptr)), matrix.shape)
        for name, matrix in block.relations.items()
    }
    numbers = pickle.dumps((matrices, block.draws, _narrow(block.owners)))
    return pa.RecordBatch.from_pydict(
        {"numbers": [numbers], "text": [pickle.dumps((block.ids, block.names))]}
    )


def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    for batch in batches:
        for row in range(batch.num_rows):
            matrices, draws, owners = pickle.loads(batch["numbers"][row].as_buffer())
            block = Block(
                {name: _csr(*parts) for name, parts in matrices.items()}, draws, owners.astype(np.int64)
            )
            if "text" in batch.schema.names:
                ids, names = pickle.loads(batch["text"][row].as_buffer())
                block = replace(block, ids=ids, names=names)
            yield block


def _narrow(values: np.ndarray) -> np.ndarray:
    largest = values.max(initial=0)
    if largest >= 2**31:
        return values
    small = values.astype(np.min_scalar_type(int(largest)))
    return small if np.array_equal(small, values) else values


def _csr(
    data: np.ndarray, indices: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_matrix:
    indptr = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, dtype=np.int32, out=indptr[1:])
    return sparse.csr_matrix((data.astype(np.float32), indices.astype(np.int32), indptr), shape)


def slice_sums(sums: Sums) -> Iterator[pa.RecordBatch]:
    """A kernel's result in slices, so that several executors can share the adding."""
    for part, value in enumerate(sums):
        flat = dense(value).ravel()
        for start in range(0, max(flat.size, 1), SLICE):
            yield _slice_row(part, start, list(value.shape), flat[start : start + SLICE])
        del flat


def add_slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for (part, start), (shape, values) in _totals(batches).items():
        yield _slice_row(part, start, shape, values)


def join_slices(batches: Iterable[pa.RecordBatch]) -> Sums:
    arrays: dict[int, np.ndarray] = {}
    for (part, start), (shape, values) in sorted(_totals(batches).items()):
        if start == 0:
            arrays[part] = np.empty(shape)
        arrays[part].reshape(-1)[start : start + len(values)] = values
    return tuple(arrays.values())


def _totals(batches: Iterable[pa.RecordBatch]) -> dict[tuple[int, int], tuple[list[int], np.ndarray]]:
    totals: dict[tuple[int, int], tuple[list[int], np.ndarray]] = {}
    for batch in batches:
        for part, start, shape, blob in zip(*batch.columns, strict=True):
            key, values = (part.as_py(), start.as_py()), np.frombuffer(blob.as_buffer())
            totals[key] = (shape.as_py(), values + totals[key][1] if key in totals else values)
    return totals


def _slice_row(part: int, start: int, shape: list[int], values: np.ndarray) -> pa.RecordBatch:
    columns = {
        "part": pa.array([part], pa.int32()),
        "start": pa.array([start], pa.int64()),
        "shape": pa.array([shape], pa.list_(pa.int64())),
        "values": pa.array([values.tobytes()], pa.binary()),
    }
    return pa.RecordBatch.from_pydict(columns)
