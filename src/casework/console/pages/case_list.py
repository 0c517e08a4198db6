"""The cases of all runs."""

from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from casework.api.uploads import download
from casework.console.responses import url
from casework.console.session import Page, Text, Visit
from casework.documents import spool
from casework.service.cases import search as cases
from casework.service.reports.case_export import export_cases
from casework.views.case_filter import CaseFilter
from casework.views.case_list import MAX_SEARCH

CASES_A_PAGE = 50

router = APIRouter()


@router.get("/cases")
async def list_cases(visit: Visit, q: str = "", workflow: str = "", overdue: bool = False, page: Page = 1) -> Response:
    wanted = await visit.call(cases.open_filter, q) if q else CaseFilter(workflow=workflow, overdue=overdue)
    shown = await visit.call(cases.cases_page, wanted, CASES_A_PAGE, (page - 1) * CASES_A_PAGE)
    is_narrowed = any(wanted.values()) or page > 1
    return visit.show(
        "cases/list.html",
        sealed=await visit.call(cases.seal_filter, wanted),
        shown=shown,
        wanted=dict.fromkeys(CaseFilter.__annotations__, "") | wanted,
        page=page,
        is_narrowed=is_narrowed,
        longest=MAX_SEARCH,
    )


@router.post("/cases")
async def find_cases(
    visit: Visit,
    search: Text = "",
    workflow: Text = "",
    outcome: Text = "",
    status: Text = "",
    overdue: Text = "",
    since: Text = "",
    until: Text = "",
) -> Response:
    """A POST, so that what was typed is in no address, history or log."""
    wanted = CaseFilter(workflow=workflow, outcome=outcome, status=status, since=since, until=until)
    wanted |= CaseFilter(search=search.strip()[:MAX_SEARCH], overdue=bool(overdue))
    return visit.done(to=url("cases", q=await visit.call(cases.seal_filter, wanted)))


@router.get("/cases/export")
async def export(visit: Visit, q: str, format: Literal["csv", "xlsx", "jsonl"] = "csv") -> Response:
    wanted = await visit.call(cases.open_filter, q)
    with spool.folder() as folder:
        file = folder / f"cases.{format}"
        await visit.call(export_cases, file, **wanted)
        return download(file)
