"""`bundle …`"""

import typer

app = typer.Typer()
