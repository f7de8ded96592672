"""A run as the command line prints it."""

import re
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from cocluster_spark.cli.shared import console
from cocluster_spark.report.words import plural

if TYPE_CHECKING:
    from cocluster_spark.pipeline.run import Run

SHOWN_PAGES = 3
PAGES_WIDTH = 52


def run_as_json(run: "Run") -> dict[str, Any]:
    return {**asdict(run.record), "metrics": run.scores(), "coclusters": run.overview()}


def print_run(run: "Run") -> None:
    from cocluster_spark.evaluation.diagnostics import VERDICTS

    record, scores, out = run.record, run.scores(), console()
    rows, columns = plural(record.row_type), plural(record.column_type)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Id", justify="right")
    table.add_column("Co-cluster", overflow="fold")
    for heading in (rows.capitalize(), "Share", "Stability"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=len(heading))
    if wide := out.width >= 110:
        table.add_column(f"Top {columns}", overflow="fold")
    for row in run.overview():
        stability = "-" if row["stability"] is None else f"{row['stability']:.2f}"
        cells = [
            str(row["cocluster"]),
            row["label"],
            f"{row['sessions']:,}",
            f"{row['share']:.1%}",
            stability,
        ]
        table.add_row(*map(printable, cells + [_first(row["top_pages"])] * wide))
    out.print(table)

    left_out = ", ".join(
        f"{count:,} {why.replace('_', ' ')}" for why, count in record.left_out.items() if count
    )
    lines = [
        f"Fitted {record.rows:,} {rows} on {record.columns:,} {columns}. Left out: {left_out or 'none'}."
    ]
    if "stability" in scores:
        lines.append(
            f"Stability {scores['stability']:.2f}. Hit@10 {scores['hit_at_10']:.0%}, "
            f"against {scores['hit_at_10_popularity']:.0%} by popularity alone."
        )
    lines.append(VERDICTS[record.verdict])
    if not record.converged:
        lines.append("The fit stopped at its round limit before it settled.")
    lines.append(f"Run {record.run_id} ({record.method}, K = {record.k}) is in {run.store.location}")
    out.print("\n".join(lines), soft_wrap=True)


def _first(pages: list[str]) -> str:
    """As many as fit on a line, and at least one."""
    lists = (", ".join(pages[:count]) for count in range(SHOWN_PAGES, 1, -1))
    return next((text for text in lists if len(text) <= PAGES_WIDTH), "".join(pages[:1]))


def printable(text: str) -> str:
    """Without the control characters by which a URL could drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text)
