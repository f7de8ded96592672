"""Weighted spherical k-means: maximise the sum over objects of weight x cosine to the centroid."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from cocluster_spark.blocks.block import SAMPLE_ROWS, Block, Blocks, Sums
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.jit import kernel
from cocluster_spark.models.products import cluster_sums, times

# Blocks that have this relation, of one column, weigh their rows by it.
WEIGHT = "weight"

SAMPLE_ROWS_PER_CLUSTER = 20
SEEDING_POINTS = 20_000
SEEDING_WORK = 100_000_000  # points x dimensions x K, over all restarts
MAX_RESTARTS = 10
MAX_RANK = 200


class Clustering(NamedTuple):
    """centroids: (columns, K), of length 1. objective: the weighted mean cosine in the last round."""

    centroids: np.ndarray
    objective: float
    rounds: int


def spherical_kmeans(
    blocks: Blocks, relation: str, k: int, seed: int, max_rounds: int, tolerance: float
) -> Clustering:
    """Seed and settle on a bounded sample, then go on with all the rows."""
    sample = bounded_sample(blocks, k, seed)
    vectors, weights = unit_rows(sample.whole[relation]), _weights(sample.whole)
    labels = seed_labels(embed(vectors, k), k, seed, weights)
    centroids = unit_columns(cluster_sums(vectors, labels, weights, k))
    if sample.size.rows < blocks.size.rows:
        centroids = lloyd(sample, relation, sample.whole, centroids, max_rounds, tolerance).centroids
    return lloyd(blocks, relation, sample.whole, centroids, max_rounds, tolerance)


def lloyd(
    blocks: Blocks, relation: str, sample: Block, centroids: np.ndarray, max_rounds: int, tolerance: float
) -> Clustering:
    """Rounds, until one adds less than `tolerance` to the objective. `sample` refills empty clusters."""
    objective, rounds, gain = -np.inf, 0, np.inf
    while rounds < max_rounds and gain >= tolerance:
        sums, cosines, weight = blocks.sum(partial(_lloyd_sums, relation, centroids))
        mean = float(cosines / max(weight, 1e-300))
        objective, rounds, gain = mean, rounds + 1, mean - objective
        if weight and not sums.any(axis=0).all():
            sums = refilled({relation: sums}, {relation: unit_rows(sample[relation])})[relation]
        centroids = unit_columns(sums)
    return Clustering(centroids, objective, rounds)


def nearest(vectors: sparse.csr_matrix, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's cluster (-1 for an empty row), its cosine to that centroid, and 1 / its length."""
    count = vectors.shape[0]
    found = np.full(count, -1), np.zeros(count), np.zeros(count)
    _nearest(vectors.indptr, vectors.indices, vectors.data, centroids, *found)
    return found


def refilled(sums: dict[str, np.ndarray], features: Mapping[str, sparse.csr_matrix]) -> dict[str, np.ndarray]:
    """Give each empty cluster one of the objects that are furthest from every centroid.

    Both are by part. A cluster stays empty when there are fewer distinct objects than clusters.
    """
    empty = np.flatnonzero(~np.any([part.any(axis=0) for part in sums.values()], axis=0))
    if not len(empty):
        return sums
    fits = sum(times(features[name], unit_columns(part)) for name, part in sums.items())
    misfit = sum(row_lengths(features[name]) for name in sums) - np.max(fits, axis=1)
    values, objects = np.unique(misfit.round(4), return_index=True)
    chosen = objects[values > 0][::-1][: len(empty)]
    sums = {name: part.copy() for name, part in sums.items()}
    for name, part in sums.items():
        part[:, empty[: len(chosen)]] = features[name][chosen].T.toarray()
    return sums


def bounded_sample(blocks: Blocks, k: int, seed: int) -> LocalBlocks:
    share = blocks.size.share_within()
    return blocks.sample(min(max(share, SAMPLE_ROWS_PER_CLUSTER * k / blocks.size.rows), 1), seed)


def embed(vectors: sparse.csr_matrix, k: int) -> np.ndarray:
    """Rows as centred directions among the 2K leading singular vectors. Empty rows stay zero.

    Sparse rows share few columns, so k-means on them stops near its start. Here they are dense.
    """
    from sklearn.utils.extmath import randomized_svd  # slow to import, and no executor needs it

    filled = np.flatnonzero(vectors.getnnz(axis=1))
    if not len(filled):
        return np.zeros((vectors.shape[0], 1), np.float32)
    fitted = vectors[_at_most(filled, SAMPLE_ROWS, 0)]
    used = np.flatnonzero(fitted.getnnz(axis=0))
    rank = min(2 * k, MAX_RANK, len(used), fitted.shape[0])
    with threadpool_limits(1):
        directions = randomized_svd(fitted[:, used], rank, n_iter=5, random_state=0)[2]
    points = unit_points(times(vectors[:, used], directions.T))
    if len(points[filled]) > 1 and np.ptp(points[filled], axis=0).max() > 1e-4:
        points[filled] -= points[filled].mean(axis=0)
    return unit_points(points)


def seed_labels(points: np.ndarray, k: int, seed: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The best of several runs of k-means++ on dense points. Zero points get -1."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    labels, filled = np.full(len(points), -1), np.flatnonzero(points.any(axis=1))
    some = _at_most(filled if weights is None else filled[weights[filled] > 0], SEEDING_POINTS, seed)
    if len(some):
        restarts = int(np.clip(SEEDING_WORK // (len(some) * points.shape[1] * k), 1, MAX_RESTARTS))
        model = KMeans(min(k, len(some)), n_init=restarts, max_iter=30, random_state=seed)
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than clusters
            model.fit(
                points[some].astype(np.float64), sample_weight=None if weights is None else weights[some]
            )
            labels[filled] = model.predict(points[filled].astype(np.float64))
    return labels


def tf_idf(counts: sparse.csr_matrix, holders: np.ndarray, objects: int) -> sparse.csr_matrix:
    """Rows of length 1 from log counts. `holders`: for each column, how many of all `objects` have it."""
    data = np.log1p(counts.data) * np.log((2 + objects) / (1 + holders))[counts.indices]
    return unit_rows(sparse.csr_matrix((data, counts.indices, counts.indptr), counts.shape))


def unit_rows(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    data = matrix.data / np.repeat(row_lengths(matrix), np.diff(matrix.indptr))
    return sparse.csr_matrix((data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def unit_columns(sums: np.ndarray) -> np.ndarray:
    return (sums / np.linalg.norm(sums, axis=0).clip(1e-150)).astype(np.float32)


def unit_points(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-18)


def row_lengths(matrix: sparse.csr_matrix) -> np.ndarray:
    squares = np.square(matrix.data, dtype=np.float64)
    return np.sqrt(
        sparse.csr_matrix((squares, matrix.indices, matrix.indptr), matrix.shape) @ np.ones(matrix.shape[1])
    )


def _at_most(objects: np.ndarray, count: int, seed: int) -> np.ndarray:
    return objects if len(objects) <= count else np.random.default_rng(seed).choice(objects, count, False)


def _weights(block: Block) -> np.ndarray:
    return block[WEIGHT] @ np.ones(1) if WEIGHT in block.relations else np.ones(len(block))


def _lloyd_sums(relation: str, centroids: np.ndarray, block: Block) -> Sums:
    (labels, cosines, scales), weights = nearest(block[relation], centroids), _weights(block)
    sums = cluster_sums(block[relation], labels, weights * scales, centroids.shape[1])
    return sums, (weights * cosines).sum(), weights.sum(where=labels >= 0)


@kernel
def _nearest(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    centroids: np.ndarray,
    labels: np.ndarray,
    cosines: np.ndarray,
    scales: np.ndarray,
) -> None:
    dots = np.empty(centroids.shape[1], np.float32)
    for row in range(len(indptr) - 1):
        dots[:] = 0
        square = 0.0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, value = np.uint64(indices[cell]), data[cell]
            square += np.float64(value) * value
            for z in range(len(dots)):
                dots[z] += value * centroids[column, z]
        if square > 0:
            best, top = 0, dots[0]
            for z in range(1, len(dots)):
                if dots[z] > top:
                    best, top = z, dots[z]
            labels[row], scales[row] = best, 1 / np.sqrt(square)
            cosines[row] = top * scales[row]
