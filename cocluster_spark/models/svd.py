"""The leading singular vectors of a degree-normalised relation, by subspace iteration over blocks."""

from functools import partial

import numpy as np
from scipy import linalg

from cocluster_spark.blocks.block import Block, Blocks, Sums
from cocluster_spark.models.products import times, transposed_times

OVERSAMPLING = 15


def column_sums(blocks: Blocks, relation: str) -> np.ndarray:
    return blocks.sum(partial(_column_sums, relation))[0]


def singular_vectors(
    blocks: Blocks, relation: str, column_scale: np.ndarray, rank: int, rounds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Singular values (rank,) and right vectors (columns, rank) of D^-1/2 A diag(column_scale).

    D holds A's row sums. Rows are never gathered: a round multiplies by the matrix and its transpose.
    """
    scale = column_scale[:, None]
    product = np.random.default_rng(seed).standard_normal((len(scale), min(rank + OVERSAMPLING, len(scale))))
    for number in range(rounds):
        # Between orthogonalisations the product only needs to stay well conditioned, which LU does cheaply.
        last = number == rounds - 1
        basis = linalg.qr(product, mode="economic")[0] if last else linalg.lu(product, permute_l=True)[0]
        product = (
            scale
            * blocks.sum(partial(_gram_times, relation, (scale * basis).astype(np.float32, order="C")))[0]
        )
    squares, rotation = np.linalg.eigh(basis.T @ product)
    return np.sqrt(squares[::-1][:rank].clip(0)), basis @ rotation[:, ::-1][:, :rank]


def row_means(block: Block, relation: str, vectors: np.ndarray) -> np.ndarray:
    """D^-1 A vectors: for each row, the weighted mean of its columns' vectors."""
    matrix = block[relation]
    means = times(matrix, vectors)
    means /= np.maximum(matrix @ np.ones(matrix.shape[1]), 1e-300)[:, None]
    return means


def _column_sums(relation: str, block: Block) -> Sums:
    return (block[relation].T @ np.ones(len(block)),)


def _gram_times(relation: str, vectors: np.ndarray, block: Block) -> Sums:
    return (transposed_times(block[relation], row_means(block, relation, vectors)),)
