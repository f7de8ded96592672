"""From raw logs to co-clusters."""

import json

import pytest
from deltalake import DeltaTable
from sklearn.metrics import normalized_mutual_info_score as nmi

import cocluster_spark as cocluster
from cocluster_spark.cli import main
from tests.pipeline.reading import best, read


def by_content(run):
    """Sessions' clusters, named by what no key changes."""
    sessions = read(run.store.folder, "sessions").join(best(run, "session"), on="session_id", how="inner")
    return sorted(zip(sessions.start, sessions.pages.map(tuple), sessions.cluster, strict=True))


def test_the_sites_audiences_are_found(site, site_run):
    pages = best(site_run, "page")
    own = [page for page in pages.index if site.pages.get(page, "shared") != "shared"]
    assert len(own) > 100
    assert nmi([site.pages[page] for page in own], pages[own]) > 0.85
    assert (site_run.store.folder / "report.html").exists()


def test_every_line_and_session_is_accounted_for(site, site_run):
    dest, record = site_run.store.folder, site_run.record
    assert len(read(dest, "requests")) + len(read(dest, "rejects")) == site.lines
    assert record.rows + sum(record.left_out.values()) == len(read(dest, "sessions"))
    assert record.left_out["automated"] > 0


def test_another_reader_opens_every_table(spark, site_copy):
    cocluster.fit(spark, site_copy, k=6, weight="time", diagnostics=False)
    cocluster.assign(spark, site_copy)
    names = {path.parent.name for path in site_copy.glob("*/_delta_log")}
    assert len(names) == 15
    for name in names:
        assert DeltaTable(site_copy / name).protocol().min_reader_version == 1
        assert len(read(site_copy, name)) > 0


def test_another_key_gives_the_same_clusters_and_shows_nowhere(
    spark, site, site_run, tmp_path, monkeypatch, capfd
):
    key = "a-secret-0123456789abcdef"
    monkeypatch.setenv("COCLUSTER_KEY", key)
    main(["run", *map(str, reversed(site.files)), "--out", str(tmp_path), "-k", "6", "--json", "--verbose"])
    printed = capfd.readouterr()
    result, other = json.loads(printed.out), cocluster.load_run(spark, tmp_path)
    assert (result["run_id"], result["load"]["lines"]["read"]) == (other.run_id, site.lines)
    assert not set(best(other, "session").index) & set(best(site_run, "session").index)
    assert by_content(other) == by_content(site_run)

    executions = spark._jsparkSession.sharedState().statusStore().executionsList()
    plans = [
        executions.apply(n).physicalPlanDescription()
        for n in range(max(executions.size() - 150, 0), executions.size())
    ]
    assert any("MapInArrow" in plan for plan in plans)
    tables = [read(tmp_path, path.parent.name).to_csv() for path in tmp_path.glob("*/_delta_log")]
    files = [path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file()]
    for text in (*printed, *plans, *tables, *files, str(spark.sql("SET").collect())):
        assert key not in text


def test_the_commands_print_for_people(spark, site_run, site_copy, capsys):
    main(["name", "0", "[red]Hikers\x1b[2J", "--out", str(site_copy)])
    table = capsys.readouterr().out
    assert "[red]Hikers\ufffd[2J" in table
    assert f"Fitted {site_run.record.rows:,} sessions" in table
    main(["runs", "--out", str(site_copy)])
    assert site_run.run_id in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "access.log"), ("", "empty"), ("Dear diary,\nit rained.\n", "--format")],
)
def test_bad_logs_get_one_message_and_leave_no_run(spark, tmp_path, capsys, text, message):
    log = tmp_path / "access.log"
    if text is not None:
        log.write_text(text)
    with pytest.raises(SystemExit) as leaving:
        main(["run", str(log), "--out", str(tmp_path / "out")])
    printed = capsys.readouterr().err
    assert leaving.value.code == 2
    assert message in printed
    assert "Traceback" not in printed
    assert not list(tmp_path.glob("out/*/_delta_log"))
