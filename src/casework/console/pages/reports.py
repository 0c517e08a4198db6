"""A workflow's figures, with charts."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from casework.console.charts import COLOURS, PeriodChart, Plotter, Series
from casework.console.responses import url
from casework.console.session import Visit
from casework.errors import UsageError
from casework.service.cases import search
from casework.service.reports import workflow_report
from casework.views import report_words as words
from casework.views.case_filter import CaseFilter
from casework.views.report import NO_OUTCOME, RARER_OUTCOMES, PeriodMeasures, WorkflowReport

router = APIRouter()


@router.get("/reports")
async def show(
    visit: Visit,
    workflow: str = "",
    since: str = "",
    until: str = "",
    period: Literal["", "day", "week", "month"] = "",
    by: str = "",
) -> Response:
    workflows = await visit.call(search.known_workflows)
    if not workflow:
        latest = await visit.call(workflow_report.latest_workflow)
        workflow = latest or next(iter(workflows), "")
    if not workflow:
        return visit.show("reports/report.html", report=None)
    keys = await visit.call(workflow_report.key_names, workflow)
    by = by if by in keys else ""
    chosen = {"workflow": workflow, "since": since, "until": until, "period": period, "by": by}
    form = {"chosen": chosen, "workflows": sorted({*workflows, workflow}), "keys": keys}
    try:
        report = await visit.call(
            workflow_report.report, workflow, since=since, until=until, period=period or None, by=by
        )
    except UsageError as error:
        problem = str(error).replace("`since`", "“From”").replace("`until`", "“To”")
        return visit.show("reports/report.html", 400, report=None, problem=problem, **form)
    chosen |= _days(report)
    plotter = Plotter([_label(each["start"], report["period"]) for each in report["periods"]])
    every = CaseFilter(workflow=workflow, since=since, until=until)
    counts_runs = await visit.call(workflow_report.counts_runs, workflow)
    return visit.show(
        "reports/report.html",
        report=report,
        plotter=plotter,
        charts=_charts(report, plotter) if report["cases"] else {},
        links={} if counts_runs else await _links(visit, report, every),
        sealed=await visit.call(search.seal_filter, every),
        words=words,
        **form,
    )


def _days(report: WorkflowReport) -> dict[str, str]:
    """The first and the last day that were asked for, as the form's fields hold them."""
    last = datetime.fromisoformat(report["until"]) - timedelta(seconds=1) if report["until"] else None
    return {"since": (report["since"] or "")[:10], "until": str(last.date()) if last else ""}


def _label(start: str, period: str) -> str:
    day = date.fromisoformat(start)
    return f"{day:%b %Y}" if period == "month" else f"{day.day} {day:%b}"


def _charts(report: WorkflowReport, plotter: Plotter) -> dict[str, PeriodChart]:
    periods = report["periods"]
    turnaround: Series = {
        "median": [each["turnaround"]["median"] for each in periods],
        "95th percentile": [each["turnaround"]["p95"] for each in periods],
    }
    size, unit = words.time_unit(max(each["turnaround"]["p95"] or 0 for each in periods))
    volume: Series = {
        "decided": [each["decided"] for each in periods],
        "open": [each["open"] for each in periods],
        "failed": [each["failed"] for each in periods],
        "cancelled": [each["cancelled"] for each in periods],
    }
    overdue: Series = {
        "decided late": [each["late"] for each in periods],
        "overdue now": [each["overdue"] for each in periods],
    }
    straight: Series = {"straight through": [each["straight_through"] for each in periods]}
    errors: Series = {"error rate": [each["sampled"]["error_rate"] for each in periods]}
    intervals = [each["sampled"]["interval"] for each in periods]
    return {
        "volume": plotter.counts(volume),
        "outcomes": plotter.counts(_outcomes(list(report["outcomes"]), periods)),
        "straight": plotter.lines(straight, words.percent, most=1),
        "turnaround": plotter.lines(turnaround, partial(_in_unit, size, unit), unit=size),
        "overdue": plotter.counts(overdue),
        "errors": plotter.lines(errors, words.percent, most=1, ranges=intervals),
        "cost": plotter.lines({"cost a case": [each["usd_per_case"] for each in periods]}, words.dollars),
    }


def _in_unit(size: int, unit: str, seconds: float) -> str:
    said = f"{round(seconds / size, 3):,g} {unit}"
    return "1 day" if said == "1 days" else said


def _outcomes(names: list[str], periods: Sequence[PeriodMeasures]) -> Series:
    coloured = [name for name in names if name != RARER_OUTCOMES][:COLOURS]
    series = {name: [each["outcomes"].get(name, 0) for each in periods] for name in coloured}
    if len(names) > len(coloured):
        shown = [sum(column) for column in zip(*series.values(), strict=True)]
        series[RARER_OUTCOMES] = [each["decided"] - count for each, count in zip(periods, shown, strict=True)]
    return series


async def _links(visit: Visit, report: WorkflowReport, every: CaseFilter) -> dict[tuple[str, str], str]:
    """The addresses of the cases behind the figures, by the kind of figure and its name."""
    wanted = {("all", ""): every, ("overdue", ""): every | CaseFilter(overdue=True)}
    for outcome in report["outcomes"].keys() - {NO_OUTCOME, RARER_OUTCOMES}:
        wanted["outcome", outcome] = every | CaseFilter(outcome=outcome)
    starts = [each["start"] for each in report["periods"]]
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        since = every["since"] if start == starts[0] and every["since"] else start
        until = str(date.fromisoformat(following) - timedelta(days=1)) if following else every["until"]
        wanted["period", start] = every | CaseFilter(since=since, until=until)
    if by := report["by"]:
        for each in by["values"]:
            wanted["value", each["value"]] = every | CaseFilter(search=f"{by['key']}={''.join(each['value'].split())}")
    sealed = await visit.call(search.seal_filters, list(wanted.values()))
    return {name: url("cases", q=text) for name, text in zip(wanted, sealed, strict=True)}
