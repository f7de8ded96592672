"""Each notebook runs: the first as plain Python, the others with stand-ins for Databricks' globals."""

from types import SimpleNamespace

import pytest


@pytest.fixture
def databricks(spark):
    def scope(shown, **typed):
        values = {}
        widgets = SimpleNamespace(
            text=lambda name, default, label: values.update({name: typed.get(name, default)}), get=values.get
        )
        return {
            "spark": spark,
            "dbutils": SimpleNamespace(widgets=widgets),
            "displayHTML": shown.append,
            "display": lambda frame: shown.append(frame.collect()),
        }

    return scope


def test_logs_to_coclusters(demo):
    assert demo.run.record.verdict == "clear"
    assert demo.sessions.count() == demo.run.overview()[0]["sessions"]
    assert "/hiking/boots" in str(demo.report.tables["pages"].of(demo.largest))


def test_recom_on_your_tables(run_notebook, databricks, tmp_path):
    shown = []
    scope = run_notebook(
        "2_recom_on_your_tables.py", tmp_path, **databricks(shown, out=str(tmp_path / "mine"))
    )
    groups = scope.report.tables["page_groups"].rows
    topics = [{page.split("/")[1] for page in row["top_pages"]} for row in groups]
    assert sorted(map(sorted, topics)) == [["baking"], ["gardening"], ["sailing"]]
    assert (tmp_path / "mine" / "runs").is_dir()
    assert "Findings" in shown[0] and "Rank by views" in shown[-2] and len(shown[-1]) == 10


def test_segments_over_time(run_notebook, databricks, demo, tmp_path):
    shown, typed = [], {"logs": str(demo.root / "logs"), "out": str(demo.root / "tables")}
    scope = run_notebook("3_segments_over_time.py", tmp_path, **databricks(shown, **typed))
    changes = {row["label"]: row for row in scope.report.tables["changes"].rows}
    assert changes["Main audience"]["change"] == "kept"
    [kayaking] = [row for label, row in changes.items() if label.startswith("/kayaking")]
    assert kayaking["share"] > 1.5 * kayaking["previous_share"]
    assert len(shown[-1]) == 14
    assert sum(sum(filter(None, day[1:])) for day in shown[-1]) == demo.site.visits.num_rows
