"""The `generate` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cocluster_spark.cli.shared import Config, Json, console, print_json
from cocluster_spark.config import load_settings
from cocluster_spark.progress import stage

commands = typer.Typer()


@commands.command("generate")
def generate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write logs/ and truth/.")],
    sessions: Annotated[int, typer.Option(help="Visits by people. Each makes about 13 lines.")] = 20_000,
    days: Annotated[int, typer.Option(help="Days of traffic, one log file each.")] = 14,
    pages: Annotated[int, typer.Option(help="Pages on the site.")] = 300,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    plain: Annotated[bool, typer.Option("--plain", help="Do not gzip the older logs.")] = False,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write a fictional site's access logs, and the truth about its audiences."""
    from cocluster_spark.synthetic.site import generate_site

    load_settings(config)  # No setting applies here, but a script may pass one file to every command.
    with stage("Generating the site"):
        site = generate_site(folder, sessions=sessions, days=days, seed=seed, pages=pages, compress=not plain)
    if as_json:
        print_json({key: getattr(site, key) for key in ("logs", "truth", "files", "lines", "counts", "goal")})
        return
    logs, out = shlex.quote(str(site.logs)), shlex.quote(str(folder / "tables"))
    console().print(
        f"Wrote {site.lines:,} lines to {site.logs}: "
        f"{sessions:,} visits to {pages:,} pages in {days:,} days.\n"
        f"Lines by kind: {', '.join(f'{kind} {lines:,}' for kind, lines in site.counts.items())}.\n"
        f"The audience of each page and visit is in {site.truth}.\n"
        f"Next: cocluster run {logs} --out {out}",
        soft_wrap=True,
    )
