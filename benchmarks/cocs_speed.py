"""COCS beside MLlib's LDA and enstop, on planted clusters: python -m benchmarks.cocs_speed [rounds|fit|local]...

Every contender first runs once on a small matrix, so that none is timed while it compiles.
"""

import argparse
import tempfile
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import CountVectorizer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F
from sklearn.metrics import normalized_mutual_info_score as nmi

from benchmarks.harness import seconds_a_round, show, timed, write_relation
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.blocks.packing import pack
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.models.plsa import Mixture, Plsa, run_em
from cocluster_spark.models.start import random_counts
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.session import get_session
from cocluster_spark.sources import read_relation
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.synthetic.planted import plant

MODELS = {
    "default model": Mixture("page", 0.75, 20, 0.03),
    "PLSA, 6 inner steps": Plsa("page", 6, 0.1, 20, 0.03),
}


class Case:
    def __init__(self, folder, sessions, pages, k):
        self.folder, self.k, self.pages = Path(tempfile.mkdtemp(dir=folder)), k, pages
        self.planted = plant(sessions, pages, k, views=10.3)
        self.relation = write_relation(self.planted.hits, self.folder / "relation.parquet")

    @cached_property
    def spark(self):
        return get_session()

    def em_round(self, blocks, model, **options):
        start = random_counts(blocks.size.columns["page"], self.k, 0)
        run_em(blocks, model, start, 2, 0, **options)
        return timed(lambda: run_em(blocks, model, start, 10, 0, **options))[0] / 10

    def vectors(self):
        """MLlib's input, made in the JVM with one shuffle and cached; and the page of each column."""
        cells = self.spark.read.parquet(self.relation)
        views = F.flatten(F.collect_list(F.array_repeat("page", F.col("hits").cast("int"))))
        sessions = cells.groupBy("session").agg(views.alias("pages")).cache()
        counter = CountVectorizer(inputCol="pages", outputCol="features", vocabSize=self.pages).fit(sessions)
        vectors = counter.transform(sessions).select("session", "features").cache()
        vectors.count()
        sessions.unpersist()
        return vectors, counter.vocabulary

    def recovery(self, sessions, pages):
        """NMI against the planted clusters, from two lists of (id, cluster)."""
        truths = {"session NMI": self.planted.session_clusters, "page NMI": self.planted.page_clusters}
        found = (np.array(pairs).astype(int).T for pairs in (sessions, pages))
        return {
            name: nmi(truth[ids], clusters)
            for (name, truth), (ids, clusters) in zip(truths.items(), found, strict=True)
        }


def rounds(case):
    """One round on Spark, in seconds"""
    vectors, _ = case.vectors()
    theirs = seconds_a_round(
        lambda count: LDA(k=case.k, optimizer="em", maxIter=count, seed=0).fit(vectors), 1, 4
    )
    case.spark.catalog.clearCache()
    with Scratch() as scratch:
        packed = pack({"page": read_relation(case.spark, case.relation)}, scratch.hold)
        blocks = packed.index({"page": packed.columns("page", case.pages)})
        ours = {name: case.em_round(blocks, model) for name, model in MODELS.items()}
    return beside({"MLlib LDA, EM": theirs}, ours)


def beside(theirs, ours):
    rows = [{"who": name, "seconds": seconds} for name, seconds in theirs.items()]
    best = min(theirs.values())
    return rows + [
        {"who": f"cocluster, {name}", "seconds": s, "times faster": best / s} for name, s in ours.items()
    ]


def whole_fit(case):
    """A whole fit on Spark, in seconds: the model from prepared input, and from Parquet to memberships in Delta"""
    preparing, (vectors, vocabulary) = timed(case.vectors)
    fitting, model = timed(lambda: LDA(k=case.k, seed=0).fit(vectors))
    scores = vector_to_array("topicDistribution")
    placed = model.transform(vectors).select("session", F.array_position(scores, F.array_max(scores)))
    target = str(case.folder / "mllib")
    writing, _ = timed(lambda: placed.toDF("id", "cluster").write.format("delta").save(target))
    case.spark.catalog.clearCache()
    sessions = case.spark.read.format("delta").load(target).toPandas()
    pages = list(zip(vocabulary, model.topicsMatrix().toArray().argmax(axis=1), strict=True))
    total = preparing + fitting + writing
    rows = [
        {"who": "MLlib LDA, online", "model": fitting, "end to end": total, **case.recovery(sessions, pages)}
    ]

    for engine in ("spark", "auto"):
        settings = FitSettings(k=case.k, engine=engine)
        relations = {"session:page": case.relation}
        seconds, run = timed(partial(fit, case.spark, case.folder / engine, settings, relations=relations))
        best = run.memberships.where("is_best").toPandas().set_index("object_type")[["object_id", "cluster"]]
        own, diagnostics = run.record.seconds["Fitting"], run.record.seconds["Testing the fit"]
        rows.append(
            {
                "who": f"cocluster, --engine {engine}",
                "model": own,
                "end to end": seconds - diagnostics,
                **case.recovery(best.loc["session"], best.loc["page"]),
                "times faster, model": fitting / own,
                "times faster, end to end": total / (seconds - diagnostics),
                "diagnostics, extra": diagnostics,
            }
        )
    return rows


def local(case):
    """One pass in process, on all cores, in seconds"""
    from enstop import block_parallel_plsa, plsa, streamed_plsa

    # Its blocked form sizes blocks as uint16, which overflows under NumPy 2.
    block_parallel_plsa.np = type(np)("numpy")
    vars(block_parallel_plsa.np).update(vars(np), uint16=np.int64)
    matrix = case.planted.hits
    weights = {"sample_weight": np.ones(matrix.shape[0], np.float32)}

    def enstop(module, options, count):
        # It tests convergence on the first round only, and a tolerance of 0 never stops it.
        module.plsa_fit(
            matrix, case.k, n_iter=count, n_iter_per_test=1000, tolerance=0, random_state=0, **options
        )

    forms = {
        "plain": (plsa, weights),
        "streamed": (streamed_plsa, weights),
        "blocks": (block_parallel_plsa, {}),
    }
    theirs = {
        f"enstop, {name}": seconds_a_round(partial(enstop, *form), 2, 14) for name, form in forms.items()
    }
    blocks = LocalBlocks.of(page=matrix)
    textbook = case.em_round(blocks, Plsa("page", 1, 0.0, 0.0, 0.0), textbook=True)
    return beside(
        theirs, {"textbook EM": textbook, "default model": case.em_round(blocks, MODELS["default model"])}
    )


PARTS = {"local": local, "fit": whole_fit, "rounds": rounds}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--sessions", type=int, default=500_000)
    parser.add_argument("--pages", type=int, default=20_000)
    parser.add_argument("-k", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        warm_up, case = (
            Case(folder, 30_000, 2_000, options.k),
            Case(folder, options.sessions, options.pages, options.k),
        )
        print(f"{case.planted.hits.shape} with {case.planted.hits.nnz:,} non-zeros, K = {options.k}")
        for part in map(PARTS.get, options.parts):
            part(warm_up)
            show(part.__doc__, part(case))
