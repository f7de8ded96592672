"""Hide one page of a held-out session, and ask a model which page it was."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, pattern

# Only the pages that some cluster rates highest can reach a top ten, so only those are ranked.
RANKED_PAGES = 5_000


class HeldOut(NamedTuple):
    """Sessions without their hidden page, the pattern of the pages they keep, and the hidden pages."""

    rest: Block
    seen: sparse.csr_matrix
    hidden: np.ndarray


def hide_one_page(block: Block, relation: str, seed: int) -> HeldOut:
    """Sessions of fewer than two pages are left out."""
    block = block.take(block[relation].getnnz(axis=1) >= 2)
    matrix = block[relation].copy()
    cells = matrix.indptr[:-1] + (block.uniform(seed, 2) * matrix.getnnz(axis=1)).astype(int)
    hidden = matrix.indices[cells]
    matrix.data[cells] = 0
    matrix.eliminate_zeros()
    return HeldOut(replace(block, relations={**block.relations, relation: matrix}), pattern(matrix), hidden)


def log_probabilities(test: HeldOut, mixtures: np.ndarray, p_page_given_cluster: np.ndarray) -> np.ndarray:
    """For each session, log P(its hidden page), among the pages that it has not seen."""
    p_hidden = (mixtures * p_page_given_cluster[test.hidden]).sum(axis=1, dtype=np.float64)
    p_seen = (mixtures * (test.seen @ p_page_given_cluster)).sum(axis=1, dtype=np.float64)
    p_hidden = np.maximum(p_hidden, 1e-30)
    return np.log(p_hidden / np.maximum(1 - p_seen, np.maximum(p_hidden, 1e-6)))


def hits(test: HeldOut, mixtures: np.ndarray, p_page_given_cluster: np.ndarray, top: int = 10) -> np.ndarray:
    """For each session, whether its hidden page is among the `top` likeliest unseen ones. Ties count by chance."""
    ranked = np.argsort(-p_page_given_cluster.max(axis=1), kind="stable")[:RANKED_PAGES]
    position = np.full(len(p_page_given_cluster), -1)
    position[ranked] = np.arange(len(ranked))
    seen, candidates = test.seen[:, ranked], p_page_given_cluster[ranked].T
    found = np.zeros(len(mixtures))
    likely = np.flatnonzero(position[test.hidden] >= 0)
    for rows in np.array_split(likely, len(likely) // 500 + 1):
        predicted = mixtures[rows] @ candidates
        predicted[seen[rows].nonzero()] = -1
        p_hidden = predicted[np.arange(len(rows)), position[test.hidden[rows]], None]
        above, level = np.count_nonzero(predicted > p_hidden, 1), np.count_nonzero(predicted == p_hidden, 1)
        found[rows] = ((top - above) / level).clip(0, 1)
    return found


def popularity(training: sparse.csr_matrix, possible: np.ndarray | bool = True) -> np.ndarray:
    """The baseline as a model of one cluster, (pages, 1): each page's share of the sessions' pages.

    `possible` marks the pages that can be hidden. Smoothing over others would weaken the baseline.
    """
    counts = training.getnnz(axis=0) + 0.5 * possible
    return (counts / counts.sum())[:, None]


def is_clear_gain(gains: np.ndarray) -> bool:
    """Whether the mean of these paired differences is more than two standard errors above zero."""
    return len(gains) > 1 and bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-6)
