"""The commands that use a finished run: `assign` and `name`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cocluster_spark.cli.overview import print_run, run_as_json
from cocluster_spark.cli.shared import (
    Config,
    Json,
    Out,
    RunId,
    Since,
    Until,
    Verbose,
    console,
    print_json,
    start_spark,
)
from cocluster_spark.config import load_settings
from cocluster_spark.config.base import Window

commands = typer.Typer()


@commands.command("assign")
def assign(
    out: Out,
    run_id: RunId = None,
    since: Since = None,
    until: Until = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Place every ingested session in a run's co-clusters, in the `assignments` table."""
    window = Window().updated(since=since, until=until)
    spark = start_spark(load_settings(config), verbose, out)
    from cocluster_spark.pipeline.assign import assign
    from cocluster_spark.pipeline.run import Run

    done = assign(Run.load(spark, out, run_id, to_build_on=True), window)
    if as_json:
        print_json(asdict(done))
    elif done.days:
        outcomes = ", ".join(
            f"{count:,} {why.replace('_', ' ')}" for why, count in sorted(done.sessions.items())
        )
        days = (
            f"{len(done.days):,} days from {done.days[0]} to {done.days[-1]}"
            if done.days[1:]
            else done.days[0]
        )
        console().print(f"Sessions of {days}, by run {done.run_id}: {outcomes or 'none'}.", soft_wrap=True)
    else:
        console().print(f"The assignments are up to date with run {done.run_id}.")


@commands.command("name")
def name(
    cocluster: Annotated[int, typer.Argument(metavar="ID", help="The co-cluster's id.")],
    name: Annotated[
        str, typer.Argument(metavar="NAME", help='Your name for it; "" brings its own label back.')
    ],
    out: Out,
    run_id: RunId = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Name a co-cluster. Later runs keep the name while its content persists."""
    spark = start_spark(load_settings(config), verbose)
    from cocluster_spark.pipeline.run import Run

    run = Run.load(spark, out, run_id)
    run.name(cocluster, name)
    print_json(run_as_json(run)) if as_json else print_run(run)
