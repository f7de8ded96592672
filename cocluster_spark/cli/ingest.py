"""The `ingest` and `inspect` commands."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cocluster_spark.cli.shared import Config, Json, Out, Since, Until, Verbose, print_json, start_spark
from cocluster_spark.config import load_settings

if TYPE_CHECKING:
    from cocluster_spark.pipeline.ingest import LoadSummary
    from cocluster_spark.pipeline.inspect import Inspection

commands = typer.Typer()

Logs = Annotated[list[str], typer.Argument(metavar="LOGS...", help="Files, folders, globs or URIs.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="A format's name, or the server's own format string. Default: detect.",
    ),
]
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Replace the log tables with what LOGS hold.")]
Gap = Annotated[
    float | None, typer.Option("--gap-minutes", help="Idle time that ends a session. Default: 30.")
]
Visitor = Annotated[
    str | None,
    typer.Option("--visitor", metavar="WHO", help="address+agent (default), address, user or cookie:NAME."),
]
TrustedProxies = Annotated[
    list[str] | None,
    typer.Option("--trusted-proxy", metavar="RANGE", help="A proxy's address or range. Repeatable."),
]
SearchParameter = Annotated[
    str | None,
    typer.Option("--search-parameter", metavar="NAME", help="Keep the site searches in this parameter."),
]
Timezone = Annotated[
    str | None, typer.Option("--timezone", metavar="ZONE", help="Of times that have no offset. Default: UTC.")
]
MaxRejected = Annotated[
    float | None,
    typer.Option("--max-rejected-share", help="Load nothing, and exit with 3, above this share."),
]
EventColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A column of an event table.")]
TimeFormat = Annotated[
    str | None, typer.Option(metavar="PATTERN", help="Of an event table, such as '%d/%m/%Y %H:%M'.")
]
KeepIds = Annotated[bool, typer.Option("--keep-visitor-ids", help="Do not hash an event table's visitors.")]


@commands.command()
def ingest(
    logs: Logs,
    out: Out,
    log_format: Format = None,
    rebuild: Rebuild = False,
    gap_minutes: Gap = None,
    visitor: Visitor = None,
    trusted_proxies: TrustedProxies = None,
    search_parameter: SearchParameter = None,
    timezone: Timezone = None,
    max_rejected_share: MaxRejected = None,
    time_column: EventColumn = None,
    visitor_column: EventColumn = None,
    url_column: EventColumn = None,
    session_column: EventColumn = None,
    time_format: TimeFormat = None,
    keep_visitor_ids: KeepIds = False,
    since: Since = None,
    until: Until = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Load access logs or an event table into requests and sessions. Each line is loaded once."""
    settings = load_settings(config)
    columns = {"time": time_column, "visitor": visitor_column, "url": url_column, "session": session_column}
    chosen = settings.ingest.updated(
        format=log_format,
        gap_minutes=gap_minutes,
        visitor=visitor,
        trusted_proxies=trusted_proxies or None,
        search_parameter=search_parameter,
        timezone=timezone,
        max_rejected_share=max_rejected_share,
        events={**columns, "time_format": time_format, "keep_visitor_ids": keep_visitor_ids or None},
        since=since,
        until=until,
    )
    spark = start_spark(settings, verbose, *logs, out)
    from cocluster_spark.pipeline import ingest as pipeline

    summary = pipeline.ingest(spark, logs, out, chosen, rebuild=rebuild)
    print_json(asdict(summary)) if as_json else print_load(summary)


@commands.command()
def inspect(
    logs: Logs,
    log_format: Format = None,
    visitor: Visitor = None,
    trusted_proxies: TrustedProxies = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Show what ingest would make of a sample of the logs, and settings to paste. Nothing is stored."""
    settings = load_settings(config)
    chosen = settings.ingest.updated(
        format=log_format, visitor=visitor, trusted_proxies=trusted_proxies or None
    )
    from cocluster_spark.logs.files import is_remote
    from cocluster_spark.pipeline import inspect as pipeline

    found = pipeline.inspect(
        start_spark(settings, verbose) if any(map(is_remote, logs)) else None, logs, chosen
    )
    print_json(asdict(found)) if as_json else _print_inspection(found)


def print_load(summary: "LoadSummary") -> None:
    lines = summary.lines
    if summary.files_read:
        print(
            f"Read {lines.read:,} lines from {_files(summary.files_read)} into {summary.dest}: {lines.requests:,} "
            f"requests, {lines.rejected:,} rejected, {lines.skipped:,} headers or blank."
        )
    else:
        print(f"Nothing new for {summary.dest}.")
    automated = f", of which automated: {_counted(summary.automated)}" if summary.automated else ""
    _print_facts(
        {
            "Already loaded": summary.files_unchanged and _files(summary.files_unchanged),
            "Files by format": _counted(summary.formats),
            "Requests": _counted(summary.kinds),
            "Rejected": _counted(summary.rejects),
            "Sessions": summary.sessions and f"{summary.sessions:,}{automated}",
            "Site's hosts": ", ".join(summary.site_hosts),
            "Content parameters": ", ".join(summary.content_parameters),
        }
    )
    _print_cautions(summary)


def _print_inspection(found: "Inspection") -> None:
    print(f"A sample of {found.lines:,} lines from {_files(len(found.formats))}, of {found.files:,} found.")
    _print_facts(
        {
            "Files by format": _counted(Counter(found.formats.values())),
            "Requests": _counted(found.kinds),
            "Rejected": "\n    ".join([_counted(found.rejects), *found.first_rejects]),
        }
    )
    _print_cautions(found)
    for title, counts in (
        ("browser", found.top_agents),
        ("page, if several visitors saw it", found.top_pages),
    ):
        if counts:
            print(f"\nPage views by {title}")
            print("\n".join(f"  {count:>9,}  {name}" for name, count in counts.items()))
    print("\nWhat a first load would learn. To change it, paste this into a file for --config:\n\n[ingest]")
    for name in ("site_hosts", "content_parameters"):
        print(f"{name} = {json.dumps(getattr(found, name), ensure_ascii=False)}")


def _print_facts(facts: Mapping[str, object]) -> None:
    for name, text in facts.items():
        if text:
            print(f"  {name + ':':<20}{text}")


def _print_cautions(result: "LoadSummary | Inspection") -> None:
    for name, why in result.files_left_out.items():
        print(f"Not loaded: {name} ({why})")
    for warning in result.warnings:
        print(f"Warning: {warning}")


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"
