"""`cases …`"""

import sys
from collections.abc import Callable
from inspect import Signature
from pathlib import Path
from typing import Annotated, Unpack

import typer

from casework.api.keywords import parameters_of
from casework.cli import reports
from casework.cli.display import count, say
from casework.cli.invocation import Invocation, Place, exit_for
from casework.cli.runs import Run, carry
from casework.views.case_filter import CaseFilter

LISTED = 50
MOST = 2**31 - 1

app = typer.Typer(
    help="Find or export cases, look at one, add a note, change its files, or cancel it.", no_args_is_help=True
)

FILTERS = {
    "workflow": typer.Option(metavar="W", help="Only this workflow's.", show_default=False),
    "search": typer.Option(metavar="TEXT", help="Words of an id, title or key, or their starts.", show_default=False),
    "overdue": typer.Option("--overdue", help="Only those past their due time, oldest first."),
    "outcome": typer.Option(metavar="TEXT", help="Only with this outcome.", show_default=False),
    "status": typer.Option(metavar="S", help="Only with this status.", show_default=False),
    "since": typer.Option(
        metavar="DATE", help="Only cases received from this day or time, or 30d ago.", show_default=False
    ),
    "until": typer.Option(metavar="DATE", help="Only cases received up to this day or time.", show_default=False),
}
"""The option for each part of a `CaseFilter`."""


def _filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each filter that it takes."""
    parameters = [
        each.replace(annotation=Annotated[each.annotation, FILTERS[each.name]]) if each.name in FILTERS else each
        for each in parameters_of(command)
    ]
    vars(command)["__signature__"] = Signature(parameters)
    return command


@app.command("list")
@_filtered
def list_cases(
    context: typer.Context,
    *,
    limit: Annotated[
        int | None, typer.Option(min=1, max=MOST, help=f"At most N: by default {LISTED}, or with --json all.")
    ] = None,
    offset: Annotated[int, typer.Option(min=0, max=MOST, help="Pass over the first N.")] = 0,
    **wanted: Unpack[CaseFilter],
) -> None:
    """List the cases of all runs, the latest first."""
    from casework.service.cases.search import find_cases

    invocation = Invocation.of(context)
    is_cut = limit is None and not invocation.json
    found = invocation.use(find_cases, limit=LISTED + 1 if is_cut else limit, offset=offset, **wanted)
    invocation.show(found[:LISTED] if is_cut else found, reports.cases)
    if is_cut and len(found) > LISTED:
        say(f"There are more. See them with --offset {offset + LISTED}, or with --limit.", "dim")


@app.command()
@_filtered
def export(
    context: typer.Context,
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .xlsx or .jsonl file.")],
    **wanted: Unpack[CaseFilter],
) -> None:
    """Write a row for each case that `cases list` finds, whatever its run."""
    from casework.service.reports.case_export import export_cases

    invocation = Invocation.of(context)
    written = invocation.use(export_cases, invocation.started_in / to, **wanted)
    invocation.tell(written, f"Wrote {count(written['cases'], 'case')} to {to}.")


@app.command()
def show(context: typer.Context, run: Run, case: str) -> None:
    """Show what was observed, asserted, decided and sent in a case."""
    from casework.service.cases.show import show_case

    invocation = Invocation.of(context)
    invocation.show(invocation.use(show_case, run, case), reports.case)


@app.command()
def add(
    context: typer.Context, run: Run, case: str, files: Annotated[list[Path], typer.Argument(metavar="FILE...")]
) -> None:
    """Add files to a case, and review that case again."""
    from casework.service.cases.files import add_files

    invocation = Invocation.of(context)
    paths = [invocation.path(file) for file in files]

    async def start(place: Place) -> str:
        found, added = await invocation.call(place, add_files, run, case, paths)
        if not added:
            print("The case already holds these files, so nothing changed.", file=sys.stderr)
        return found

    raise exit_for(carry(invocation, start))


@app.command()
def remove(
    context: typer.Context,
    run: Run,
    case: str,
    file: Annotated[str, typer.Argument(help="Its name in the case, with or without `input/`.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it does not belong here.")],
) -> None:
    """Set a misfiled document aside, and review that case again. The file stays on record."""
    from casework.service.cases.files import remove_file

    invocation = Invocation.of(context)

    async def start(place: Place) -> str:
        found, _ = await invocation.call(place, remove_file, run, case, file, reason)
        return found

    raise exit_for(carry(invocation, start))


@app.command()
def note(context: typer.Context, run: Run, case: str, text: str) -> None:
    """Put a note on a case. Nothing runs again."""
    from casework.service.cases.notes import add_note

    invocation = Invocation.of(context)
    invocation.tell(invocation.use(add_note, run, case, text), f"Noted on case {case}.")


@app.command()
def cancel(
    context: typer.Context,
    run: Run,
    case: str,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it is closed without a result.")],
) -> None:
    """Close a case that waits or has failed, for good. The rest of its run goes on."""
    from casework.service.cases.cancel import cancel_case

    invocation = Invocation.of(context)
    carry(invocation, lambda place: invocation.call(place, cancel_case, run, case, reason), even_if_invalid=True)
