"""COCS beside scikit-learn on public data.

Every contender gets the same matrix (pages in 5 sessions, sessions with 2 pages), splits and measures.
"""

import tempfile
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.cluster import SpectralCoclustering
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import normalized_mutual_info_score as nmi

import cocluster_spark as cocluster
from benchmarks.harness import main
from benchmarks.inputs import DATA, fittable, matrix_of
from cocluster_spark.blocks.block import pattern
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.evaluation.diagnostics import diagnose
from cocluster_spark.evaluation.usage import count_usage, f_measure, precision_and_recall, rank_pages
from cocluster_spark.models.choose_k import choose_k
from cocluster_spark.models.cocs import fit_cocs
from cocluster_spark.models.fitted import Fitted, Placement
from cocluster_spark.models.spectral import fit_spectral
from cocluster_spark.models.start import random_counts
from cocluster_spark.session import get_session
from cocluster_spark.synthetic.planted import plant

K = {"nasa": 20, "msweb": 20, "gazelle": 15}
RUNS = 30


@cache
def blocks_of(name):
    if name == "nasa":
        with tempfile.TemporaryDirectory() as dest:
            spark = get_session()
            cocluster.ingest(spark, DATA / "nasa", dest, key="benchmark")
            cells = spark.read.format("delta").load(f"{dest}/session_pages")
            matrix = matrix_of(cells.select("session_id", "page", "hits").toPandas())
    else:
        matrix = matrix_of(pd.read_csv(DATA / name / "session_page.csv.gz"))
    return LocalBlocks.of(page=fittable(matrix))


def cocs(random_start=False, **settings):
    def fit(blocks, k, seed):
        start = random_counts(blocks.size.columns["page"], k, seed) if random_start else None
        return fit_cocs(blocks, "page", k, CocsSettings(**settings), seed, start)

    return fit


def our_spectral(blocks, k, seed):
    return fit_spectral(blocks, "page", k, seed)


def lda(blocks, k, seed):
    """On the binary matrix, for five times its default 10 rounds."""
    fitted = LatentDirichletAllocation(k, max_iter=50, random_state=seed).fit(pattern(blocks.whole["page"]))
    model = SimpleNamespace(
        place=lambda block: Placement(fitted.transform(pattern(block["page"]))),
        page_probabilities=lambda: fitted.components_.T / fitted.components_.sum(axis=1),
    )
    return Fitted(model, {}, True)


def their_spectral(blocks, k, seed):
    fitted = SpectralCoclustering(k, random_state=seed).fit(pattern(blocks.whole["page"]).astype(float))
    # `LocalBlocks.of` makes each row its own owner.
    model = SimpleNamespace(k=k, place=lambda block: Placement(np.eye(k)[fitted.row_labels_[block.owners]]))
    return Fitted(model, {"page": Placement(np.eye(k)[fitted.column_labels_])}, True)


def trust_of(fit, name):
    blocks, seeds = blocks_of(name), iter(range(1, 10))

    def refit(some):
        return fit(some, K[name], next(seeds)).model

    # The first model only says how many clusters there are; the figures come from the refits.
    found = diagnose(blocks, "page", cocs()(blocks, K[name], 0).model, refit, seed=0)
    return {metric.metric: float(metric.value) for metric in found.metrics}


def f_of(fit, name, seed):
    blocks = blocks_of(name)
    fitted = fit(blocks, K[name], seed)
    usage = count_usage(blocks, "page", fitted.model, fitted.sides["page"].scores, 0.5)
    core = np.zeros(usage.seen.shape, bool)
    for cluster, (pages, count) in enumerate(rank_pages(usage)):
        core[pages[:count], cluster] = True
    row = {"sessions covered": usage.covered / blocks.size.rows}
    for rule, cells in (("", usage.by_threshold), ("core ", usage.cells(core))):
        precision, recall = (each.mean() for each in precision_and_recall(cells, usage.seen.sum(axis=1)))
        row |= {
            f"{rule}precision": precision,
            f"{rule}recall": recall,
            f"{rule}F": f_measure(precision, recall),
        }
    return row


def trust():
    """Stability and held-out prediction"""
    fits = {"cocs": cocs(), "cocs, plsa": cocs(variant="plsa"), "cocs, paper": cocs(variant="paper")}
    for name in K:
        for who, fit in (fits | {"spectral": our_spectral, "scikit-learn LDA": lda}).items():
            yield {"data": name, "who": who, **trust_of(fit, name)}


def f():
    """The paper's measures, by its threshold rule and with core pages: means over 30 seeds"""
    fits = {"cocs": cocs(), "cocs, paper": cocs(variant="paper"), "scikit-learn spectral": their_spectral}
    for name in K:
        for who, fit in fits.items():
            runs = pd.DataFrame(f_of(fit, name, seed) for seed in range(RUNS))
            yield {"data": name, "who": who, **runs.mean(), "sd of core F": runs["core F"].std()}


def ablation():
    """Each default taken away: means over the three sets, geometric for perplexity"""
    fits = {
        "defaults": cocs(),
        "random start": cocs(random_start=True),
        "no tempering": cocs(tempering=0),
        "no page prior": cocs(page_prior=0),
        "no background": cocs(background=0),
        "mixtures of factors (plsa)": cocs(variant="plsa"),
    }
    for who, fit in fits.items():
        sets = pd.DataFrame(trust_of(fit, name) | f_of(fit, name, 0) for name in K)
        perplexity = np.exp(np.log(sets.perplexity).mean())
        yield {"setting": who, **sets[["stability", "hit_at_10", "core F"]].mean(), "perplexity": perplexity}


def planted():
    """Known truth: the range over seeds"""
    blocks = LocalBlocks.of(page=matrix_of(pd.read_csv(DATA / "classic3/document_term.csv.gz")))
    truth = pd.read_csv(DATA / "classic3/labels.csv").sort_values("document").label
    found = [
        nmi(truth, cocs()(blocks, 3, seed).model.place(blocks.whole).scores.argmax(1)) for seed in range(10)
    ]
    yield {"case": "classic3 NMI, 10 seeds", "least": min(found), "most": max(found)}
    for k in (5, 20, 50):
        samples = (LocalBlocks.of(page=plant(50_000, 5_000, k, seed=seed).hits) for seed in range(100, 103))
        chosen = [choose_k(sample, "page", 1000, seed=0).k for sample in samples]
        yield {"case": f"-k auto with {k} planted, 3 matrices", "least": min(chosen), "most": max(chosen)}


if __name__ == "__main__":
    main(__doc__, trust, f, ablation, planted)
