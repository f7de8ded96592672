"""The tables that compare all co-clusters."""

from collections import defaultdict

import numpy as np
import pyarrow.compute as pc

from cocluster_spark.report.charts import Heatmap
from cocluster_spark.report.data import RunData
from cocluster_spark.report.funnel import unassigned
from cocluster_spark.report.table import Column, Row, Table
from cocluster_spark.report.words import count, percent, share_of

COCLUSTER = Column("cocluster", "Co-cluster", "cocluster")
CORE_PAGES = 3
HEATMAP_SIDE = 60
# The page search holds this many pages, or as many as have this much text in their names.
SEARCHED_PAGES, SEARCHED_BYTES = 10_000, 300_000


def coclusters(data: RunData) -> Table:
    """From logs: sessions and visitors, whichever of the two was clustered. From a relation: its rows."""
    by_visitor = data.has_logs and data.record.row_type != "session"

    def sizes(rows: int, sessions: int, visitors: int | None) -> Row:
        if not data.has_logs:
            return {"rows": rows}
        return {"sessions": sessions, "visitors": rows if by_visitor else visitors}

    rows = [
        {
            **data.named(row["cocluster"]),
            **sizes(row["sessions"], data.sessions[row["cocluster"]], row["visitors"]),
            "share": row["share"],
            "core_pages": row["top_pages"][: min(CORE_PAGES, row["core_pages"])],
            "stability": row["stability"],
        }
        for row in data.coclusters
    ]
    left_out = sum(unassigned(data).values())
    sessions = sum(
        row["count"] for row in data.aspect("outcome") if row["item"] not in ("fitted", "automated")
    )
    rest = {"cocluster": None, "label": "Unassigned", **sizes(left_out, sessions, None)}
    rows.append(rest | {"share": None, "core_pages": [], "stability": None})
    headings = {"rows": data.rows_noun.capitalize(), "sessions": "Sessions", "visitors": "Visitors"}
    columns = [
        COCLUSTER,
        *(Column(key, heading, "count") for key, heading in headings.items() if key in rest),
        Column("share", "Share", "bar"),
        Column("core_pages", f"Core {data.pages_noun}", "pages"),
    ]
    note = f"Shares are of the {count(data.total)} {data.rows_noun} in a co-cluster"
    if left_out:
        note += f". Of all {data.rows_noun}, {percent(left_out / (left_out + data.total))} gave too little to go on"
    note += "."
    if "stability" in data.scores:
        columns.append(Column("stability", "Stability", "score"))
        note += " Stability is 1 if refits find the same co-cluster, and weak below 0.5."
    return Table("coclusters", "Co-clusters", columns, rows, note, footer=1)


def page_groups(data: RunData) -> Table:
    """Only for a method whose page clusters are not the co-clusters' own."""
    groups: dict[int, list[Row]] = defaultdict(list)
    for row in data.aspect("page_group"):
        groups[int(row["detail"])].append(row)
    rows = [
        {"page_group": f"P{group}", "pages": pages[0]["count"], "top_pages": [row["item"] for row in pages]}
        for group, pages in sorted(groups.items())
    ]
    columns = [
        Column("page_group", "Group"),
        Column("pages", data.pages_noun.capitalize(), "count"),
        Column("top_pages", "Most used", "pages"),
    ]
    note = "P3 is cluster 3 of this type in the tables."
    return Table("page_groups", f"Groups of {data.pages_noun}", columns, rows, note)


def heatmap(data: RunData) -> Heatmap:
    types = data.record.row_type, data.record.column_type
    links = [row for row in data.cluster_links if (row["source_type"], row["target_type"]) == types]
    cells = [
        {"cocluster": row["source_cluster"], "page_group": row["target_cluster"]}
        | {key: row[key] for key in ("weight", "lift")}
        for row in sorted(links, key=lambda row: (row["source_cluster"], row["target_cluster"]))
    ]
    rows = dict(list(data.labels.items())[:HEATMAP_SIDE])
    groups, prefix, across = rows, "#", f"{data.pages_noun.capitalize()} of co-cluster"
    if data.aspect("page_group"):
        groups, prefix, across = _unpaired(data, cells, list(rows)), "P", f"Group of {data.pages_noun}"
    note = (
        f"Observed over expected: 3 means that a row's {data.rows_noun} use a column's {data.pages_noun} "
        f"three times as much as {data.rows_noun} do overall, and 1 that they use them just as much."
    )
    if len(rows) * len(groups) < len(cells):
        note += f" Only the largest {len(rows)} by {len(groups)} are drawn."
    columns = [
        Column("cocluster", "Co-cluster", "count"),
        Column("page_group", across, "count"),
        Column("weight", "Weight", "count"),
        Column("lift", "Observed over expected", "ratio"),
    ]
    table = Table("heatmap", f"Who uses which {data.pages_noun}", columns, cells, note)
    return Heatmap(table, rows, groups, prefix, across)


def _unpaired(data: RunData, cells: list[Row], drawn: list[int]) -> dict[int, str]:
    """The most used page groups, each placed under the co-cluster that favours it most."""
    names = {int(row["detail"]): row["item"] for row in data.aspect("page_group") if row["rank"] == 1}
    weights: dict[int, float] = defaultdict(float)
    for cell in cells:
        weights[cell["page_group"]] += cell["weight"]
    places = {cocluster: place for place, cocluster in enumerate(drawn)}
    by_lift = sorted((cell for cell in cells if cell["cocluster"] in places), key=lambda cell: cell["lift"])
    favoured = {cell["page_group"]: places[cell["cocluster"]] for cell in by_lift}
    largest = sorted(names, key=lambda group: -weights[group])[:HEATMAP_SIDE]
    return {group: names[group] for group in sorted(largest, key=favoured.__getitem__)}


def page_index(data: RunData) -> Table:
    """What the page search looks through: each co-cluster's best pages, then the most visited."""
    degrees = data.seen.sum(axis=1)
    best = [row["page"] for row in data.cocluster_pages if row["rank"] <= 20]
    is_best = pc.is_in(data.pages, pc.cast(best or [""], data.pages.type)).to_numpy(zero_copy_only=False)
    chosen = np.lexsort((-degrees, ~is_best))[:SEARCHED_PAGES]
    chosen = chosen[pc.binary_length(data.pages.take(chosen)).to_numpy().cumsum() <= SEARCHED_BYTES]
    chosen = chosen[np.argsort(-degrees[chosen], kind="stable")]
    rows = [
        {
            "page": name,
            "rows": int(degrees[page]),
            "cocluster": data.ids[data.seen[page].argmax()],
            "share": round(share_of(float(data.seen[page].max()), float(degrees[page])), 3),
        }
        for page, name in zip(chosen, data.pages.take(chosen).to_pylist(), strict=True)
    ]
    columns = [
        Column("page", data.record.column_type.capitalize(), "page"),
        Column("rows", data.rows_noun.capitalize(), "count"),
        Column("cocluster", "Top co-cluster", "count"),
        Column("share", "In that one", "percent"),
    ]
    note = f"Searches all {count(len(rows))} fitted {data.pages_noun}."
    if len(rows) < len(degrees):
        note = (
            f"Searches the {count(len(rows))} most used of {count(len(degrees))} fitted {data.pages_noun}. "
            "The memberships table has them all."
        )
    return Table("page_index", f"Search {data.pages_noun}", columns, rows, note)


def link_candidates(data: RunData) -> Table:
    keys = {"page": "item", "other_page": "detail", "together": "count", "lift": "score", "steps": "steps"}
    rows = [{key: row[source] for key, source in keys.items()} for row in data.aspect("link_candidate")]
    columns = [
        Column("page", "Page", "page"),
        Column("other_page", "Other page", "page"),
        Column("together", f"{data.rows_noun.capitalize()} with both", "count"),
        Column("lift", "Against chance", "ratio"),
        Column("steps", "Went directly", "count"),
    ]
    note = (
        f"Pages that the same {data.rows_noun} use, but seldom go straight between. "
        "A link from one to the other could save them the detour."
    )
    return Table("link_candidates", "Link candidates", columns, rows, note)


def ranked_pages(data: RunData, aspect: str) -> Table:
    """ReCoM's hubs or authorities."""
    name, note = {
        "hub": ("hubs", "Good starting points: they lead to authorities."),
        "authority": ("authorities", f"Good destinations: hubs and important {data.rows_noun} lead to them."),
    }[aspect]
    found = sorted(data.aspect(aspect), key=lambda row: -row["score"])
    rows = [
        {
            "page": row["item"],
            "score": row["score"],
            "of_best": row["score"] / found[0]["score"],
            "views": row["count"] if row["views"] is None else row["views"],
            "rank_by_views": row["rank"],
        }
        for row in found
    ]
    unit = "views" if data.record.column_type == "page" else "links"
    unit = data.rows_noun if found and found[0]["views"] is None else unit
    columns = [
        Column("page", data.record.column_type.capitalize(), "page"),
        Column("of_best", "Score, of the best", "bar"),
        Column("views", unit.capitalize(), "count"),
        Column("rank_by_views", f"Rank by {unit}", "count"),
    ]
    return Table(name, name.capitalize(), columns, rows, note)


def changes(data: RunData) -> Table:
    keys = "change", "similarity", "previous_share", "share", "pages_gained", "pages_lost"
    rows = [
        {"cocluster": row["cocluster"], "label": data.labels.get(row["cocluster"], row["label"])}
        | {key: row[key] for key in keys}
        | {"has_vanished": row["change"] == "vanished"}
        for row in sorted(data.changes, key=lambda row: (row["change"] == "kept", -(row["share"] or 0)))
    ]
    columns = [
        COCLUSTER,
        Column("change", "Change"),
        Column("similarity", "Similarity", "score"),
        Column("previous_share", "Share before", "percent"),
        Column("share", "Share now", "percent"),
        Column("pages_gained", "Joined its top ten", "pages"),
        Column("pages_lost", "Left its top ten", "pages"),
    ]
    note = (
        f"Against run {data.record.previous_run_id}. A co-cluster that is kept, or has shifted to "
        f"somewhat other {data.pages_noun}, has the same id in both."
    )
    return Table("changes", "Since the previous run", columns, rows, note)
