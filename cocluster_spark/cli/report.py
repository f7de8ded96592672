"""The `report` command."""

from typing import Annotated

import typer

from cocluster_spark.cli.shared import Config, Json, Out, RunId, Verbose, console, print_json, start_spark
from cocluster_spark.config import load_settings

commands = typer.Typer()

Html = Annotated[
    str | None, typer.Option(metavar="FILE", help="Where to write the report. [default: DEST/report.html]")
]
Goals = Annotated[
    list[str] | None,
    typer.Option("--goal", metavar="PAGE", help="Report how often each co-cluster reaches this page."),
]


@commands.command("report")
def report(
    out: Out,
    run_id: RunId = None,
    html: Html = None,
    goals: Goals = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Write a run's report, as one HTML file that works offline."""
    settings = load_settings(config)
    spark = start_spark(settings, verbose)
    from cocluster_spark.pipeline.report import write_report
    from cocluster_spark.pipeline.run import Run

    run = Run.load(spark, out, run_id)
    path = write_report(run, html, goals or settings.fit.goals or None)
    if as_json:
        print_json({"run_id": run.run_id, "report": path})
    else:
        console().print(f"The report of run {run.run_id} is {path}", soft_wrap=True)
