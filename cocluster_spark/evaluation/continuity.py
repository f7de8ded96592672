"""Recognise an earlier run's co-clusters in a new one, by the pages that their sessions saw."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

# Similarities from which a co-cluster is the same one, and the same one but shifted.
KEPT, SHIFTED = 0.9, 0.6


class Match(NamedTuple):
    now: int
    before: int
    similarity: float


def match_clusters(now: np.ndarray, before: np.ndarray, rows_before: np.ndarray) -> list[Match]:
    """The best one-to-one pairs that are similar enough.

    now, before: (pages, K) sessions of each cluster that saw each page, each over its own vocabulary.
    rows_before: for each page of `now`, its row in `before`, or -1.
    """
    shared = rows_before >= 0
    similarity = _profiles(now)[shared].T @ _profiles(before)[rows_before[shared]]
    pairs = zip(
        *linear_sum_assignment(np.where(similarity >= SHIFTED, similarity, 0), maximize=True), strict=True
    )
    return [
        Match(int(i), int(j), min(float(similarity[i, j]), 1.0))
        for i, j in pairs
        if similarity[i, j] >= SHIFTED
    ]


def _profiles(seen: np.ndarray) -> np.ndarray:
    """Unit vectors whose squares are the core-page scores, so that a page everyone visits says little."""
    profiles = seen / np.sqrt(np.maximum(seen.sum(axis=1, keepdims=True), 1))
    return profiles / np.maximum(np.linalg.norm(profiles, axis=0), 1e-300)
