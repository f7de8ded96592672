"""PLSA by map-reduce EM: P(s,p) = sum over z of P(z) P(s|z) P(p|z).

A model holds the page side only. `expect` maps a block to its expected counts, the engine sums
them, and `maximise` turns the sums into the next model.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from cocluster_spark.blocks.block import Block, Blocks, Sums
from cocluster_spark.models import kernels
from cocluster_spark.models.fitted import Placement
from cocluster_spark.progress import log

NO_SUMS = np.empty((0, 0))
NO_MIXTURES = np.empty((0, 0), np.float32)
# Tempering leaves a session of this many pages as it is.
TYPICAL_PAGES = 3


class Counts(NamedTuple):
    """Expected counts: the weight of each page in each factor (pages, K), and each factor's sessions (K,)."""

    pages: np.ndarray
    sessions: np.ndarray

    def p_page_given_factor(self, prior: float, background: float) -> np.ndarray:
        """The M step, drawn towards page popularity so that no page is impossible in any factor.

        `prior` views are added to each factor, which steadies small ones, and a share `background` of
        its probability stands for the views that have nothing to do with a visitor's interest.
        """
        popularity = self.pages.sum(axis=1, keepdims=True)
        popularity += 0.5 * popularity.sum() / max(self.sessions.sum(), 1) / TYPICAL_PAGES
        popularity /= max(popularity.sum(), 1e-300)
        own = (1 - background) / np.maximum(self.pages.sum(axis=0) + prior, 1e-300)
        p_page = (self.pages * own).astype(np.float32)
        p_page += popularity.astype(np.float32) * (prior * own + background).astype(np.float32)
        return np.maximum(p_page, np.float32(1e-18), out=p_page)

    def p_factor_given_page(self) -> np.ndarray:
        """Bayes' rule: P(z|p) is proportional to P(p|z) P(z), which is the count itself."""
        return self.pages / np.maximum(self.pages.sum(axis=1, keepdims=True), 1e-300)


@dataclass(frozen=True, eq=False)
class Plsa:
    """A session is a mixture of factors, found anew from the page side by `steps` EM steps."""

    relation: str
    steps: int
    mixture_prior: float
    page_prior: float
    background: float
    p_page_given_factor: np.ndarray | None = None

    @property
    def k(self) -> int:
        return self.page_probabilities().shape[1]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_padded"}

    def maximise(self, counts: Counts) -> Self:
        return replace(self, p_page_given_factor=counts.p_page_given_factor(self.page_prior, self.background))

    def page_probabilities(self) -> np.ndarray:
        assert self.p_page_given_factor is not None
        return self.p_page_given_factor

    def expect(self, block: Block, mixtures: np.ndarray | None = None) -> Sums:
        """Counts, log-likelihood and total weight. Given `mixtures`, start from them and update them."""
        matrix, page_sums = block[self.relation], np.zeros(self._padded.shape)
        factor_sums, likelihood = np.zeros(self.k), 0.0
        for piece in block.pieces(self.k) if mixtures is None else [block]:
            found, gained = self._pass(piece[self.relation], mixtures, page_sums)
            factor_sums, likelihood = factor_sums + found.sum(0, np.float64), likelihood + gained
        page_sums = page_sums[:, : self.k]
        page_sums *= self.page_probabilities()
        return page_sums, factor_sums, likelihood, matrix.data.sum(dtype=np.float64)

    def place(self, block: Block) -> Placement:
        matrix = block[self.relation]
        return _placement(matrix, self._pass(matrix, None, NO_SUMS)[0])

    @cached_property
    def _padded(self) -> np.ndarray:
        p_page = self.page_probabilities()
        return np.pad(p_page, ((0, 0), (0, -p_page.shape[1] % 8)))

    def even_mixtures(self, sessions: int) -> np.ndarray:
        return np.full((sessions, self.k), 1 / self.k, np.float32)

    def _pass(
        self, matrix: sparse.csr_matrix, mixtures: np.ndarray | None, page_sums: np.ndarray
    ) -> tuple[np.ndarray, float]:
        mixtures = self.even_mixtures(matrix.shape[0]) if mixtures is None else mixtures
        csr = matrix.indptr, matrix.indices, matrix.data
        return mixtures, kernels.plsa_pass(
            *csr, self._padded, self.steps, self.mixture_prior, mixtures, page_sums
        )


@dataclass(frozen=True, eq=False)
class Mixture:
    """PLSA in which all of a session's views share one factor, which suits short sessions.

    Views are not independent, so the evidence is tempered: a session of n pages counts as
    n (3 / n) ^ tempering views, whatever the unit of its weights.
    """

    relation: str
    tempering: float
    page_prior: float
    background: float
    log_p_page_given_factor: np.ndarray | None = None
    log_p_factor: np.ndarray | None = None

    @property
    def k(self) -> int:
        return len(self._logs()[1])

    def maximise(self, counts: Counts) -> Self:
        p_factor = (counts.sessions + 1) / (counts.sessions + 1).sum()
        return replace(
            self,
            log_p_page_given_factor=np.log(counts.p_page_given_factor(self.page_prior, self.background)),
            log_p_factor=np.log(p_factor).astype(np.float32),
        )

    def page_probabilities(self) -> np.ndarray:
        return np.exp(self._logs()[0])

    def expect(self, block: Block) -> Sums:
        """Counts, log-likelihood and total evidence."""
        log_p_page, log_p_factor = self._logs()
        page_sums, factor_sums = np.zeros(log_p_page.shape), np.zeros(len(log_p_factor))
        likelihood = self._pass(block[self.relation], NO_MIXTURES, page_sums, factor_sums)
        return page_sums, factor_sums, likelihood, page_sums.sum()

    def place(self, block: Block) -> Placement:
        mixtures = np.empty((len(block), self.k), np.float32)
        self._pass(block[self.relation], mixtures, NO_SUMS, np.empty(0))
        return _placement(block[self.relation], mixtures)

    def _logs(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.log_p_page_given_factor is not None and self.log_p_factor is not None
        return self.log_p_page_given_factor, self.log_p_factor

    def _pass(self, matrix: sparse.csr_matrix, *outputs: np.ndarray) -> float:
        lengths = np.diff(matrix.indptr)
        pages = np.arange(lengths.max(initial=1) + 1, dtype=np.float32)
        pages[2:] *= (TYPICAL_PAGES / pages[2:]) ** self.tempering
        csr = matrix.indptr, matrix.indices, matrix.data
        return kernels.mixture_pass(*csr, pages[lengths], *self._logs(), *outputs)


def _placement(matrix: sparse.csr_matrix, mixtures: np.ndarray) -> Placement:
    mixtures[np.diff(matrix.indptr) == 0] = 0
    return Placement(mixtures)


class Rounds(NamedTuple):
    """The counts that EM ended with, and the mean log-likelihood of a view before each round."""

    counts: Counts
    likelihoods: list[float]
    converged: bool


def run_em(
    blocks: Blocks,
    model: Plsa | Mixture,
    counts: Counts,
    rounds: int,
    tolerance: float,
    *,
    textbook: bool = False,
) -> Rounds:
    """EM from `counts`, until a round changes the likelihood by less than `tolerance`.

    `textbook` carries each session's mixture from round to round and takes one step on it, which is
    the only form in which PLSA's likelihood cannot fall. That state needs blocks in process.
    """
    carried: dict[Block, np.ndarray] = {}
    likelihoods: list[float] = []
    for number in range(1, rounds + 1):
        model = model.maximise(counts)
        kernel = partial(_textbook_step, model, carried) if textbook else model.expect  # type: ignore[arg-type]
        page_sums, factor_sums, likelihood, weight = blocks.sum(kernel)
        counts = Counts(page_sums, factor_sums)
        likelihoods.append(float(likelihood / max(weight, 1e-300)))
        if blocks.size.rows > 200_000:
            log.info("  round %d: log-likelihood %.4f a view", number, likelihoods[-1])
        # A random start sits near a saddle point, where the first rounds gain little.
        if number > (20 if textbook else 1) and abs(likelihoods[-1] - likelihoods[-2]) < tolerance:
            return Rounds(counts, likelihoods, True)
    return Rounds(counts, likelihoods, False)


def _textbook_step(model: Plsa, carried: dict[Block, np.ndarray], block: Block) -> Sums:
    if block not in carried:
        carried[block] = model.even_mixtures(len(block))
    return replace(model, steps=1).expect(block, carried[block])
