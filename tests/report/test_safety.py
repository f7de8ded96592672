"""Users' text stays text, and nothing names a person."""

import base64
import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.cli import main
from cocluster_spark.errors import InputError
from cocluster_spark.report.table import Column, Table
from cocluster_spark.store.log_tables import SESSIONS
from cocluster_spark.store.run_tables import PROFILES


def downloads(html):
    return [
        base64.b64decode(text).decode("utf-8-sig") for text in re.findall(r'text/csv;base64,([^"]*)', html)
    ]


def is_formula(cell):
    return cell.lstrip(' "').startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", cell)


def test_known_counts(hostile):
    tables = hostile.report.tables
    assert tables["funnel"].rows[0]["lines"] == hostile.lines
    assert [(row["page"], row["sessions"]) for row in tables["errors"].rows] == [("/gone/<b>", 15)] * 2
    assert sorted(row["sessions"] for row in tables["sources"].rows) == [29, 30]
    assert {row["period"][-3:] for row in tables["shares"].rows} == {":00"}  # a single day is cut into hours


def test_nothing_names_one_visitor(hostile):
    html = hostile.report.html.replace(
        hostile.run.store.location.replace("`", "``").replace("'", "&#39;"), ""
    )
    everything = "\n".join([html, *downloads(html), str(hostile.run.rows(PROFILES))])
    assert "DROP TABLE" in everything
    for private in ("private", "203.0.113.", "198.51.100.", "Firefox"):
        assert private not in everything
    ids = [row[0] for row in hostile.run.store.read(SESSIONS).select("visitor_id").collect()]
    assert len(ids) == 120
    assert not [each for each in ids if each in everything]


def test_markup_is_escaped_in_every_view(hostile):
    report = hostile.report
    parts = [hostile.run, report, *report.tables.values(), *report.charts.values()]
    for html in [report.html, *(part._repr_html_() for part in parts)]:
        assert not re.search(r"<img|<b onclick|<script>window|<b>\s*</code>", html)
    assert hostile.names[0] in report.findings[0]


def test_no_download_holds_a_formula(hostile):
    texts = downloads(hostile.report.html)
    assert any("'=1+1" in text for text in texts) and any("'=cmd" in text for text in texts)
    for text in texts:
        for delimiter in ",;":
            assert not any(
                is_formula(cell) for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row
            )


@given(st.text("=+-@\"';,\t\r\n a"))
def test_any_text_is_one_harmless_cell(text):
    written = Table("t", "T", [Column("page", "Page")], [{"page": text, "count": 1}]).to_csv()
    _, (cell, count) = csv.reader(io.StringIO(written, newline=""))
    assert (cell.replace("'", ""), count) == (text.replace("'", ""), "1")
    assert not any(map(is_formula, re.split("[;\t\r\n]", cell)))


def test_the_sql_runs_whatever_the_names_and_the_folder(spark, hostile):
    assert [spark.sql(sql).count() for sql in hostile.report.sql.values()] == [60, 60]


def test_a_fits_unknown_goal_is_a_note_and_a_new_one_an_error(hostile):
    assert "Goal left out" in hostile.report.html
    assert {row["goal"] for row in hostile.report.tables["goals"].rows} == {"/a/1"}
    with pytest.raises(InputError, match="Did you mean '/b/"):
        hostile.run.report("/bb/1")


def test_the_command(spark, hostile, tmp_path, capsys):
    target = tmp_path / "new" / "page.html"
    run = ["--run", hostile.run.run_id]
    main(["report", "--out", str(hostile.out), *run, "--goal", "/b/2", "--html", str(target), "--json"])
    assert json.loads(capsys.readouterr().out) == {"run_id": hostile.run.run_id, "report": str(target)}
    assert target.read_text("utf-8") == hostile.run.report("/b/2").html
    assert (hostile.out / "report.html").is_file()
    assert list(target.parent.iterdir()) == [target]


def test_saving_replaces_only_html(hostile, tmp_path):
    log = tmp_path / "access.log"
    log.write_text("kept")
    for target in (log, tmp_path, log / "report.html", "s3a://bucket/report.html"):
        with pytest.raises(InputError):
            hostile.report.save(target)
    assert log.read_text() == "kept"
    assert list(tmp_path.iterdir()) == [log]
