"""Where EM starts: from the data's leading singular vectors, turned until each points at one group of pages."""

import numpy as np

from cocluster_spark.blocks.block import Block, pattern
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.models.plsa import Counts
from cocluster_spark.models.products import times, transposed_times
from cocluster_spark.models.svd import column_sums, singular_vectors

SVD_ROUNDS = 7


def page_loadings(sample: LocalBlocks, relation: str, k: int, seed: int) -> np.ndarray:
    """(pages, K): how strongly each page speaks for each factor.

    It looks only at which pages were seen, so that a few heavy weights cannot claim a factor. Adding
    the mean degree to each page's own keeps a few rare pages from claiming one either.
    """
    whole = sample.whole
    seen = LocalBlocks(Block({relation: pattern(whole[relation])}, whole.draws, whole.owners))
    degrees = column_sums(seen, relation)
    scale = (degrees + max(degrees.mean(), 1e-9)) ** -0.5
    values, vectors = singular_vectors(seen, relation, scale, k, SVD_ROUNDS, seed)
    loadings = scale[:, None] * (vectors / np.maximum(values, 1e-3)) @ varimax(vectors)
    return loadings * np.sign((degrees[:, None] ** 2 * loadings * loadings * loadings).sum(axis=0))


def counts_from(loadings: np.ndarray, block: Block, relation: str) -> Counts:
    """Share each session among the factors by the square of its positive loadings, and count."""
    seen = pattern(block[relation])
    shares = np.square(times(seen, loadings).clip(0)) + 1e-15
    shares /= shares.sum(axis=1, keepdims=True)
    return Counts(transposed_times(seen, shares), shares.sum(axis=0))


def varimax(vectors: np.ndarray) -> np.ndarray:
    """The rotation that maximises the variance of the squared entries, so that each column has few large ones."""
    rotation, reached = np.eye(vectors.shape[1]), 0.0
    for _ in range(50):
        rotated = vectors @ rotation
        squares = rotated * rotated
        left, values, right = np.linalg.svd(vectors.T @ (rotated * (squares - squares.mean(axis=0))))
        rotation = left @ right
        if values.sum() <= reached * (1 + 1e-4):
            break
        reached = values.sum()
    return rotation


def random_counts(pages: int, k: int, seed: int) -> Counts:
    """The paper's start."""
    return Counts(np.random.default_rng(seed).random((pages, k)), np.ones(k))
