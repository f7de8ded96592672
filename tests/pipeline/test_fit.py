"""`fit` on a user's own relation."""

import shutil

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score as nmi

import cocluster_spark as cocluster
from cocluster_spark.errors import GateError, InputError
from cocluster_spark.synthetic.planted import write_relation
from tests.pipeline.reading import best, read


@pytest.fixture(scope="module")
def first(spark, clicks, tmp_path_factory):
    return cocluster.fit(
        spark, tmp_path_factory.mktemp("first"), relations=clicks, engine="local", partitions=1
    )


def test_planted_clusters_are_recovered_and_numbered_by_size(first, planted):
    sessions, pages = best(first, "session"), best(first, "page")
    assert nmi(planted.session_clusters[sessions.index.astype(int)], sessions) > 0.85
    assert nmi(planted.page_clusters[pages.index.astype(int)], pages) > 0.95
    assert [row["cocluster"] for row in first.overview()] == [0, 1, 2, 3]
    assert (first.record.verdict, first.record.converged) == ("clear", True)
    assert first.record.rows + sum(first.record.left_out.values()) == 2000


def test_the_tables_agree_with_each_other_and_with_the_matrix(first, planted):
    dest, sessions = first.store.folder, best(first, "session")
    coclusters, members = read(dest, "coclusters").set_index("cocluster"), read(dest, "memberships")
    assert sessions.index.is_unique
    assert coclusters.sessions.to_dict() == sessions.value_counts().to_dict()
    assert (members.is_best | members.is_core | (members.score >= 0.5)).all()
    assert read(dest, "cluster_links").weight.sum() == planted.hits[sessions.index.astype(int)].sum()

    def filled(rows, columns):
        return (planted.hits[rows.astype(int)][:, columns.astype(int)] > 0).mean()

    metrics = read(dest, "metrics")
    for cocluster_id, row in coclusters.iterrows():
        own = members[members.cluster == cocluster_id]
        core = own[own.is_core].object_id
        assert row.precision == pytest.approx(filled(sessions.index[sessions == cocluster_id], core))
        above = own[own.score >= 0.5].groupby("object_type").object_id
        [stored] = metrics[(metrics.metric == "precision") & (metrics.cocluster == cocluster_id)].value
        assert stored == pytest.approx(filled(above.get_group("session"), above.get_group("page")))
    assert {"log_likelihood", "perplexity_by_k", "f", "session_coverage", "hit_at_10"} <= set(metrics.metric)


def test_spark_with_seven_partitions_gives_the_same_clusters(spark, clicks, first, tmp_path):
    other = cocluster.fit(spark, tmp_path, relations=clicks, engine="spark", partitions=7)
    assert (first.record.engine, other.record.engine) == ("local", "spark")
    assert best(other, "session").equals(best(first, "session"))
    assert best(other, "page").equals(best(first, "page"))
    assert other.scores() == pytest.approx(first.scores(), rel=1e-5)


@pytest.mark.parametrize(
    "settings", [{"method": "spectral"}, {"cocs": {"variant": "plsa"}, "weight": "binary"}]
)
def test_other_models_agree_across_engines_and_place_sessions_as_they_fitted_them(
    spark, clicks, tmp_path, settings
):
    settings = settings | {"relations": clicks, "k": 4, "diagnostics": False, "keep_ids": False}
    local = cocluster.fit(spark, tmp_path, engine="local", **settings)
    on_spark = cocluster.fit(spark, tmp_path, engine="spark", partitions=2, **settings)
    fitted = best(local, "session")
    assert best(on_spark, "session").equals(fitted)
    placed = cocluster.load_run(spark, tmp_path).assign(clicks["session:page"]).toPandas().set_index("id")
    np.testing.assert_array_equal(placed.cocluster[fitted.index], fitted)


def test_one_page_sessions_and_unseen_pages_are_placed_or_explained(spark, first):
    page = first.overview()[2]["top_pages"][0]
    rows = [("one", page), ("mixed", page), ("mixed", "/new"), ("lost", "/new")]
    placed = {
        row.id: row for row in first.assign(spark.createDataFrame(rows, "id string, url string")).collect()
    }
    assert {name: (row.cocluster, row.evidence_pages, row.reason) for name, row in placed.items()} == {
        "one": (2, 1, None),
        "mixed": (2, 1, None),
        "lost": (None, 0, "no_known_page"),
    }


def test_ids_and_names_follow_the_content(spark, planted, first, tmp_path, tmp_path_factory):
    dest = shutil.copytree(first.store.folder, tmp_path / "tables")
    cocluster.load_run(spark, dest).name(3, "Gardeners' corner")
    # The largest audience moves to pages of other names, and the next one shrinks to be the smallest.
    truth, later = planted.session_clusters, planted.hits.tocoo(copy=True)
    later.resize(2000, 240)
    later.col[planted.page_clusters[later.col] == 3] += 120
    later = later.tocsr()[(truth != 2) | (np.arange(2000) % 4 == 0)]
    relations = {"session:page": write_relation(later, tmp_path_factory.mktemp("later"))}

    second = cocluster.fit(spark, dest, relations=relations, k=4, diagnostics=False)
    changes = {row.cocluster: row.change for row in second.changes.collect()}
    assert (changes[0], changes[4]) == ("vanished", "new")
    assert {changes[1], changes[2], changes[3]} <= {"kept", "shifted"}
    assert {row["cocluster"]: row["name"] for row in second.overview() if row["name"]} == {
        3: "Gardeners' corner"
    }

    warm = cocluster.fit(spark, dest, relations=relations, start_from="latest", diagnostics=False)
    assert warm.record.previous_run_id == second.run_id
    assert (best(warm, "session") == best(second, "session")).mean() > 0.98
    assert {row.change for row in warm.changes.collect()} == {"kept"}


def test_a_run_that_fails_its_gate_is_never_the_default(spark, clicks, first, tmp_path):
    dest = shutil.copytree(first.store.folder, tmp_path / "tables")
    with pytest.raises(GateError, match="below min_stability"):
        cocluster.fit(spark, dest, relations=clicks, k=12, min_stability=0.999)
    assert len(read(dest, "runs")) == 2
    assert cocluster.load_run(spark, dest).run_id == first.run_id


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 121}, "K = 121 is above the number of page ids that can be fitted, 120"),
        ({"min_sessions": 5000}, "nothing to cluster"),
        ({"weight": "time"}, "no times"),
        ({"k": {"page": 3}}, "--method recom"),
        ({"start_from": "latest"}, "no finished run"),
        ({"relations": {"session:page": "absent.csv"}}, "absent.csv"),
        ({"relations": {"session": "absent.csv"}}, "two types"),
        ({"relations": None}, "no ingested logs"),
    ],
)
def test_bad_input_leaves_nothing(spark, clicks, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        cocluster.fit(spark, tmp_path / "out", **{"relations": clicks} | settings)
    assert not (tmp_path / "out").exists()
