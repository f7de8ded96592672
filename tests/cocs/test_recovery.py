"""Planted and public data, in process."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import SpectralCoclustering
from sklearn.metrics import normalized_mutual_info_score as nmi

from cocluster_spark.blocks.block import Size
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.evaluation.diagnostics import diagnose, sample_to_test
from cocluster_spark.models import cocs
from cocluster_spark.models.choose_k import choose_k
from cocluster_spark.models.spectral import fit_spectral
from cocluster_spark.synthetic.planted import plant


def fit(blocks, k, seed=0, **settings):
    return cocs.fit_cocs(blocks, "page", k, CocsSettings(**settings), seed)


def best(fitted, blocks):
    return fitted.model.place(blocks.whole).scores.argmax(axis=1)


def diagnosis_of(matrix, k):
    blocks = LocalBlocks.of(page=matrix)
    return diagnose(blocks, "page", fit(blocks, k).model, lambda some: fit(some, k).model, seed=0)


@pytest.mark.parametrize("variant", ["mixture", "plsa", "paper", "spectral"])
def test_planted_clusters_are_recovered(variant):
    planted = plant(4000, 200, 4, noise=0.15)
    blocks = LocalBlocks.of(page=planted.hits)
    fitted = fit_spectral(blocks, "page", 4, 0) if variant == "spectral" else fit(blocks, 4, variant=variant)
    if variant == "paper":  # its random start ends in a local optimum for some seeds
        restarts = [fit(blocks, 4, seed, variant=variant) for seed in range(4)]
        fitted = max(restarts, key=lambda each: each.metrics[-1].value)
    assert fitted.converged
    assert nmi(planted.page_clusters, fitted.sides["page"].scores.argmax(axis=1)) > 0.95
    assert nmi(planted.session_clusters, best(fitted, blocks)) > 0.85


def test_full_rounds_learn_the_pages_that_the_sample_missed(monkeypatch):
    monkeypatch.setattr(Size, "share_within", lambda size: 2000 / size.rows)
    monkeypatch.setattr(cocs, "SAMPLE_PAGES", 200)
    planted = plant(30_000, 2000, 5)
    fitted = fit(LocalBlocks.of(page=planted.hits), 5)
    assert nmi(planted.page_clusters, fitted.sides["page"].scores.argmax(axis=1)) > 0.98


def test_the_sample_grows_with_the_pages_and_keeps_the_common_ones():
    blocks = LocalBlocks.of(page=plant(150_000, 300_000, 4).hits)
    sample = sample_to_test(blocks, "page", 0)
    sessions = sample.whole["page"].getnnz(axis=0)
    assert 80_000 < sample.size.rows < 100_000
    assert sessions[sessions > 0].min() == 5
    assert choose_k(sample, "page", 4, 0).k == 4


def test_spectral_agrees_with_scikit_learn():
    matrix = plant(3000, 150, 5, noise=0.2).hits
    blocks, theirs = LocalBlocks.of(page=matrix), SpectralCoclustering(5, random_state=0).fit(matrix)
    assert nmi(theirs.row_labels_, best(fit_spectral(blocks, "page", 5, 0), blocks)) > 0.95


def test_faint_structure_is_not_tempered_away():
    random = np.random.default_rng(0)
    truth, rows = random.integers(5, size=6000), np.repeat(np.arange(6000), 30)
    pages = np.where(random.random(len(rows)) < 0.78, random.integers(5, size=len(rows)), truth[rows])
    blocks = LocalBlocks.of(
        page=sparse.csr_matrix((rows * 0 + 1, (rows, pages * 60 + random.integers(60, size=len(rows)))))
    )
    assert nmi(truth, best(fit(blocks, 5, tempering=0.75), blocks)) < 0.3
    assert nmi(truth, best(fit(blocks, 5), blocks)) > 0.6


def test_the_unit_of_the_weights_does_not_matter():
    matrix = plant(2000, 100, 4).hits
    seconds, hours = LocalBlocks.of(page=matrix * 3600), LocalBlocks.of(page=matrix)
    np.testing.assert_array_equal(best(fit(seconds, 4), seconds), best(fit(hours, 4), hours))


@pytest.mark.parametrize("k", [5, 20, 50])
def test_auto_finds_the_planted_k(k):
    choice = choose_k(LocalBlocks.of(page=plant(400 * k, 30 * k, k, seed=k).hits), "page", 1000, seed=0)
    assert 0.8 * k <= choice.k <= 1.2 * k
    assert {1, choice.k} < {metric.iteration for metric in choice.metrics}


def test_data_without_structure_is_reported_as_such():
    matrix = plant(5000, 200, 1).hits
    assert choose_k(LocalBlocks.of(page=matrix), "page", 1000, seed=0).k == 1
    assert diagnosis_of(matrix, 5).verdict == "no_structure"


def test_too_little_data_is_reported_as_such():
    assert diagnosis_of(plant(40, 12, 2).hits, 2).verdict == "too_little_data"


def test_clear_structure_is_stable_and_beats_popularity():
    diagnosis = diagnosis_of(plant(5000, 200, 5).hits, 5)
    value = {metric.metric: metric.value for metric in diagnosis.metrics}
    assert diagnosis.verdict == "clear"
    assert diagnosis.stability.min() > 0.9
    assert value["hit_at_10"] > value["hit_at_10_popularity"] + 0.1
    assert value["perplexity"] < 0.8 * value["perplexity_popularity"]


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("matrix", [np.ones((3, 3)), np.eye(3), [[1, 1, 0]] * 4])
def test_degenerate_matrices_give_finite_scores(matrix, k):
    blocks = LocalBlocks.of(page=matrix)
    for fitted in (fit(blocks, k), fit(blocks, k, variant="plsa"), fit_spectral(blocks, "page", k, 0)):
        np.testing.assert_allclose(fitted.model.place(blocks.whole).scores.sum(axis=1), 1, rtol=1e-5)
        assert np.isfinite(fitted.sides["page"].scores).all()


def test_classic3_for_every_seed(data):
    cells = pd.read_csv(data / "classic3/document_term.csv.gz")
    truth = pd.read_csv(data / "classic3/labels.csv").sort_values("document").label
    blocks = LocalBlocks.of(page=sparse.csr_matrix((cells.weight, (cells.document, cells.term))))
    assert min(nmi(truth, best(fit(blocks, 3, seed), blocks)) for seed in range(10)) >= 0.94
