from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

import cocluster_spark as cocluster
from cocluster_spark.errors import InputError
from cocluster_spark.store.delta import Store
from cocluster_spark.store.runs import finish_run
from tests.pipeline.reading import best, read

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


def write_log(path, *views):
    lines = (
        f'192.0.2.{who} - - [{when}:00 +0000] "GET {page} HTTP/1.1" 200 9 "-" "{BROWSER}"\n'
        for who, when, page in views
    )
    path.write_text("".join(lines))
    return path


def assert_one_row_a_session(dest):
    assignments = read(dest, "assignments").set_index("session_id")
    assert sorted(assignments.index) == sorted(read(dest, "sessions").session_id)
    assert (assignments.cocluster.isna() == assignments.reason.notna()).all()
    return assignments


def test_assignments_follow_the_sessions_through_retries_and_late_files(spark, site_run, site_copy, tmp_path):
    page = site_run.overview()[1]["top_pages"][0]
    views = (
        (1, "03/Mar/2026:23:40", page),
        (1, "04/Mar/2026:00:30", page),
        (2, "04/Mar/2026:09:00", "/unseen"),
    )
    cocluster.ingest(spark, write_log(tmp_path / "a.log", *views), site_copy)

    done = cocluster.assign(spark, site_copy)
    assignments, fitted = assert_one_row_a_session(site_copy), best(site_run, "session")
    assert (assignments.cocluster[fitted.index] == fitted).all()
    assert assignments[assignments.views == 1].cocluster.notna().mean() > 0.9
    assert set(done.sessions) == {"assigned", "automated", "no_known_page"}
    assert cocluster.assign(spark, site_copy).days == []

    # The late view joins two sessions, one of them outside the window.
    cocluster.ingest(spark, write_log(tmp_path / "b.log", (1, "04/Mar/2026:00:05", page)), site_copy)
    late = cocluster.assign(spark, site_copy, since="2026-03-04", until="2026-03-05")
    assert late.days == [date(2026, 3, 3), date(2026, 3, 4)]
    assert len(assert_one_row_a_session(site_copy)) == len(assignments) - 1

    # A fetch of robots.txt changes nothing about a session but that it is automated.
    cocluster.ingest(spark, write_log(tmp_path / "c.log", (2, "04/Mar/2026:08:59", "/robots.txt")), site_copy)
    assert cocluster.assign(spark, site_copy).sessions == {"automated": 1}

    cocluster.load_run(spark, site_copy).name(1, "Cyclists")
    cocluster.assign(spark, site_copy)
    renamed = assert_one_row_a_session(site_copy)
    assert set(renamed[renamed.cocluster == 1].label) == {"Cyclists"}


def test_the_default_run_is_the_one_with_the_newest_data(spark, site_run, site_copy):
    backfill = cocluster.fit(spark, site_copy, k=6, until=site_run.record.data_end.date(), diagnostics=False)
    assert backfill.record.data_end < site_run.record.data_end
    assert 0 < backfill.record.rows < site_run.record.rows
    assert cocluster.load_run(spark, site_copy).run_id == site_run.run_id
    with pytest.raises(InputError, match=f"no run 'typo'.*{backfill.run_id}"):
        cocluster.assign(spark, site_copy, "typo")
    with pytest.raises(InputError, match="Widen --since and --until"):
        cocluster.fit(spark, site_copy, until="2001-01-01")


def test_a_trial_takes_over_neither_assignments_nor_ids(spark, site_run, site_copy, clicks):
    trial = cocluster.fit(spark, site_copy, k=1)
    assert trial.record.verdict == "no_structure"
    cocluster.fit(spark, site_copy, relations=clicks, k=4, diagnostics=False)
    assert cocluster.assign(spark, site_copy).run_id == site_run.run_id
    later = cocluster.fit(spark, site_copy, k=6, diagnostics=False)
    assert later.record.previous_run_id == site_run.run_id
    assert best(later, "session").equals(best(site_run, "session"))


def test_a_run_of_all_the_data_follows_earlier_ones_that_saw_more(spark, site_run, site_copy):
    first, store = site_run.record, Store(spark, site_copy)
    finish_run(
        store, replace(first, run_id="after", finished_at=datetime.now(UTC), data_end=first.data_start)
    )
    assert cocluster.load_run(spark, site_copy).run_id == "after"
