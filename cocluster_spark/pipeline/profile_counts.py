"""Counting what sessions did, in Arrow: by visitor first, then by item, and last the commonest items."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Of each aspect that names pages or hosts, a co-cluster keeps this many items.
KEPT_ITEMS = 10
NAMING_ASPECTS = ["entry", "exit", "step", "source", "error"]
ADDRESS = r"^([0-9.]+|\[.*\])(:[0-9]+)?$"

KEYS = {"cocluster": pa.int32(), "aspect": pa.string(), "item": pa.string(), "detail": pa.string()}
COUNTS = pa.schema(KEYS | dict.fromkeys(("count", "visitors", "views"), pa.int64()))
# A row is one to keep, with its `site_count`, or a total of `steps` between two common pages.
TOTALS = pa.schema(KEYS | dict.fromkeys(("count", "views", "site_count", "steps"), pa.int64()))


def count_by_visitor(gap: float, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows are sessions, which have an `outcome`, and groups of requests. A visitor's arrive together."""
    if not (received := [batch for batch in batches if batch.num_rows]):
        return
    rows = pa.Table.from_batches(received)
    visitors = pc.dictionary_encode(rows["visitor_id"].fill_null("")).combine_chunks().indices
    rows = rows.append_column("visitor", visitors.cast(pa.int64()))
    is_session = pc.field("outcome").is_valid()
    sessions = rows.filter(is_session).sort_by([("visitor", "ascending"), ("time", "ascending")])
    requests = rows.filter(~is_session)
    kinds = requests.group_by("kind").aggregate([("views", "sum")]).to_pylist()
    counted = [{"aspect": "request", "item": row["kind"], "count": row["views_sum"]} for row in kinds]
    yield from pa.Table.from_pylist(counted, COUNTS).to_batches()
    if len(sessions):
        owners = sessions.select(["cocluster", "visitor", "views"]).combine_chunks()
        for fact in _facts(sessions, requests.filter(pc.field("path").is_valid()), gap):
            yield from _tally(owners, *fact).to_batches()


def _facts(sessions: pa.Table, errors: pa.Table, gap: float) -> Iterator[tuple[Any, ...]]:
    """(aspect, the sessions that it is true of, their items, their details)."""
    is_placed, has_source = (pc.is_valid(sessions[name]).to_numpy() for name in ("cocluster", "source"))
    yield "outcome", np.arange(len(sessions)), sessions["outcome"]
    placed = np.flatnonzero(is_placed)
    for aspect in ("entry", "exit", "period"):
        yield aspect, placed, sessions[aspect].take(placed)
    referred = np.flatnonzero(is_placed & has_source)
    yield "source", referred, sessions["source"].take(referred)
    yield "no_source", np.flatnonzero(is_placed & ~has_source)

    paths = sessions["pages"].combine_chunks()
    pages, session = paths.flatten(), pc.list_parent_indices(paths).to_numpy()
    moved = pc.not_equal(pages[1:], pages[:-1]).to_numpy(zero_copy_only=False)
    steps = np.flatnonzero(moved & (session[1:] == session[:-1]))
    yield "step", session[steps], pages.take(steps), pages.take(steps + 1)

    during = _sessions_at(sessions, errors, gap)
    met = np.flatnonzero((during >= 0) & is_placed[during])
    yield "error", during[met], errors["path"].take(met), errors["status"].take(met)
    yield "any_error", during[met]


def _sessions_at(sessions: pa.Table, requests: pa.Table, gap: float) -> np.ndarray:
    """For each request, its visitor's last session before it, unless that has timed out; else -1."""

    def moments(rows: pa.Table, time: str) -> np.ndarray:
        """Each visitor has a stretch of one time line, long enough for any date."""
        return (rows["visitor"].to_numpy() << 39) + rows[time].to_numpy()

    asked = moments(requests, "time")
    latest = np.searchsorted(moments(sessions, "time"), asked, side="right") - 1
    return np.where(asked - moments(sessions, "end")[latest] < gap, latest, -1)


def _tally(
    owners: pa.Table, aspect: str, sessions: np.ndarray, item: Any = None, detail: Any = None
) -> pa.Table:
    nothing = pa.nulls(len(sessions), pa.string())
    facts = owners.take(sessions).append_column("session", pa.array(sessions))
    for name, values in (("item", item), ("detail", detail)):
        facts = facts.append_column(name, nothing if values is None else values.cast(pa.string()))
    counts = facts.group_by(["cocluster", "item", "detail"]).aggregate(
        [("session", "count_distinct"), ("visitor", "count_distinct"), ("views", "sum")]
    )
    columns = {
        **{name: counts[name] for name in ("cocluster", "item", "detail")},
        "aspect": pa.repeat(aspect, len(counts)),
        "count": counts["session_count_distinct"],
        "visitors": counts["visitor_count_distinct"],
        "views": counts["views_sum"] if aspect == "outcome" else pa.nulls(len(counts), pa.int64()),
    }
    return pa.Table.from_pydict(columns, COUNTS)


def total_by_item(
    min_visitors: int, common: pa.Array, step_unit: str, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Add up the visitors' counts. An item's rows arrive together. `step_unit` is count or visitors."""
    counts = _sums(pa.Table.from_batches(batches, COUNTS), list(KEYS), ["count", "visitors", "views"])
    site = _sums(counts, ["aspect", "item", "detail"], ["count", "visitors"])
    aspect, item = pc.field("aspect"), pc.field("item")
    steps = site.filter((aspect == "step") & item.isin(common) & pc.field("detail").isin(common))
    columns = {field.name: pa.nulls(len(steps), field.type) for field in TOTALS}
    columns |= {"item": steps["item"], "detail": steps["detail"], "steps": steps[step_unit]}
    yield from pa.Table.from_pydict(columns, TOTALS).to_batches()

    is_address = (aspect == "source") & pc.match_substring_regex(item, ADDRESS)
    shown = counts.filter(
        ~aspect.isin(NAMING_ASPECTS) | ((pc.field("visitors") >= min_visitors) & ~is_address)
    )
    kept = commonest(shown)
    site = site.filter(item.isin(pa.array([row["item"] for row in kept], pa.string())))
    totals = {(row["aspect"], row["item"], row["detail"]): row["count"] for row in site.to_pylist()}
    for row in kept:
        row["site_count"] = totals[row["aspect"], row["item"], row["detail"]]
    yield from pa.Table.from_pylist(kept, TOTALS).to_batches()


def _sums(table: pa.Table, keys: list[str], values: list[str]) -> pa.Table:
    summed = table.group_by(keys).aggregate([(name, "sum") for name in values])
    return summed.rename_columns([name.removesuffix("_sum") for name in summed.column_names])


def commonest(counts: pa.Table) -> list[dict[str, Any]]:
    """Each co-cluster's commonest items of the naming aspects, with their `rank`, and all of the others."""
    order = [("count", "descending"), *((name, "ascending") for name in KEYS)]
    counts, kept = counts.sort_by(order), []
    ranks: Counter[tuple[int, str]] = Counter()
    for at, group in enumerate(
        zip(counts["cocluster"].to_pylist(), counts["aspect"].to_pylist(), strict=True)
    ):
        ranks[group] += group[1] in NAMING_ASPECTS
        if ranks[group] <= KEPT_ITEMS:
            kept.append((at, ranks[group] or None))
    rows = counts.take(pa.array([at for at, _ in kept], pa.int64())).to_pylist()
    return [row | {"rank": rank} for row, (_, rank) in zip(rows, kept, strict=True)]
