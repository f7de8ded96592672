import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.logs.visits import SECOND, Rules, sessions_of

ROBOTS = None


def find(views):
    """`views` are (visitor, second, page)."""
    who, seconds, pages = zip(*views, strict=True)
    rows = {
        "unit": who,
        "visitor_id": who,
        "at": [second * SECOND for second in seconds],
        "page": pa.array(pages, pa.string()),
    }
    rows |= {"is_view": [page is not ROBOTS for page in pages], "is_internal": [False] * len(who)}
    found = sessions_of(
        pa.table(rows | {"source": pa.nulls(len(who), pa.string())}), Rules(1800 * SECOND, 500)
    )
    return [table.to_pylist() for table in found]


def test_a_hand_worked_session():
    (session, lone), cells = find([("v", 2400, "/a"), ("v", 0, "/a"), ("v", 1000, "/b"), ("v", 4201, "/c")])
    assert (session["views"], session["pages"], (session["end"] - session["start"]).seconds) == (
        3,
        ["/a", "/b", "/a"],
        2400,
    )
    assert (session["session_id"], lone["entry_page"]) == ("v-0", "/c")
    assert [(cell["page"], cell["hits"], cell["seconds"]) for cell in cells] == [
        ("/a", 2, 1000 + 1200),
        ("/b", 1, 1400),
        ("/c", 1, 30),
    ]


@pytest.mark.parametrize(
    ("reasons", "views"),
    [
        ([], [(0, ROBOTS)]),
        (["robots.txt", None], [(0, ROBOTS), (80_000, "/a"), (90_000, "/a")]),
        ([None, "robots.txt"], [(0, "/a"), (9000, "/a"), (9001, ROBOTS)]),
        (["rate"], [(second, f"/{second}") for second in range(40)]),
        ([None], [(second * 9, f"/{second}") for second in range(40)]),
        (["monitor"], [(minute * 60, "/a") for minute in range(90)]),
        (["monitor"] * 24, [(hour * 3600, "/a") for hour in range(24)]),
        (["endless"], [(step * 900, f"/{step}") for step in range(60)]),
        (["endless"], [(step * 9, f"/{step}") for step in range(501)]),
    ],
)
def test_automated_sessions_are_named_bounded_and_kept_out_of_the_matrix(reasons, views):
    sessions, cells = find([("v", *view) for view in views])
    assert [session["reason"] for session in sessions] == reasons
    assert {cell["session_id"] for cell in cells} == {
        one["session_id"] for one in sessions if not one["is_automated"]
    }
    assert all(len(session["pages"]) <= 50 for session in sessions)


@given(
    st.lists(
        st.tuples(st.sampled_from("uvw"), st.integers(0, 40).map(lambda n: n * 600), st.sampled_from("abc")),
        min_size=1,
        max_size=19,
    )
)
def test_sessions_match_a_plain_loop(views):
    expected, before = [], None
    for who, second, page in sorted(views):
        if not before or before[0] != who or second - before[1] > 1800:
            expected.append((f"{who}-{second}", []))
        expected[-1][1].append(page)
        before = who, second
    sessions, cells = find(views)
    assert sorted((one["session_id"], one["pages"]) for one in sessions) == sorted(expected)
    assert sum(cell["hits"] for cell in cells) == len(views) and all(cell["seconds"] >= 1 for cell in cells)
