"""How often each co-cluster reaches the pages that the user cares about."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs.urls import Urls, host_name, split_origin
from cocluster_spark.report.data import RunData
from cocluster_spark.report.overview import COCLUSTER
from cocluster_spark.report.table import Column, Row, Table
from cocluster_spark.report.words import clipped, share_of

MAX_GOAL_PAGES = 10
SUGGESTED_FROM = 5_000
# A co-cluster gathers a goal if that is one of its core pages, and this share of it gets there.
GATHERS = 0.5


def goal_table(data: RunData, goals: Sequence[str]) -> tuple[Table, list[str]]:
    """The rates, and a message for each goal that names no fitted page or too many."""
    pages = goal_pages(data.pages, goals)
    counts = {goal: len(_find(data.pages, goal)) for goal in goals}
    problems = [
        _problem(data, goal, found) for goal, found in counts.items() if not 0 < found <= MAX_GOAL_PAGES
    ]
    rows = [row for page in pages for row in _rates(data, page)]
    columns = [
        COCLUSTER,
        *[Column("goal", "Goal", "page")] * (len(pages) > 1),
        Column("rows", data.rows_noun.capitalize(), "count"),
        Column("share", "Rate vs overall", "bar", against="site_share"),
    ]
    title, note = f"Reaching {clipped(rows[0]['goal'])}" if len(pages) == 1 else "Reaching the goals", ""
    if gathering := ", ".join(dict.fromkeys(f"#{row['cocluster']}" for row in rows if row["gathers_goal"])):
        note = f"The way to the goal is itself a co-cluster ({gathering}), which lowers the others' rates."
        if any(row["regrouped_share"] is not None for row in rows):
            columns += [
                Column("regrouped_rows", "Regrouped", "count"),
                Column("regrouped_share", "Regrouped rate", "bar"),
            ]
            note += f" Compare the regrouped rates: they count its {data.rows_noun} where they fit next best."
        elif data.record.method == "cocs":
            note += " Fit with --goal to correct for that."
    return Table("goals", title, columns, rows, note), problems


def goal_pages(pages: pa.Array, goals: Sequence[str]) -> list[int]:
    """Where the goals stand in `pages`."""
    matches = (_find(pages, goal).tolist() for goal in goals)
    return list(dict.fromkeys(page for found in matches if len(found) <= MAX_GOAL_PAGES for page in found))


def _rates(data: RunData, page: int) -> list[Row]:
    goal, reached = data.pages[page].as_py(), dict(zip(data.ids, map(int, data.seen[page]), strict=True))
    core_to = {row["cocluster"] for row in data.cocluster_pages if row["is_core"] and row["page"] == goal}
    regrouped = {row["cocluster"]: row for row in data.aspect("regrouped_goal") if row["item"] == goal}
    rows = []
    for cocluster, size in data.sizes.items():
        again = regrouped.get(cocluster, {})
        rows.append(
            {
                **data.named(cocluster),
                "goal": goal,
                "rows": reached[cocluster],
                "share": share_of(reached[cocluster], size),
                "site_share": share_of(sum(reached.values()), data.total),
                "gathers_goal": len(data.ids) > 1
                and cocluster in core_to
                and reached[cocluster] >= GATHERS * size,
                "regrouped_rows": again.get("count"),
                "regrouped_size": again.get("site_count"),
                "regrouped_share": again["count"] / again["site_count"] if again else None,
            }
        )
    return sorted(rows, key=lambda row: (row["gathers_goal"], -(row["regrouped_share"] or row["share"])))


def _find(pages: pa.Array, goal: str) -> np.ndarray:
    """The pages of that name; failing that, of that URL as a browser shows it. `*` stands for any text."""
    if not (goal := goal.strip()):
        return np.empty(0, int)
    host, path = split_origin(goal)
    path, mark, query = path.partition("#")[0].partition("?")
    tidy = Urls(IngestSettings()).tidy(path)
    spellings = [goal, host_name(host) + tidy + mark + query, tidy + mark + query]
    for any_host, any_case in (("", False), ("[^/]*", False), ("[^/]*", True)):
        for spelling in spellings:
            pattern = ".*".join(map(_literal, spelling.split("*")))
            matches = pc.match_substring_regex(
                pages, f"^{any_host * ('/' in spelling)}{pattern}$", ignore_case=any_case
            )
            if len(found := np.flatnonzero(matches.to_numpy(zero_copy_only=False))):
                return found
    return np.empty(0, int)


def _literal(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def _problem(data: RunData, goal: str, matches: int) -> str:
    if matches:
        return (
            f"The goal {goal!r} matches {matches:,} {data.pages_noun}, and each is counted apart. Narrow it to "
            f"{MAX_GOAL_PAGES} or fewer, or merge them with a rewrite rule at ingest."
        )
    common = np.argsort(-data.seen.sum(axis=1), kind="stable")[:SUGGESTED_FROM]
    nearest = difflib.get_close_matches(goal, data.pages.take(common).to_pylist(), n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "Search the report for its name."
    return (
        f"The goal {goal!r} is not one of the fitted {data.pages_noun}, which need "
        f"{data.record.settings['min_sessions']} {data.rows_noun} each. {advice}"
    )
