"""muster demo, and muster dev ..."""

from pathlib import Path
from typing import Annotated

import typer

top_level = typer.Typer()
app = typer.Typer(help="Run a local fleet in the background.")

Directory = Annotated[Path, typer.Option("--dir", metavar="DIR", help="Holds the fleet's files.")]


@top_level.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="End after the tour.")] = False,
) -> None:
    """Start a local fleet on real API servers, and take a tour of it."""
    from muster_cli.local.demo import demo
    from muster_cli.running import run

    run(demo(once=once), until_stopped=not once)


@app.command()
def up(
    directory: Directory,
    members: Annotated[int, typer.Option(min=0, max=64, help="How many member clusters.")] = 3,
    bare: Annotated[bool, typer.Option("--bare", help="Only the control planes.")] = False,
) -> None:
    """Start a local fleet. DIR/kubeconfig has the contexts hub, member-1, member-2, ..."""
    from muster_cli.local.dev import up
    from muster_cli.running import run

    run(up(directory, members=members, bare=bare))


@app.command()
def down(directory: Directory) -> None:
    """Stop the local fleet in DIR."""
    from muster_cli.local.dev import down
    from muster_cli.running import run

    run(down(directory))
