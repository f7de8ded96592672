"""The ReCoM paper's generator (section 3.1.1): classes of visitors whose interests are page categories."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.models.graph import CONTENT, INTRA, Graph
from cocluster_spark.models.kmeans import tf_idf

VOCABULARY = 20_000
WORDS_PER_PAGE, WORDS_PER_TOPIC = 60, 100
CATEGORIES_PER_FAMILY = 20
OWN_SHARE, FAMILY_SHARE = 0.06, 0.10  # of a page's words; the rest are common to all pages


class Texts(NamedTuple):
    counts: sparse.csr_matrix  # (pages, words)
    categories: np.ndarray


class Traffic(NamedTuple):
    hits: sparse.csr_matrix  # (visitors, pages)
    classes: np.ndarray
    visitor_importance: np.ndarray


def generate_texts(pages: int = 50_000, categories: int = 300, seed: int = 0) -> Texts:
    """Noisy texts in place of the paper's Open Directory pages, with families of similar categories."""
    random = np.random.default_rng([seed, 1])
    category = _uneven_groups(random, pages, categories)
    own, family = random.integers(VOCABULARY, size=(2, categories, WORDS_PER_TOPIC))
    rows = np.repeat(np.arange(pages), WORDS_PER_PAGE)
    kind, place = random.random(len(rows)), _zipf(random, WORDS_PER_TOPIC, len(rows))
    words = np.select(
        [kind < OWN_SHARE, kind < OWN_SHARE + FAMILY_SHARE],
        [own[category[rows], place], family[category[rows] // CATEGORIES_PER_FAMILY, place]],
        _zipf(random, VOCABULARY, len(rows)),
    )
    return Texts(_counts(rows, words, (pages, VOCABULARY)), category)


def generate_traffic(
    categories: np.ndarray,
    visitors: int = 20_000,
    classes: int = 100,
    hits: int = 200_000,
    noise: float = 0.0,
    seed: int = 0,
) -> Traffic:
    """A hit draws a visitor by importance, one of its class's 8 to 10 interests, and a page by importance.

    `categories` numbers each page's category from 0. A share `noise` of the hits is uniform instead.
    """
    random, pages, count = np.random.default_rng([seed, 2]), len(categories), categories.max() + 1
    visitor_classes = _uneven_groups(random, visitors, classes)
    of_visitors, of_pages = (random.normal(5.5, 1.5, size).clip(1, 10) for size in (visitors, pages))
    within_category = of_pages / np.bincount(categories, of_pages)[categories]
    rows, columns = random.choice(visitors, hits, p=of_visitors / of_visitors.sum()), np.empty(hits, int)
    for each in range(classes):
        interests, chosen = np.zeros(count), random.permutation(count)[: random.integers(8, 11)]
        interests[chosen] = random.random(len(chosen))
        mine, odds = visitor_classes[rows] == each, interests[categories] * within_category
        columns[mine] = random.choice(pages, mine.sum(), p=odds / odds.sum())
    stray = random.random(hits) < noise
    rows[stray], columns[stray] = (random.integers(size, size=stray.sum()) for size in (visitors, pages))
    return Traffic(_counts(rows, columns, (visitors, pages)), visitor_classes, of_visitors)


def as_graph(
    big: str,
    relations: Mapping[tuple[str, str], sparse.csr_matrix],
    counts: Mapping[str, sparse.csr_matrix] | None = None,
) -> tuple[LocalBlocks, Graph]:
    """Matrices, and word counts by type, as ReCoM takes them in process. The big type is a source only."""
    links = {pair: sparse.csr_matrix(matrix, dtype=np.float32) for pair, matrix in relations.items()}
    sizes = {
        name: size for pair, matrix in links.items() for name, size in zip(pair, matrix.shape, strict=True)
    }
    content = {
        name: tf_idf(each, each.getnnz(axis=0), each.shape[0]) for name, each in (counts or {}).items()
    }
    rows = {target: links.pop((big, target)) for source, target in relations if source == big != target}
    related, objects = list(rows), sizes.pop(big)
    if (big, big) in links:
        rows[INTRA] = sparse.identity(objects)
    if big in content:
        rows[CONTENT] = content.pop(big)
    return LocalBlocks.of(**rows), Graph(big, sizes, related, links, content)


def _uneven_groups(random: np.random.Generator, objects: int, groups: int) -> np.ndarray:
    """The largest group is about ten times the smallest."""
    shares = random.uniform(1, 10, groups)
    return random.choice(groups, objects, p=shares / shares.sum())


def _zipf(random: np.random.Generator, values: int, count: int) -> np.ndarray:
    odds = 1 / np.arange(2, values + 2)
    return random.choice(values, count, p=odds / odds.sum())


def _counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)
