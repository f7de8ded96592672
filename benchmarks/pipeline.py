"""Raw logs to co-clusters in Delta, beside the pipeline that a good engineer would write in Spark SQL and MLlib.

The baseline parses with one regex pass, drops bots and assets by regex, finds sessions with one window and fits
online LDA at the setting at which it matches us in `equal_quality`. It has no rejects, exactly-once loading,
behavioural bot rules or counts for a report. It is timed twice: storing our tables too, and the clusters alone.
"""

import pyarrow as pa
import pyarrow.csv
from pyspark.ml.clustering import LDA
from pyspark.sql import Window
from pyspark.sql import functions as F
from sklearn.metrics import normalized_mutual_info_score as nmi

import cocluster_spark as cocluster
from benchmarks import mllib
from benchmarks.equal_quality import TUNED
from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import daily_logs, warm_up_logs
from cocluster_spark.session import get_session

K = 20
LINE = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) ([^\s?]+)[^"]*" (\d{3}) (\S+) "([^"]*)" "([^"]*)".*'
BOT = "(?i)bot|crawl|spider|monitor|curl|python|probe|health"
ASSET = r"\.(css|js|png|jpe?g|gif|svg|ico|webp|woff2?|xml|txt|json)$|^/api/"
GAP = 1800


def parse(spark, logs):
    joined = F.regexp_replace("value", LINE, "\t".join(f"${group}" for group in range(1, 9)))
    fields = spark.read.text(list(map(str, logs))).select(F.split(joined, "\t").alias("fields"))
    # Through `inline`, Spark evaluates the regex once. It would copy a plain projection into each filter.
    parts = fields.select(F.inline(F.array(F.struct("fields")))).where(F.size("fields") == 8)
    client, time, method, path, status, size, referrer, agent = (F.col("fields")[at] for at in range(8))
    is_view = (method == "GET") & status.isin("200", "304")
    kind = F.when(path.rlike(ASSET), "asset").when(agent.rlike(BOT), "bot").when(is_view, "page")
    return parts.select(
        F.try_to_timestamp(time, F.lit("dd/MMM/yyyy:HH:mm:ss Z")).alias("time"),
        F.xxhash64(client, agent).alias("visitor_id"),
        *(method.alias("method"), path.alias("page"), status.cast("int").alias("status")),
        *(size.try_cast("long").alias("bytes"), referrer.alias("referrer"), agent.alias("agent")),
        kind.otherwise("other").alias("kind"),
    ).withColumn("date", F.to_date("time"))


def sessions_of(requests):
    in_order, at = Window.partitionBy("visitor_id").orderBy("time"), F.unix_seconds("time")
    opens = F.coalesce(at - F.lag(at).over(in_order) > GAP, F.lit(True))
    views = requests.where("kind = 'page'").select("visitor_id", "time", "page").withColumn("opens", opens)
    start = F.max(F.when(F.col("opens"), F.col("time"))).over(
        in_order.rowsBetween(Window.unboundedPreceding, 0)
    )
    sessions = views.withColumn("start", start).groupBy("visitor_id", "start")
    return sessions.agg(F.max("time").alias("end"), F.collect_list("page").alias("views")).withColumns(
        {"id": F.xxhash64("visitor_id", "start"), "date": F.to_date("start")}
    )


def baseline(spark, logs, keeps_tables):
    keep = (lambda frame: mllib.store(frame, "date")) if keeps_tables else (lambda frame: frame)
    sessions = keep(sessions_of(keep(parse(spark, logs))))
    if keeps_tables:
        keep(
            sessions.select("id", "date", F.explode("views").alias("page"))
            .groupBy("id", "date", "page")
            .count()
        )
    lists = sessions.where(F.size(F.array_distinct("views")) >= 2).select("id", "views")
    vectors, counter = mllib.vectors_of_lists(lists, minDF=5)
    model = LDA(k=K, seed=0, subsamplingRate=0.05, maxIter=20, **TUNED).fit(vectors)
    mllib.store_topics(model, vectors)
    pages = {"object_id": counter.vocabulary, "cluster": model.topicsMatrix().toArray().argmax(axis=1)}
    spark.catalog.clearCache()
    return mllib.store(spark.createDataFrame(pa.table(pages)))


def ours(spark, logs):
    out = new_folder()
    cocluster.ingest(spark, logs, out)
    run = cocluster.fit(spark, out, k=K, diagnostics=False)
    return run.memberships.where("is_best AND object_type = 'page'").select("object_id", "cluster")


def whole():
    """4 M Combined lines to co-clusters in Delta, K = 20"""
    spark, logs, first = get_session(), daily_logs(), None
    truth = pyarrow.csv.read_csv(logs[0].parent / "truth" / "pages.csv").to_pandas()
    jobs = {
        "cocluster": lambda some: ours(spark, some),
        "Spark SQL and MLlib, the same tables": lambda some: baseline(spark, some, True),
        "Spark SQL and MLlib, the clusters alone": lambda some: baseline(spark, some, False),
    }
    for job in jobs.values():
        job(warm_up_logs())
    for who, job in jobs.items():
        seconds, pages = timed(job, logs)
        found = truth[truth.audience != "shared"].merge(
            pages.toPandas(), left_on="page", right_on="object_id"
        )
        first = first or seconds
        yield {"who": who, "seconds": seconds, "times ours": seconds / first} | {
            "page NMI": nmi(found.audience, found.cluster)
        }


if __name__ == "__main__":
    main(__doc__, whole)
