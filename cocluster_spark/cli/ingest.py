"""The `ingest` and `inspect` commands."""

import typer

commands = typer.Typer()
