"""Single-machine peers. Each yields, from cheap settings to dear ones, (setting, seconds, predict).

`predict` takes sessions as a matrix, and a prior, and gives their mixtures (sessions, K) and the topics (pages, K).
Putting the data into a peer's own layout is not timed.
"""

import os
import warnings
from functools import partial

import numpy as np
import tomotopy
from enstop import block_parallel_plsa, plsa, streamed_plsa
from sklearn.cluster import SpectralCoclustering
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import timed

# On a session's mixture: the best of 0.05 to 1 for variational LDA on the planted matrix, and the default for Gibbs.
VARIATIONAL_PRIOR, GIBBS_PRIOR = 0.5, 0.1

warnings.simplefilter("ignore", ConvergenceWarning)
# enstop's blocked form sizes blocks as uint16, which overflows under NumPy 2.
block_parallel_plsa.np = type(np)("numpy")
vars(block_parallel_plsa.np).update(vars(np), uint16=np.int64)
ENSTOP_FORMS = {"plain": plsa, "streamed": streamed_plsa, "blocks": block_parallel_plsa}


def fold_in(topics, sessions, prior):
    """EM on each session's mixture: one way to place sessions for all the peers, some of which have none."""
    topics = topics / np.maximum(topics.sum(axis=0), 1e-300) + 1e-12
    mixtures, cells = np.ones((sessions.shape[0], topics.shape[1])), sessions.tocoo()
    for _ in range(20):
        ratios = sessions.astype(float)
        ratios.data /= (mixtures[cells.row] * topics[cells.col]).sum(axis=1)
        mixtures = mixtures * (ratios @ topics) + prior
    return mixtures, topics


def run_enstop(matrix, k, form, rounds, init="random"):
    weights = {} if form == "blocks" else {"sample_weight": np.ones(matrix.shape[0], np.float32)}
    # It tests convergence on the first round only, and a tolerance of 0 never stops it.
    stopping = {"n_iter": rounds, "n_iter_per_test": 1000, "tolerance": 0}
    return ENSTOP_FORMS[form].plsa_fit(matrix, k, init=init, random_state=0, **stopping, **weights)


def enstop(matrix, k):
    for init, rounds in (("nndsvd", 3), ("nndsvd", 10), ("random", 20), ("random", 50)):
        seconds, (_, topics) = timed(run_enstop, matrix, k, "blocks", rounds, init)
        yield f"{init} start, {rounds} rounds", seconds, partial(fold_in, topics.T)


def nmf(matrix, k):
    for loss, rounds in (
        ("frobenius", 2),
        ("frobenius", 10),
        ("kullback-leibler", 5),
        ("kullback-leibler", 20),
    ):
        solver = "cd" if loss == "frobenius" else "mu"
        model = NMF(k, init="nndsvda", solver=solver, beta_loss=loss, max_iter=rounds, tol=0, random_state=0)
        yield f"{loss}, {rounds} rounds", timed(model.fit, matrix)[0], partial(fold_in, model.components_.T)


def lda(matrix, k):
    """Online, so that it can stop before it has seen all the sessions."""
    options = {
        "doc_topic_prior": VARIATIONAL_PRIOR,
        "learning_offset": 1.5,
        "learning_decay": 0.51,
        "batch_size": 2_000,
    }
    model = LatentDirichletAllocation(k, total_samples=matrix.shape[0], n_jobs=-1, random_state=0, **options)
    order, seen, seconds = np.random.default_rng(0).integers(matrix.shape[0], size=200_000), 0, 0.0
    for until in (12_000, 26_000, 50_000, 100_000, 200_000):
        seconds, seen = seconds + timed(model.partial_fit, matrix[order[seen:until]])[0], until
        yield f"online, {seen:,} sessions", seconds, partial(fold_in, model.components_.T.copy())


def spectral(matrix, k):
    seconds, model = timed(SpectralCoclustering(k, n_init=1, random_state=0).fit, matrix.astype(float))
    yield "one start", seconds, partial(fold_in, matrix.T @ np.eye(k)[model.row_labels_])


def gibbs(matrix, k):
    """tomotopy, on all the sessions and, where there are many, on as many as our own start samples."""
    for some in (matrix[:50_000], matrix) if matrix.shape[0] > 100_000 else (matrix,):
        model = tomotopy.LDAModel(k=k, alpha=GIBBS_PRIOR, eta=0.05, seed=0)
        views = np.repeat(some.indices, some.data.astype(int)).astype(str)
        for session in np.split(views, np.cumsum(some.sum(axis=1).A1.astype(int))[:-1]):
            model.add_doc(session.tolist())
        seconds, done = 0.0, 0
        for until in (10, 20, 40, 80, 160):
            seconds, done = seconds + timed(model.train, until - done, workers=os.cpu_count())[0], until
            topics = np.zeros((matrix.shape[1], k))
            topics[list(map(int, model.used_vocabs))] = np.transpose(
                [*map(model.get_topic_word_dist, range(k))]
            )
            yield f"{some.shape[0]:,} sessions, {done} sweeps", seconds, partial(fold_in, topics)


PEERS = {
    "scikit-learn NMF": nmf,
    "scikit-learn LDA": lda,
    "scikit-learn SpectralCoclustering": spectral,
    "enstop": enstop,
    "tomotopy LDA": gibbs,
}
