"""The report's numbers against the tables, and against what the generator planted."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

import pytest

import cocluster_spark as cocluster
from cocluster_spark.frames import to_arrow
from cocluster_spark.store.log_tables import REQUESTS, SESSIONS


def rows_of(frame):
    return to_arrow(frame).to_pylist()


@pytest.fixture(scope="module")
def sessions(demo):
    """Each co-cluster's rows of `sessions`, found without the report's help."""
    best = rows_of(demo.run.memberships.where("is_best AND object_type = 'session'"))
    placed, found = {row["object_id"]: row["cluster"] for row in best}, defaultdict(list)
    for row in rows_of(demo.run.store.read(SESSIONS)):
        found[placed.get(row["session_id"])].append(row)
    return {cocluster: rows for cocluster, rows in found.items() if cocluster is not None}


def check_adds_up(funnel):
    for unit in ("lines", "sessions"):
        left = None
        for row in funnel.rows:
            if row[unit] is None:
                continue
            assert row[unit] > 0
            if row["is_total"]:
                assert left in (None, row[unit])
                left = row[unit]
            else:
                left -= row[unit]


def test_the_funnel_adds_up_and_matches_the_generator(demo):
    funnel, counts, record = demo.report.tables["funnel"], demo.site.counts, demo.run.record
    check_adds_up(funnel)
    steps = {row["step"]: row for row in funnel.rows}
    assert "Outside these dates" not in steps
    assert steps["Log lines"]["lines"] == demo.site.lines
    assert steps["Unreadable lines"]["lines"] == counts["broken"]
    assert steps["Errors"]["lines"] == counts["error"]
    assert steps["Images, styles, scripts and downloads"]["lines"] == counts["asset"]
    assert steps["Sessions that behave like bots"]["sessions"] == record.left_out["automated"]
    assert steps["Sessions of one page"]["sessions"] == record.left_out["too_few_pages"]
    assert steps["In a co-cluster"]["sessions"] == record.rows


def test_the_overview_matches_the_sessions(demo, sessions):
    *rows, unassigned = demo.report.tables["coclusters"].rows
    assert {row["cocluster"]: (row["sessions"], row["visitors"]) for row in rows} == {
        cocluster: (len(own), len({row["visitor_id"] for row in own})) for cocluster, own in sessions.items()
    }
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert sum(row["sessions"] for row in rows) + unassigned["sessions"] == demo.site.visits.num_rows


def steps_of(session):
    return {(first, second) for first, second in pairwise(session["pages"]) if first != second}


FACTS = {
    "entries": (["page"], lambda session: {(session["entry_page"],)}),
    "exits": (["page"], lambda session: {(session["exit_page"],)}),
    "sources": (["source"], lambda session: {(session["source"] or "(direct or unknown)",)}),
    "steps": (["page", "next_page"], steps_of),
}


def check_counts(table, keys, facts, sessions):
    """Each listed count is right, and nothing commoner is missing."""
    counts = {id_: Counter(fact for row in own for fact in facts(row)) for id_, own in sessions.items()}
    overall, total = sum(counts.values(), Counter()), sum(map(len, sessions.values()))
    for id_, own in counts.items():
        rows = table.of(id_).rows
        assert rows
        assert [row["sessions"] for row in rows] == [count for _, count in own.most_common(len(rows))]
        for row in rows:
            fact = tuple(row[key] for key in keys)
            assert row["sessions"] == own[fact]
            assert row["share"] == pytest.approx(own[fact] / len(sessions[id_]))
            assert row["site_share"] == pytest.approx(overall[fact] / total)


@pytest.mark.parametrize("name", FACTS)
def test_journeys_match_the_sessions(demo, sessions, name):
    check_counts(demo.report.tables[name], *FACTS[name], sessions)


def test_errors_match_the_requests(demo, sessions):
    errors = defaultdict(list)
    for row in rows_of(demo.run.store.read(REQUESTS).where("kind = 'error'")):
        errors[row["visitor_id"]].append(row)

    def met(session):
        last = session["end"] + timedelta(minutes=30)
        own = errors[session["visitor_id"]]
        return {(row["page"], "404 Not Found") for row in own if session["start"] <= row["time"] < last}

    check_counts(demo.report.tables["errors"], ["page", "status"], met, sessions)


def test_pages_goals_and_days_match_the_sessions(demo, sessions):
    tables = demo.report.tables
    seen = {id_: Counter(page for row in own for page in set(row["pages"])) for id_, own in sessions.items()}
    overall, total = sum(seen.values(), Counter()), sum(map(len, sessions.values()))
    for row in tables["pages"].rows + tables["goals"].rows:
        page, id_ = row.get("page") or row["goal"], row["cocluster"]
        assert row["rows"] == seen[id_][page]
        assert row["share"] == pytest.approx(seen[id_][page] / len(sessions[id_]))
        assert row["site_share"] == pytest.approx(overall[page] / total)
    assert {row["page"]: row["rows"] for row in tables["page_index"].rows} == overall
    days = Counter((id_, str(row["date"])) for id_, own in sessions.items() for row in own)
    assert {(row["cocluster"], row["period"]): row["sessions"] for row in tables["shares"].rows} == days


def test_link_candidates_match_the_sessions(demo, sessions):
    everyone = [row for own in sessions.values() for row in own]
    steps = Counter(step for row in everyone for step in steps_of(row))
    for row in demo.report.tables["link_candidates"].rows:
        pair = row["page"], row["other_page"]
        assert row["together"] == sum(set(pair) <= set(session["pages"]) for session in everyone)
        assert row["steps"] == steps[pair] + steps[pair[::-1]] <= row["together"] / 10
        assert demo.site.goal not in pair  # nobody wants a link that skips the checkout


def test_the_heatmap_is_observed_over_expected(demo):
    cells = demo.report.charts["heatmap"].table.to_pandas()
    across, down = (cells.groupby(key)["weight"].transform("sum") for key in ("cocluster", "page_group"))
    assert list(cells["lift"]) == pytest.approx(list(cells["weight"] * cells["weight"].sum() / across / down))
    assert cells["weight"].sum() == demo.report.tables["funnel"].rows[-1]["lines"]


def test_the_findings_tell_the_planted_story(demo):
    def finding(*words):
        return any(all(word in sentence for word in words) for sentence in demo.report.findings)

    assert finding("/hiking", "largest")
    assert finding("/kayaking", "grew")
    [goal] = [sentence for sentence in demo.report.findings if f"reach {demo.site.goal}" in sentence]
    assert "/camping" in goal.partition("reach")[0]  # though the buyers form a co-cluster of their own
    assert not finding("gets error")  # errors are planted evenly


def test_the_sql_selects_each_coclusters_sessions(spark, demo, sessions):
    for id_ in (min(sessions), max(sessions)):
        selected = rows_of(spark.sql(demo.report.sql[id_]))
        assert sorted(row["session_id"] for row in selected) == sorted(r["session_id"] for r in sessions[id_])


def test_the_stored_run_gives_the_same_page(spark, demo):
    stored = cocluster.load_run(spark, demo.run.store.location, demo.run.run_id)
    assert stored.report().html == demo.report.html == (demo.root / "report.html").read_text("utf-8")


def test_recom_on_a_window_of_logs(spark, hostile):
    window = {"since": "2025-03-03T02:00", "until": "2025-03-03T18:00"}
    run = cocluster.fit(spark, hostile.out, method="recom", k=2, diagnostics=False, **window)
    report = run.report()
    check_adds_up(report.tables["funnel"])
    assert report.tables["funnel"].rows[1]["step"] == "Outside these dates"
    *rows, _ = report.tables["coclusters"].rows
    assert [(row["sessions"], row["visitors"]) for row in rows] == [(48, 48), (48, 48)]
    assert spark.sql(report.sql[rows[0]["cocluster"]]).count() == 48

    pages = {row["object_id"]: row for row in rows_of(run.memberships.where("object_type = 'page'"))}
    views = Counter(
        page for row in rows_of(spark.sql(" UNION ALL ".join(report.sql.values()))) for page in row["pages"]
    )
    for table, score in (("hubs", "hub"), ("authorities", "authority")):
        listed = report.tables[table].rows
        assert listed[0]["score"] == max(row[score] for row in pages.values())
        for row in listed:
            assert (row["score"], row["views"]) == (pages[row["page"]][score], views[row["page"]])
    assert "untested" in report.html
