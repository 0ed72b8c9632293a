"""muster check"""

import typer

app = typer.Typer()
