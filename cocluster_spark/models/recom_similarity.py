"""ReCoM's similarity: a weighted sum of one cosine for each part of an object (section 2.1).

With `paper` the cosines are taken as they are, and an object belongs wholly to its best cluster.
Otherwise the parts are put on one scale, and an object tells its neighbours how sure it is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block
from cocluster_spark.jit import kernel
from cocluster_spark.models.fitted import Placement
from cocluster_spark.models.graph import CONTENT, INTRA
from cocluster_spark.models.hits import row_scores
from cocluster_spark.models.kmeans import refilled, row_lengths, unit_columns
from cocluster_spark.models.products import times

# The log odds of a typical object's best cluster against an average one.
SHARPNESS = 8.0
MIN_SPREAD = 1e-5  # below this, a part's cosines differ by rounding alone

Features = dict[str, sparse.csr_matrix]


class Assignment(NamedTuple):
    """labels: (objects,), -1 without evidence. memberships: (objects, K), summing to 1 or 0."""

    labels: np.ndarray
    memberships: np.ndarray


class Members(NamedTuple):
    """Each object's cluster, and what it counts in that cluster's centroid."""

    labels: np.ndarray
    weights: np.ndarray


def link_features(sums: np.ndarray, links: np.ndarray, paper: bool) -> sparse.csr_matrix:
    """Objects' features from their link weights summed by the neighbours' cluster (section 2.2).

    Square roots keep one heavily used cluster from owning the cosine, and a direction that rests on
    few `links` is shortened.
    """
    directions = sums.astype(np.float32)
    _to_directions(directions, np.ones(len(sums)) if paper else links / (links + 1.0), not paper)
    return _as_rows(directions)


def neighbour_features(links: sparse.csr_matrix, memberships: np.ndarray, paper: bool) -> sparse.csr_matrix:
    return link_features(times(links, memberships), np.diff(links.indptr), paper)


def scaled_centroids(
    features: Features,
    sums: dict[str, np.ndarray],
    weights: Mapping[str, float],
    paper: bool,
    members: Members | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each part, (columns, K) such that features @ it is that part's term of the similarity.

    Also returns the similarities of these objects. `sums` holds each cluster's weighted sum by part.
    Cosines between link sums spread far wider than those between texts, so each part is divided by
    the mean lead of an object's nearest centroid over the average one. Given the `members` that made
    the sums, each is compared with its own cluster less itself.
    """
    centroids, terms = {}, []
    for name, part in refilled(sums, features).items():
        centroid, scale = unit_columns(part), weights[name]
        cosines = times(features[name], centroid)
        if not paper:
            if members:
                _leave_own_out(cosines, features[name], part, members)
            centroid -= centroid.mean(axis=1, keepdims=True)
            cosines -= cosines.mean(axis=1, keepdims=True)
            scale *= _per_lead(cosines, _has(features[name]))
        centroids[name] = centroid * np.float32(scale)
        terms.append(cosines * np.float32(scale))
    return centroids, sum(terms[1:], terms[0])


def sharpness(similarities: np.ndarray, evidence: np.ndarray) -> float:
    return SHARPNESS * _per_lead(similarities / evidence.clip(1e-9)[:, None], evidence > 0)


def evidence(features: Features, weights: Mapping[str, float]) -> np.ndarray:
    """For each object, the total weight of the parts that it has."""
    return np.sum([np.float32(weights[name]) * _has(part) for name, part in features.items()], axis=0)


def assign(similarities: np.ndarray, evidence: np.ndarray, sharpness: float, paper: bool) -> Assignment:
    """Turns `similarities` into the memberships. An object is not less sure for lacking a part."""
    labels = np.full(len(similarities), -1)
    _to_memberships(
        similarities, (evidence > 0) * sharpness / evidence.clip(1e-9), evidence > 0, labels, paper
    )
    return Assignment(labels, similarities)


@dataclass(frozen=True)
class Recom:
    """Places objects of the big type. Each dict is by part, which is also a relation of the blocks.

    neighbours: the memberships of a related type; for INTRA, the features of the linked objects.
    centroids: as `scaled_centroids` gives them.
    coefficients: as `hits.row_scores` takes them.
    """

    neighbours: dict[str, np.ndarray]
    centroids: dict[str, np.ndarray]
    weights: dict[str, float]
    coefficients: dict[str, np.ndarray]
    sharpness: float
    paper: bool

    @property
    def k(self) -> int:
        return next(iter(self.centroids.values())).shape[1]

    def features(self, block: Block) -> Features:
        found = {}
        for name in self.weights:
            if name == CONTENT:
                found[name] = block[name]
            elif name == INTRA:
                found[name] = _as_rows(times(block[name], self.neighbours[name]))
            else:
                found[name] = neighbour_features(block[name], self.neighbours[name], self.paper)
        return found

    def assignments(self, block: Block) -> Iterator[tuple[Block, Features, Assignment]]:
        """The block in pieces whose dense arrays are of bounded size."""
        for piece in block.pieces(max([self.k, *(table.shape[1] for table in self.neighbours.values())])):
            features, similarities = self.features(piece), np.zeros((len(piece), self.k), np.float32)
            for name, part in features.items():
                times(part, self.centroids[name], similarities)
            present = evidence(features, self.weights)
            yield piece, features, assign(similarities, present, self.sharpness, self.paper)

    def labels(self, block: Block) -> np.ndarray:
        return np.concatenate([found.labels for *_, found in self.assignments(block)])

    def place(self, block: Block) -> Placement:
        memberships = np.vstack([found.memberships for *_, found in self.assignments(block)])
        return placement(memberships, row_scores(self.coefficients, block))


def placement(memberships: np.ndarray, scores: np.ndarray) -> Placement:
    authority, hub = scores.T.copy()
    return Placement(memberships, authority + hub, hub, authority)


def _as_rows(dense: np.ndarray) -> sparse.csr_matrix:
    """Every part is a CSR matrix. This one stores all its cells, zeros too."""
    count, width = dense.shape
    columns = np.tile(np.arange(width, dtype=np.int32), count)
    starts = np.arange(0, dense.size + 1, width, dtype=np.int32)
    return sparse.csr_matrix((dense.ravel(), columns, starts), dense.shape)


def _has(part: sparse.csr_matrix) -> np.ndarray:
    return part @ np.ones(part.shape[1], np.float32) > 0


def _leave_own_out(cosines: np.ndarray, part: sparse.csr_matrix, sums: np.ndarray, members: Members) -> None:
    """A sparse text is much of its centroid in its own words, and would otherwise never move."""
    objects = np.flatnonzero(members.labels >= 0)
    labels, weights = members.labels[objects], members.weights[objects]
    length, own = np.linalg.norm(sums, axis=0)[labels], weights * row_lengths(part)[objects] ** 2
    dots = cosines[objects, labels] * length
    rest = length**2 - weights * (2 * dots - own)
    shared = rest > 1e-4 * length**2  # the only member stays
    cosines[objects[shared], labels[shared]] = (dots - own)[shared] / np.sqrt(rest[shared])


def _per_lead(centred: np.ndarray, present: np.ndarray) -> float:
    lead = centred.max(axis=1).sum(dtype=np.float64) / max(present.sum(), 1)
    return float(1 / lead) if lead > MIN_SPREAD else 0.0


@kernel
def _to_directions(sums: np.ndarray, lengths: np.ndarray, roots: bool) -> None:
    for row in range(len(sums)):
        if roots:
            for z in range(sums.shape[1]):
                sums[row, z] = np.sqrt(sums[row, z])
        square = 0.0
        for z in range(sums.shape[1]):
            square += np.float64(sums[row, z]) * sums[row, z]
        scale = lengths[row] / np.sqrt(square) if square > 0 else 0.0
        for z in range(sums.shape[1]):
            sums[row, z] *= scale


@kernel
def _to_memberships(
    scores: np.ndarray, scales: np.ndarray, placed: np.ndarray, labels: np.ndarray, hard: bool
) -> None:
    """A softmax of each row times its scale, in place; with `hard`, 1 for the best cluster alone."""
    for row in range(len(scores)):
        if not placed[row]:
            scores[row] = 0
            continue
        best, top = 0, scores[row, 0]
        for z in range(1, scores.shape[1]):
            if scores[row, z] > top:
                best, top = z, scores[row, z]
        labels[row] = best
        scale, total = np.float32(scales[row]), np.float32(0)
        for z in range(scores.shape[1]):
            gap = (scores[row, z] - top) * scale
            scores[row, z] = z == best if hard or gap < -14 else np.exp(gap)
            total += scores[row, z]
        for z in range(scores.shape[1]):
            scores[row, z] /= total
