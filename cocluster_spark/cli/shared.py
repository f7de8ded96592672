"""Options and output that all commands share."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from cocluster_spark.config import Settings
from cocluster_spark.progress import log
from cocluster_spark.session import get_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Out = Annotated[str, typer.Option("--out", metavar="DEST", help="A folder, a URI or a catalog.schema.")]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="TOML settings. Flags override it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Spark's log and the time of each stage.")]
RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="[default: the run with the newest data]")
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this date or time on (UTC).")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but not including, this one.")]


def console() -> Console:
    """Standard output. Users' text is printed as it is, never read as markup."""
    out = Console(markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = 140
    return out


def print_json(result: Any) -> None:
    print(json.dumps(result, default=str, indent=2))


def start_spark(settings: Settings, verbose: bool) -> "SparkSession":
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    return get_session({key: str(value) for key, value in settings.spark.items()}, verbose=verbose)
