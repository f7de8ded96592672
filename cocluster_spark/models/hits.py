"""HITS extended across types (ReCoM, section 2.3). For every type X, each vector normalised to length 1:

    a(X) = b Lx' h(X) + (1 - b) sum over Y of Lxy i(Y)
    h(X) = b Lx  a(X) + (1 - b) sum over Y of Lxy i(Y)
    i(X) = a(X) + h(X)

Scores are (objects, 2) arrays: authority, then hub. Those of the big type are never stored: they are
its rows R times some coefficients, so all that the other types need from the rows is R'R times those.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks, Sums
from cocluster_spark.models.graph import INTRA, Graph
from cocluster_spark.models.products import times, transposed_times

DEFAULT_INTRA = 0.5
STEPS_PER_PASS = 25
LARGEST_BASIS = 20

Scores = dict[str, np.ndarray]


class Hits(NamedTuple):
    """sides: the scores of each other type. coefficients: by relation, for `row_scores`."""

    sides: Scores
    coefficients: Scores
    passes: int
    converged: bool


def row_scores(coefficients: Scores, block: Block) -> np.ndarray:
    """R times the coefficients."""
    scores = np.zeros((len(block), next(iter(coefficients.values())).shape[1]))
    for relation, table in coefficients.items():
        times(block[relation], table, scores)
    return scores


def extended_hits(
    blocks: Blocks, graph: Graph, intra: Mapping[str, float], tolerance: float, max_passes: int = 100
) -> Hits:
    """Iterate from ones until a pass over the rows moves no vector further than `tolerance`.

    `intra` gives b by type. Between passes the iteration goes on against what the passes so far have
    shown of R'R. That leaves the fixed point as it is, and reaches it in a fraction of the passes.
    """
    sizes, relations = dict(graph.sizes), list(graph.related)
    if (graph.big, graph.big) in graph.links:
        sizes[graph.big] = blocks.size.columns[INTRA]
        relations.append(INTRA)
    equations = _Equations(graph, intra, _Gram(blocks, relations))
    scores = {name: _normalised(np.ones((size, 2))) for name, size in sizes.items()}
    passes, converged = 0, False
    while passes < max_passes and not converged:
        before, passes = scores, passes + 1
        equations.gram.learn(equations.coefficients(scores))
        for _ in range(STEPS_PER_PASS):
            previous, (scores, coefficients) = scores, equations.step(scores)
            if _distance(scores, previous) < tolerance / 10:
                break
        converged = _distance(scores, before) < tolerance
    return Hits({name: scores[name] for name in graph.sizes}, coefficients, passes, converged)


class _Gram:
    """R'R: exact on the vectors it has learnt, and the Nystrom approximation elsewhere."""

    def __init__(self, blocks: Blocks, relations: list[str]) -> None:
        self.blocks, self.relations = blocks, relations
        self.ends = np.cumsum([blocks.size.columns[name] for name in relations])
        self.basis = self.images = self.root = np.empty((self.ends[-1], 0))

    def split(self, stacked: np.ndarray) -> Scores:
        return dict(zip(self.relations, np.split(stacked, self.ends[:-1]), strict=True))

    def learn(self, vectors: np.ndarray) -> None:
        """One pass over the rows, unless nothing in `vectors` is new."""
        if self.basis.shape[1] >= LARGEST_BASIS:
            self.basis = self.images = self.basis[:, :0]
        for vector in _normalised(vectors).T:
            for _ in range(2):  # once leaves too much rounding error
                vector = vector - self.basis @ (vector @ self.basis)
            if (length := np.linalg.norm(vector)) > 1e-10:
                self.basis = np.column_stack([self.basis, vector / length])
        if (new := self.basis[:, self.images.shape[1] :]).size:
            images = self.blocks.sum(partial(_gram_times, self.split(np.ascontiguousarray(new))))
            self.images = np.hstack([self.images, np.vstack(images)])
            values, rotation = np.linalg.eigh(self.basis.T @ self.images)
            kept = values > 1e-13 * values.max()
            self.root = self.images @ (rotation[:, kept] / np.sqrt(values[kept]))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        # True products are not negative. Clipping at 0 could lose the leading component for good.
        return np.abs(self.root @ (self.root.T @ vectors))


class _Equations:
    def __init__(self, graph: Graph, intra: Mapping[str, float], gram: _Gram) -> None:
        self.graph, self.gram = graph, gram
        self.b = {name: intra.get(name, DEFAULT_INTRA) for name in graph.neighbours}

    def within(self, name: str, scores: Scores) -> np.ndarray:
        """b Lx' h(X) and b Lx a(X)."""
        links = self.graph.links.get((name, name))
        if links is None:
            return np.zeros_like(scores[name])
        authority, hub = np.hsplit(scores[name], 2)
        return self.b[name] * np.hstack([transposed_times(links, hub), times(links, authority)])

    def coefficients(self, scores: Scores) -> np.ndarray:
        """What R is multiplied by to give the big type's scores, before they are normalised."""
        big = self.graph.big
        parts = [(1 - self.b[big]) * _importance(scores[name]).repeat(2, 1) for name in self.graph.related]
        return np.vstack([*parts, self.within(big, scores)] if big in scores else parts)

    def step(self, scores: Scores) -> tuple[Scores, Scores]:
        """Update the big type, then each other type. Returns the scores and the coefficients."""
        coefficients = self.coefficients(scores)
        images = self.gram.times(coefficients)
        lengths = np.sqrt((coefficients * images).sum(axis=0)).clip(1e-150)
        from_rows, scores = self.gram.split(images / lengths), dict(scores)
        if INTRA in from_rows:
            scores[self.graph.big] = from_rows[INTRA]
        for name, size in self.graph.sizes.items():
            between = _importance(from_rows[name]) if name in from_rows else np.zeros((size, 1))
            for other, links in self.graph.neighbours[name].items():
                if other != INTRA:
                    times(links, _importance(scores[other]), between)
            scores[name] = _normalised(self.within(name, scores) + (1 - self.b[name]) * between)
        return scores, self.gram.split(coefficients / lengths)


def _gram_times(vectors: Scores, block: Block) -> Sums:
    rows = row_scores(vectors, block)
    return tuple(transposed_times(block[relation], rows) for relation in vectors)


def _importance(scores: np.ndarray) -> np.ndarray:
    return scores[:, :1] + scores[:, 1:]


def _normalised(scores: np.ndarray) -> np.ndarray:
    return scores / np.linalg.norm(scores, axis=0).clip(1e-150)


def _distance(first: Scores, second: Scores) -> float:
    return max(float(np.linalg.norm(first[name] - second[name])) for name in first)
