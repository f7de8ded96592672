"""Each co-cluster against the whole site. A table here covers all co-clusters, and `Table.of` picks one."""

from collections import Counter, defaultdict
from datetime import datetime
from http import HTTPStatus

from cocluster_spark.report.charts import Line
from cocluster_spark.report.data import RunData
from cocluster_spark.report.overview import COCLUSTER
from cocluster_spark.report.table import Column, Row, Table
from cocluster_spark.report.words import share_of

SHOWN_PAGES, SHOWN_ITEMS = 12, 6
NO_SOURCE = "(direct or unknown)"
STATUSES = {str(status.value): f"{status.value} {status.phrase}" for status in HTTPStatus}
PERIOD_FORMATS = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "week": "%Y-%m-%d"}
# In a period with fewer sessions a share is mostly noise.
MIN_PERIOD_SESSIONS = 20
AGAINST_SITE = Column("share", "Share vs overall", "bar", against="site_share")


def pages(data: RunData) -> Table:
    rows = [
        {
            **data.named(row["cocluster"]),
            "page": row["page"],
            "is_core": row["is_core"],
            "rows": row["sessions"],
            "share": share_of(row["sessions"], data.sizes[row["cocluster"]]),
            "site_share": share_of(row["site_sessions"], data.total),
            "lift": row["lift"],
        }
        for row in data.in_order([row for row in data.cocluster_pages if row["rank"] <= SHOWN_PAGES])
    ]
    columns = [
        COCLUSTER,
        Column("page", data.record.column_type.capitalize(), "page"),
        Column("rows", data.rows_noun.capitalize(), "count"),
        AGAINST_SITE,
        Column("lift", "Ratio", "ratio"),
    ]
    return Table("pages", f"{data.pages_noun.capitalize()} that set it apart", columns, rows)


def journeys(data: RunData) -> list[Table]:
    """What only logs can tell."""
    sources = data.aspect("source")
    if sources:
        sources = sources + [row | {"item": NO_SOURCE} for row in data.aspect("no_source")]
    errors = [row | {"detail": STATUSES.get(row["detail"], row["detail"])} for row in data.aspect("error")]
    page, step = (
        Column("page", "Page", "page"),
        (Column("page", "From", "page"), Column("next_page", "To", "page")),
    )
    return [
        _counted(data, "entries", "Where they enter", data.aspect("entry"), page),
        _counted(data, "exits", "Where they leave", data.aspect("exit"), page),
        _counted(data, "steps", "Commonest steps", data.aspect("step"), *step),
        _counted(data, "sources", "Where they come from", sources, Column("source", "Referrer", "page")),
        _counted(data, "errors", "Errors they meet", errors, page, Column("status", "Status")),
    ]


def _counted(data: RunData, name: str, title: str, found: list[Row], *named: Column) -> Table:
    grouped: dict[int, list[Row]] = defaultdict(list)
    for row in found:
        grouped[row["cocluster"]].append(row)
    total = sum(data.sessions.values())
    rows = [
        {
            **data.named(cocluster),
            **dict(zip((column.key for column in named), (row["item"], row["detail"]), strict=False)),
            "sessions": row["count"],
            "share": row["count"] / sessions,
            "site_share": row["site_count"] / total,
        }
        for cocluster, sessions in data.sessions.items()
        for row in sorted(grouped[cocluster], key=lambda row: -row["count"])[:SHOWN_ITEMS]
    ]
    return Table(
        name, title, [COCLUSTER, *named, Column("sessions", "Sessions", "count"), AGAINST_SITE], rows
    )


def shares(data: RunData) -> Table:
    """Each co-cluster's share of the sessions of each hour, day or week."""
    found = data.aspect("period")
    unit = found[0]["detail"] if found else "day"
    counts = Counter({(row["cocluster"], row["item"]): row["count"] for row in found})
    totals = sorted({row["item"]: row["site_count"] for row in found}.items())
    written = {start: f"{datetime.fromisoformat(start):{PERIOD_FORMATS[unit]}}" for start, _ in totals}
    rows = [
        {
            **data.named(cocluster),
            "period": written[start],
            "share": counts[cocluster, start] / total,
            "sessions": counts[cocluster, start],
            "site_sessions": total,
        }
        for cocluster in data.labels
        for start, total in totals
    ]
    columns = [
        COCLUSTER,
        Column("period", f"{unit.capitalize()} (UTC)"),
        Column("share", "Share", "percent"),
        Column("sessions", "Sessions", "count"),
    ]
    return Table("shares", f"Share of sessions by {unit}", columns, rows)


def trend(data: RunData, all_shares: Table, cocluster: int) -> Line | None:
    table = all_shares.of(cocluster)
    table.rows[:] = [row for row in table.rows if row["site_sessions"] >= MIN_PERIOD_SESSIONS]
    if len(table.rows) < 2:
        return None
    positions = [(datetime.fromisoformat(row["period"]) - datetime.min).total_seconds() for row in table.rows]
    overall = data.sessions[cocluster] / sum(data.sessions.values())
    return Line(table, positions, lambda share: f"{100 * share:.3g}%", True, ("whole period", overall))


def selection(data: RunData, cocluster: int) -> str:
    """Spark SQL for a co-cluster's sessions or, without logs, for its ids. It holds no text from the data."""
    record, names = data.record, data.sql_names
    chosen = (
        f"WHERE m.run_id = '{record.run_id}' AND m.object_type = '{record.row_type}'\n"
        f"  AND m.cluster = {cocluster} AND m.is_best"
    )
    if record.data_start is None or record.data_end is None:
        return f"SELECT m.object_id, m.score\nFROM {names['memberships']} AS m\n{chosen}"
    if record.row_type != "session":
        chosen += f" AND NOT s.is_automated\n  AND s.start >= TIMESTAMP'{record.data_start.isoformat()}'"
        chosen += f"\n  AND s.start <= TIMESTAMP'{record.data_end.isoformat()}'"
        if until := record.settings["until"]:
            chosen += f"\n  AND s.start < TIMESTAMP'{until}'"
    return (
        f"SELECT s.*, m.score\nFROM {names['sessions']} AS s\n"
        f"JOIN {names['memberships']} AS m ON m.object_id = s.{record.row_type}_id\n{chosen}"
    )
