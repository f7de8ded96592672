"""The command line. Commands import the pipeline as they run, so --help loads neither Spark nor numba."""

import logging
import sys

import typer

from cocluster_spark.cli import assign, fit, generate, ingest, report, run, upkeep
from cocluster_spark.cli.failures import explain
from cocluster_spark.errors import CoclusterError
from cocluster_spark.progress import log

app = typer.Typer(
    help="Find which groups of visitors use which parts of a site.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(run.commands)
app.add_typer(ingest.commands)
app.add_typer(fit.commands)
app.add_typer(assign.commands)
app.add_typer(report.commands)
app.add_typer(upkeep.commands)
app.add_typer(generate.commands)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Success returns, because Databricks counts any `sys.exit` as a failure."""
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="cocluster")
    except Exception as error:
        known = error if isinstance(error, CoclusterError) else explain(error)
        if known is None:
            raise
        if known is not error:
            log.debug("The whole trace:", exc_info=True)
        print(f"Error: {known}", file=sys.stderr)
        sys.exit(known.exit_code)
    except SystemExit as leaving:
        if leaving.code:
            raise
    finally:
        log.removeHandler(handler)
