"""How far to trust a run: each piece of evidence with a plain reading."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cocluster_spark.evaluation.diagnostics import MIN_STABILITY
from cocluster_spark.report.charts import Line
from cocluster_spark.report.data import RunData
from cocluster_spark.report.table import Column, Table
from cocluster_spark.report.words import count, percent

FIRM_STABILITY = 0.7
# What each method records by round, the most telling first: (metric, heading).
BY_ROUND = (
    ("log_likelihood", "Log-likelihood"),
    ("sample_log_likelihood", "Log-likelihood of the sample"),
    ("moved", "Objects that changed cluster"),
)


class Reading(NamedTuple):
    title: str
    text: str
    chart: Line | None = None


def readings(data: RunData) -> list[Reading]:
    return [*_held_out(data), _choice_of_k(data), _convergence(data)]


def _held_out(data: RunData) -> Iterator[Reading]:
    scores, rows, page = data.scores, data.rows_noun, data.record.column_type
    if "hit_at_10" not in scores:
        return
    yield Reading(
        "Held-out fit",
        f"As a test, one {page} was hidden in {rows} kept out of a refit. The co-clusters had it among "
        f"their ten best guesses {percent(scores['hit_at_10'])} of the time, against "
        f"{percent(scores['hit_at_10_popularity'])} for the most popular {data.pages_noun}. They were as unsure as "
        f"if choosing among {count(scores['perplexity'])} {data.pages_noun} (the perplexity), against "
        f"{count(scores['perplexity_popularity'])} by popularity.",
    )
    stability = scores["stability"]
    reading = "Expect much the same co-clusters from other data of this kind."
    if stability < FIRM_STABILITY:
        reading = "The broad picture holds, but the borders between co-clusters move."
    if stability < MIN_STABILITY:
        reading = "Another sample would give other co-clusters."
    weak = [row["cocluster"] for row in data.coclusters if row["stability"] < MIN_STABILITY]
    if 0 < len(weak) <= 10:
        reading += f" Do not rely on {', '.join(f'#{cocluster}' for cocluster in weak)}."
    elif weak:
        reading += f" {len(weak)} of the {len(data.coclusters)} co-clusters are below {MIN_STABILITY}."
    yield Reading(
        "Stability",
        f"Refits on different parts of {count(scores['diagnostic_sample'])} {rows} agree at {stability:.2f}, "
        f"where 1 is the same grouping and 0 an unrelated one. {reading}",
    )


def _series(data: RunData, metric: str) -> dict[int, float]:
    """A metric by iteration. One that is recorded by type, as `moved:page`, is added up."""
    series: dict[int, float] = defaultdict(float)
    for row in data.metrics:
        if row["metric"].partition(":")[0] == metric and math.isfinite(row["value"]):
            series[row["iteration"]] += row["value"]
    return dict(sorted(series.items()))


def _table(name: str, title: str, across: Column, up: Column, series: dict[int, float]) -> Table:
    return Table(name, title, [across, up], [{across.key: x, up.key: y} for x, y in series.items()])


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.5g}{suffix}"
    return f"{value:.5g}"


def _choice_of_k(data: RunData) -> Reading:
    k, tried = data.record.k, _series(data, "perplexity_by_k")
    if len(tried) < 2 or k not in tried:
        text = f"K = {k} was given, so no other number of co-clusters was tried. -k auto compares them."
        settings = data.record.settings
        if (
            settings["k"] == "auto"
            and not settings["start_from"]
            and data.record.row_type not in settings["k_by_type"]
        ):
            text = f"There was too little data to compare values of K, so it is {k}."
        return Reading("The choice of K", text)
    best = min(tried, key=tried.__getitem__)
    text = f"K = {k} predicts held-out {data.rows_noun} best of the {len(tried)} values tried."
    if best != k:
        text = (
            f"K = {k} lowers the held-out perplexity by {percent(1 - tried[k] / tried[1])}, against no grouping. "
            f"K = {best} lowers it by {percent(1 - tried[best] / tried[1])}: too little more to be worth the "
            "extra co-clusters."
        )
    columns = Column("k", "K", "count"), Column("perplexity", "Perplexity", "score")
    table = _table("choice_of_k", "Held-out perplexity by K: lower is better", *columns, tried)
    return Reading("The choice of K", text, Line(table, [math.log(each) for each in tried], _short, marked=k))


def _convergence(data: RunData) -> Reading:
    found = [(heading, series) for metric, heading in BY_ROUND if (series := _series(data, metric))]
    rounds = sum(len(series) for _, series in found)
    after = f" after {rounds} round{'s' * (rounds > 1)}" if rounds else ""
    text = f"The fit settled{after}: more rounds would change little."
    if not data.record.converged:
        text = f"The fit stopped at its limit{after}, before it settled. Raise max_rounds and fit again."
    heading, series = max(found, key=lambda each: len(each[1]), default=("", {}))
    if len(series) < 2:
        return Reading("Convergence", text)
    columns = Column("round", "Round", "count"), Column("value", heading, "score")
    table = _table("convergence", f"{heading} by round: flat means settled", *columns, series)
    return Reading("Convergence", text, Line(table, list(series), _short))
