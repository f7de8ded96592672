"""Options and output that all commands share."""

import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from cocluster_spark.config import Settings
from cocluster_spark.places import is_uri
from cocluster_spark.progress import log
from cocluster_spark.session import get_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SMALL_BYTES = 30 << 20  # as stored, so perhaps compressed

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


def start_spark(settings: Settings, verbose: bool, *inputs: str | os.PathLike[str]) -> "SparkSession":
    """`inputs` are the paths whose size decides how much work there is."""
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    chosen = {key: str(value) for key, value in settings.spark.items()}
    is_small, warm_up = are_small(map(str, inputs)), load_pipeline if inputs else None
    return get_session(chosen, verbose=verbose, is_small=is_small, warm_up=warm_up)


def load_pipeline() -> None:
    """Do what the first job of a process would otherwise wait for."""
    import cocluster_spark.pipeline.whole  # noqa: F401
    from cocluster_spark.logs.scanner import is_digit

    is_digit(0)  # numba sets itself up at the first call of any kernel


def are_small(names: Iterable[str]) -> bool:
    """A URI, a glob or a catalog's name counts as large, and a folder that is yet to be made as empty."""
    total = 0
    for name in names:
        path = Path(name)
        if is_uri(name) or (not os.path.lexists(path) and re.search(r"[.*?\[]", path.name)):
            return False
        for file in path.rglob("*") if os.path.isdir(path) else [path]:  # noqa: PTH112 (never raises)
            with suppress(OSError):
                total += file.stat().st_size
            if total > SMALL_BYTES:
                return False
    return True
