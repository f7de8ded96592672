"""Where ReCoM starts, on a sample of the big type: each part's weight, and a first clustering of each type."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, pattern
from cocluster_spark.config.recom import RecomSettings, Weights
from cocluster_spark.models.graph import CONTENT, INTRA, Graph
from cocluster_spark.models.kmeans import embed, seed_labels, tf_idf, unit_points
from cocluster_spark.models.products import times
from cocluster_spark.models.recom_similarity import neighbour_features

PAPER_WEIGHTS = Weights(content=0.4, intra=0.3, inter=0.3)
PAPER_WEIGHTS_ONE_KIND_OF_LINK = Weights(content=0.4, intra=0.6, inter=0.6)
# The agreement between texts and links at which the lesser of the two gets half its full weight.
HALF_TRUST = 0.1
MIN_TRUST = 0.01  # an object that has nothing else is still placed by that part

Parts = dict[str, sparse.csr_matrix]


class Start(NamedTuple):
    """By type: the weights of the parts that count, summing to 1, and each object's label or -1."""

    weights: dict[str, dict[str, float]]
    labels: dict[str, np.ndarray]


def start(sample: Block, graph: Graph, ks: Mapping[str, int], settings: RecomSettings, seed: int) -> Start:
    """Types led by their text are clustered first; then each type by its links to those already done."""
    paper, parts = settings.similarity == "paper", _parts(sample, graph)
    found = Start({}, {})
    for name, own in parts.items():
        given = settings.weights.get(name)
        if paper and not given:
            both = INTRA in own and len(own.keys() - {CONTENT}) > 1
            given = PAPER_WEIGHTS if both else PAPER_WEIGHTS_ONE_KIND_OF_LINK
        found.weights[name], points = _weigh(own, ks[name], given, paper, name in graph.minor_content)
        if points is not None:
            found.labels[name] = seed_labels(points, ks[name], seed)

    while waiting := [name for name in parts if name not in found.labels]:
        name = next(
            (name for name in waiting if found.weights[name].keys() & found.labels.keys()), waiting[0]
        )
        weights, own = found.weights[name], parts[name]
        views = {
            other: neighbour_features(own[other], one_hot(found.labels[other], ks[other]), paper).toarray()
            for other in weights
            if other in found.labels
        } or {part: embed(_rare_first(own[part]), ks[name]) for part in weights.keys() - {CONTENT}}
        points = np.hstack([np.sqrt(weights[part]) * views[part] for part in sorted(views)])
        found.labels[name] = seed_labels(unit_points(points), ks[name], seed)
    return found


def one_hot(labels: np.ndarray, k: int) -> np.ndarray:
    return (labels[:, None] == np.arange(k)).astype(np.float32)


def _parts(sample: Block, graph: Graph) -> dict[str, Parts]:
    """Every type's raw parts, with the sample standing for the big type."""
    parts = {name: dict(links) for name, links in graph.neighbours.items()}
    rows = parts[graph.big]
    if INTRA in rows:
        rows[INTRA] = sample[INTRA] @ rows[INTRA] @ sample[INTRA].T.tocsr()
    for name in graph.related:
        rows[name], parts[name][graph.big] = sample[name], sample[name].T.tocsr()
    if CONTENT in sample.relations:
        rows[CONTENT] = sample[CONTENT]
    for name, words in graph.content.items():
        parts[name][CONTENT] = words
    return parts


def _weigh(
    parts: Parts, k: int, given: Weights | None, paper: bool, minor_content: bool
) -> tuple[dict[str, float], np.ndarray | None]:
    """The parts' weights and, if the text leads, the points to seed by.

    Without `given` weights, text and links count alike where they agree. Where they do not, the links
    give way to the text, unless that is only a hint or most objects have none.
    """
    links = {name: part for name, part in parts.items() if name != CONTENT}
    weights = _spread(given, parts) if given else dict.fromkeys(links, 1 / max(len(links), 1))
    if CONTENT not in parts or (given and not given.content):
        return _shares(weights), None
    texts = embed(parts[CONTENT], k)
    has_text = texts.any(axis=1)
    leads = not weights.keys() & links.keys() or (not minor_content and has_text.mean() >= 0.5)
    if paper:
        return _shares(weights), texts if leads else None
    around = {name: _neighbours_texts(links[name], texts, name == INTRA) for name in weights if name in links}
    if not given:
        # Where too few objects have both to tell, a part keeps its full weight.
        testable = {name: theirs for name, theirs in around.items() if theirs[has_text].any(axis=1).sum() > 1}
        trust = {name: _trust(texts, theirs) for name, theirs in testable.items()}
        if leads:
            weights = {name: weight * trust.get(name, 1) for name, weight in weights.items()}
        weights[CONTENT] = 1.0 if leads else max(trust.values(), default=1)
    weights = _shares(weights)
    blend = sum((weights[name] * theirs for name, theirs in around.items()), weights[CONTENT] * texts)
    return weights, unit_points(blend) if leads else None


def _spread(given: Weights, parts: Parts) -> dict[str, float]:
    """Related types share the inter-type weight equally."""
    related = len(parts.keys() - {CONTENT, INTRA})
    own = {CONTENT: given.content, INTRA: given.intra}
    weights = {name: own[name] if name in own else given.inter / related for name in parts}
    return {name: weight for name, weight in weights.items() if weight}


def _shares(weights: dict[str, float]) -> dict[str, float]:
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _neighbours_texts(links: sparse.csr_matrix, texts: np.ndarray, within: bool) -> np.ndarray:
    """The mean direction of the texts of the objects linked to each object, or sharing a neighbour with it.

    An object's own text is left out, or any links would seem to agree with it.
    """
    links = pattern(links)
    if within:
        return unit_points(times(links, texts))
    shares = 1 / np.maximum(links.getnnz(axis=0), 1).astype(np.float32)
    around = times(links, times(links.T.tocsr(), texts) * shares[:, None]) - (links @ shares)[:, None] * texts
    return unit_points(around) * (np.linalg.norm(around, axis=1, keepdims=True) > 1e-4)


def _trust(texts: np.ndarray, around: np.ndarray) -> float:
    """From 0 to 1, by how much more alike neighbours' texts are than chance would make them."""
    both = texts.any(axis=1) & around.any(axis=1)
    texts, around = texts[both], around[both]
    cosines = ((texts - texts.mean(axis=0)) * around).sum(axis=1)
    agreement = max(float(cosines.mean() - 2 * cosines.std() / np.sqrt(len(cosines))), 0)
    return max(agreement / (agreement + HALF_TRUST), MIN_TRUST)


def _rare_first(links: sparse.csr_matrix) -> sparse.csr_matrix:
    """Links as if they were words. The unit of their weights does not matter."""
    relative = links / np.float32(np.median(links.data) if links.nnz else 1)
    return tf_idf(relative, links.getnnz(axis=0), links.shape[0])
