"""The page, made from small tables without Spark."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.config.fit import FitSettings
from cocluster_spark.report.charts import _ticks
from cocluster_spark.report.data import RunData
from cocluster_spark.report.document import Report
from cocluster_spark.report.findings import Rates
from cocluster_spark.report.goals import goal_pages
from cocluster_spark.store.run_tables import PROFILES
from cocluster_spark.store.runs import RunRecord

START = datetime(2025, 1, 1, tzinfo=UTC)


def run_data(pages, k, *, logs=True, name_length=80, **record):
    """A run with every list full: 1,000 sessions a co-cluster, over 92 days."""
    names = [f"/section-{page % k}/category/item-{page}-".ljust(name_length, "x") for page in range(pages)]
    seen = np.full((pages, k), 5.0)
    seen[np.arange(pages), np.arange(pages) % k] = 400
    coclusters, listed, profiles = [], [], []

    def profile(aspect, cocluster, count, **row):
        known = {"aspect": aspect, "cocluster": cocluster, "count": count, "site_count": count * k}
        profiles.append(dict.fromkeys(PROFILES.schema.names) | known | row)

    for id_ in range(k):
        own = names[id_::k][:100]
        sizes = {"sessions": 1000, "visitors": 900, "share": 1 / k, "core_pages": 5, "stability": None}
        coclusters.append({"cocluster": id_, "label": own[0][:60], "top_pages": own[:10], **sizes})
        counts = {"sessions": 400, "site_sessions": 395 + 5 * k, "lift": 9.0, "is_core": True}
        listed += [{"cocluster": id_, "rank": n, "page": page, **counts} for n, page in enumerate(own, 1)]
        profile("outcome", id_, 1000, item="fitted", views=5000)
        for aspect in ("entry", "exit", "source", "step", "error"):
            for rank, page in enumerate(own[:10], 1):
                profile(aspect, id_, 30, item=page, detail="404" if aspect == "error" else own[0], rank=rank)
        for day in range(92):
            profile(
                "period", id_, 10 + 80 * (day == 0), item=(START + timedelta(day)).isoformat(), detail="day"
            )
    for item, count in {"read": 5000 * k, "requests": 5000 * k, "rejected": 0, "skipped": 0}.items():
        profile("line", None, count, item=item)
    types = {"source_type": "session", "target_type": "page", "weight": 9.0, "lift": 1.0}
    links = [{"source_cluster": i, "target_cluster": j, **types} for i in range(k) for j in range(k)]
    described = dict.fromkeys(RunRecord.__dataclass_fields__) | {
        **{"run_id": "run", "method": "cocs", "k": k, "converged": True, "verdict": "clear", "left_out": {}},
        **{"row_type": "session", "column_type": "page", "rows": 1000 * k, "columns": pages},
        "settings": FitSettings(k=k).model_dump(mode="json"),
        **({"data_start": START, "data_end": START + timedelta(92)} if logs else {}),
    }
    sql_names = {"sessions": "s", "memberships": "m"}
    tables = coclusters, listed, links, [], {}, [], profiles if logs else []
    return RunData(RunRecord(**described | record), *tables, pa.array(names), seen, list(range(k)), sql_names)


@pytest.mark.parametrize("name_length", [40, 120])
def test_the_page_stays_under_5_mb(name_length):
    report = Report(run_data(100_000, 50, name_length=name_length))
    assert {"steps", "errors", "sources", "shares", "heatmap"} <= report.tables.keys()
    assert len(report.html.encode()) < 5_000_000
    assert "most used of 100,000 fitted pages" in report.html


def test_sections_without_data_are_left_out():
    report = Report(run_data(40, 2, logs=False))
    assert list(report.tables) == ["funnel", "coclusters", "heatmap", "page_index", "pages"]
    for absent in (
        "Log lines",
        "Where they",
        "Link candidates",
        "Hubs",
        "previous run",
        "Reaching",
        "Visitors",
    ):
        assert absent not in report.html


def test_a_single_cocluster_is_compared_with_nothing():
    report = Report(run_data(40, 1), ["*item-3-*"])
    assert "heatmap" not in report.charts
    assert len(report.findings) == 1
    assert "only co-cluster" in report.html


def test_a_doubtful_run_says_so_first_and_claims_nothing():
    report = Report(run_data(40, 2, verdict="no_structure", converged=False, failed_gate="it is unstable"))
    opening = report.html.partition('id="findings"')[0]
    assert "Do not act on them" in opening and "it is unstable" in opening
    assert len(report.findings) == 1
    assert "before it settled" in report.html


def test_a_vanished_cocluster_is_listed_but_not_linked():
    change = {"cocluster": 7, "label": "Gone", "change": "vanished", "similarity": None, "share": None}
    change |= {"previous_share": 0.2, "pages_gained": [], "pages_lost": ["/old"]}
    report = Report(replace(run_data(40, 2), changes=[change]))
    assert "1 vanished" in " ".join(report.findings)
    assert "Gone" in report.html and "#cocluster-7" not in report.html


def test_a_cocluster_made_of_the_goal_is_not_compared_with_the_others():
    data = run_data(40, 2)
    data.seen[0, 0] = 900
    report = Report(data, [data.pages[0].as_py()])
    assert "gathers" in report.findings[1]
    assert "Fit with --goal" in report.tables["goals"].note


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("/thanks", ["/thanks"]),
        (" https://www.example.com/thanks/#top", ["/thanks"]),
        ("/THANKS", ["/thanks"]),
        ("/caf%C3%A9", ["/café"]),
        ("/order/*", ["/order/a", "/order/b"]),
        ("/done", ["shop.example/done"]),
        ("/p?id=(1)", ["/p?id=(1)"]),
        ("Zebra", ["Zebra"]),
        ("/order", []),
        ("", []),
    ],
)
def test_goals_as_people_write_them(goal, expected):
    pages = ["/", "/thanks", "/café", "/order/a", "/order/b", "shop.example/done", "/p?id=(1)", "Zebra"]
    assert [pages[page] for page in goal_pages(pa.array(pages), [goal])] == expected


def test_only_clear_differences_count():
    assert Rates(150, 1000, 500, 10_000).z > 0 > Rates(10, 1000, 500, 10_000).z
    assert Rates(60, 1000, 500, 10_000).z == 0
    assert Rates(2, 3, 20, 100_000).z == 0
    assert Rates(51_000, 10**6, 50_000, 10**6).z == 0


@given(st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 9)), min_size=1))
def test_ticks_enclose_any_values(values):
    ticks, slack = _ticks(values), 1e-9 * max(map(abs, values))
    assert 2 <= len(ticks) <= 7
    assert ticks[0] - slack <= min(values) <= max(values) <= ticks[-1] + slack
