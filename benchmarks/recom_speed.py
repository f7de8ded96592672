"""k-means, HITS and ReCoM on Spark beside MLlib and DataFrame code: python -m benchmarks.recom_speed [PART...]

The parts are kmeans, hits and recom, on 5 M planted links. Every contender first runs on a small matrix,
so that none is timed while it compiles. "Model" starts from cached input in the contender's own layout;
"end to end" starts from Parquet with text ids and ends with every object's result.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import CountVectorizer
from pyspark.sql import functions as F
from sklearn.metrics import normalized_mutual_info_score as nmi
from threadpoolctl import threadpool_limits

from benchmarks.harness import show, timed, write_relation
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.models.hits import extended_hits
from cocluster_spark.models.kmeans import lloyd, spherical_kmeans
from cocluster_spark.pipeline import standalone
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.pipeline.recom_graph import PackedGraph, Tables
from cocluster_spark.session import get_session
from cocluster_spark.sources import read_relation
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.synthetic.planted import plant

ROUNDS = 20  # MLlib's default
TOLERANCE = 1e-6


class Case:
    def __init__(self, folder, sessions, pages, k):
        self.spark, self.folder, self.k = get_session(), Path(tempfile.mkdtemp(dir=folder)), k
        self.planted = plant(sessions, pages, k, views=10.8)
        self.path = write_relation(self.planted.hits, self.folder / "links.parquet")

    def packed(self, scratch):
        tables = Tables("session", {("session", "page"): read_relation(self.spark, self.path)})
        packed = PackedGraph(tables, scratch.hold, None)
        assert packed.blocks.size.rows  # fills the cache
        return packed

    def vectors(self, rows, columns):
        """MLlib's input, made in the JVM with one shuffle and cached."""
        views = F.flatten(F.collect_list(F.array_repeat(columns, F.col("hits").cast("int"))))
        lists = self.spark.read.parquet(self.path).groupBy(rows).agg(views.alias("views")).cache()
        counter = CountVectorizer(inputCol="views", outputCol="features", vocabSize=10**7).fit(lists)
        vectors = counter.transform(lists).select(F.col(rows).alias("id"), "features").cache()
        vectors.count()
        lists.unpersist()
        return vectors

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
        preparing, vectors = timed(lambda: case.vectors(name, other))  # noqa: B023 (called at once)
        fitting, model = timed(lambda: case.mllib(vectors))  # noqa: B023
        found, target = model.transform(vectors).select("id", "prediction"), str(case.folder / name)
        writing, _ = timed(lambda: found.write.format("delta").save(target))  # noqa: B023
        theirs["model, s"] += fitting
        theirs["end to end, s"] += preparing + fitting + writing
        theirs[f"{name} NMI"] = case.recovery(name, case.spark.read.format("delta").load(target))
        case.spark.catalog.clearCache()

    settings, relations = FitSettings(method="recom", k=case.k, engine="spark"), {"session:page": case.path}
    total, run = timed(lambda: fit(case.spark, case.folder / "out", settings, relations=relations))
    ours = {"who": "cocluster", "model, s": run.record.seconds["Fitting"], "end to end, s": total}
    for name in "session", "page":
        found = run.memberships.where(f"is_best AND object_type = '{name}'").select("object_id", "cluster")
        ours[f"{name} NMI"] = case.recovery(name, found)
    return with_ratios(theirs, ours | {"of which diagnostics": run.record.seconds["Testing the fit"]})


def main():
    parts = {part.__name__: part for part in (kmeans, hits, recom)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sessions", type=int, default=500_000)
    parser.add_argument("-k", type=int, default=20)
    arguments = parser.parse_args()
    spark = get_session({"spark.sql.execution.arrow.pyspark.enabled": "true"})
    print("MLlib's BLAS:", spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName())
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        small, large = Case(folder, 25_000, 500, 3), Case(folder, arguments.sessions, 20_000, arguments.k)
        for name in arguments.parts:
            parts[name](small)
            spark.catalog.clearCache()
            show(
                f"{parts[name].__doc__}: {large.planted.hits.nnz:,} links, K = {large.k}", parts[name](large)
            )
            spark.catalog.clearCache()


if __name__ == "__main__":
    main()
