"""COCS (Zong et al. 2010): fit latent factors, then project sessions and pages onto them.

EM first settles on a bounded sample in process, so that few rounds have to touch all the data.
"""

from dataclasses import replace

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.evaluation.prediction import hide_one_page, is_clear_gain, log_probabilities
from cocluster_spark.models.fitted import Fitted, Metric, Placement
from cocluster_spark.models.plsa import Counts, Mixture, Plsa, Rounds, run_em
from cocluster_spark.models.start import counts_from, page_loadings, random_counts

SAMPLE_PAGES = 50_000
# Real visits do best with the first. Where the structure is faint, so much would blur it away.
TEMPERINGS = (0.75, 0.375, 0.0)
TRIAL_ROUNDS = 8
PLSA_STEPS, PLSA_MIXTURE_PRIOR = 6, 0.1
PAPER_FOLD_IN_STEPS = 50


def fit_cocs(
    blocks: Blocks, relation: str, k: int, settings: CocsSettings, seed: int, start: Counts | None = None
) -> Fitted:
    """Fit K factors to the relation, from `start` if given."""
    paper = settings.variant == "paper"
    metrics: list[Metric] = []
    earlier: list[float] = []
    if paper:
        model: Plsa | Mixture = Plsa(relation, PAPER_FOLD_IN_STEPS, 0.0, 0.0, 0.0)
        counts = start or random_counts(blocks.size.columns[relation], k, seed)
    else:
        share = blocks.size.share_within()
        model, (counts, earlier, _) = settle(blocks.sample(share, seed), relation, k, settings, seed, start)
        if share < 1:
            metrics, earlier = _by_round("sample_log_likelihood", earlier), []
    counts, likelihoods, converged = run_em(
        blocks, model, counts, settings.max_rounds, settings.tolerance, textbook=paper
    )
    metrics += _by_round("log_likelihood", earlier + likelihoods)
    if isinstance(model, Mixture):
        metrics.append(Metric("tempering", model.tempering))
    pages = Placement(counts.p_factor_given_page())
    return Fitted(model.maximise(counts), {relation: pages}, converged, metrics=metrics)


def settle(
    sample: LocalBlocks, relation: str, k: int, settings: CocsSettings, seed: int, start: Counts | None = None
) -> tuple[Plsa | Mixture, Rounds]:
    """Choose the model and run EM on a sample's commonest pages. The counts come back for all pages."""
    matrix = sample.whole[relation]
    degrees = matrix.getnnz(axis=0)
    common = np.sort(
        np.argsort(-degrees, kind="stable")[: min(max(np.count_nonzero(degrees), k), SAMPLE_PAGES)]
    )
    sample = LocalBlocks(replace(sample.whole, relations={relation: matrix[:, common]}))
    loadings = start.p_factor_given_page()[common] if start else page_loadings(sample, relation, k, seed)
    model: Plsa | Mixture
    if settings.variant == "plsa":
        model = Plsa(relation, PLSA_STEPS, PLSA_MIXTURE_PRIOR, settings.page_prior, settings.background)
    elif settings.tempering is None:
        model = _choose_tempering(sample.whole, relation, loadings, settings, seed)
    else:
        model = Mixture(relation, settings.tempering, settings.page_prior, settings.background)
    counts = (
        Counts(start.pages[common], start.sessions)
        if start
        else counts_from(loadings, sample.whole, relation)
    )
    rounds = run_em(sample, model, counts, settings.max_rounds, settings.tolerance)
    pages = np.zeros((matrix.shape[1], k))
    pages[common] = rounds.counts.pages
    return model, rounds._replace(counts=Counts(pages, rounds.counts.sessions))


def _choose_tempering(
    sample: Block, relation: str, loadings: np.ndarray, settings: CocsSettings, seed: int
) -> Mixture:
    """Temper less only where that clearly predicts held-out sessions better."""
    held_out = sample.uniform(seed, 1) < 0.2
    training = LocalBlocks(sample.take(~held_out))
    test = hide_one_page(sample.take(held_out), relation, seed)
    start = counts_from(loadings, training.whole, relation)

    def trial(model: Mixture) -> np.ndarray:
        model = model.maximise(run_em(training, model, start, TRIAL_ROUNDS, 0).counts)
        return log_probabilities(test, model.place(test.rest).scores, model.page_probabilities())

    best, *others = (Mixture(relation, each, settings.page_prior, settings.background) for each in TEMPERINGS)
    to_beat = trial(best)
    for model in others:
        predicted = trial(model)
        if is_clear_gain(to_beat - predicted):
            break
        if is_clear_gain(predicted - to_beat):
            best, to_beat = model, predicted
    return best


def _by_round(name: str, values: list[float]) -> list[Metric]:
    return [Metric(name, value, number) for number, value in enumerate(values, 1)]
