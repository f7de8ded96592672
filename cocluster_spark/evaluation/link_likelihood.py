"""How well clusters of rows and columns predict links that were held out (ReCoM, section 3.2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, scramble

HELD_OUT = 1 / 3


class Split(NamedTuple):
    """The block without the held-out links, and the row and column of each of those."""

    training: Block
    rows: np.ndarray
    columns: np.ndarray


def split_links(block: Block, relation: str, seed: int) -> Split:
    """Hold out a third of the links. Every row and every column keeps at least one."""
    cells = block[relation].tocoo()
    bits = (block.uniform(seed, 20) * 2.0**53).astype(np.uint64)[cells.row]
    draws = scramble(bits ^ scramble(cells.col.astype(np.uint64))) / 2.0**64
    hidden = draws < HELD_OUT
    for ends, count in zip((cells.row, cells.col), cells.shape, strict=True):
        highest = np.zeros(count)
        np.maximum.at(highest, ends, draws)
        hidden &= draws < highest[ends]
    kept = sparse.csr_matrix((cells.data[~hidden], (cells.row[~hidden], cells.col[~hidden])), cells.shape)
    return Split(
        replace(block, relations=block.relations | {relation: kept}), cells.row[hidden], cells.col[hidden]
    )


def log_likelihood(
    split: Split, relation: str, row_clusters: np.ndarray, column_clusters: np.ndarray
) -> float:
    """The mean log of P(row, column) = P(their two clusters) P(row | its cluster) P(column | its cluster).

    With one cluster a side this is the popularity baseline. Objects labelled -1 form one more cluster.
    """
    known = split.training[relation].tocoo()
    first, second = row_clusters + 1, column_clusters + 1
    seen = sparse.coo_matrix((np.ones(known.nnz), (first[known.row], second[known.col]))).toarray()
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / known.nnz
    prior = np.count_nonzero(expected) / known.nnz  # one link for each pair of clusters, spread by chance
    pairs = first[split.rows], second[split.columns]
    lift = (seen[pairs] / expected[pairs] + prior) / (1 + prior)
    p_row, p_column = np.bincount(known.row) / known.nnz, np.bincount(known.col) / known.nnz
    return float(np.log(lift * p_row[split.rows] * p_column[split.columns]).mean())


def baselines(split: Split, relation: str) -> dict[str, float]:
    """The log likelihood if all pairs are alike, and if rows choose columns by popularity alone."""
    known = split.training[relation]
    rows, columns = (np.count_nonzero(known.getnnz(axis=axis)) for axis in (1, 0))
    together = (np.zeros(count, int) for count in known.shape)
    return {
        "uniform": -float(np.log(rows * columns)),
        "popularity": log_likelihood(split, relation, *together),
    }
