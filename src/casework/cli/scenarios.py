"""`test` and `scenarios save`"""

import typer

app = typer.Typer()
