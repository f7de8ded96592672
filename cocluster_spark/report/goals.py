"""How often each co-cluster reaches the pages that the user cares about."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs.urls import Urls, host_name, split_origin
from cocluster_spark.report.data import RunData
from cocluster_spark.report.overview import COCLUSTER
from cocluster_spark.report.table import Column, Table
from cocluster_spark.report.words import share_of

MAX_GOAL_PAGES = 10
SUGGESTED_FROM = 5_000


def goal_table(data: RunData, goals: Sequence[str]) -> tuple[Table, list[str]]:
    """The rates, and a message for each goal that names no fitted page or too many."""
    pages: dict[int, None] = {}
    problems = []
    for goal in goals:
        found = _find(data, goal.strip())
        if 0 < len(found) <= MAX_GOAL_PAGES:
            pages.update(dict.fromkeys(found.tolist()))
        else:
            problems.append(_problem(data, goal, len(found)))
    rows = []
    for page in pages:
        reached = dict(zip(data.ids, map(int, data.seen[page]), strict=True))
        overall = share_of(sum(reached.values()), data.total)
        rates = {cocluster: share_of(reached[cocluster], size) for cocluster, size in data.sizes.items()}
        rows += [
            {
                **data.named(cocluster),
                "goal": data.pages[page].as_py(),
                "rows": reached[cocluster],
                "share": rate,
                "site_share": overall,
            }
            for cocluster, rate in sorted(rates.items(), key=lambda each: -each[1])
        ]
    columns = [
        COCLUSTER,
        Column("goal", "Goal", "page"),
        Column("rows", data.rows_noun.capitalize(), "count"),
        Column("share", "Rate, and overall", "bar", against="site_share"),
    ]
    return Table("goals", "Goals reached", columns, rows), problems


def _find(data: RunData, goal: str) -> np.ndarray:
    """The pages of that name; failing that, of that URL as a browser shows it. `*` stands for any text."""
    host, path = split_origin(goal)
    path, mark, query = path.partition("#")[0].partition("?")
    tidy = Urls(IngestSettings()).tidy(path)
    spellings = [goal, host_name(host) + tidy + mark + query, tidy + mark + query]
    for any_host, any_case in (("", False), ("[^/]*", False), ("[^/]*", True)):
        for spelling in spellings:
            pattern = ".*".join(map(_literal, spelling.split("*")))
            matches = pc.match_substring_regex(
                data.pages, f"^{any_host * ('/' in spelling)}{pattern}$", ignore_case=any_case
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
