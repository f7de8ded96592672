"""The counts behind the report, against a plain count, however the rows are partitioned."""

from collections import Counter, defaultdict
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given, settings
from hypothesis import strategies as st

from cocluster_spark.pipeline.profile_counts import COUNTS, TOTALS, commonest, count_by_visitor, total_by_item

GAP, MIN_VISITORS = 30, 2
ROWS = pa.schema(
    dict.fromkeys(("visitor_id", "outcome", "entry", "exit", "source", "kind", "path"), pa.string())
    | dict.fromkeys(("time", "end", "views", "period"), pa.int64())
    | {"cocluster": pa.int32(), "status": pa.int32(), "pages": pa.list_(pa.string())}
)
visitors, pages = st.sampled_from("uvwx"), st.sampled_from("abcde")
visits = st.dictionaries(
    st.tuples(visitors, st.integers(0, 4)),
    st.tuples(
        st.sampled_from([None, 0, 1]), st.lists(pages, min_size=1, max_size=12), st.sampled_from([None, "s"])
    ),
    max_size=20,
)


def split(rows, key, parts, schema):
    for part in range(parts):
        mine = [row for row in rows if sum(map(ord, row.get(key) or "")) % parts == part]
        yield pa.Table.from_pylist(mine, schema).to_batches(3)


@settings(max_examples=60)
@given(visits, st.lists(st.tuples(visitors, st.integers(-10, 500), pages), max_size=30), st.integers(1, 3))
def test_counts_match_a_plain_count(visits, errors, parts):
    rows = [{"kind": "asset", "views": 7}]
    rows += [
        {"kind": "error", "visitor_id": v, "time": t, "path": p, "status": 404, "views": 1}
        for v, t, p in errors
    ]
    true = defaultdict(list)
    for (visitor, slot), (cocluster, path, source) in visits.items():
        start, placed = 100 * slot, cocluster is not None
        outcome = "fitted" if placed else "automated"
        rows.append(
            {"visitor_id": visitor, "time": start, "end": start + 20, "views": len(path), "outcome": outcome}
            | {"cocluster": cocluster, "pages": path if placed else None, "entry": path[0], "exit": path[-1]}
            | {"source": source, "period": slot}
        )
        met = {("error", p, "404") for v, t, p in errors if v == visitor and start <= t < start + 20 + GAP}
        facts = {("entry", path[0], None), ("exit", path[-1], None), ("period", str(slot), None), *met}
        facts |= {
            ("source" if source else "no_source", source, None),
            *[("any_error", None, None)] * bool(met),
        }
        facts |= {("step", *pair) for pair in pairwise(path) if pair[0] != pair[1]}
        for fact in [("outcome", outcome, None), *(facts if placed else ())]:
            true[cocluster, *fact].append(visitor)

    counts = [
        batch for part in split(rows, "visitor_id", parts, ROWS) for batch in count_by_visitor(GAP, part)
    ]
    by_item = split(pa.Table.from_batches(counts, COUNTS).to_pylist(), "item", parts, COUNTS)
    common = pa.array(list("abc"))
    totals = [batch for part in by_item for batch in total_by_item(MIN_VISITORS, common, "count", part)]
    totals, is_steps = pa.Table.from_batches(totals, TOTALS), pc.field("steps").is_valid()

    site = Counter()
    for (_, *fact), who in true.items():
        site[tuple(fact)] += len(who)
    expected = {(None, "request", "asset", None): (7, 7)}
    expected |= {(None, "request", "error", None): (len(errors),) * 2} if errors else {}
    ranks = Counter()
    for key, who in sorted(true.items(), key=lambda each: (-len(each[1]), str(each[0]))):
        names = key[1] in ("entry", "exit", "step", "source", "error")
        if not names or (len(set(who)) >= MIN_VISITORS and ranks[key[:2]] < 10):
            ranks[key[:2]] += 1
            expected[key] = len(who), site[key[1:]]
    assert expected == {
        (row["cocluster"], row["aspect"], row["item"], row["detail"]): (row["count"], row["site_count"])
        for row in commonest(totals.filter(~is_steps))
    }
    assert {(row["item"], row["detail"]): row["steps"] for row in totals.filter(is_steps).to_pylist()} == {
        fact[1:]: count for fact, count in site.items() if fact[0] == "step" and set(fact[1:]) <= set("abc")
    }
