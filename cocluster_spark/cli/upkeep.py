"""The commands that look after DEST: `runs` and `prune`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from cocluster_spark.cli.shared import Config, Json, Out, Verbose, console, print_json, start_spark
from cocluster_spark.config import load_settings

commands = typer.Typer()


@commands.command("runs")
def runs(out: Out, config: Config = None, as_json: Json = False, verbose: Verbose = False) -> None:
    """List the finished runs, from the oldest data to the newest."""
    spark = start_spark(load_settings(config), verbose)
    from cocluster_spark.store.delta import Store
    from cocluster_spark.store.runs import list_runs

    store = Store(spark, out)
    records = list_runs(store)
    if as_json:
        print_json([asdict(record) for record in records])
    elif not records:
        print(f"{store.location} holds no finished run.")
    else:
        table = Table("Run", "Method", "K", "Fitted", "Data", "Verdict", box=box.SIMPLE_HEAD, pad_edge=False)
        table.columns[0].no_wrap = True
        for run in records:
            data = f"{run.data_start:%F} to {run.data_end:%F}" if run.data_start else ", ".join(run.sources)
            verdict = f"failed: {run.failed_gate}" if run.failed_gate else run.verdict.replace("_", " ")
            table.add_row(run.run_id, run.method, str(run.k), f"{run.rows:,}", data, verdict)
        console().print(table)


@commands.command("prune")
def prune(
    out: Out,
    keep_runs: Annotated[
        int | None, typer.Option(help="Keep this many runs of each method, and all in use.")
    ] = None,
    keep_days: Annotated[
        int | None, typer.Option(help="Remove visitors' rows older than this, for good.")
    ] = None,
    visitor: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Remove this visitor's rows, for good. Repeatable.")
    ] = None,
    grace_hours: Annotated[
        int | None, typer.Option(help="Leave younger files and unfinished runs alone. [default: 24]")
    ] = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Remove the leftovers of failed runs, and what else you name; then compact and vacuum."""
    settings = load_settings(config)
    chosen = settings.prune.updated(
        keep_runs=keep_runs, keep_days=keep_days, visitors=visitor or None, grace_hours=grace_hours
    )
    spark = start_spark(settings, verbose, out)
    from cocluster_spark.pipeline.prune import prune

    pruned = prune(spark, out, chosen)
    if as_json:
        print_json(asdict(pruned))
        return
    rows = ", ".join(f"{count:,} from {table}" for table, count in pruned.rows.items())
    print(f"Runs removed: {', '.join(pruned.runs) or 'none'}")
    print(f"Unfinished runs removed: {', '.join(pruned.unfinished_runs) or 'none'}")
    print(f"Visitors' rows removed: {rows or 'none'}")
    if chosen.grace_hours and (rows or pruned.runs):
        print(
            f"Their files stay on disk for running jobs. A prune in {chosen.grace_hours} hours deletes them."
        )
