"""k-means, HITS and ReCoM on Spark beside MLlib and DataFrame code.

Every contender first runs on a small matrix,
so that none is timed while it compiles. "Model" starts from cached input in the contender's own layout;
"end to end" starts from Parquet with text ids and ends with every object's result.
"""

from functools import wraps

import numpy as np
import pandas as pd
from pyspark.ml.clustering import KMeans
from pyspark.sql import functions as F
from sklearn.metrics import normalized_mutual_info_score as nmi
from threadpoolctl import threadpool_limits

from benchmarks import mllib
from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import USUAL, Matrix
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.models.hits import extended_hits
from cocluster_spark.models.kmeans import lloyd, spherical_kmeans
from cocluster_spark.pipeline import standalone
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.pipeline.recom_graph import PackedGraph, Tables
from cocluster_spark.session import get_session
from cocluster_spark.sources import read_relation
from cocluster_spark.store.scratch import Scratch

ROUNDS = 20  # MLlib's default
TOLERANCE = 1e-6


class Case:
    def __init__(self, matrix):
        self.spark = get_session({"spark.sql.execution.arrow.pyspark.enabled": "true"})
        self.k, self.planted, self.path = matrix.k, matrix.planted, matrix.path

    def packed(self, scratch):
        tables = Tables("session", {("session", "page"): read_relation(self.spark, self.path)})
        packed = PackedGraph(tables, scratch.hold, None)
        assert packed.blocks.size.rows  # fills the cache
        return packed

    def vectors(self, rows, columns):
        return mllib.vectors_of(self.spark, self.path, rows, columns)[0]

    def mllib(self, vectors, **options):
        return KMeans(k=self.k, distanceMeasure="cosine", seed=0, **options).fit(vectors)

    def recovery(self, name, found):
        ids, clusters = found.toPandas().to_numpy().astype(int).T
        return nmi(getattr(self.planted, f"{name}_clusters")[ids], clusters)


def with_ratios(theirs, ours):
    timings = [name for name in theirs if name.endswith(", s")]
    return [theirs, ours, {"who": "times faster"} | {name: theirs[name] / ours[name] for name in timings}]


def kmeans(case):
    """k-means of the sessions, 20 rounds"""
    preparing, vectors = timed(lambda: case.vectors("session", "page"))
    fitting, model = timed(lambda: case.mllib(vectors, maxIter=ROUNDS, tol=0))
    found = model.transform(vectors).select("id", "prediction").cache()
    placing, _ = timed(found.count)
    one_round, _ = timed(lambda: case.mllib(vectors, maxIter=1, tol=0))
    theirs = {
        "who": "MLlib KMeans",
        "one more round, s": (fitting - one_round) / (model.summary.numIter - 1),
        "model, s": fitting,
        "end to end, s": preparing + fitting + placing,
        "rounds": model.summary.numIter,
        "NMI": case.recovery("session", found),
    }
    case.spark.catalog.clearCache()

    with Scratch() as scratch:
        blocks = case.packed(scratch).blocks
        fitting, model = timed(lambda: spherical_kmeans(blocks, "page", case.k, 0, ROUNDS, -np.inf))
        sample = blocks.sample(0.01).whole
        more, _ = timed(lambda: lloyd(blocks, "page", sample, model.centroids, 10, -np.inf))
    options = {"engine": "spark", "max_rounds": ROUNDS, "tolerance": 0}
    total, found = timed(lambda: standalone.kmeans(case.spark, case.path, case.k, **options))
    ours = {"who": "cocluster", "one more round, s": more / 10, "model, s": fitting, "end to end, s": total}
    ours |= {"rounds": model.rounds, "NMI": case.recovery("session", found.select("object_id", "cluster"))}
    return with_ratios(theirs, ours)


def dataframe_hits(edges, tolerance):
    """The edges stay partitioned by source and the page scores are broadcast, so a round shuffles only those."""
    scores = edges.select("target").distinct().toPandas().set_index("target").assign(a=1.0)["a"]
    rounds, distance = 0, np.inf
    while distance > tolerance:
        authorities = F.broadcast(edges.sparkSession.createDataFrame(scores.reset_index()))
        hubs = (
            edges.join(authorities, "target").groupBy("source").agg(F.sum(F.col("w") * F.col("a")).alias("h"))
        )
        summed = edges.join(hubs.hint("shuffle_hash"), "source").groupBy("target")
        new = summed.agg(F.sum(F.col("w") * F.col("h")).alias("a")).toPandas().set_index("target")["a"]
        new /= np.linalg.norm(new)
        scores, rounds, distance = new, rounds + 1, np.linalg.norm(new - scores)
    return scores, hubs, rounds


def hits(case):
    """HITS until a round moves the scores by less than 1e-6"""
    ids = F.xxhash64("session").alias("source"), F.xxhash64("page").alias("target")
    cores = case.spark.sparkContext.defaultParallelism
    edges = case.spark.read.parquet(case.path).select(*ids, F.col("hits").alias("w"))
    edges = edges.repartition(cores, "source").sortWithinPartitions("source").cache()
    preparing, _ = timed(edges.count)
    fitting, (expected, hubs, rounds) = timed(lambda: dataframe_hits(edges, TOLERANCE))
    placing, _ = timed(hubs.cache().count)
    theirs = {"who": "DataFrame joins", "one round, s": fitting / rounds, "model, s": fitting}
    theirs |= {"end to end, s": preparing + fitting + placing, "rounds": rounds}
    case.spark.catalog.clearCache()

    with Scratch() as scratch:
        packed = case.packed(scratch)
        fitting, model = timed(lambda: extended_hits(packed.blocks, packed.graph, {}, TOLERANCE))
    total, found = timed(lambda: standalone.hits(case.spark, {"session:page": case.path}, engine="spark"))
    pages = found.where("object_type = 'page'").select(F.xxhash64("object_id"), "authority").collect()
    ours = {"who": "cocluster", "one round, s": fitting / model.passes, "model, s": fitting}
    ours |= {"end to end, s": total, "rounds": model.passes}
    ours["distance from theirs"] = np.linalg.norm(pd.Series(dict(pages)) - expected)
    return with_ratios(theirs, ours)


def recom(case):
    """Both types, each contender with its defaults, from Parquet to clusters in Delta"""
    theirs = {"who": "MLlib KMeans on each type", "model, s": 0.0, "end to end, s": 0.0}
    for name, other in ("session", "page"), ("page", "session"):
        preparing, vectors = timed(case.vectors, name, other)
        fitting, model = timed(case.mllib, vectors)
        writing, found = timed(mllib.store, model.transform(vectors).select("id", "prediction"))
        theirs["model, s"] += fitting
        theirs["end to end, s"] += preparing + fitting + writing
        theirs[f"{name} NMI"] = case.recovery(name, found)
        case.spark.catalog.clearCache()

    settings, relations = FitSettings(method="recom", k=case.k, engine="spark"), {"session:page": case.path}
    total, run = timed(lambda: fit(case.spark, new_folder(), settings, relations=relations))
    ours = {"who": "cocluster", "model, s": run.record.seconds["Fitting"], "end to end, s": total}
    for name in "session", "page":
        found = run.memberships.where(f"is_best AND object_type = '{name}'").select("object_id", "cluster")
        ours[f"{name} NMI"] = case.recovery(name, found)
    return with_ratios(theirs, ours | {"of which diagnostics": run.record.seconds["Testing the fit"]})


def warmed_up(part):
    @wraps(part)
    def run():
        for matrix in (Matrix(25_000, 500, 3), USUAL):
            case = Case(matrix)
            rows = part(case)
            case.spark.catalog.clearCache()
        return rows

    return run


if __name__ == "__main__":
    with threadpool_limits(1):
        main(__doc__, *map(warmed_up, (kmeans, hits, recom)))
