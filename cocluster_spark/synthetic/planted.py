"""A session-page matrix with planted co-clusters."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse


class Planted(NamedTuple):
    hits: sparse.csr_matrix  # (sessions, pages)
    session_clusters: np.ndarray
    page_clusters: np.ndarray


def plant(
    sessions: int, pages: int, k: int, *, views: float = 10, noise: float = 0.3, seed: int = 0
) -> Planted:
    """Clusters of unequal size over pages of skewed popularity.

    A session has `views` views on average, and at least two. A share `noise` of them falls outside its
    own cluster: half in a second cluster of that session, half on any page by popularity.
    """
    random = np.random.default_rng(seed)
    page_clusters = np.arange(pages) * k // pages
    popularity = (np.arange(pages) - np.searchsorted(page_clusters, page_clusters) + 2.0) ** -0.7
    cumulative = np.concatenate([[0], popularity.cumsum()])
    bounds = cumulative[np.searchsorted(page_clusters, np.arange(k + 1))]

    shares = np.linspace(1, 4, k)
    main, second = random.choice(k, (2, sessions), p=shares / shares.sum())
    rows = np.repeat(np.arange(sessions), 2 + random.negative_binomial(2, 2 / views, sessions))
    kind = random.random(len(rows))
    cluster = np.where(kind < noise, second[rows], main[rows])
    low = np.where(kind < noise / 2, 0, bounds[cluster])
    high = np.where(kind < noise / 2, bounds[-1], bounds[cluster + 1])
    columns = np.searchsorted(cumulative, random.uniform(low, high), side="right") - 1

    order = random.permutation(pages)  # so that a page's number says nothing of its cluster
    hits = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, order[columns])), (sessions, pages))
    return Planted(hits, main, page_clusters[np.argsort(order)])


def write_relation(matrix: sparse.csr_matrix, folder: Path, files: int = 1) -> str:
    """A matrix as a Parquet table of text ids, as a user would bring it."""
    cells = matrix.tocoo()
    session, page = (pc.cast(pa.array(ids), pa.string()) for ids in (cells.row, cells.col))
    table, size = pa.table({"session": session, "page": page, "hits": cells.data}), cells.nnz // files + 1
    for number in range(files):
        pq.write_table(table.slice(number * size, size), folder / f"{number}.parquet", row_group_size=200_000)
    return str(folder)
