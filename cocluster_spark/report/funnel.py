"""From what was read to what was fitted, with every line and session accounted for."""

from collections import Counter

from cocluster_spark.report.data import RunData
from cocluster_spark.report.table import Column, Row, Table
from cocluster_spark.report.words import share_of

KINDS = {
    "bot": "Requests by bots",
    "asset": "Images, styles, scripts and downloads",
    "api": "API calls",
    "feed": "Feeds",
    "error": "Errors",
    "redirect": "Redirects",
    "other": "Other requests",
}


def reasons(data: RunData) -> dict[str, str]:
    """Why a session, or a row of a relation, is in no co-cluster."""
    least, rows, pages = data.record.settings["min_pages"], data.rows_noun.capitalize(), data.pages_noun
    short = f"of one {data.record.column_type}" if least == 2 else f"of fewer than {least} {pages}"
    return {
        "automated": "Sessions that behave like bots",
        "too_few_pages": f"{rows} {short}",
        "only_rare_pages": f"{rows} with too few common {pages}",
        "isolated": f"{rows} with no link or text",
        "visitor_left_out": "Sessions of visitors with too little to go on",
        "unplaced": f"{rows} that no co-cluster fits",
    }


def unassigned(data: RunData) -> dict[str, int]:
    """People's rows that are in no co-cluster, by reason."""
    counts = {**data.record.left_out, "unplaced": data.record.rows - data.total}
    known = reasons(data)
    return {known[why]: count for why, count in counts.items() if count and why != "automated"}


def funnel(data: RunData) -> Table:
    return _of_logs(data) if data.has_logs else _of_relation(data)


def _of_logs(data: RunData) -> Table:
    lines, kinds = ({row["item"]: row["count"] for row in data.aspect(name)} for name in ("line", "request"))
    sessions: Counter[str] = Counter()
    views: Counter[str] = Counter()
    for row in data.aspect("outcome"):
        sessions[row["item"]] += row["count"]
        views[row["item"]] += int(row["views"])
    others = {step: kinds.get(kind, 0) for kind, step in KINDS.items()}
    dropped = {
        "Headers and blank lines": lines["skipped"],
        "Unreadable lines": lines["rejected"],
        "Outside these dates": lines["requests"] - sum(others.values()) - views.total(),
        **others,
    }
    steps = [
        ("Log lines", True, lines["read"], None),
        *((step, False, count, None) for step, count in dropped.items() if count),
        ("Page views", True, views.total(), sessions.total()),
        *((step, False, views[why], sessions[why]) for why, step in reasons(data).items() if sessions[why]),
        ("In a co-cluster", True, views["fitted"], sessions["fitted"]),
    ]
    return _table(steps, ["lines", "sessions"])


def _of_relation(data: RunData) -> Table:
    left_out, noun = unassigned(data), data.rows_noun
    steps = [
        (f"All {noun}", True, data.total + sum(left_out.values())),
        *((step, False, count) for step, count in left_out.items()),
        ("In a co-cluster", True, data.total),
    ]
    return _table(steps, ["rows"], noun)


def _table(steps: list, units: list[str], noun: str | None = None) -> Table:
    rows: list[Row] = [
        {
            "step": step,
            "is_total": is_total,
            **dict(zip(units, counts, strict=True)),
            "share": share_of(counts[0], steps[0][2]),
        }
        for step, is_total, *counts in steps
    ]
    first, *others = (Column(unit, (noun or unit).capitalize(), "count") for unit in units)
    columns = [Column("step", "Step"), first, *others, Column("share", f"Share of {noun or units[0]}", "bar")]
    note = "Each bold row is the bold row before it, less the rows between them."
    return Table("funnel", "What was counted", columns, rows, note, footer=len(rows))
