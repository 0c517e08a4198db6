"""`audit …`"""

from typing import Annotated

import typer

from casework.cli.invocation import Invocation
from casework.cli.runs import Run

app = typer.Typer(help="Verify, export and purge what is on record.", no_args_is_help=True)
keys = typer.Typer(help="Make and rotate the deployment's key.", no_args_is_help=True)

Case = Annotated[str | None, typer.Option(help="One case of the run.")]


@app.command()
def reveal(context: typer.Context, run: Run, case: Case = None) -> None:
    """Show withheld drafts and the checks' reasons. The look is itself recorded."""
    from casework.cli import reports
    from casework.service import cases

    invocation = Invocation.of(context)
    invocation.show(invocation.use(cases.reveal, run, case), lambda shown: reports.timeline(shown["timeline"]))
