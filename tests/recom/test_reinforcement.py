from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score as nmi

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.recom import RecomSettings
from cocluster_spark.evaluation.entropy import class_tables, purity_measures
from cocluster_spark.evaluation.link_likelihood import baselines, log_likelihood, split_links
from cocluster_spark.models import kmeans, recom_similarity
from cocluster_spark.models.recom import fit_recom
from cocluster_spark.synthetic.recom import as_graph, generate_texts, generate_traffic

TRUTH = {"visitor": np.arange(1800) % 6, "page": np.arange(240) % 4, "query": np.arange(90) % 3}
KS = {"visitor": 6, "page": 4, "query": 3}
# Visitor classes 0 and 1 read the same pages, and differ only in their searches.
READS = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 1, 1]])
SEARCHES = np.eye(3)[[0, 1, 2, 0, 1, 2]]


def planted(source, target, pattern, links):
    odds = (pattern + 0.02)[TRUTH[source]][:, TRUTH[target]]
    return sparse.csr_matrix(np.random.default_rng(0).poisson(links * odds / odds.sum(1, keepdims=True)))


THREE_TYPES = {
    ("visitor", "page"): planted("visitor", "page", READS, 12),
    ("visitor", "query"): planted("visitor", "query", SEARCHES, 6),
    ("query", "page"): planted("query", "page", np.eye(3, 4), 4),
    ("page", "page"): planted("page", "page", np.eye(4), 4),
}


def fit(relations, ks, counts=None, **settings):
    big = next(iter(ks))
    blocks, graph = as_graph(big, relations, counts)
    fitted = fit_recom(blocks, graph, ks, RecomSettings(**settings), 0, next(iter(graph.related), "linked"))
    placed = {big: fitted.model.place(blocks.whole), **fitted.sides}
    return fitted, {name: np.where(p.scores.any(1), p.scores.argmax(1), -1) for name, p in placed.items()}


@pytest.mark.parametrize("settings", [{}, {"similarity": "paper", "importance": "raw"}])
def test_three_types_are_recovered(settings):
    fitted, labels = fit(THREE_TYPES, KS, **settings)
    assert fitted.converged
    for name, truth in TRUTH.items():
        assert nmi(truth, labels[name]) > 0.93
    totals = {(each.source_type, each.target_type): each.weights.sum() for each in fitted.links}
    assert totals == {pair: links.sum() for pair, links in THREE_TYPES.items() if pair != ("visitor", "page")}


def test_a_sample_and_small_pieces_reach_the_same_clusters(monkeypatch):
    whole = fit(THREE_TYPES, KS)[1]
    monkeypatch.setattr("cocluster_spark.blocks.block.CELLS_AT_ONCE", 1000)
    np.testing.assert_array_equal(fit(THREE_TYPES, KS)[1]["visitor"], whole["visitor"])
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 300)
    assert nmi(fit(THREE_TYPES, KS)[1]["visitor"], whole["visitor"]) > 0.98


def test_the_unit_of_the_weights_does_not_matter():
    links = THREE_TYPES["visitor", "page"]
    ks = {"visitor": 5, "page": 4}
    small, large = (fit({("visitor", "page"): links * unit}, ks)[1] for unit in (2.0**-30, 2.0**50))
    np.testing.assert_array_equal(small["visitor"], large["visitor"])


def test_links_within_the_big_type_count():
    friends = planted("visitor", "visitor", np.eye(6), 12)
    relations = {("visitor", "page"): THREE_TYPES["visitor", "page"], ("visitor", "visitor"): friends}
    assert nmi(TRUTH["visitor"], fit(relations, {"visitor": 6, "page": 4})[1]["visitor"]) > 0.95
    alone = fit({("visitor", "visitor"): friends}, {"visitor": 6})[1]
    assert nmi(TRUTH["visitor"], alone["visitor"]) > 0.95
    np.testing.assert_array_equal(alone["linked"], alone["visitor"])


def test_no_cluster_stays_empty_when_k_is_above_the_planted_one():
    labels = fit(THREE_TYPES, {"visitor": 15, "page": 9, "query": 5})[1]
    assert [len(set(labels[name]) - {-1}) for name in KS] == [15, 9, 5]


@pytest.mark.parametrize("k", [1, 2, 3])
def test_identical_and_isolated_objects(k):
    links = np.pad(np.ones((5, 3)), (0, 1))
    fitted, labels = fit({("visitor", "page"): links}, {"visitor": k, "page": k})
    assert labels["visitor"].tolist() == [0] * 5 + [-1]
    assert labels["page"].tolist() == [0] * 3 + [-1]
    assert np.isfinite(fitted.sides["page"].scores).all()
    assert fitted.sides["page"].importance[-1] == 0


def test_a_row_is_placed_by_whatever_links_it_has():
    blocks, graph = as_graph("visitor", THREE_TYPES)
    model, block = fit_recom(blocks, graph, KS, RecomSettings(), 0, "page").model, blocks.whole
    no_queries = replace(block, relations=block.relations | {"query": block["query"] * 0})
    no_queries["query"].eliminate_zeros()
    distinct = TRUTH["visitor"] >= 2
    assert (model.labels(no_queries) == model.labels(block))[distinct].mean() > 0.9
    assert model.place(block.take(np.arange(0))).scores.shape == (0, 6)


@pytest.fixture(scope="module")
def texts():
    return generate_texts(3000, 30)


def page_nmi(texts, noise=0.0, **settings):
    hits = generate_traffic(texts.categories, 2000, 15, 30_000, noise).hits
    fitted, labels = fit(
        {("visitor", "page"): hits}, {"visitor": 15, "page": 30}, {"page": texts.counts}, **settings
    )
    weight = sum(each.value for each in fitted.metrics if each.metric == "weight:page:visitor")
    return nmi(texts.categories, labels["page"]), weight


def test_links_count_as_far_as_they_agree_with_the_text(texts):
    text_alone, _ = page_nmi(texts, weights={"page": {"content": 1}})
    informed, weight = page_nmi(texts)
    assert informed > text_alone + 0.1
    misled, noise_weight = page_nmi(texts, noise=1)
    assert misled > text_alone - 0.02
    assert noise_weight < weight / 5
    assert page_nmi(texts, noise=1, similarity="paper")[0] < text_alone - 0.1


def test_the_papers_similarity_is_a_plain_weighted_sum_of_cosines():
    random = np.random.default_rng(0)
    parts = {name: random.random((7, width)) for name, width in (("a", 5), ("b", 3))}
    features = {
        name: recom_similarity.link_features(part, np.ones(7), paper=True) for name, part in parts.items()
    }
    sums, weights = {name: part[:2].T for name, part in parts.items()}, {"a": 0.4, "b": 0.6}
    units = {name: part / np.linalg.norm(part, axis=1, keepdims=True) for name, part in parts.items()}
    expected = sum(weights[name] * unit @ unit[:2].T for name, unit in units.items())
    found = recom_similarity.scaled_centroids(features, sums, weights, paper=True)[1]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_generator_follows_the_paper(texts):
    traffic = generate_traffic(texts.categories, 2000, 15, 60_000)
    assert traffic.hits.sum() == 60_000
    cells = traffic.hits.tocoo()
    interests = sparse.csr_matrix((cells.data, (traffic.classes[cells.row], texts.categories[cells.col])))
    assert set(interests.getnnz(axis=1)) <= {8, 9, 10}
    assert 1 <= traffic.visitor_importance.min() < traffic.visitor_importance.max() <= 10
    assert np.corrcoef(traffic.visitor_importance, traffic.hits.sum(axis=1).A1)[0, 1] > 0.7


def test_entropy_by_hand():
    classes = sparse.csr_matrix(np.eye(2, dtype=np.float32)[[0, 1, 0, 0]])
    measures = purity_measures(class_tables(classes, np.array([0, 0, 1, -1]), np.array([1.0, 3, 2, 10]), 2))
    skewed = 2 - 0.75 * np.log2(3)
    expected = {"entropy": 0.5, "weighted_entropy": skewed / 4, "max_entropy": skewed}
    assert measures == pytest.approx(expected | {"nmi": nmi([0, 1, 0, 0], [0, 0, 1, 2])})


def test_held_out_likelihood_is_a_distribution_that_rewards_true_clusters():
    links = THREE_TYPES["visitor", "page"]
    split = split_links(LocalBlocks.of(page=links).whole, "page", 0)
    training = split.training["page"]
    assert len(split.rows) == links.nnz - training.nnz == pytest.approx(links.nnz / 3, rel=0.05)
    assert training.getnnz(axis=0)[split.columns].all() and training.getnnz(axis=1)[split.rows].all()
    true, base = log_likelihood(split, "page", TRUTH["visitor"], TRUTH["page"]), baselines(split, "page")
    shuffled = log_likelihood(split, "page", np.sort(TRUTH["visitor"]), TRUTH["page"])
    assert true > max(base.values()) + 0.5
    assert shuffled == pytest.approx(base["popularity"], abs=0.01)

    tiny = split_links(LocalBlocks.of(page=np.triu(np.ones((4, 4)))).whole, "page", 0)
    clusters = np.array([0, 0, 1, -1])
    pairs = (
        tiny._replace(rows=np.array([row]), columns=np.array([column])) for row, column in np.ndindex(4, 4)
    )
    assert sum(np.exp(log_likelihood(pair, "page", clusters, clusters)) for pair in pairs) == pytest.approx(1)
