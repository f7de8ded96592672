"""COCS's rounds beside MLlib's, enstop's and the bare kernel, and a fit beside MLlib's default one.

Every contender first runs once on a small matrix, so that none is timed while it compiles.
"""

import statistics
from functools import partial

import numpy as np
from pyspark.ml.clustering import LDA
from sklearn.metrics import normalized_mutual_info_score as nmi

import cocluster_spark as cocluster
from benchmarks import mllib
from benchmarks.harness import main, new_folder, seconds_a_round, timed
from benchmarks.inputs import TENFOLD, USUAL, WARM_UP, WIDE, Matrix
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.blocks.packing import pack
from cocluster_spark.models.plsa import Mixture, Plsa, run_em
from cocluster_spark.models.start import random_counts
from cocluster_spark.session import get_session
from cocluster_spark.sources import read_relation
from cocluster_spark.store.scratch import Scratch

DEFAULT = Mixture("page", 0.75, 20, 0.03)
MODELS = {"default model": DEFAULT, "PLSA, 6 inner steps": Plsa("page", 6, 0.1, 20, 0.03)}


def packed(matrix, scratch, partitions=None):
    links = pack({"page": read_relation(get_session(), matrix.path)}, scratch.hold, partitions)
    return links.index({"page": links.columns("page", matrix.pages)})


def em_round(blocks, model, k, rounds=4, **options):
    """The median of three runs, each from a start that two rounds have made."""
    start = run_em(blocks, model, random_counts(blocks.size.columns["page"], k, 0), 2, 0, **options).counts
    runs = (timed(run_em, blocks, model, start, rounds, 0, **options)[0] for _ in range(3))
    return statistics.median(runs) / rounds


def beside(theirs, ours):
    rows = [{"who": name, "seconds": seconds} for name, seconds in theirs.items()]
    best = min(theirs.values())
    return rows + [
        {"who": f"cocluster, {name}", "seconds": s, "times faster": best / s} for name, s in ours.items()
    ]


def rounds():
    """One round on Spark, in seconds"""

    def of_mllib(vectors, count):
        LDA(k=USUAL.k, optimizer="em", maxIter=count, seed=0).fit(vectors)

    for matrix in (WARM_UP, USUAL):
        theirs = seconds_a_round(partial(of_mllib, mllib.vectors_of(get_session(), matrix.path)[0]), 1, 4)
        get_session().catalog.clearCache()
        with Scratch() as scratch:
            blocks = packed(matrix, scratch)
            ours = {name: em_round(blocks, model, matrix.k) for name, model in MODELS.items()}
    return beside({"MLlib LDA, EM": theirs}, ours)


def kernel():
    """A round on Spark against the same kernel on threads, in seconds"""
    matrices = WARM_UP, USUAL, TENFOLD, Matrix(k=100), Matrix(1_000_000, 100_000, 50), WIDE
    for matrix, partitions in [*((matrix, None) for matrix in matrices), (USUAL, 500)]:
        with Scratch() as scratch:
            blocks = packed(matrix, scratch, partitions)
            blocks.k = matrix.k
            spark, bare = (em_round(blocks.on(engine), DEFAULT, matrix.k) for engine in ("spark", "local"))
        shape = {"non-zeros": blocks.size.nonzeros["page"], "pages": blocks.size.columns["page"]}
        yield shape | {
            "K": matrix.k,
            "tasks": blocks.tasks,
            "Spark": spark,
            "bare": bare,
            "ratio": spark / bare,
        }


def _recovery(matrix, sessions, pages):
    """NMI against the planted clusters, from two lists of (id, cluster)."""
    truths = {"session NMI": matrix.planted.session_clusters, "page NMI": matrix.planted.page_clusters}
    found = (np.array(pairs).astype(int).T for pairs in (sessions, pages))
    return {
        name: nmi(truth[ids], clusters)
        for (name, truth), (ids, clusters) in zip(truths.items(), found, strict=True)
    }


def _whole_fits(spark, matrix):
    preparing, (vectors, counter) = timed(mllib.vectors_of, spark, matrix.path)
    fitting, model = timed(LDA(k=matrix.k, seed=0).fit, vectors)
    writing, sessions = timed(mllib.store_topics, model, vectors)
    spark.catalog.clearCache()
    pages = list(zip(counter.vocabulary, model.topicsMatrix().toArray().argmax(axis=1), strict=True))
    total = preparing + fitting + writing
    theirs = {"who": "MLlib LDA, online", "model": fitting, "end to end": total}
    yield theirs | _recovery(matrix, sessions.toPandas(), pages)

    for engine in ("spark", "auto"):
        options = {"relations": {"session:page": matrix.path}, "k": matrix.k, "engine": engine}
        seconds, run = timed(cocluster.fit, spark, new_folder(), **options)
        best = run.memberships.where("is_best").toPandas().set_index("object_type")[["object_id", "cluster"]]
        own, diagnostics = run.record.seconds["Fitting"], run.record.seconds["Testing the fit"]
        yield {
            "who": f"cocluster, --engine {engine}",
            "model": own,
            "end to end": seconds - diagnostics,
            **_recovery(matrix, best.loc["session"], best.loc["page"]),
            "times faster, model": fitting / own,
            "times faster, end to end": total / (seconds - diagnostics),
            "diagnostics, extra": diagnostics,
        }


def fit():
    """A whole fit on Spark, in seconds: the model from prepared input, and from Parquet to memberships in Delta"""
    list(_whole_fits(get_session(), WARM_UP))
    return _whole_fits(get_session(), USUAL)


def local():
    """One pass in process, on all cores, in seconds"""
    from benchmarks.peers import ENSTOP_FORMS, run_enstop

    for matrix in (WARM_UP, USUAL):
        hits = matrix.planted.hits
        theirs = {
            f"enstop, {form}": seconds_a_round(partial(run_enstop, hits, matrix.k, form), 2, 14)
            for form in ENSTOP_FORMS
        }
        blocks = LocalBlocks.of(page=hits)
        ours = {
            "textbook EM": em_round(blocks, Plsa("page", 1, 0.0, 0.0, 0.0), matrix.k, 10, textbook=True),
            "default model": em_round(blocks, DEFAULT, matrix.k, 10),
        }
    return beside(theirs, ours)


if __name__ == "__main__":
    main(__doc__, local, fit, rounds, kernel)
