"""The `fit` command, and the options that `run` shares with it."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from cocluster_spark.cli.overview import print_run, run_as_json
from cocluster_spark.cli.report import Goals
from cocluster_spark.cli.shared import Config, Json, Out, Since, Until, Verbose, print_json, start_spark
from cocluster_spark.config import load_settings
from cocluster_spark.errors import InputError

commands = typer.Typer()

Method = Annotated[str | None, typer.Option(metavar="cocs|recom|spectral", help="[default: cocs]")]
K = Annotated[
    list[str] | None,
    typer.Option(
        "-k", metavar="N|auto|TYPE=N", help="Co-clusters to find; for recom, also by type. [default: auto]"
    ),
]
Seed = Annotated[int | None, typer.Option(help="Decides the samples. [default: 0]")]
Engine = Annotated[
    str | None, typer.Option(metavar="auto|local|spark", help="Where rounds run. [default: auto]")
]
Weight = Annotated[
    str | None, typer.Option(metavar="hits|binary|time", help="A page's weight. [default: hits]")
]
MinSessions = Annotated[int | None, typer.Option(help="Sessions that a page needs. [default: 5]")]
MinVisitors = Annotated[int | None, typer.Option(help="Visitors that a page needs. [default: 3]")]
MinPages = Annotated[int | None, typer.Option(help="Pages that a session needs. [default: 2]")]


@commands.command("fit")
def fit(
    out: Out,
    method: Method = None,
    k: K = None,
    seed: Seed = None,
    engine: Engine = None,
    since: Since = None,
    until: Until = None,
    relation: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE:TYPE=SOURCE", help="Fit this table of links instead of the logs."),
    ] = None,
    content: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=SOURCE", help="Texts, for recom.")
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=SOURCE", help="True classes, to score recom against.")
    ] = None,
    weight: Weight = None,
    variant: Annotated[
        str | None, typer.Option(metavar="mixture|plsa|paper", help="Of cocs. [default: mixture]")
    ] = None,
    mu: Annotated[float | None, typer.Option(help="The score that makes a member. [default: 0.5]")] = None,
    min_sessions: MinSessions = None,
    min_visitors: MinVisitors = None,
    min_pages: MinPages = None,
    start_from: Annotated[str | None, typer.Option(metavar="ID|latest", help="Start from this run.")] = None,
    min_stability: Annotated[float | None, typer.Option(help="Fail a run that is less stable.")] = None,
    goals: Goals = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Find co-clusters in the ingested logs, or in your own tables."""
    settings = load_settings(config)
    chosen = settings.fit.updated(
        method=method,
        seed=seed,
        engine=engine,
        since=since,
        until=until,
        weight=weight,
        cocs={"variant": variant},
        mu=mu,
        min_sessions=min_sessions,
        min_visitors=min_visitors,
        min_pages=min_pages,
        start_from=start_from,
        min_stability=min_stability,
        goals=goals or None,
        **k_settings(k),
    )
    sources = {
        "relations": _named(relation, "--relation session:page=FILE"),
        "content": _named(content, "--content page=FILE"),
        "labels": _named(labels, "--labels page=FILE"),
    }
    spark = start_spark(
        settings, verbose, *(sources["relations"].values() or [out]), *sources["content"].values()
    )
    from cocluster_spark.pipeline.fit import fit

    run = fit(spark, out, chosen, **sources)
    print_json(run_as_json(run)) if as_json else print_run(run)


def k_settings(values: Sequence[str] | None) -> dict[str, Any]:
    plain = [value for value in values or [] if "=" not in value]
    by_type = _named([value for value in values or [] if "=" in value], "-k page=20")
    return {"k": plain[-1] if plain else None, "k_by_type": by_type}


def _named(values: Sequence[str] | None, example: str) -> dict[str, str]:
    named: dict[str, str] = {}
    for value in values or []:
        name, _, rest = value.partition("=")
        if not name or not rest:
            raise InputError(f"{value!r} needs a name and a value, as in {example}.")
        if name in named:
            raise InputError(
                f"{name} is given twice. Give it once; a folder or glob reads several files as one."
            )
        named[name] = rest
    return named
