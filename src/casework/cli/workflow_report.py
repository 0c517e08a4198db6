"""`report`"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import typer

from casework.cli.cases import FILTERS
from casework.cli.display import count, say, table
from casework.cli.invocation import Invocation
from casework.values import MAX_PAGE
from casework.views import report_words as words

app = typer.Typer()

Shown = Mapping[str, Any]

MOST_FIELDS = 10


@app.command()
def report(
    context: typer.Context,
    workflow: str,
    since: Annotated[str, FILTERS["since"]] = "",
    until: Annotated[str, FILTERS["until"]] = "",
    by: Annotated[str, typer.Option(metavar="KEY", help="Also by each value of this key.", show_default=False)] = "",
    period: Annotated[
        Literal["day", "week", "month"] | None, typer.Option(help="By default, what suits the span of the cases.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, max=MAX_PAGE, help="With --by, how many values to name.")] = 50,
) -> None:
    """Show a workflow's volume, outcomes, turnaround, corrections and cost."""
    from casework.service.reports import workflow_report

    invocation = Invocation.of(context)
    found = invocation.use(workflow_report.report, workflow, since=since, until=until, period=period, by=by, top=top)
    invocation.show(found, _show)


def _show(shown: Shown) -> None:
    span = "".join(f" {word} {shown[name]}" for name, word in (("since", "from"), ("until", "before")) if shown[name])
    say(f"{shown['workflow']}: {count(shown['cases'], 'case')} received{span}", "bold")
    if left_out := _listed({name: shown[name] for name in ("attached", "purged")}):
        say(f"Not counted: {left_out}.", "dim")
    if not shown["cases"]:
        return
    for name, text in _lines(shown).items():
        say(f"  {name:<19}{' '.join(text.splitlines())}")
    _table(shown["period"].capitalize(), words.rows_by_period(shown))
    if shown["by"]:
        _table(shown["by"]["key"], words.rows_by_key(shown["by"]))


def _lines(shown: Shown) -> dict[str, str]:
    median, p95 = (words.duration(shown["turnaround"][name]) for name in ("median", "p95"))
    fields = [f"{name} ({cases:,})" for name, cases in shown["corrected"].items()]
    cost = f"{words.dollars(shown['usd_per_case'])} a case, {words.dollars(shown['usd'])} in all"
    return {
        "Standing": _listed({name: shown[name] for name in ("decided", "open", "failed", "cancelled")}),
        "Outcomes": _listed(shown["outcomes"]) or words.NONE,
        "Straight through": f"{words.percent(shown['straight_through'])} ({count(shown['untouched'], 'case')})",
        "Turnaround": f"median {median}, 95th percentile {p95}" if shown["decided"] else words.NONE,
        "Overdue": f"{shown['overdue']:,} now, {shown['late']:,} decided late",
        "Corrected most": ", ".join(fields[:MOST_FIELDS]) or words.NONE,
        "Sampled errors": words.error_rate(shown["sampled"]),
        "Cost": "unknown, since a model has no price" if shown["usd"] is None else cost,
    }


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def _table(heading: str, groups: Iterable[tuple[str, Shown]]) -> None:
    columns = "Cases", "Decided", "Straight through", "Median", "95th", "Overdue", "Late", "Sampled errors", "A case"
    say()
    rows = [[name, *_cells(measures), next(iter(measures["corrected"]), "")] for name, measures in groups]
    if any(row[-1] for row in rows):
        table([heading, *columns, "Corrected most"], rows)
    else:
        table([heading, *columns], (row[:-1] for row in rows))


def _cells(measures: Shown) -> list[str]:
    sampled = measures["sampled"]
    return [
        f"{measures['cases']:,}",
        f"{measures['decided']:,}",
        words.percent(measures["straight_through"]),
        *map(words.duration, measures["turnaround"].values()),
        f"{measures['overdue']:,}",
        f"{measures['late']:,}",
        f"{sampled['wrong']:,} of {sampled['reviewed']:,}" if sampled["reviewed"] else words.NONE,
        words.dollars(measures["usd_per_case"]),
    ]
