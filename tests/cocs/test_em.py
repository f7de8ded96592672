"""The fused kernels against EM as a textbook writes it, with the whole posterior in memory."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.models.plsa import Counts, Mixture, Plsa, run_em
from cocluster_spark.models.start import random_counts
from cocluster_spark.models.svd import singular_vectors

cases = given(seed=st.integers(0, 10**6), k=st.integers(1, 21))
TEXTBOOK = Plsa("page", steps=1, mixture_prior=0, page_prior=0, background=0)


def matrix_and_start(seed, k):
    random = np.random.default_rng(seed)
    a = random.poisson(0.5, (40, 25)) * random.uniform(0.5, 3, (40, 25))
    a[np.arange(40), np.arange(40) % 25] += 1
    return a, random.dirichlet(np.ones(k), 40), random.dirichlet(np.ones(25), k).T


@cases
@settings(max_examples=25)
def test_the_plsa_kernel_is_one_e_step_and_one_m_step(seed, k):
    a, p_z_given_s, p_p_given_z = matrix_and_start(seed, k)
    joint = p_z_given_s[:, None, :] * p_p_given_z[None, :, :]
    expected = a[:, :, None] * joint / joint.sum(axis=2, keepdims=True)

    mixtures = p_z_given_s.astype(np.float32)
    model = replace(TEXTBOOK, p_page_given_factor=p_p_given_z.astype(np.float32))
    pages, sessions, likelihood, weight = model.expect(LocalBlocks.of(page=a).whole, mixtures)
    counts = Counts(pages, sessions)

    by_page = expected.sum(axis=0)
    np.testing.assert_allclose(
        model.maximise(counts).p_page_given_factor, by_page / by_page.sum(0), rtol=1e-4
    )
    np.testing.assert_allclose(
        mixtures, expected.sum(axis=1) / a.sum(1, keepdims=True), rtol=1e-4, atol=1e-11
    )
    np.testing.assert_allclose(counts.p_factor_given_page(), by_page / a.sum(0)[:, None], rtol=1e-4)
    assert likelihood == pytest.approx((a * np.log(joint.sum(axis=2))).sum(), rel=1e-5)
    assert weight == pytest.approx(a.sum())


@cases
@settings(max_examples=25)
def test_the_mixture_kernel_is_one_tempered_e_step(seed, k):
    a, p_z, p_p_given_z = matrix_and_start(seed, k)
    n = np.count_nonzero(a, axis=1)[:, None]
    tempered = a / a.sum(1, keepdims=True) * n * np.where(n > 1, 3 / n, 1) ** 0.75
    log_joint = np.log(p_z[0]) + tempered @ np.log(p_p_given_z)
    posterior = softmax(log_joint, axis=1)

    model = Mixture("page", 0.75, 0, 0, np.log(p_p_given_z).astype("f4"), np.log(p_z[0]).astype("f4"))
    block = LocalBlocks.of(page=a).whole
    pages, sessions, likelihood, _ = model.expect(block)
    np.testing.assert_allclose(model.place(block).scores, posterior, atol=1e-4)
    np.testing.assert_allclose(pages, tempered.T @ posterior, atol=1e-3)
    np.testing.assert_allclose(sessions, posterior.sum(0), atol=1e-3)
    assert likelihood == pytest.approx(logsumexp(log_joint, axis=1).sum(), rel=1e-5)


@cases
@settings(max_examples=15)
def test_textbook_likelihood_never_falls(seed, k):
    blocks = LocalBlocks.of(page=matrix_and_start(seed, k)[0])
    rounds = run_em(blocks, TEXTBOOK, random_counts(25, k, seed), 60, tolerance=0, textbook=True)
    assert np.diff(rounds.likelihoods).min() > -1e-6  # float32's rounding
    assert rounds.likelihoods[-1] > rounds.likelihoods[0]
    assert not rounds.converged


def test_the_m_step_with_priors_by_hand():
    counts = Counts(np.array([[6.0, 0], [0, 2]]), np.array([1.0, 1 / 3]))
    popularity = np.array([7, 3]) / 10  # each page gains half a mean view, 8 / (4 / 3) / 3 / 2 = 1
    with_prior = (counts.pages + 2 * popularity[:, None]) / [8, 4]
    expected = 0.9 * with_prior + 0.1 * popularity[:, None]
    np.testing.assert_allclose(counts.p_page_given_factor(prior=2, background=0.1), expected, rtol=1e-6)


@pytest.mark.parametrize("model", [TEXTBOOK, Mixture("page", 0.75, 1, 0)])
def test_a_session_with_no_known_page_has_no_scores(model):
    scores = model.maximise(random_counts(2, 3, 0)).place(LocalBlocks.of(page=[[0, 0], [1, 0]]).whole).scores
    np.testing.assert_allclose(scores.sum(axis=1), [0, 1], rtol=1e-6)


def test_singular_vectors_match_a_dense_svd():
    a = matrix_and_start(0, 1)[0]
    scale = a.sum(0) ** -0.5
    _, expected_values, expected = np.linalg.svd(a * scale / np.sqrt(a.sum(1, keepdims=True)))
    values, vectors = singular_vectors(LocalBlocks.of(page=a), "page", scale, 3, 12, 0)
    np.testing.assert_allclose(values, expected_values[:3], rtol=1e-5)
    np.testing.assert_allclose(abs(expected[:3] @ vectors), np.eye(3), atol=1e-4)
