import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import normalized_mutual_info_score as nmi

from cocluster_spark import limits
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_frame
from cocluster_spark.models import kmeans
from cocluster_spark.pipeline import recom, recom_graph, standalone
from cocluster_spark.pipeline.fit import fit
from cocluster_spark.pipeline.problem import Inputs
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.synthetic.planted import plant

PLANTED = plant(600, 60, 3, views=6, noise=0.3)
TOPICS = ["Rockets, ORBITS and fuel", "soup; bread and Käse", "goals and football boots"]


@pytest.fixture(scope="module")
def table(spark):
    return lambda **columns: to_frame(spark, pa.table(columns)).coalesce(1)


@pytest.fixture(scope="module")
def reads(table):
    cells = PLANTED.hits.tocoo()
    return table(source=cells.row.astype(str), target=cells.col.astype(str), weight=cells.data.astype(float))


@pytest.fixture(scope="module")
def inputs(table, reads):
    """Both types have text and links of their own; one of each has only text, and one nothing at all."""

    def texts(clusters):
        ids = [*map(str, range(len(clusters))), "text only", "nothing"]
        own = [TOPICS[cluster] if number % 4 else "" for number, cluster in enumerate(clusters)]
        return table(id=ids, text=[*own, TOPICS[0].upper(), ""])

    def chain(clusters):
        order = np.argsort(clusters, kind="stable").astype(str)
        return table(source=order[:-1], target=order[1:], weight=np.ones(len(order) - 1))

    clusters = {"user": PLANTED.session_clusters, "page": PLANTED.page_clusters}
    relations = {(name, name): chain(own) for name, own in clusters.items()}
    relations["page", "user"] = reads.select("target", "source", "weight").toDF(*reads.columns)
    labels = {
        name: table(id=np.arange(len(own)).astype(str), label=own.astype(str))
        for name, own in clusters.items()
    }
    return relations, {name: texts(own) for name, own in clusters.items()}, labels


def test_fit_fills_the_tables(spark, inputs, tmp_path):
    relations, content, labels = inputs
    relations = {":".join(pair): links for pair, links in relations.items()}
    settings = FitSettings(method="recom", k=3)
    run = fit(spark, tmp_path, settings, relations=relations, content=content, labels=labels)
    assert (run.record.row_type, run.record.rows, run.record.left_out) == ("user", 601, {"isolated": 1})

    members = run.memberships.where("is_best").toPandas().set_index(["object_type", "object_id"])
    scores = {row.metric: row.value for row in run.metrics.where("iteration IS NULL").collect()}
    for name, truth in ("user", PLANTED.session_clusters), ("page", PLANTED.page_clusters):
        own = members.loc[name]
        clusters = own.cluster[np.arange(len(truth)).astype(str)]
        assert scores[f"nmi:{name}"] == pytest.approx(nmi(truth, clusters))
        assert scores[f"nmi:{name}"] > 0.9
        assert own.cluster["text only"] == clusters[truth == 0].mode()[0]
        assert "nothing" not in own.index
        assert (own.hub**2).sum() == pytest.approx(1, rel=1e-3)
        np.testing.assert_allclose(own.importance, own.hub + own.authority)
    assert (
        scores["link_likelihood"] > scores["link_likelihood_popularity"] > scores["link_likelihood_uniform"]
    )
    by_round = {row.metric for row in run.metrics.where("iteration = 1").collect()}
    assert {"moved:user", "moved:page", "link_likelihood", "weighted_entropy:page"} <= by_round
    links = run.cluster_links.groupBy("source_type", "target_type").sum("weight").collect()
    expected = {("user", "page", PLANTED.hits.sum()), ("user", "user", 599), ("page", "page", 59)}
    assert set(map(tuple, links)) == expected


def test_engines_and_partitions_agree(inputs, monkeypatch):
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 300)
    relations, content, _ = inputs
    results = []
    for engine, partitions in ("local", 1), ("spark", 3):
        settings = FitSettings(method="recom", partitions=partitions, recom={"max_rounds": 4})
        with Scratch() as scratch:
            problem = recom.prepare(Inputs(settings, scratch.hold, None, relations, content, {}))
            fitted = problem.solve(problem.blocks.on(engine), 5)
            results.append([fitted.model.place(problem.blocks.sample(1).whole), fitted.sides["page"]])
    for first, second in zip(*results, strict=True):
        np.testing.assert_array_equal(first.scores.argmax(axis=1), second.scores.argmax(axis=1))
        np.testing.assert_allclose(first.scores, second.scores, atol=1e-5)
        np.testing.assert_allclose(first.importance, second.importance, atol=1e-8)


def test_a_graph_of_one_type(spark, table, tmp_path):
    cells = (PLANTED.hits.T @ PLANTED.hits).tocoo()
    links = table(a=cells.row, b=cells.col, n=cells.data)
    run = fit(
        spark, tmp_path, FitSettings(method="recom", k=3, diagnostics=False), relations={"page:page": links}
    )
    pages = run.memberships.where("is_best AND object_type = 'page'").toPandas()
    assert nmi(PLANTED.page_clusters[pages.object_id.astype(int)], pages.cluster) == 1


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({}, {"content": "Page"}, "--content names the type 'Page'.*Did you mean 'page'"),
        ({}, {"labels": "query"}, "--labels names the type 'query', but the types here are user, page"),
        ({"k_by_type": {"pages": 2}}, {}, "-k names the type 'pages'"),
        ({"recom": {"weights": {"tag": {"inter": 1}}}}, {}, "`weights` names the type 'tag'"),
        ({"recom": {"weights": {"page": {"content": 1}}}}, {}, "but it has only inter"),
        ({"k_by_type": {"page": 61}}, {}, "-k page=61 is above the number of page ids.*60"),
        ({}, {"content": "page"}, "No id in the content of page"),
        ({}, {"labels": "page"}, "No id in the labels of page"),
    ],
)
def test_what_does_not_fit_the_relations_is_refused(table, reads, settings, given, message):
    strangers = table(id=["x", "y"], text=["a b", "a b"], label=["a", "b"])
    content, labels = ({given[kind]: strangers} if kind in given else {} for kind in ("content", "labels"))
    with Scratch() as scratch, pytest.raises(InputError, match=message):
        recom.prepare(
            Inputs(FitSettings(**settings), scratch.hold, None, {("user", "page"): reads}, content, labels)
        )


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (limits, "MAX_MODEL_CELLS", "Most are for page: 60 x K = 3"),
        (recom_graph, "MAX_OBJECTS", "More than 50 page ids"),
        (recom_graph, "MAX_LINKS", "page:page has more than 50 rows"),
    ],
)
def test_limits(inputs, reads, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 50)
    relations = {("user", "page"): reads, ("page", "page"): inputs[0]["page", "page"]}
    with Scratch() as scratch, pytest.raises(InputError, match=message):
        recom.prepare(Inputs(FitSettings(k=3), scratch.hold, None, relations, {}, {}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,x,1\nb,y,-2\n", "negative"),
        ("a,x,1\nb,y,many\n", "number"),
        ("", "no rows"),
        ("a,x,0\n", "weight"),
    ],
)
def test_bad_relations_are_refused(spark, tmp_path, text, message):
    (path := tmp_path / "links.csv").write_text("user,page,weight\n" + text)
    with pytest.raises(InputError, match=message):
        standalone.hits(spark, {"user:page": path})


def test_hits_alone(spark, reads):
    scores = standalone.hits(spark, {"user:page": reads}).unpersist().toPandas()
    left, _, right = np.linalg.svd(PLANTED.hits.toarray().astype(float), full_matrices=False)
    assert len(scores) == 660
    for name, vector in ("user", left[:, 0]), ("page", right[0]):
        own = scores[scores.object_type == name]
        np.testing.assert_allclose(own.authority, np.abs(vector[own.object_id.astype(int)]), atol=1e-5)


def test_kmeans_alone(spark, table, reads):
    found = standalone.kmeans(spark, reads, 3, engine="spark", max_rounds=3).unpersist().toPandas()
    rows = kmeans.unit_rows(PLANTED.hits).toarray()

    def objective(rows, clusters):
        return sum(np.linalg.norm(rows[clusters == cluster].sum(axis=0)) for cluster in range(3))

    reached = objective(rows[found.object_id.astype(int)], found.cluster)
    assert reached > objective(rows, PLANTED.session_clusters)
    assert found.score.sum() == pytest.approx(reached, rel=0.01)

    texts = table(id=list("abcde"), text=["red fish", "red boat", "blue fish", "blue boat", ""])
    weights = table(id=list("abe"), weight=[1.0, 1e-6, 1.0])
    found = standalone.kmeans(spark, texts, 1, text=True, weights=weights).unpersist().collect()
    assert {row.object_id: round(row.score, 3) for row in found} == {"a": 1, "b": 0.5, "c": 0.5, "d": 0}
    assert standalone.kmeans(spark, texts, 4, text=True).unpersist().select("cluster").distinct().count() == 4
    with pytest.raises(InputError, match="k = 0"):
        standalone.kmeans(spark, reads, 0)
