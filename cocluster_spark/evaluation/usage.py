"""Which pages each cluster of sessions uses, and the COCS paper's precision and recall. All count cells, not hits."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, Blocks, Sums, count_owners, pattern
from cocluster_spark.models.fitted import RowModel

# A page characterises a cluster only if its sessions see it this many times as often as the others do.
DISTINCTIVE = 1.5


class Cells(NamedTuple):
    """The pages of each co-cluster as pairs (pages[i], clusters[i]), with what its sessions made of them.

    seen: how many of the co-cluster's sessions saw the page.
    shares: the same, with each session counting 1 / its number of pages.
    sizes: (K,) the sessions of each co-cluster.
    """

    pages: np.ndarray
    clusters: np.ndarray
    seen: np.ndarray
    shares: np.ndarray
    sizes: np.ndarray


class Usage(NamedTuple):
    """Sums over the sessions, each in its best cluster.

    seen, shares: (pages, K), as in `Cells`. sizes, owners: (K,) sessions and distinct visitors.
    links: (K, page clusters) total weight.
    by_threshold: the paper's co-clusters. covered: the sessions that are in one of those.
    """

    seen: np.ndarray
    shares: np.ndarray
    sizes: np.ndarray
    owners: np.ndarray
    links: np.ndarray
    by_threshold: Cells
    covered: float

    def cells(self, members: np.ndarray) -> Cells:
        """The co-clusters of each cluster's sessions with the pages marked in `members` (pages, K)."""
        pages, clusters = np.nonzero(members)
        return Cells(pages, clusters, self.seen[members], self.shares[members], self.sizes)


def count_usage(
    blocks: Blocks, relation: str, model: RowModel, page_scores: np.ndarray, mu: float | None
) -> Usage:
    """One pass. `mu` is the paper's threshold, for methods whose page clusters pair with session clusters."""
    none = np.empty(0, int)
    pairs = np.nonzero(page_scores >= mu) if mu else (none, none)
    kernel = partial(
        _usage, relation, model, page_scores.argmax(axis=1), page_scores.shape[1], pairs, mu or 1.0
    )
    seen, shares, sizes, owners, links, *counted, covered = blocks.sum(kernel)
    return Usage(seen, shares, sizes, owners, links, Cells(*pairs, *counted), float(covered))


def _usage(
    relation: str,
    model: RowModel,
    page_clusters: np.ndarray,
    n_page_clusters: int,
    pairs: tuple[np.ndarray, ...],
    mu: float,
    block: Block,
) -> Sums:
    matrix, k = block[relation], model.k
    placings = zip(*map(partial(_place, model, mu), block.pieces(k)), strict=True)
    placed, best, counts, clusters = map(np.concatenate, placings)
    lengths, cells = np.diff(matrix.indptr), pattern(matrix).astype(np.float64)

    def seen_and_shares(rows: np.ndarray, clusters: np.ndarray) -> Iterator[sparse.csr_matrix]:
        """Sparse and (K, pages), for sessions `rows` in `clusters`."""
        for weights in np.ones(len(rows)), 1 / np.maximum(lengths[rows], 1):
            yield sparse.csr_matrix((weights, (clusters, rows)), (k, len(block))) @ cells

    link = np.repeat(best, lengths) * n_page_clusters + page_clusters[matrix.indices]
    by_threshold = seen_and_shares(np.repeat(np.arange(len(block)), counts), clusters)
    return (
        *(each.T for each in seen_and_shares(np.flatnonzero(placed), best[placed])),
        np.bincount(best[placed], minlength=k),
        count_owners(block.owners[placed], best[placed], k),
        np.bincount(link, matrix.data * np.repeat(placed, lengths), k * n_page_clusters).reshape(k, -1),
        *(_at(each, pairs[1], pairs[0]) for each in by_threshold),
        np.bincount(clusters, minlength=k),
        np.count_nonzero(counts),
    )


def _place(model: RowModel, mu: float, piece: Block) -> tuple[np.ndarray, ...]:
    """For each row, whether it has a cluster, its best, and how many reach `mu`; then all of those in order."""
    scores = model.place(piece).scores
    rows, clusters = np.nonzero(scores >= mu)
    best = scores.argmax(axis=1)
    return scores[np.arange(len(best)), best] > 0, best, np.bincount(rows, minlength=len(best)), clusters


def _at(matrix: sparse.csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A row at a time: SciPy's own indexing scans a whole row for each value."""
    values = np.empty(len(rows))
    for row in np.unique(rows):
        values[rows == row] = matrix[row].toarray()[0, columns[rows == row]]
    return values


def precision_and_recall(cells: Cells, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each co-cluster's share of filled cells, and the mean of its row and column recall. Empty ones get 0.

    degrees: (pages,) how many sessions saw each page.
    """
    k = len(cells.sizes)
    totals = (
        np.bincount(cells.clusters, values, k)
        for values in (None, cells.seen, cells.shares, cells.seen / np.maximum(degrees[cells.pages], 1))
    )
    return _measures(cells.sizes, *totals)


def _measures(sessions: np.ndarray, *totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pages, seen, shares, column_shares = totals
    sessions, pages = np.maximum(sessions, 1), np.maximum(pages, 1)
    return seen / (sessions * pages), (shares / sessions + column_shares / pages) / 2


def f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-300)


def rank_pages(usage: Usage, allowed: np.ndarray | None = None) -> list[tuple[np.ndarray, int]]:
    """For each cluster, its distinctive pages in order, and how many of the first are its core.

    Pages rank by (sessions of the cluster that saw it)^2 / (all sessions that saw it), which is low for
    one-off pages, and the core ends where the co-cluster's F peaks. Pages that everyone visits are not
    distinctive, and are ranked only for a cluster that has no others. `allowed` is a (pages, K) mask.
    """
    degrees, total = usage.seen.sum(axis=1), usage.sizes.sum()
    ranked = []
    for cluster, size in enumerate(usage.sizes):
        seen = usage.seen[:, cluster]
        candidates = (seen > 0) & (seen * (total - size) >= DISTINCTIVE * (degrees - seen) * size)
        if allowed is not None:
            candidates &= allowed[:, cluster]
        pages = np.flatnonzero(candidates if candidates.any() else seen)
        pages = pages[np.argsort(-(seen[pages] ** 2) / degrees[pages], kind="stable")]
        parts = np.ones(len(pages)), seen[pages], usage.shares[pages, cluster], seen[pages] / degrees[pages]
        f = f_measure(*_measures(size, *map(np.cumsum, parts)))
        ranked.append((pages, int(f.round(9).argmax()) + 1 if len(pages) else 0))
    return ranked


def lift(weights: np.ndarray) -> np.ndarray:
    """Observed over expected, if rows and columns were independent. 0 where nothing is expected."""
    expected = np.outer(weights.sum(axis=1), weights.sum(axis=0)) / max(weights.sum(), 1e-300)
    return np.divide(weights, expected, out=np.zeros(weights.shape), where=expected > 0)
