from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import normalized_mutual_info_score as nmi

from cocluster_spark.config.fit import FitSettings
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.pipeline import recom
from cocluster_spark.pipeline.assign import place
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.pipeline.ingest import ingest
from cocluster_spark.pipeline.problem import Inputs
from cocluster_spark.pipeline.recom_logs import log_tables
from cocluster_spark.pipeline.window import LogWindow
from cocluster_spark.store.delta import Store
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.synthetic.site import generate_site


@pytest.fixture(scope="module")
def ingested(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recom")
    site = generate_site(folder / "site", sessions=4000, days=2, pages=120)
    ingest(spark, site.logs, folder / "out", IngestSettings(search_parameter="q"))
    return site, folder / "out"


class Altered:
    """A window whose tables have some columns replaced."""

    def __init__(self, window, **columns):
        self.window, self.columns = window, columns

    def __getattr__(self, name):
        return getattr(self.window.loaded, name)

    def read(self, table):
        frame = self.window.loaded.read(table)
        return frame.withColumns({name: new for name, new in self.columns.items() if name in frame.columns})


def window(spark, dest, **columns):
    logs = LogWindow.open(Store(spark, dest), None, None)
    return replace(logs, loaded=Altered(logs, **columns)) if columns else logs


def test_visitors_pages_and_queries(spark, ingested):
    site, dest = ingested
    audiences = set(site.pages.values()) - {"shared"}
    run = fit(spark, dest, FitSettings(method="recom", k=len(audiences), min_visitors=9, diagnostics=False))
    members = run.memberships.where("is_best").toPandas()
    assert set(members.object_type) == {"visitor", "page", "query"}
    pages = members[members.object_type == "page"]
    pages = pages[pages.object_id.map(site.pages).isin(audiences)]
    assert nmi(pages.object_id.map(site.pages), pages.cluster) > 0.9
    pairs = {tuple(row) for row in run.cluster_links.select("source_type", "target_type").collect()}
    assert pairs == {("visitor", "page"), ("visitor", "query"), ("query", "page"), ("page", "page")}

    searches = window(spark, dest).requests().where("search IS NOT NULL")
    visitors = dict(searches.groupBy("search").agg(F.count_distinct("visitor_id")).collect())
    assert (
        min(visitors.values())
        < 9
        <= min(map(visitors.get, members.object_id[members.object_type == "query"]))
    )

    one_each = pages.groupby(pages.object_id.map(site.pages)).object_id.first()
    sessions = spark.createDataFrame([(page, page, 1.0) for page in one_each], ["source", "target", "weight"])
    assert len({row.cocluster for row in place(run, sessions).collect()} - {None}) == len(audiences)


def test_the_hashing_key_changes_nothing(spark, ingested):
    rekeyed = {name: F.md5(name) for name in ("visitor_id", "session_id")}
    scores = []
    for logs in window(spark, ingested[1]), window(spark, ingested[1], **rekeyed):
        with Scratch() as scratch:
            problem = recom.prepare(Inputs(FitSettings(method="recom"), scratch.hold, logs, {}, {}, {}))
            blocks = problem.blocks.on("local")
            scores.append(problem.solve(blocks, 12).model.place(blocks.whole).scores)
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_without_referrers_pages_are_linked_by_consecutive_views(spark, ingested):
    nothing = F.lit(None).cast("string")
    logs = window(spark, ingested[1], referrer_page=nothing, search=nothing)
    tables = log_tables(logs, FitSettings(), {})
    assert list(tables.relations) == [("visitor", "page"), ("page", "page")]
    kept = set(tables.only["page"].to_pylist())
    paths = [row.pages for row in logs.sessions().where("NOT is_automated").collect()]
    steps = [(a, b) for path in paths for a, b in pairwise(path) if a != b and {a, b} <= kept]
    links = tables.relations["page", "page"].collect()
    assert sorted(step for a, b, count in links for step in [(a, b)] * int(count)) == sorted(steps)
