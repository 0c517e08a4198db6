"""`push`, `pull`, `drafts …` and `releases …`"""

import typer

app = typer.Typer()
