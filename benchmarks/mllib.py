"""MLlib's side of the benchmarks: its input, made in the JVM with one shuffle, and its results in Delta."""

from pyspark.ml.feature import CountVectorizer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from benchmarks.harness import new_folder


def vectors_of_lists(lists, **options):
    """From (id, views): cached (id, features), and the model whose vocabulary names their columns."""
    lists = lists.cache()
    counter = CountVectorizer(inputCol="views", outputCol="features", vocabSize=10**7, **options).fit(lists)
    vectors = counter.transform(lists).select("id", "features").cache()
    vectors.count()
    lists.unpersist()
    return vectors, counter


def lists_of(cells, rows="session", columns="page"):
    views = F.flatten(F.collect_list(F.array_repeat(columns, F.col("hits").cast("int"))))
    return cells.groupBy(F.col(rows).alias("id")).agg(views.alias("views"))


def vectors_of(spark, path, rows="session", columns="page"):
    return vectors_of_lists(lists_of(spark.read.parquet(path), rows, columns))


def store(frame, *partitions):
    """The frame as read back from a new Delta table."""
    path = str(new_folder())
    frame.write.format("delta").partitionBy(*partitions).save(path)
    return frame.sparkSession.read.format("delta").load(path)


def store_topics(model, vectors):
    """Each row's likeliest topic."""
    scores = vector_to_array("topicDistribution")
    best = F.array_position(scores, F.array_max(scores)) - 1
    return store(model.transform(vectors).select("id", best.alias("cluster")))


def blas(spark):
    return spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
