from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.evaluation import prediction
from cocluster_spark.evaluation.continuity import match_clusters
from cocluster_spark.evaluation.diagnostics import best_jaccard, contingency, nmi
from cocluster_spark.evaluation.naming import label_pages, make_distinct
from cocluster_spark.evaluation.usage import count_usage, f_measure, lift, precision_and_recall, rank_pages
from cocluster_spark.models.fitted import Placement


def usage_of(matrix, session_scores, page_scores, mu=0.5):
    model = SimpleNamespace(
        k=len(session_scores[0]), place=lambda block: Placement(np.array(session_scores, float))
    )
    return count_usage(LocalBlocks.of(page=matrix), "page", model, np.array(page_scores, float), mu)


def test_precision_and_recall_by_hand():
    matrix = [[5, 1, 0, 0], [1, 0, 1, 0], [0, 0, 2, 1], [1, 1, 1, 1]]
    sessions = [[1, 0, 0], [0.6, 0.4, 0], [0, 1, 0], [0.4, 0.3, 0.3]]
    pages = [[1, 0, 0], [0.7, 0.3, 0], [0.2, 0.8, 0], [0.3, 0.4, 0.3]]
    usage = usage_of(matrix, sessions, pages)
    precision, recall = precision_and_recall(usage.by_threshold, usage.seen.sum(axis=1))
    # Co-cluster 0 is sessions {0, 1} x pages {0, 1}; 1 is {2} x {2}; 2 is empty.
    assert precision.tolist() == [3 / 4, 1, 0]
    assert recall == pytest.approx([((1 + 1 / 2) / 2 + (2 / 3 + 1 / 2) / 2) / 2, (1 / 2 + 1 / 3) / 2, 0])
    assert f_measure(precision.mean(), recall.mean()) == pytest.approx(2 / (12 / 7 + 36 / 13))
    assert usage.covered == 3
    assert usage.sizes.tolist() == [3, 1, 0]
    assert usage.links.tolist() == [[9, 3, 0], [0, 3, 0], [0, 0, 0]]


def test_core_pages_leave_out_the_home_page_and_one_offs():
    matrix = np.zeros((40, 6))
    matrix[:, 0] = matrix[:30, 1] = matrix[:25, 2] = matrix[0, 3] = matrix[30:, 4] = matrix[29:38, 5] = 1
    usage = usage_of(matrix, np.eye(2)[[0] * 30 + [1] * 10], np.eye(2)[[0, 0, 0, 0, 1, 1]])
    assert [pages[:core].tolist() for pages, core in rank_pages(usage)] == [[1, 2], [4, 5]]


def test_lift_is_observed_over_expected():
    assert lift(np.array([[3.0, 1], [1, 3], [0, 0]])).tolist() == [[1.5, 0.5], [0.5, 1.5], [0, 0]]


def test_prediction_by_hand():
    rest = LocalBlocks.of(page=[[1, 0, 0, 0]] * 3).whole
    test = prediction.HeldOut(rest, rest["page"], np.array([1, 2, 3]))
    model = np.ones((3, 1)), np.array([[0.5], [0.3], [0.1], [0.1]])
    assert np.exp(prediction.log_probabilities(test, *model)) == pytest.approx([0.6, 0.2, 0.2])
    assert prediction.hits(test, *model, top=1).tolist() == [1, 0, 0]
    assert prediction.hits(test, *model, top=2).tolist() == [1, 0.5, 0.5]


def test_one_page_of_each_longer_session_is_hidden():
    matrix = np.random.default_rng(0).poisson(0.3, (200, 8))
    test = prediction.hide_one_page(LocalBlocks.of(page=matrix).whole, "page", seed=0)
    longer = matrix[np.count_nonzero(matrix, axis=1) >= 2] > 0
    np.testing.assert_array_equal(test.seen.toarray() + np.eye(8)[test.hidden], longer)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_nmi_matches_scikit_learn(pairs):
    first, second = np.array(pairs).T
    assert nmi(contingency(first, second, 4)) == pytest.approx(
        normalized_mutual_info_score(first, second), abs=1e-9
    )


def test_each_cluster_is_compared_with_its_nearest():
    table = contingency(np.array([0, 0, 0, 1, 1]), np.array([1, 1, 0, 0, 0]), 3)
    assert best_jaccard(table) == pytest.approx([2 / 3, 2 / 3, 0])


def test_clusters_are_matched_by_their_own_pages_and_not_by_the_home_page():
    before = np.array([[100, 100, 100], [60, 0, 0], [0, 60, 0], [0, 0, 60]], float)
    now = np.array([[100, 100, 100], [0, 0, 50], [70, 0, 0], [0, 90, 0]], float)
    matches = match_clusters(now, before, np.array([0, 1, 2, -1]))
    assert [(match.now, match.before) for match in matches] == [(0, 1), (2, 0)]


@pytest.mark.parametrize(
    ("pages", "label"),
    [
        ({"/docs/api/a": 3, "/docs/api/b": 2, "/docs/install": 3, "/blog/x": 1}, "/docs: api, install"),
        ({"/jobs": 5, "/jobs/porter": 4}, "/jobs: porter"),
        ({"/": 9, "/a": 1}, "/"),
        ({"/": 5, "/news/today": 5}, "/, /news/today"),
        ({"/plant?id=1": 2, "/plant?id=2": 2}, "/plant: id=1, id=2"),
        ({"/shop/tea/green": 4, "/shop/tea/black": 4, "/faq/post": 5}, "/shop/tea, /faq/post"),
        ({"Mars": 4, "Venus": 4, "Pluto": 1}, "Mars, Venus"),
        ({}, "(empty)"),
    ],
)
def test_labels(pages, label):
    assert label_pages(list(pages), list(pages.values())) == label


@given(st.dictionaries(st.text("/?a:b", max_size=200), st.floats(0.1, 9), max_size=8))
def test_any_pages_get_a_short_label(pages):
    assert 0 < len(label_pages(list(pages), list(pages.values()))) <= 120


def test_repeated_labels_are_numbered():
    assert make_distinct(["a", "b", "a"]) == ["a", "b", "a (2)"]
