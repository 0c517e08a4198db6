"""`eval` and `evals …`"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from casework.cli.display import brief, cost, count, say, section, table
from casework.cli.invocation import Invocation, Place, exit_for
from casework.cli.runs import Model, Params, parsed_params
from casework.values import dumps

top = typer.Typer()
app = typer.Typer(help="List evaluations, show one again, or resume one.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="ID", help="An evaluation's id, or `last`.")]
Against = Annotated[str | None, typer.Option(metavar="ID", help="Compare with this evaluation, case by case.")]
Minimum = Annotated[
    float | None, typer.Option("--min", metavar="SHARE", help="Exit 1 if any column's accuracy is under this.")
]
Every = Annotated[bool, typer.Option("--all", help="List every wrong field.")]
CasesOf = Annotated[str | None, typer.Option(metavar="ID", help="Use this evaluation's input and labels again.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Only cases reviewed since this day, or as in 30d.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Try only N cases.")]
Shown = Mapping[str, Any]

MOST_LISTED = 20


@top.command("eval")
def evaluate(
    context: typer.Context,
    workflow: str,
    source: Annotated[Path | None, typer.Option("--input", help="A folder, a zip or a manifest.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with `id`, and `outcome` or STEP.PATH columns.")
    ] = None,
    param: Params = None,
    model: Model = None,
    against: Against = None,
    minimum: Minimum = None,
    cases_of: CasesOf = None,
    since: Since = None,
    limit: Limit = None,
    every: Every = False,
) -> None:
    """Score a dry run of a workflow against labels. With no --input and no --labels, use its reviewed cases."""
    from casework.service.evaluations import new_evaluation

    invocation = Invocation.of(context)
    invocation.require_project()
    paths = {"source": source and invocation.path(source), "labels": labels and invocation.path(labels)}
    options = {"params": parsed_params(param), "model": model, "against": against, "minimum": minimum}
    options |= {"since": since, "limit": limit, "cases_of": cases_of}

    async def start(place: Place) -> list[str]:
        return [await invocation.call(place, new_evaluation.start, workflow, **paths, **options)]

    carry(invocation, start, every)


@app.command("list")
def list_evaluations(
    context: typer.Context,
    workflow: Annotated[str, typer.Option(help="Only this workflow's.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="Only the latest N.")] = None,
) -> None:
    """List evaluations, newest first."""
    from casework.service.evaluations import results

    def show(found: Sequence[Shown]) -> None:
        rows = [[each[name] for name in ("id", "status", "workflow", "model", "started_at")] for each in found]
        table(["Id", "Status", "Workflow", "Model", "Started"], rows) if rows else say("There are no evaluations yet.")

    invocation = Invocation.of(context)
    invocation.show(invocation.use(results.list_evaluations, workflow, limit), show)


@app.command()
def show(
    context: typer.Context, evaluation: Name, against: Against = None, minimum: Minimum = None, every: Every = False
) -> None:
    """Score an evaluation as it now stands. No model is called."""
    from casework.service.evaluations import results

    invocation = Invocation.of(context)
    shown = invocation.use(results.show_evaluation, evaluation, against, minimum)
    invocation.show(shown, lambda value: _report(value, invocation.command, every))
    raise typer.Exit(1 if shown["shortfalls"] else 0)


@app.command()
def resume(context: typer.Context, evaluation: Name, every: Every = False) -> None:
    """Carry on an evaluation that was interrupted, or that stopped for a key or a cap."""
    from casework.service.evaluations import results
    from casework.service.runs import control
    from casework.views.evaluation import runs_of

    invocation = Invocation.of(context)

    async def go_on(place: Place) -> list[str]:
        runs = runs_of(await invocation.call(place, results.show_evaluation, evaluation))
        return [await invocation.call(place, control.resume, run) for run in runs]

    carry(invocation, go_on, every)


def carry(invocation: Invocation, start: Callable[[Place], Awaitable[list[str]]], every: bool) -> None:
    """Stay with the runs that `start` gives, and then show the first as an evaluation."""
    from casework.cli.progress import carry_on
    from casework.service.evaluations import results

    async def work() -> Shown:
        async with invocation.place(publish=True) as place:
            runs = await start(place)
            await carry_on(invocation, place, runs, resume_with="evals resume", counted=True)
            return await invocation.call(place, results.show_evaluation, runs[0])

    shown = invocation.wait(work())
    invocation.show(shown, lambda value: _report(value, invocation.command, every))
    if shown["shortfalls"]:
        raise typer.Exit(1)
    if not shown["finished"]:
        raise exit_for(shown["status"])
    if shown["drafts"] and shown["against"] and shown["against"]["pending"]:
        raise exit_for("paused")


def _report(shown: Shown, command: str, every: bool) -> None:
    status = "finished" if shown["finished"] else shown["status"]
    say("  ".join(filter(None, [shown["id"], shown["workflow"], shown["model"], status, cost(shown)])), "bold")
    if shown["error"]:
        say(shown["error"], "red")
    say()
    scores = [*shown["fields"].items(), ("all fields", shown["all_fields"])]
    headings = ["Column", "Right", "Accuracy", "95% interval", "Wrong, unsupported", "Right, unsupported"]
    table(headings, [_row(name, score) for name, score in scores])
    say()
    _cases(shown)
    say()
    most = None if every else MOST_LISTED
    for title, fields in ("Wrong", shown["wrong"]), ("Not scored, since they can be read two ways", shown["ambiguous"]):
        lines = list(dict.fromkeys(map(_line, fields)))
        more = [f"And {len(lines) - most:,} more: {command} evals show {shown['id']} --all"] if most else []
        section(title, [*lines[:most], *(more if lines[MOST_LISTED:] else ())])
    if against := shown["against"]:
        say(f"Against {'what is published, in ' if shown['drafts'] else ''}{against['id']}", "bold")
        comparison(against, most)
    if not shown["finished"] and shown["status"] in ("running", "paused"):
        why = f" It waits: {shown['waiting'].rstrip('.')}." if shown["waiting"] else ""
        say(f"It has not finished.{why} To go on: {command} evals resume {shown['id']}", "yellow")
    section("Under the minimum", shown["shortfalls"], "red")


def comparison(against: Shown, most: int | None = MOST_LISTED) -> None:
    say(f"  {against['summary']}")
    for way in "better", "worse":
        if names := against[way]:
            say(f"  {way.title()}: {', '.join(names[:most])}{', …' if names[:most] != names else ''}")
    say()


def unapproved(shown: Shown) -> None:
    for tool, calls in shown["unapproved"].items():
        refused = f"{count(calls, 'call')} of {tool} needed an approval, and an evaluation asks nobody"
        say(f"{refused}. These figures are of the workflow without that tool.", "yellow")


def _row(name: str, score: Shown) -> list[str]:
    right, wrong = score["right"], score["labelled"] - score["right"] - score["unanswered"]
    if not score["labelled"]:
        return [name, "0 of 0"]
    low, high = score["interval"]
    shares = [f"{score['accuracy']:.1%}", f"{low:.0%} to {high:.0%}"]
    unsupported = [f"{score['unsupported'][way]:,} of {whole:,}" for way, whole in (("wrong", wrong), ("right", right))]
    return [name, f"{right:,} of {score['labelled']:,}", *shares, *unsupported]


def _cases(shown: Shown) -> None:
    notes = {"pending": "not done", "failed": "failed", "unlabelled": "with no label"}
    said = [f"{shown[name]:,} {words}" for name, words in notes.items() if shown[name]]
    say(", ".join([count(shown["cases"], "case"), *said]) + ".")
    say(f"{shown['to_review']:,} would go to review.")
    say(f"{shown['escaped']:,} would escape, with a wrong value and no review.")
    if shown["retired"]:
        say(f"Not scored, since the workflow no longer gives them: {', '.join(shown['retired'])}.", "yellow")
    unapproved(shown)
    if shown["caught_by_sample"]:
        say(f"{shown['caught_by_sample']:,} with a wrong value would be reviewed only by the luck of the sample.")
    if shown["beyond_review"]:
        say(f"{shown['beyond_review']:,} would be reviewed with a wrong value that the reviewer cannot correct.")


def _line(field: Shown) -> str:
    if field["error"]:
        return f"{field['case']}: {brief(field['error'])}"
    notes = ", ".join(filter(None, [field["support"], field["to_review"] and "to review"]))
    values = f"{brief(dumps(field['value']))}, labelled {brief(dumps(field['label']))}"
    return f"{field['case']} {field['column']}: {values}" + (f" ({notes})" if notes else "")
