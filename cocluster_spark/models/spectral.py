"""Spectral co-clustering (Dhillon 2001), the baseline of the COCS paper."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks
from cocluster_spark.models.fitted import Fitted, Placement
from cocluster_spark.models.svd import column_sums, row_means, singular_vectors

SVD_ROUNDS = 20
SAMPLE_SESSIONS = 100_000
SAMPLE_NONZEROS = 2_000_000


@dataclass(frozen=True, eq=False)
class Spectral:
    """A session lies at the mean of its pages' `projection` (pages, L), and joins the nearest of `centres` (K, L)."""

    relation: str
    projection: np.ndarray
    centres: np.ndarray

    @property
    def k(self) -> int:
        return len(self.centres)

    def place(self, block: Block) -> Placement:
        points = row_means(block, self.relation, self.projection)
        return _nearest(points, self.centres, block[self.relation].getnnz(axis=1) > 0)


def fit_spectral(blocks: Blocks, relation: str, k: int, seed: int) -> Fitted:
    """k-means on [D1^-1/2 U; D2^-1/2 V], for singular vectors 2 to log2(K) + 1 of D1^-1/2 A D2^-1/2.

    The vectors come from all sessions; k-means sees all pages and a sample of sessions, weighted up.
    """
    from sklearn.cluster import KMeans  # slow to import, and executors do not need it
    from sklearn.exceptions import ConvergenceWarning

    degrees = column_sums(blocks, relation)
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)
    rank = max(math.ceil(math.log2(k)), 1) + 1
    values, vectors = singular_vectors(blocks, relation, scale, rank, SVD_ROUNDS, seed)
    # The first vector is known, and constant once scaled. Removing it by projection also works when
    # a site falls into unconnected parts, where the leading singular value is repeated.
    known = np.sqrt(degrees / degrees.sum())
    pages = scale[:, None] * (vectors - np.outer(known, known @ vectors))
    projection = pages / np.maximum(values, 1e-6)

    share = blocks.size.share_within(SAMPLE_SESSIONS, SAMPLE_NONZEROS)
    sessions = row_means(blocks.sample(share, seed).whole, relation, projection)
    weights = np.concatenate([np.full(len(sessions), 1 / share), np.ones(len(pages))])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # empty clusters are reported
        means = KMeans(k, n_init=10, random_state=seed).fit(
            np.vstack([sessions, pages]), sample_weight=weights
        )
    model = Spectral(relation, projection, means.cluster_centers_)
    return Fitted(
        model, {relation: _nearest(pages, model.centres, degrees > 0)}, means.n_iter_ < means.max_iter
    )


def _nearest(points: np.ndarray, centres: np.ndarray, known: np.ndarray) -> Placement:
    nearest = np.argmin(np.square(centres).sum(axis=1) - 2 * points @ centres.T, axis=1)
    scores = np.zeros((len(points), len(centres)), np.float32)
    scores[np.arange(len(points)), nearest] = known
    return Placement(scores)
