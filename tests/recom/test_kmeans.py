import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.models import kmeans
from cocluster_spark.synthetic.planted import plant


def settle(start, rounds=20, **relations):
    blocks = LocalBlocks.of(**relations)
    return kmeans.lloyd(blocks, "x", blocks.whole, kmeans.unit_columns(np.asarray(start, float)), rounds, 0)


def test_a_centroid_is_the_weighted_mean_of_directions():
    found = settle([[1, 0], [0, 0], [0, 1]], 1, x=[[10, 0, 0], [3, 4, 0], [0, 0, 2]], weight=[[1], [5], [2]])
    np.testing.assert_allclose(found.centroids.T, [[0.5**0.5, 0.5**0.5, 0], [0, 0, 1]], rtol=1e-6)
    np.testing.assert_allclose(found.objective, (1 + 5 * 0.6 + 2) / 8, rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_integer_weights_equal_repeated_rows(seed):
    random = np.random.default_rng(seed)
    rows, weights = random.random((60, 9)) * (random.random((60, 9)) < 0.4), random.integers(1, 6, 60)
    start = random.random((9, 4))
    weighted, repeated = (
        settle(start, x=rows, weight=weights[:, None]),
        settle(start, x=rows.repeat(weights, 0)),
    )
    np.testing.assert_allclose(weighted.centroids, repeated.centroids, atol=1e-6)
    np.testing.assert_allclose(weighted.objective, repeated.objective, rtol=1e-6)


def test_empty_clusters_take_the_furthest_distinct_objects():
    rows = np.eye(3).repeat([10, 4, 2], axis=0)
    found = settle(np.ones((3, 4)), x=rows)
    labels = kmeans.nearest(LocalBlocks.of(x=rows).whole["x"], found.centroids)[0]
    assert sorted(np.bincount(labels, minlength=4)) == [0, 2, 4, 10]


def test_planted_clusters_are_found_from_a_sample(monkeypatch):
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 1500)
    planted = plant(6000, 400, 8, views=15, noise=0.2)
    blocks = LocalBlocks.of(x=planted.hits)
    found = kmeans.spherical_kmeans(blocks, "x", 8, seed=0, max_rounds=50, tolerance=1e-5)
    labels = kmeans.nearest(blocks.whole["x"], found.centroids)[0]
    assert adjusted_rand_score(planted.session_clusters, labels) > 0.9
    assert found.rounds < 10
