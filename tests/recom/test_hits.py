import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from cocluster_spark.models.hits import extended_hits, row_scores
from cocluster_spark.synthetic.recom import as_graph


def hits_of(relations, intra=None):
    blocks, graph = as_graph("x", relations)
    found = extended_hits(blocks, graph, intra or {}, tolerance=1e-9, max_passes=300)
    assert found.converged
    return {"x": row_scores(found.coefficients, blocks.whole), **found.sides}, found.passes


def dense_hits(relations, sizes, b):
    """The paper's equations, word for word."""
    links = {(s, t): relations.get((s, t), np.zeros((sizes[s], sizes[t]))) for s in sizes for t in sizes}
    a = h = {name: np.ones(size) for name, size in sizes.items()}
    for _ in range(3000):
        i = {name: a[name] + h[name] for name in sizes}
        between = {x: sum((links[x, y] + links[y, x].T) @ i[y] for y in sizes if y != x) for x in sizes}
        a, h = (
            {x: b[x] * links[x, x].T @ h[x] + (1 - b[x]) * between[x] for x in sizes},
            {x: b[x] * links[x, x] @ a[x] + (1 - b[x]) * between[x] for x in sizes},
        )
        a, h = ({x: vector / np.linalg.norm(vector) for x, vector in each.items()} for each in (a, h))
    return {name: np.column_stack([a[name], h[name]]) for name in sizes}


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sets(st.sampled_from(["xx", "yy", "zz", "xz", "zy"])), st.floats(0.1, 0.9))
def test_matches_the_dense_equations(seed, more, share):
    random, sizes = np.random.default_rng(seed), {"x": 40, "y": 25, "z": 12}
    pairs = ["xy", "yz", *sorted(more)]
    relations = {(s, t): random.poisson(0.25, (sizes[s], sizes[t])).astype(float) for s, t in pairs}
    b = {"x": share, "y": 1 - share, "z": 0.5}
    found, expected = hits_of(relations, b)[0], dense_hits(relations, sizes, b)
    for name in sizes:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)


@pytest.mark.parametrize("density", [0.02, 0.2])
def test_one_type_gives_the_leading_singular_vectors(density):
    links = np.random.default_rng(1).poisson(density, (150, 150)).astype(float)
    hubs, _, authorities = np.linalg.svd(links)
    scores = hits_of({("x", "x"): links})[0]["x"]
    np.testing.assert_allclose(scores, np.abs(np.column_stack([authorities[0], hubs[:, 0]])), atol=1e-6)


def test_a_small_dense_component_wins_in_few_passes():
    """Plain iteration would take about 2,000 rounds to tell these singular values apart."""
    large = sparse.random(3000, 400, 0.01, random_state=0).toarray()
    small = np.full((2, 2), np.linalg.norm(large, 2) * 1.005 / 2)
    scores, passes = hits_of({("x", "y"): sparse.block_diag([large, small, np.zeros((1, 1))])})
    np.testing.assert_allclose(scores["y"][:, 0], np.r_[np.zeros(400), 0.5**0.5, 0.5**0.5, 0], atol=1e-6)
    assert passes < 150
