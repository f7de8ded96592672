"""The few things worth saying first, each with its count and a comparison."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from markupsafe import Markup

from cocluster_spark.report.data import RunData
from cocluster_spark.report.details import NO_SOURCE
from cocluster_spark.report.markup import cocluster_link, page_name, sentence
from cocluster_spark.report.table import Row, Table
from cocluster_spark.report.words import count, percent, ratio, share_of

MAX_FINDINGS, MAX_GOALS = 6, 2
# Each finding is the best of many comparisons, so two standard errors would often be chance.
MIN_Z, MIN_RATIO, MIN_COUNT = 3.5, 1.25, 10
MIN_CROSSOVER, MIN_TOGETHER = 1.5, 50


class Rates(NamedTuple):
    """`hits` of `size` in one group, against `other_hits` of `other_size` in another."""

    hits: float
    size: float
    other_hits: float
    other_size: float

    @classmethod
    def against_rest(cls, hits: float, size: float, all_hits: float, total: float) -> "Rates":
        return cls(hits, size, all_hits - hits, total - size)

    @property
    def z(self) -> float:
        """The difference in standard errors; 0 if it is too small or too uncertain to mention."""
        if not self.size or not self.other_size or max(self.hits, self.other_hits) < MIN_COUNT:
            return 0.0
        own, other = self.hits / self.size, self.other_hits / self.other_size
        if max(own, other) < MIN_RATIO * min(own, other):
            return 0.0
        pooled = (self.hits + self.other_hits) / (self.size + self.other_size)
        z = (own - other) / math.sqrt(pooled * (1 - pooled) * (1 / self.size + 1 / self.other_size))
        # One or two hits in a tiny group can give a large z.
        return z if z <= -MIN_Z or (z >= MIN_Z and self.hits >= MIN_COUNT) else 0.0

    def words(self) -> dict[str, str]:
        return {
            "hits": count(self.hits),
            "size": count(self.size),
            "rate": percent(share_of(self.hits, self.size)),
            "other": percent(share_of(self.other_hits, self.other_size)),
        }


def findings(data: RunData, tables: dict[str, Table]) -> list[Markup]:
    """Co-clusters that the diagnostics reject support no finding but their sizes."""

    def rows(name: str) -> list[Row]:
        return tables[name].rows if name in tables else []

    found = [*_largest(data)]
    if data.record.verdict != "no_structure" and len(data.labels) > 1:
        found += [
            *_goals(data, rows("goals")),
            *_trend(data, rows("shares")),
            *_changes(data),
            *_errors(data),
            *_source(data, rows("sources")),
            *_link(data, rows("link_candidates")),
            *_most_distinct(data, rows("pages")),
            *_crossover(data, rows("heatmap")),
        ]
    return found[:MAX_FINDINGS]


def _say(data: RunData, text: str, cocluster: int, **values: object) -> Markup:
    who = cocluster_link(cocluster, data.labels[cocluster])
    return sentence(text, who=who, rows=data.rows_noun, pages=data.pages_noun, **values)


def _rates(row: Row, key: str, size: int, total: int) -> Rates:
    return Rates.against_rest(row[key], size, round(row["site_share"] * total), total)


def _strongest(rated: Iterable[tuple[Rates, Row]]) -> list[tuple[Rates, Row]]:
    """The clearest excess, if there is one."""
    return sorted((each for each in rated if each[0].z > 0), key=lambda each: -each[0].z)[:1]


def _largest(data: RunData) -> Iterator[Markup]:
    first, *others = data.coclusters
    text = "{who} is the only co-cluster, with all {size} {rows}."
    if others:
        text = "{who} is the largest co-cluster, with {size} {rows} ({share}) against {second} in the next."
    second = count(others[0]["sessions"]) if others else ""
    size, share = count(first["sessions"]), percent(first["share"])
    yield _say(data, text, first["cocluster"], size=size, share=share, second=second)


def _goals(data: RunData, goals: list[Row]) -> Iterator[Markup]:
    for goal in list(dict.fromkeys(row["goal"] for row in goals))[:MAX_GOALS]:
        yield _goal(data, [row for row in goals if row["goal"] == goal])


def _goal(data: RunData, rows: list[Row]) -> Markup:
    """`rows` are one goal's, from the highest rate to the lowest."""
    goal, reached = page_name(rows[0]["goal"]), sum(row["rows"] for row in rows)
    counts = {row["cocluster"]: (row["rows"], data.sizes[row["cocluster"]]) for row in rows}
    regrouped = {
        r["cocluster"]: (r["regrouped_rows"], r["regrouped_size"]) for r in rows if r["regrouped_size"]
    }
    if rows[-1]["gathers_goal"] and not regrouped:
        rates = _rates(rows[-1], "rows", data.sizes[rows[-1]["cocluster"]], data.total)
        text = "{who} gathers the {rows} that reach {goal}: {hits} of its own do ({rate}), against {other} of the rest."
        return _say(data, text, rows[-1]["cocluster"], goal=goal, **rates.words())
    rated = [
        (Rates.against_rest(hits, size, reached, data.total), id_)
        for id_, (hits, size) in (regrouped or counts).items()
    ]
    above, below = [each for each in rated if each[0].z > 0], [each for each in rated if each[0].z < 0]
    if not above and not below:
        text = (
            "{hits} {rows} ({rate}) reach {goal}, and no co-cluster clearly more or less often than the rest."
        )
        return sentence(
            text, hits=count(reached), rows=data.rows_noun, rate=percent(reached / data.total), goal=goal
        )
    rates, cocluster = above[0] if above else below[-1]
    text = "In {who}, {only}{hits} {rows} ({rate}) reach {goal}, against {other} of the rest."
    said = _say(data, text, cocluster, goal=goal, only="" if above else "only ", **rates.words())
    if above and below:
        said += _say(data, " In {who}, only {hits} ({rate}) do.", below[-1][1], **below[-1][0].words())
    if regrouped:
        text = ' This counts the {rows} of #{id} <a href="#goals">where they fit next best</a>.'
        said += sentence(text, rows=data.rows_noun, id=rows[-1]["cocluster"])
    return said


def _trend(data: RunData, shares: list[Row]) -> Iterator[Markup]:
    """The later half of the sessions against the earlier half."""
    totals = {row["period"]: row["site_sessions"] for row in shares}
    total = sum(totals.values())
    before = dict(zip(list(totals)[1:], accumulate(totals.values()), strict=False))
    if not before:
        return
    start = min(before, key=lambda period: abs(2 * before[period] - total))
    late: Counter[int] = Counter()
    for row in shares:
        late[row["cocluster"]] += row["sessions"] * (row["period"] >= start)
    rated = {
        cocluster: Rates.against_rest(late[cocluster], total - before[start], sessions, total)
        for cocluster, sessions in data.sessions.items()
    }
    cocluster, rates = max(rated.items(), key=lambda each: abs(each[1].z))
    if rates.z:
        text = "{who} {verb}: from {start} on it has {hits} sessions ({rate}), against {other} before."
        verb = "grew" if rates.z > 0 else "shrank"
        yield _say(data, text, cocluster, verb=verb, start=start, **rates.words())


def _changes(data: RunData) -> Iterator[Markup]:
    counts = Counter(row["change"] for row in data.changes)
    if counts.total() > counts["kept"]:
        listed = ", ".join(
            f"{counts[each]} {each}" for each in ("new", "shifted", "vanished") if counts[each]
        )
        text = 'Co-clusters <a href="#changes">since the previous run</a>: {listed}, against {kept} kept.'
        yield sentence(text, listed=listed, kept=counts["kept"])


def _errors(data: RunData) -> Iterator[Markup]:
    total = sum(data.sessions.values())
    rated = (
        (Rates.against_rest(row["count"], data.sessions[row["cocluster"]], row["site_count"], total), row)
        for row in data.aspect("error")
    )
    if strongest := _strongest(rated):
        [(rates, row)] = strongest
        text = (
            "{who} gets error {status} at {page} in {hits} sessions ({rate}), against {other} for the rest."
        )
        yield _say(
            data, text, row["cocluster"], status=row["detail"], page=page_name(row["item"]), **rates.words()
        )
    elif data.aspect("error"):
        row, met = (
            max(data.aspect("error"), key=lambda row: row["site_count"]),
            sum(data.counts("any_error").values()),
        )
        if row["site_count"] >= MIN_COUNT:
            yield sentence(
                "{met} sessions ({rate}) meet an error. The commonest is {status} at {page}, in {hits} of them.",
                met=count(met),
                rate=percent(met / total),
                status=row["detail"],
                page=page_name(row["item"]),
                hits=count(row["site_count"]),
            )


def _source(data: RunData, sources: list[Row]) -> Iterator[Markup]:
    total = sum(data.sessions.values())
    outside = (row for row in sources if row["source"] != NO_SOURCE)
    for rates, row in _strongest(
        (_rates(r, "sessions", data.sessions[r["cocluster"]], total), r) for r in outside
    ):
        text = "{who} comes from {source} in {hits} sessions ({rate}), against {other} for the rest."
        yield _say(data, text, row["cocluster"], source=page_name(row["source"]), **rates.words())


def _link(data: RunData, candidates: list[Row]) -> Iterator[Markup]:
    for row in [each for each in candidates if each["together"] >= MIN_TOGETHER][:1]:
        yield sentence(
            "{together} {rows} use both {page} and {other}, {lift} what chance would give, yet {steps} go "
            'straight between them: <a href="#link_candidates">a link could help</a>.',
            together=count(row["together"]),
            rows=data.rows_noun,
            page=page_name(row["page"]),
            other=page_name(row["other_page"]),
            lift=ratio(row["lift"]),
            steps=f"only {count(row['steps'])}" if row["steps"] else "none",
        )


def _most_distinct(data: RunData, pages: list[Row]) -> Iterator[Markup]:
    rated = ((_rates(row, "rows", data.sizes[row["cocluster"]], data.total), row) for row in pages)
    for rates, row in _strongest(rated):
        text = (
            "{who} stands out most: {hits} of its {rows} ({rate}) have {page}, against {other} of the rest."
        )
        yield _say(data, text, row["cocluster"], page=page_name(row["page"]), **rates.words())


def _crossover(data: RunData, cells: list[Row]) -> Iterator[Markup]:
    """The co-cluster that makes most use of another's pages."""
    if data.aspect("page_group"):
        return
    others = [
        cell for cell in cells if cell["cocluster"] != cell["page_group"] and cell["lift"] >= MIN_CROSSOVER
    ]
    if others:
        cell = max(others, key=lambda cell: cell["weight"] * (1 - 1 / cell["lift"]))
        text = (
            "The {size} {rows} of {who} also use the {pages} of {other}, {lift} as much as {rows} do overall."
        )
        other = cocluster_link(cell["page_group"], data.labels[cell["page_group"]])
        size = count(data.sizes[cell["cocluster"]])
        yield _say(data, text, cell["cocluster"], size=size, other=other, lift=ratio(cell["lift"]))
