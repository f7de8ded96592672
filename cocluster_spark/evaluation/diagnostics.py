"""How far to trust a fit: refit it on parts of a bounded sample, and test each refit on the rest."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from cocluster_spark.blocks.block import Block, Blocks, pattern
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.evaluation import prediction
from cocluster_spark.models.fitted import Metric, RowModel

# The sample has at least this many non-zeros for each page, and keeps the pages with MIN_SAMPLED.
NONZEROS_PER_PAGE, MIN_SAMPLED = 3, 5
REFITS = 3
HELD_OUT = 0.2
MIN_HELD_OUT = 60  # over all refits
MIN_GAIN = 0.02  # in log probability: perplexity 2% below popularity's
MIN_STABILITY = 0.5

VERDICTS = {
    "clear": "The co-clusters predict held-out visits better than page popularity, and refits agree on them.",
    "unstable": "The co-clusters predict held-out visits, but refits draw them differently. Try a smaller K.",
    "no_structure": "The co-clusters predict held-out visits no better than page popularity. Do not act on them.",
    "too_little_data": "There is too little data to test the co-clusters. Load more before you act on them.",
    "unchecked": "The diagnostics were turned off, so the co-clusters are untested.",
}


class Diagnosis(NamedTuple):
    """`verdict` is a key of VERDICTS. `stability` is (K,): the mean Jaccard overlap with each refit's nearest."""

    verdict: str
    metrics: list[Metric]
    stability: np.ndarray | None = None


def sample_to_test(blocks: Blocks, relation: str, seed: int) -> LocalBlocks:
    """A sample bounded by the number of pages, without those that it holds too seldom to learn."""
    size = blocks.size
    for_pages = NONZEROS_PER_PAGE * size.columns[relation] / max(size.nonzeros[relation], 1)
    share = min(max(size.share_within(), for_pages), 1)
    sample = blocks.sample(share, seed)
    if share == 1:
        return sample
    whole, matrix = sample.whole, sample.whole[relation].copy()
    matrix.data *= (matrix.getnnz(axis=0) >= MIN_SAMPLED)[matrix.indices]
    matrix.eliminate_zeros()
    common = replace(whole, relations={**whole.relations, relation: matrix})
    return LocalBlocks(common.take(matrix.getnnz(axis=1) > 0)) if matrix.nnz else sample


def diagnose(
    sample: LocalBlocks, relation: str, model: RowModel, refit: Callable[[LocalBlocks], RowModel], seed: int
) -> Diagnosis:
    whole = sample.whole
    scores = model.place(whole).scores
    k = scores.shape[1]
    splits = [whole.uniform(seed, 10 + number) < HELD_OUT for number in range(REFITS)]
    tests = [prediction.hide_one_page(whole.take(held_out), relation, seed) for held_out in splits]
    if sum(len(test.hidden) for test in tests) < MIN_HELD_OUT or len(whole) < 3 * k:
        return Diagnosis("too_little_data", [])

    clusterings, results, possible = [], [], whole[relation].getnnz(axis=0) > 0
    for held_out, test in zip(splits, tests, strict=True):
        training = whole.take(~held_out)
        refitted = refit(LocalBlocks(training))
        clusterings.append(refitted.place(whole).scores.argmax(axis=1))
        results.append(held_out_results(refitted, training, test, relation, possible))
    log_p, hits, log_p_popular, hits_popular = np.hstack(results)
    agreement = float(np.mean([nmi(contingency(a, b, k)) for a, b in combinations(clusterings, 2)]))
    overlaps = [best_jaccard(contingency(scores.argmax(axis=1), other, k)) for other in clusterings]

    verdict = "clear" if agreement >= MIN_STABILITY else "unstable"
    if not prediction.is_clear_gain(log_p - log_p_popular - MIN_GAIN):
        verdict = "no_structure"
    metrics = {
        "stability": agreement,
        "perplexity": math.exp(-log_p.mean()),
        "perplexity_popularity": math.exp(-log_p_popular.mean()),
        "hit_at_10": hits.mean(),
        "hit_at_10_popularity": hits_popular.mean(),
        "diagnostic_sample": len(whole),
    }
    return Diagnosis(verdict, [Metric(*each) for each in metrics.items()], np.mean(overlaps, axis=0))


def held_out_results(
    model: RowModel, training: Block, test: prediction.HeldOut, relation: str, possible: np.ndarray
) -> np.ndarray:
    """(4, sessions): the log probability and hit@10 of each hidden page, then the same for popularity."""
    popular = prediction.popularity(training[relation], possible)
    mixtures = model.place(test.rest).scores
    if hasattr(model, "page_probabilities"):
        p_page = model.page_probabilities()
    else:  # a method that only clusters predicts what its clusters saw
        seen = pattern(training[relation])
        counts = (
            seen.T @ (model.place(training).scores / np.maximum(seen.getnnz(axis=1), 1)[:, None])
            + 20 * popular
        )
        p_page = counts / counts.sum(axis=0)
    mixtures = np.where(mixtures.any(axis=1, keepdims=True), mixtures, np.float32(1 / mixtures.shape[1]))
    models = (mixtures, p_page), (np.ones((len(mixtures), 1)), popular)
    return np.array(
        [
            measure(test, *each)
            for each in models
            for measure in (prediction.log_probabilities, prediction.hits)
        ]
    )


def contingency(first: np.ndarray, second: np.ndarray, k: int) -> np.ndarray:
    return sparse.coo_matrix((np.ones(len(first)), (first, second)), (k, k)).toarray()


def nmi(table: np.ndarray) -> float:
    """Mutual information over the mean of the two entropies; 1 if both clusterings are a single cluster."""
    joint = table / table.sum()
    entropies = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum()
    return float(2 - 2 * entr(joint).sum() / entropies) if entropies > 1e-12 else 1.0


def best_jaccard(table: np.ndarray) -> np.ndarray:
    unions = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table
    return (table / np.maximum(unions, 1)).max(axis=1)
