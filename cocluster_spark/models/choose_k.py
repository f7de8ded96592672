"""Choose K by how well held-out sessions are predicted, on a bounded sample."""

import math
from typing import NamedTuple

import numpy as np

from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.evaluation.prediction import hide_one_page, is_clear_gain, log_probabilities
from cocluster_spark.models.cocs import settle
from cocluster_spark.models.fitted import Metric
from cocluster_spark.models.plsa import Mixture

LARGEST_K = 128
# On real sites more clusters nearly always predict a little better. Twice as many are worth
# reading only if they add this share of the best gain found.
PRICE_OF_DOUBLING = 0.125
FOLDS = 5
ENOUGH_HELD_OUT = 3_000


class Choice(NamedTuple):
    k: int
    metrics: list[Metric]


def choose_k(sample: LocalBlocks, relation: str, largest: int, seed: int) -> Choice:
    """Double K until that stops paying, then narrow in on the best to about a tenth. 1 means no structure."""
    largest = min(largest, LARGEST_K, sample.size.columns[relation] // 2, sample.size.rows // 4)
    predicted = {1: _cross_validate(sample, relation, 1, seed)}

    def best_after(*candidates: int) -> int:
        for k in set(candidates) - set(predicted):
            if 1 <= k <= largest:
                predicted[k] = _cross_validate(sample, relation, k, seed)
        gains = {
            k: (own - predicted[1]).mean()
            for k, own in predicted.items()
            if is_clear_gain(own - predicted[1])
        }
        price = PRICE_OF_DOUBLING * max(gains.values(), default=0)
        return max(sorted(gains), key=lambda k: gains[k] - price * math.log2(k), default=1)

    tried = 4
    best = best_after(2, tried)
    while tried < largest and tried < (4 * best if best > 1 else 32):
        tried = min(2 * tried, largest)
        best = best_after(tried)
    for ratio in (2**0.5, 2**0.25, 2**0.125) if best > 1 else ():
        best = best_after(min(round(best / ratio), best - 1), max(round(best * ratio), best + 1))
    evidence = [
        Metric("perplexity_by_k", math.exp(-own.mean()), k)
        for k, own in sorted(predicted.items())
        if len(own)
    ]
    return Choice(best, evidence)


def _cross_validate(sample: LocalBlocks, relation: str, k: int, seed: int) -> np.ndarray:
    """Log probabilities of hidden pages, over as many folds as give enough of them."""
    whole = sample.whole
    fold_of = (whole.uniform(seed, 3) * FOLDS).astype(int)
    predicted = [np.empty(0)]
    for fold in range(FOLDS):
        training = LocalBlocks(whole.take(fold_of != fold))
        test = hide_one_page(whole.take(fold_of == fold), relation, seed)
        if len(test.hidden) and training.size.nonzeros[relation]:
            model, rounds = settle(training, relation, k, CocsSettings(max_rounds=20, tolerance=1e-3), seed)
            assert isinstance(model, Mixture)
            model = model.maximise(rounds.counts)
            predicted.append(
                log_probabilities(test, model.place(test.rest).scores, model.page_probabilities())
            )
        if sum(map(len, predicted)) >= ENOUGH_HELD_OUT:
            break
    return np.concatenate(predicted)
