"""Products of a CSR matrix with dense tables.

A row's result does not depend on its position, and sums across rows are float64, so that every
partitioning of the rows gives the same clusters.
"""

import numpy as np
from scipy import sparse

from cocluster_spark.jit import kernel


def times(matrix: sparse.csr_matrix, table: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """matrix @ table in the table's precision, added to `out`."""
    out = np.zeros((matrix.shape[0], table.shape[1]), table.dtype) if out is None else out
    _gather(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(table), out)
    return out


def transposed_times(matrix: sparse.csr_matrix, table: np.ndarray) -> np.ndarray:
    """matrix.T @ table."""
    out = np.zeros((matrix.shape[1], table.shape[1]))
    _scatter(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(table), out)
    return out


def cluster_sums(matrix: sparse.csr_matrix, labels: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """(columns, K): the weighted sum of each cluster's rows. A label of -1 is no cluster."""
    out = np.zeros((matrix.shape[1], k))
    _add_to_clusters(matrix.indptr, matrix.indices, matrix.data, labels, weights, out)
    return out


@kernel
def _gather(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, value = np.uint64(indices[cell]), data[cell]
            for z in range(table.shape[1]):
                out[row, z] += value * table[column, z]


@kernel
def _scatter(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, value = np.uint64(indices[cell]), np.float64(data[cell])
            for z in range(table.shape[1]):
                out[column, z] += value * table[row, z]


@kernel
def _add_to_clusters(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        if labels[row] >= 0:
            label, weight = np.uint64(labels[row]), np.float64(weights[row])
            for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                out[np.uint64(indices[cell]), label] += weight * data[cell]
