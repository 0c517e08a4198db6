"""People, keys and secrets"""

import typer

app = typer.Typer()
