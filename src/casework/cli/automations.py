"""`automations …`"""

import typer

app = typer.Typer()
