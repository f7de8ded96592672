"""The time that each peer needs to predict held-out visits as well as COCS does with its defaults.

A tenth of the sessions, at most 5,000, are held out, each with one page hidden. A peer runs at several settings,
and predicts with whichever prior and share of page popularity help it most. Its time is that of its fastest
setting within TOLERANCE of our perplexity or, if it has none, of its own best.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from pyspark.ml.clustering import LDA, KMeans
from threadpoolctl import threadpool_limits

import cocluster_spark as cocluster
from benchmarks import mllib
from benchmarks.harness import main, new_folder, show, timed
from benchmarks.inputs import DATA, USUAL, WARM_UP, fittable, matrix_of
from benchmarks.peers import PEERS, VARIATIONAL_PRIOR, fold_in
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.evaluation import prediction
from cocluster_spark.models.cocs import fit_cocs
from cocluster_spark.session import get_session
from cocluster_spark.synthetic.planted import write_relation

TOLERANCE = 1.02
TUNED = {"learningOffset": 1.0, "docConcentration": [VARIATIONAL_PRIOR], "optimizeDocConcentration": False}
MLLIB = [
    ("LDA, online", LDA, {}),
    *(
        ("LDA, online", LDA, TUNED | {"subsamplingRate": rate, "maxIter": rounds})
        for rate, rounds in ((0.01, 20), (0.01, 40), (0.01, 80), (0.05, 20), (0.05, 40))
    ),
    ("LDA, EM", LDA, {"optimizer": "em", "docConcentration": [1.05], "maxIter": 20}),
    ("KMeans", KMeans, {"distanceMeasure": "cosine", "maxIter": 5}),
    ("KMeans", KMeans, {"distanceMeasure": "cosine", "maxIter": 20}),
]


class Split:
    def __init__(self, matrix):
        whole = LocalBlocks.of(page=fittable(matrix)).whole
        held_out = whole.uniform(0) < min(0.1, 5_000 / len(whole))
        self.training = whole["page"][~held_out]
        self.test = prediction.hide_one_page(whole.take(held_out), "page", 0)

    def quality(self, predict, priors=(0.05, 0.3, 1.0), backgrounds=(0.0, 0.03, 0.1, 0.3)):
        popular, tried = prediction.popularity(self.training), []
        for prior in priors:
            mixtures, topics = predict(self.test.rest["page"], prior)
            mixtures = mixtures / mixtures.sum(1, keepdims=True)
            tried += [(mixtures, (1 - share) * topics + share * popular) for share in backgrounds]
        logs = [prediction.log_probabilities(self.test, *each).mean() for each in tried]
        hits = prediction.hits(self.test, *tried[np.argmax(logs)]).mean()
        return {"perplexity": float(np.exp(-max(logs))), "hit@10": float(hits)}

    def ours(self, model, pages=slice(None)):
        """`pages` are the matrix's columns in the model's order."""

        def predict(sessions, _):
            topics = np.zeros((sessions.shape[1], model.page_probabilities().shape[1]))
            topics[pages] = model.page_probabilities()
            return model.place(LocalBlocks.of(page=sessions[:, pages]).whole).scores + 1e-12, topics

        return {"who": "cocluster", "setting": "defaults", **self.quality(predict, [None], [1e-9])}


def fastest(ours, tried):
    """Of each peer's rows, the one that counts."""
    for _, rows in pd.DataFrame(tried).groupby("who", sort=False):
        reaches = rows.perplexity.min() <= TOLERANCE * ours["perplexity"]
        goal = TOLERANCE * (ours["perplexity"] if reaches else rows.perplexity.min())
        row = rows[rows.perplexity <= goal].sort_values("seconds").iloc[0].to_dict()
        yield row | {
            "reaches ours": "yes" if reaches else "no",
            "times slower": row["seconds"] / ours["seconds"],
        }


def _mllib_topics(model, pages, columns):
    found = (
        model.topicsMatrix().toArray()
        if hasattr(model, "topicsMatrix")
        else np.transpose(model.clusterCenters())
    )
    topics = np.zeros((columns, found.shape[1]))
    topics[pages] = found
    return topics


def _on_spark(spark, matrix, settings):
    split, models, tried = Split(matrix.planted.hits), {}, []
    path = write_relation(split.training, new_folder())
    options = {"relations": {"session:page": path}, "k": matrix.k, "engine": "spark", "diagnostics": False}
    whole, run = timed(cocluster.fit, spark, new_folder(), **options)
    ours = split.ours(run.saved().model, np.array(run.saved().pages).astype(int))
    ours |= {"seconds": run.record.seconds["Fitting"], "end to end": whole}

    preparing, (vectors, counter) = timed(mllib.vectors_of, spark, path)
    for name, estimator, chosen in settings:
        seconds, model = timed(estimator(k=matrix.k, seed=0, **chosen).fit, vectors)
        topics = _mllib_topics(model, list(map(int, counter.vocabulary)), split.training.shape[1])
        row = {
            "who": f"MLlib {name}",
            "setting": ", ".join(f"{key}={value}" for key, value in chosen.items()),
        }
        tried.append(row | split.quality(partial(fold_in, topics)) | {"seconds": seconds})
        models[row["setting"]] = model
    counted = list(fastest(ours, tried))
    for row in counted:
        model = models[row["setting"]]
        if hasattr(model, "topicsMatrix"):
            writing, _ = timed(mllib.store_topics, model, vectors)
        else:
            writing, _ = timed(mllib.store, model.transform(vectors).select("id", "prediction"))
        row["end to end"] = preparing + row["seconds"] + writing
        row["times slower, end to end"] = row["end to end"] / whole
    spark.catalog.clearCache()
    return tried, [ours, *counted]


def spark():
    """On Spark, 5 M non-zeros: `seconds` from cached input; end to end from Parquet to Delta"""
    session = get_session()
    _on_spark(session, WARM_UP, [(name, kind, chosen | {"maxIter": 3}) for name, kind, chosen in MLLIB[::3]])
    tried, counted = _on_spark(session, USUAL, MLLIB)
    show(f"Every setting of MLlib, with {mllib.blas(session)}", tried)
    return counted


def _in_process(matrix, k):
    split = Split(matrix)
    blocks = LocalBlocks.of(page=split.training)
    with threadpool_limits(1):  # as `fit` does
        seconds, fitted = timed(fit_cocs, blocks, "page", k, CocsSettings(), 0)
    tried = [
        {"who": who, "setting": setting, **split.quality(predict), "seconds": spent}
        for who, peer in PEERS.items()
        for setting, spent, predict in peer(split.training, k)
    ]
    return split.ours(fitted.model) | {"seconds": seconds}, tried


def local():
    """In process, on all cores"""
    warnings.simplefilter("ignore", RuntimeWarning)  # tomotopy warns that threads make it vary
    real = {name: DATA / name / "session_page.csv.gz" for name in ("msweb", "gazelle", "wikispeedia")}
    sets = {name: matrix_of(pd.read_csv(path)) for name, path in real.items() if path.exists()}
    _in_process(WARM_UP.planted.hits[:3_000], 3)
    for name, matrix in (sets | {"planted": USUAL.planted.hits}).items():
        ours, tried = _in_process(matrix, USUAL.k)
        show(f"Every setting on {name}", tried)
        yield from ({"data": name} | row for row in [ours, *fastest(ours, tried)])


if __name__ == "__main__":
    main(__doc__, spark, local)
