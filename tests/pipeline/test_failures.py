"""Fits that are cut short, that overlap, or that meet a destination they cannot use."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import cocluster_spark as cocluster
from cocluster_spark.errors import InputError
from cocluster_spark.pipeline import fit as fitting
from cocluster_spark.store.delta import Store
from cocluster_spark.store.run_tables import RUNS
from cocluster_spark.store.runs import list_runs
from tests.pipeline.reading import best, read
from tests.pipeline.test_assign import write_log


def files_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_fit_that_dies_before_its_last_write_is_invisible(spark, site_run, site_copy, monkeypatch):
    def die(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(fitting, "finish_run", die)
        cocluster.fit(spark, site_copy, k=2, diagnostics=False)
    assert read(site_copy, "coclusters").run_id.nunique() == 2
    visible = cocluster.load_run(spark, site_copy)
    assert (visible.run_id, visible.coclusters.count()) == (site_run.run_id, 6)


def test_two_first_fits_at_once_both_finish(spark, clicks, tmp_path):
    def fit(k):
        return cocluster.fit(spark, tmp_path, relations=clicks, k=k, diagnostics=False)

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(fit, (3, 4)))
    assert sorted(record.k for record in list_runs(Store(spark, tmp_path))) == [3, 4]
    for run in runs:
        assert (run.coclusters.count(), len(best(run, "session"))) == (run.record.k, run.record.rows)


def test_a_fit_sees_nothing_of_an_ingest_during_it(spark, site_run, site_copy, tmp_path, monkeypatch):
    pages, day = site_run.overview()[0]["top_pages"][:2], f"{site_run.record.data_start:%d/%b/%Y}"
    log = write_log(
        tmp_path / "late.log", *((who, f"{day}:12:00", page) for who in range(9) for page in pages)
    )
    prepare = fitting._span_and_problem

    def ingest_then_prepare(*arguments):
        assert cocluster.ingest(spark, log, site_copy).lines.requests == 18
        return prepare(*arguments)

    monkeypatch.setattr(fitting, "_span_and_problem", ingest_then_prepare)
    run = cocluster.fit(spark, site_copy, k=6, diagnostics=False)
    assert (run.record.load_id, run.record.left_out) == (1, site_run.record.left_out)
    assert best(run, "session").equals(best(site_run, "session"))


@pytest.mark.parametrize("command", ["fit", "ingest"])
@pytest.mark.parametrize("obstacle", ["table", "folder", "file"])
def test_an_unusable_destination_is_refused_and_left_alone(spark, site, clicks, tmp_path, command, obstacle):
    dest = tmp_path / "out"
    if obstacle == "table":
        spark.range(1).write.format("delta").save(str(dest / "metrics"))
    elif obstacle == "folder":
        (dest / "models").mkdir(parents=True)
        (dest / "models" / "churn.pkl").write_text("theirs")
    else:
        dest.write_text("a file")
    before = files_of(tmp_path)
    with pytest.raises(InputError, match="Choose another --out"):
        cocluster.fit(spark, dest, relations=clicks) if command == "fit" else cocluster.ingest(
            spark, site.logs, dest
        )
    assert files_of(tmp_path) == before


def test_a_newer_format_is_refused(spark, clicks, tmp_path):
    store = Store(spark, tmp_path)
    store.append(RUNS, store.frame(RUNS, [{"run_id": "later", "format_version": 2}]))
    with pytest.raises(InputError, match="Upgrade cocluster"):
        cocluster.fit(spark, tmp_path, relations=clicks)
