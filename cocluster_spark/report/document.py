"""The report: its findings, tables and charts, and the one page that holds them."""

import base64
import hashlib
import os
import uuid
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from cocluster_spark.errors import InputError
from cocluster_spark.evaluation.diagnostics import VERDICTS
from cocluster_spark.report import details, overview
from cocluster_spark.report.charts import Chart
from cocluster_spark.report.data import RunData
from cocluster_spark.report.findings import findings
from cocluster_spark.report.funnel import funnel
from cocluster_spark.report.goals import goal_table
from cocluster_spark.report.markup import asset, for_notebook, render
from cocluster_spark.report.table import Row, Table
from cocluster_spark.report.trust import readings
from cocluster_spark.report.words import clipped, share_of

METHODS = {"cocs": "COCS", "recom": "ReCoM", "spectral": "spectral co-clustering"}


class Section(NamedTuple):
    """One co-cluster's part of the page. `errors`: its sessions that met one, their share and the site's."""

    row: Row
    parts: list[Table | Chart]
    errors: tuple[int, float, float] | None


class Report:
    """A run, explained. It and each of its parts show themselves in a notebook cell.

    findings: sentences. tables, charts: by name, without those that have no data.
    sql: for each co-cluster, the query that selects its sessions.
    goal_problems: why a goal is missing from the report.
    """

    def __init__(self, data: RunData, goals: Sequence[str] = ()) -> None:
        self._data = data
        self._readings = readings(data)
        heatmap, shares = overview.heatmap(data), details.shares(data)
        reached, self.goal_problems = goal_table(data, goals)
        lines = [reading.chart for reading in self._readings if reading.chart]
        tables = [
            funnel(data),
            overview.coclusters(data),
            reached,
            heatmap.table,
            overview.page_groups(data),
            overview.page_index(data),
            details.pages(data),
            *details.journeys(data),
            shares,
            overview.link_candidates(data),
            overview.ranked_pages(data, "hub"),
            overview.ranked_pages(data, "authority"),
            overview.changes(data),
            *(line.table for line in lines),
        ]
        self.tables: dict[str, Table] = {table.name: table for table in tables if table.rows}
        charts = [
            Chart(self.tables["funnel"]),
            heatmap if len(heatmap.table.rows) > 1 else None,
            *(Chart(self.tables["pages"].of(cocluster)) for cocluster in data.labels),
            *(details.trend(data, shares, cocluster) for cocluster in data.labels),
            *lines,
        ]
        self.charts: dict[str, Chart] = {chart.table.name: chart for chart in charts if chart}
        self.sql = {cocluster: details.selection(data, cocluster) for cocluster in data.labels}
        self._findings = findings(data, self.tables)
        self.findings = [finding.striptags() for finding in self._findings]

    @cached_property
    def html(self) -> str:
        """The whole page, which asks for nothing outside itself."""
        data, script = self._data, asset("report.js")
        index = [[clipped(row["page"]), *list(row.values())[1:]] for row in self.tables["page_index"].rows]
        return str(
            self._render(
                "report.html",
                sections=[self._section(row) for row in self.tables["coclusters"].rows[:-1]],
                readings=self._readings,
                search={
                    "labels": {key: clipped(label) for key, label in data.labels.items()},
                    "pages": index,
                },
                style=asset("report.css"),
                script=script,
                script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            )
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page whole or not at all, and return its absolute path."""
        if "://" in os.fspath(path):
            raise InputError(f"{path} is not a local file. Save the report here, and copy it there.")
        target = Path(path).expanduser().absolute()
        if target.exists() and (target.is_dir() or target.suffix.lower() not in (".html", ".htm")):
            raise InputError(f"{target} exists and is not an HTML file. Name a file such as report.html.")
        draft = target.with_name(f".report-{uuid.uuid4().hex}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(self.html, encoding="utf-8")
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write {target}: {error.strerror}. Name another file with --html."
            ) from None
        return target

    def summary(self) -> str:
        """The findings and the co-clusters, as HTML for a notebook cell."""
        return for_notebook(self._render("summary.html"))

    def _repr_html_(self) -> str:
        frame = Markup(
            '<iframe title="Co-cluster report" sandbox="allow-scripts allow-downloads" srcdoc="{}" '
            'style="width:100%;height:800px;border:1px solid #ccc"></iframe>'
        )
        return str(frame.format(self.html))

    def __str__(self) -> str:
        return "\n".join(self.findings)

    def __repr__(self) -> str:
        return f"<Report of run {self._data.record.run_id}: {', '.join(self.tables)}>"

    def _render(self, template: str, **values: object) -> Markup:
        record = self._data.record
        return render(
            template,
            report=self,
            data=self._data,
            record=record,
            method=METHODS[record.method],
            dates=_dates(record.data_start, record.data_end),
            verdict=VERDICTS[record.verdict],
            findings=self._findings,
            **values,
        )

    def _section(self, row: Row) -> Section:
        data, cocluster = self._data, row["cocluster"]
        names = "pages", "shares", "goals", "entries", "exits", "sources", "errors", "steps"
        parts: list[Table | Chart] = []
        for name in names:
            if chart := self.charts.get(f"{name}-{cocluster}"):
                parts.append(chart)
            elif name in self.tables and name != "shares" and (own := self.tables[name].of(cocluster)).rows:
                parts.append(own)
        met = data.counts("any_error")
        rates = (
            share_of(met[cocluster], data.sessions[cocluster]),
            share_of(sum(met.values()), sum(data.sessions.values())),
        )
        return Section(row, parts, (met[cocluster], *rates) if any(met.values()) else None)


def _dates(start: datetime | None, end: datetime | None) -> str | None:
    if start is None or end is None:
        return None
    return f"{start.day} {start:%b %Y %H:%M} to {end.day} {end:%b %Y %H:%M} UTC"
