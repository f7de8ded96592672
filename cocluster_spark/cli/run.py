"""The commands that do everything: `run` and `demo`."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cocluster_spark.cli import fit, ingest
from cocluster_spark.cli.overview import print_run, run_as_json
from cocluster_spark.cli.report import Goals, Html
from cocluster_spark.cli.shared import Config, Json, Out, Since, Until, Verbose, print_json, start_spark
from cocluster_spark.config import Settings, load_settings
from cocluster_spark.progress import stage

commands = typer.Typer()


@commands.command("run")
def run(
    logs: ingest.Logs,
    out: Out,
    log_format: ingest.Format = None,
    rebuild: ingest.Rebuild = False,
    gap_minutes: ingest.Gap = None,
    visitor: ingest.Visitor = None,
    trusted_proxies: ingest.TrustedProxies = None,
    search_parameter: ingest.SearchParameter = None,
    max_rejected_share: ingest.MaxRejected = None,
    method: fit.Method = None,
    k: fit.K = None,
    seed: fit.Seed = None,
    engine: fit.Engine = None,
    weight: fit.Weight = None,
    min_sessions: fit.MinSessions = None,
    min_visitors: fit.MinVisitors = None,
    min_pages: fit.MinPages = None,
    since: Since = None,
    until: Until = None,
    goals: Goals = None,
    html: Html = None,
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Ingest access logs, find their co-clusters and write the report. --config takes every other setting."""
    settings = load_settings(config).updated(
        ingest={
            "format": log_format,
            "gap_minutes": gap_minutes,
            "visitor": visitor,
            "trusted_proxies": trusted_proxies or None,
            "search_parameter": search_parameter,
            "max_rejected_share": max_rejected_share,
        },
        fit={"method": method, "seed": seed, "engine": engine, "weight": weight, "goals": goals or None}
        | {"min_sessions": min_sessions, "min_visitors": min_visitors, "min_pages": min_pages}
        | {"since": since, "until": until, **fit.k_settings(k)},
    )
    _run(logs, out, settings, rebuild, html, as_json, verbose)


@commands.command("demo")
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="For its logs and tables.")] = Path(
        "cocluster-demo"
    ),
    config: Config = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Generate a fictional site's logs and run the whole pipeline on them."""
    from cocluster_spark.synthetic.site import generate_site

    settings = load_settings(config)
    with stage("Generating the site"):
        site = generate_site(folder)
    settings = settings.updated(fit={"goals": settings.fit.goals or site.goal})
    _run([str(site.logs)], folder / "tables", settings, False, None, as_json, verbose)


def _run(
    logs: Sequence[str],
    out: str | os.PathLike[str],
    settings: Settings,
    rebuild: bool,
    html: str | None,
    as_json: bool,
    verbose: bool,
) -> None:
    spark = start_spark(settings, verbose, *logs, out)
    from cocluster_spark.pipeline.whole import ingest_fit_report

    on_load = None if as_json else ingest.print_load
    load, run, report = ingest_fit_report(
        spark, logs, out, settings, rebuild=rebuild, html=html, on_load=on_load
    )
    if as_json:
        print_json({**run_as_json(run), "load": asdict(load), "report": report})
    else:
        print_run(run)
        print(f"Report: {report}")
