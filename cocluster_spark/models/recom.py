"""ReCoM: Reinforcement Clustering of Multi-Type Interrelated Data Objects (Wang et al., SIGIR 2003).

A round takes one step of weighted k-means for each type in turn, on its content and on its links summed
by the clusters of their other ends. The big type's step is one pass over the blocks and keeps no state.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks, Sums, total
from cocluster_spark.config.recom import RecomSettings
from cocluster_spark.models import recom_similarity as similarity
from cocluster_spark.models.fitted import ClusterLinks, Fitted, Metric
from cocluster_spark.models.graph import CONTENT, INTRA, Graph
from cocluster_spark.models.hits import extended_hits, row_scores
from cocluster_spark.models.kmeans import bounded_sample
from cocluster_spark.models.products import cluster_sums, transposed_times
from cocluster_spark.models.recom_similarity import Assignment, Features, Members, Recom
from cocluster_spark.models.recom_start import one_hot, start

HITS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Round:
    """The state after a round over all the rows.

    sides: the other types' clusters. linked: the memberships of the objects with links within the big type.
    moved: by type, how many objects changed cluster. The big type's count is scaled up from the sample.
    """

    number: int
    model: Recom
    sides: dict[str, Assignment]
    linked: np.ndarray
    moved: dict[str, float]
    settled: bool


class Reinforcement:
    """One fit. `rounds` runs it."""

    def __init__(
        self, blocks: Blocks, graph: Graph, ks: Mapping[str, int], settings: RecomSettings, seed: int
    ) -> None:
        self.blocks, self.graph, self.ks, self.settings = blocks, graph, ks, settings
        self.paper, big = settings.similarity == "paper", graph.big
        self.hits = extended_hits(blocks, graph, settings.hits_intra, HITS_TOLERANCE)
        self.weigh_rows = partial(centroid_weights, settings.importance, blocks.size.rows)
        self.sample = bounded_sample(blocks, ks[big], seed)
        self.weights, labels = start(self.sample.whole, graph, ks, settings, seed)
        self.sides = {name: Assignment(labels[name], one_hot(labels[name], ks[name])) for name in graph.sizes}
        self.sample_labels = labels[big]
        self.linked = np.empty((0, ks[big]), np.float32)
        if INTRA in graph.neighbours[big]:
            self.linked = self.sample.whole[INTRA].T @ one_hot(labels[big], ks[big])
        self.row_sums: dict[str, np.ndarray] = {}

    def rounds(self) -> Iterator[Round]:
        """Settle on the sample first, if it is not all the rows, so that few rounds read them all."""
        if self.sample.size.rows < self.blocks.size.rows:
            deque(self._settle(self.sample), maxlen=0)
        yield from self._settle(self.blocks)

    def _settle(self, blocks: Blocks) -> Iterator[Round]:
        graph, settings = self.graph, self.settings
        reported = [*graph.related, *({INTRA} & graph.neighbours[graph.big].keys())]
        for number in range(1, settings.max_rounds + 1):
            before = self.sample_labels
            model = self._next_model()
            shares = {graph.big: float(np.mean(self.sample_labels != before))}
            sums = iter(blocks.sum(partial(_row_sums, model, reported, self.weigh_rows)))
            self.row_sums = {part: next(sums) for part in model.weights}
            from_rows = {name: (next(sums), next(sums)) for name in reported}
            if INTRA in from_rows:
                self.linked = from_rows[INTRA][0].astype(np.float32)
            for name in graph.sizes:
                before = self.sides[name].labels
                self.sides[name] = self._next_side(name, from_rows.get(name))
                shares[name] = float(np.mean(self.sides[name].labels != before))
            sizes = {graph.big: blocks.size.rows, **graph.sizes}
            moved = {name: float(round(share * sizes[name])) for name, share in shares.items()}
            # The rows' first step has not yet seen what these rows do to the other types.
            settled = number > 1 and max(shares.values()) <= settings.tolerance
            yield Round(number, model, dict(self.sides), self.linked, moved, settled)
            if settled:
                return

    def _next_model(self) -> Recom:
        """Centroids from the last pass, scaled on the sample, which they also relabel."""
        big, sample = self.graph.big, self.sample.whole
        weights = self.weights[big]
        neighbours = {name: self.sides[name].memberships for name in weights if name in self.sides}
        if INTRA in weights:
            within = similarity.neighbour_features(self.graph.neighbours[big][INTRA], self.linked, self.paper)
            neighbours[INTRA] = within.toarray()
        model = Recom(neighbours, {}, weights, self.hits.coefficients, 0.0, self.paper)
        features = model.features(sample)
        if not self.row_sums:
            members = Members(self.sample_labels, self.weigh_rows(row_scores(model.coefficients, sample)))
            self.row_sums = _centroid_sums(features, members, self.ks[big])
        centroids, sharpness, found = self._step(big, features, self.row_sums)
        self.sample_labels = found.labels
        return replace(model, centroids=centroids, sharpness=sharpness)

    def _next_side(self, name: str, from_rows: tuple[np.ndarray, np.ndarray] | None) -> Assignment:
        features = {}
        for part in self.weights[name]:
            if part == CONTENT:
                features[part] = self.graph.content[name]
            elif part == self.graph.big and from_rows:
                features[part] = similarity.link_features(*from_rows, self.paper)
            else:
                theirs = self.sides[name if part == INTRA else part].memberships
                features[part] = similarity.neighbour_features(
                    self.graph.neighbours[name][part], theirs, self.paper
                )
        weights = centroid_weights(self.settings.importance, self.graph.sizes[name], self.hits.sides[name])
        members = Members(self.sides[name].labels, weights)
        return self._step(name, features, _centroid_sums(features, members, self.ks[name]), members)[2]

    def _step(
        self, name: str, features: Features, sums: dict[str, np.ndarray], members: Members | None = None
    ) -> tuple[dict[str, np.ndarray], float, Assignment]:
        centroids, similarities = similarity.scaled_centroids(
            features, sums, self.weights[name], self.paper, members
        )
        evidence = similarity.evidence(features, self.weights[name])
        sharpness = similarity.sharpness(similarities, evidence)
        return centroids, sharpness, similarity.assign(similarities, evidence, sharpness, self.paper)


def centroid_weights(importance: str, objects: int, scores: np.ndarray) -> np.ndarray:
    """What each object counts in its centroid, from its HITS scores (section 2.3).

    Those are so concentrated that, undamped, a few objects own the centroids.
    """
    relative = (scores[:, 0] + scores[:, 1]) * np.sqrt(objects) / 2  # 1 if all objects score alike
    if importance == "raw":
        return relative + 1e-9  # a cluster of objects that score 0 still has a centre
    return 1 + np.log1p(relative) if importance == "damped" else np.ones(len(scores))


def _centroid_sums(features: Features, members: Members, k: int) -> dict[str, np.ndarray]:
    return {name: cluster_sums(part, *members, k) for name, part in features.items()}


def _row_sums(model: Recom, reported: list[str], weigh: partial[np.ndarray], block: Block) -> Sums:
    """Each part's cluster sums; then for each `reported` relation its columns' sums by cluster, and links."""

    def sums(piece: Block, features: Features, found: Assignment) -> Iterator[np.ndarray]:
        members = Members(found.labels, weigh(row_scores(model.coefficients, piece)))
        yield from _centroid_sums(features, members, model.k).values()
        for name in reported:
            yield transposed_times(piece[name], found.memberships)
            yield piece[name].getnnz(axis=0)

    return total(tuple(sums(*each)) for each in model.assignments(block))


def fit_recom(
    blocks: Blocks, graph: Graph, ks: Mapping[str, int], settings: RecomSettings, seed: int, column_type: str
) -> Fitted:
    """`column_type` is a related type or, in a graph of one type, the name for the targets of its links."""
    fit, metrics = Reinforcement(blocks, graph, ks, settings, seed), []
    for last in fit.rounds():
        metrics += [Metric(f"moved:{name}", count, last.number) for name, count in last.moved.items()]
    for name, weights in fit.weights.items():
        metrics += [Metric(f"weight:{name}:{part.strip('()')}", share) for part, share in weights.items()]
    sides = {
        name: similarity.placement(found.memberships, fit.hits.sides[name])
        for name, found in last.sides.items()
    }
    if column_type not in sides:
        sides[column_type] = similarity.placement(last.linked, fit.hits.coefficients[INTRA])
    links = _cluster_links(blocks, graph, ks, last, column_type)
    return Fitted(last.model, sides, last.settled, paired=False, metrics=metrics, links=links)


def _cluster_links(
    blocks: Blocks, graph: Graph, ks: Mapping[str, int], last: Round, column_type: str
) -> list[ClusterLinks]:
    labels = {name: found.labels for name, found in last.sides.items()}
    labels[graph.big] = np.where(last.linked.any(axis=1), last.linked.argmax(axis=1), -1)
    # (target's objects, source's clusters) for each relation
    reached = {
        (source, target): cluster_sums(matrix, labels[source], np.ones(matrix.shape[0]), ks[source])
        for (source, target), matrix in graph.links.items()
    }
    if others := [name for name in graph.related if name != column_type]:
        sums = blocks.sum(partial(_links_by_cluster, last.model, others))
        reached |= {(graph.big, name): part for name, part in zip(others, sums, strict=True)}
    return [
        ClusterLinks(source, target, part.T @ one_hot(labels[target], ks[target]))
        for (source, target), part in reached.items()
    ]


def _links_by_cluster(model: Recom, relations: list[str], block: Block) -> Sums:
    labels, ones = model.labels(block), np.ones(len(block))
    return tuple(cluster_sums(block[name], labels, ones, model.k) for name in relations)
