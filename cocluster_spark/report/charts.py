"""Charts as inline SVG and HTML, each drawn from a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from cocluster_spark.report.markup import cocluster_link, for_notebook, render
from cocluster_spark.report.table import Table

# The plot's edges within an SVG of 440 x 200.
LEFT, RIGHT, TOP, BOTTOM = 56, 426, 14, 158
MAX_DOTS = 40
# Observed over expected, from which a heatmap cell takes each darker shade.
SHADES = (0.8, 1.3, 2, 4, 8)


@dataclass(frozen=True, repr=False)
class Chart:
    """`table` holds what is drawn."""

    table: Table

    def __html__(self) -> Markup:
        return self.table.__html__()

    def _repr_html_(self) -> str:
        return for_notebook(self.__html__())

    def __str__(self) -> str:
        return str(self.table)

    def __repr__(self) -> str:
        return f"<Chart {self.table.name}: {self.table.title}>"


@dataclass(frozen=True, repr=False)
class Heatmap(Chart):
    """rows, columns: the label of each co-cluster and of each page group to draw, by id and in order."""

    rows: dict[int, str]
    columns: dict[int, str]
    prefix: str
    across: str

    def __html__(self) -> Markup:
        lifts = {(row["cocluster"], row["page_group"]): row["lift"] for row in self.table.rows}
        cells = {key: (lift, sum(round(lift, 1) >= edge for edge in SHADES)) for key, lift in lifts.items()}
        return render("heatmap.html", chart=self, cells=cells, shades=SHADES, link=cocluster_link)


@dataclass(frozen=True, repr=False)
class Line(Chart):
    """The table's second column against its first, at `positions` along the axis.

    level: a dashed line to compare with, as (label, value). marked: the first column's value to ring.
    """

    positions: list[float]
    written: Callable[[float], str]
    from_zero: bool = False
    level: tuple[str, float] | None = None
    marked: Any = None

    def __html__(self) -> Markup:
        across, up = self.table.columns[:2]
        values = [row[up.key] for row in self.table.rows]
        ticks = _ticks([*values, *([0] if self.from_zero else []), *(self.level or ())[1:]])
        first, width = self.positions[0], self.positions[-1] - self.positions[0]

        def height(value: float) -> float:
            return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

        points = [
            (
                round(LEFT + (RIGHT - LEFT) * (at - first) / (width or 1), 1),
                height(value),
                row[across.key],
                value,
            )
            for at, value, row in zip(self.positions, values, self.table.rows, strict=True)
        ]
        return render(
            "line.html",
            chart=self,
            points=points,
            dots=len(points) <= MAX_DOTS,
            labels=_spaced([(x, str(name)) for x, _, name, _ in points]),
            ticks=[(height(tick), self.written(tick)) for tick in ticks],
            level=self.level and (self.level[0], height(self.level[1])),
            box=(LEFT, RIGHT, BOTTOM),
        )


def _ticks(values: list[float]) -> list[float]:
    """A few round numbers that enclose the values."""
    low, high = min(values), max(values)
    rough = (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1) / 4
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    start = math.floor(low / step)
    return [step * number for number in range(start, max(math.ceil(high / step), start + 1) + 1)]


def _spaced(labels: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """The axis labels that fit without touching or leaving the picture."""
    kept, free = [], 0.0
    for x, text in labels:
        half = 3.4 * len(text)
        if x - half >= free and x + half <= RIGHT + 14:
            kept.append((x, text))
            free = x + half + 14
    return kept
