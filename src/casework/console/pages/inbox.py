"""The inbox: its list, and approvals and unknown effects beside their evidence. Reviews have a screen of their own."""

import asyncio
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from starlette.responses import PlainTextResponse, Response

from casework.console import case_timeline, schema_form
from casework.console.responses import said, url
from casework.console.session import Page, Text, Visit
from casework.definitions.workflow import ForEach, walk
from casework.errors import CaseworkError, Conflict, NotFound, UsageError
from casework.service.cases import search as cases
from casework.service.inbox import assignments, decisions, items, queue
from casework.service.inbox.items import InboxRow
from casework.service.inbox.queue import InboxPage, Wanted
from casework.store.entries import ANY_REVIEWER
from casework.values import JsonObject, dumps
from casework.views.case_filter import CaseFilter
from casework.views.case_list import MAX_SEARCH
from casework.views.inbox import InboxItem, ItemKind

PAGE = 50
MAX_REASON = 2000
MAX_IN_A_ROW = 800
"""Characters of arguments. A row shows all of them or cannot be chosen, so nobody approves what they were not shown."""

Tab = Literal["", "mine", "all"]
Kind = Literal["", ItemKind]
DecisionField = Annotated[Literal["approve", "reject"], Form()]

router = APIRouter(prefix="/inbox")


@dataclass(frozen=True)
class InboxFilter:
    """Which part of the inbox a person is working through. Every link in it carries this along."""

    run: str = ""
    show: Tab = ""
    q: str = ""
    """`search`, sealed. A name or a member's id must not be in an address, which browsers and proxies keep."""
    search: str = ""
    kind: Kind = ""
    group: str = ""
    workflow: str = ""
    overdue: bool = False

    def wanted(self, visit: Visit) -> Wanted:
        return Wanted(
            search=self.search,
            kind=self.kind or None,
            group=self.group,
            workflow=self.workflow,
            run=self.run,
            overdue=self.overdue,
            mine=self.show == "mine",
            for_me=self.is_own(visit),
        )

    def is_own(self, visit: Visit) -> bool:
        return not self.show and visit.acting.may("decide")

    @property
    def is_narrowed(self) -> bool:
        return any((self.search, self.kind, self.group, self.workflow, self.overdue))

    def url(self, *segments: str, **query: object) -> str:
        own = asdict(self) | {"search": "", "overdue": "true" if self.overdue else ""}
        return url("inbox", *segments, **own | query)

    def item_url(self, kind: ItemKind, name: str) -> str:
        return self.url(f"{kind}s", name)


async def _filter(
    visit: Visit,
    run: str = "",
    show: Tab = "",
    q: str = "",
    kind: Kind = "",
    group: str = "",
    workflow: str = "",
    overdue: bool = False,
) -> InboxFilter:
    search = (await visit.call(cases.open_filter, q)).get("search", "") if q else ""
    return InboxFilter(run, show, q, search, kind, group, workflow, overdue)


Filtered = Annotated[InboxFilter, Depends(_filter)]


@router.post("/search")
async def narrow(
    visit: Visit,
    view: Filtered,
    search: Text = "",
    kind: Annotated[Kind, Form()] = "",
    group: Text = "",
    workflow: Text = "",
    overdue: Annotated[bool, Form()] = False,
) -> Response:
    sealed = await visit.call(cases.seal_filter, CaseFilter(search=search)) if search.strip() else ""
    return visit.done(to=InboxFilter(view.run, view.show, sealed, search, kind, group, workflow, overdue).url())


@router.get("")
async def show_inbox(visit: Visit, view: Filtered, page: Page = 1) -> Response:
    return await _listing(visit, view, page, [])


async def _listing(visit: Visit, view: InboxFilter, page: int, results: list[JsonObject]) -> Response:
    found = await visit.call(queue.page, view.wanted(visit), page, PAGE)
    workflows = (await visit.deployment.published(visit.acting.organization)).workflows
    steps = (step for workflow in workflows.values() for _, step in walk(workflow.steps))
    escalates_to = {step.escalate for step in steps if isinstance(step, ForEach) and step.escalate}
    return visit.show(
        "inbox/list.html",
        story=case_timeline,
        view=view,
        counts=found.counts,
        groups=sorted({*found.groups, *escalates_to}),
        any_reviewer=ANY_REVIEWER,
        overdue_without_item=found.overdue_without_item,
        workflows=sorted(workflows),
        rows=await visit.call(items.show_rows, found.keys),
        longest=MAX_SEARCH,
        fits=_fits_in_a_row,
        page=found.number,
        more=found.counts.of(view.wanted(visit)) > found.number * PAGE,
        results=results,
        mark=_mark(found, view.wanted(visit)),
        most=MAX_REASON,
    )


def _fits_in_a_row(item: InboxItem) -> bool:
    return len(dumps(item.get("args") or item.get("task"))) <= MAX_IN_A_ROW


def _mark(found: InboxPage, wanted: Wanted) -> str:
    """A short hash that changes when a page's rows do, or the number of items in its list."""
    return sha256(dumps([found.keys, found.counts.of(wanted), found.overdue_without_item]).encode()).hexdigest()[:16]


@router.get("/count")
async def count(visit: Visit) -> Response:
    """How many items are for this person, for the sidebar."""
    number = await visit.call(queue.count)
    return PlainTextResponse(f"{number:,}" if number else "")


@router.get("/changes")
async def changes(visit: Visit, view: Filtered, mark: str = "", blank: bool = False, page: Page = 1) -> Response:
    """Says whether the list has changed.

    Rows never move under a person's hand: a `blank` page is loaded again, and any other only says that it is old.
    """
    wanted = view.wanted(visit)
    if _mark(await visit.call(queue.page, wanted, page, PAGE), wanted) == mark:
        return Response(None, 204)
    return visit.done() if blank else visit.show("inbox/changed.html", view=view)


@router.post("")
async def decide_many(
    visit: Visit,
    view: Filtered,
    decision: DecisionField,
    chosen: Annotated[list[str] | None, Form(max_length=PAGE)] = None,
    reason: Text = "",
    page: Page = 1,
) -> Response:
    """Decides several approvals, each alone. Each of `chosen` is an id and the version that was shown."""
    visit.acting.require("decide")
    if not chosen:
        raise UsageError("Choose at least one approval.")
    why = _reason(decision, reason)
    seen = {name: version for name, _, version in (each.partition(":") for each in chosen)}

    async def decide(name: str) -> JsonObject:
        try:
            return dict(await visit.call(decisions.decide, name, decision, reason=why, seen=seen[name]))
        except CaseworkError as error:
            return {"status": None, "refusal": without_id(error, name)}

    outcomes = await asyncio.gather(*map(decide, seen))
    rows = await visit.call(items.show_rows, [("approval", name) for name in seen])
    decided = {row.item["id"]: row.item for row in rows}
    results = [outcome | {"item": decided.get(name)} for name, outcome in zip(seen, outcomes, strict=True)]
    return await _listing(visit, view, page, results)


@router.get("/approvals/{name}")
async def show_approval(visit: Visit, view: Filtered, name: str) -> Response:
    return await _detail(visit, view, "approval", name)


@router.get("/effects/{name}")
async def show_effect(visit: Visit, view: Filtered, name: str) -> Response:
    return await _detail(visit, view, "effect", name)


async def _detail(visit: Visit, view: InboxFilter, kind: ItemKind, name: str) -> Response:
    opened = await visit.call(items.open_item, kind, name)
    around = await visit.call(queue.position, view.wanted(visit), name)
    return visit.show(
        "inbox/item.html",
        story=case_timeline,
        view=view,
        item=opened.item,
        obstacle=opened.obstacle,
        evidence=opened.evidence,
        fields=_fields(opened.item),
        any_reviewer=ANY_REVIEWER,
        at=around.at,
        total=around.total,
        before=around.before,
        after=around.after,
        nearby=await visit.call(items.show_rows, around.nearby),
        held=opened.is_held_from(visit.acting),
        assignable=await assignable(visit, opened),
        most=MAX_REASON,
    )


def _fields(item: InboxItem) -> list[schema_form.Argument]:
    if item["kind"] == "approval":
        return schema_form.arguments(item["parameters"], item["args"], item["bound"])
    return schema_form.arguments({}, item["args"] if item["kind"] == "effect" else {}, ())


@router.post("/approvals/{name}")
async def decide_one(
    visit: Visit,
    view: Filtered,
    name: str,
    decision: DecisionField,
    seen: Text,
    reason: Text = "",
    edit: Annotated[bool, Form()] = False,
) -> Response:
    visit.acting.require("decide")
    why = _reason(decision, reason)
    rows = await visit.call(items.show_rows, [("approval", name)])
    item = rows[0].item if rows else None
    args = None
    if edit and item and decision == "approve":
        if item.get("withheld"):
            raise UsageError("These arguments are withheld, so they cannot be edited.")
        args = schema_form.edited(_fields(item), await visit.request.form())
    after = await following(visit, view, "approval", name)
    try:
        decided = await visit.call(decisions.decide, name, decision, args=args, reason=why, seen=seen)
    except CaseworkError as error:
        error.args = (without_id(error, name),)
        raise
    if decided["status"] == "checking":
        return visit.done("Your edit is not yet checked. If it is refused, this waits again.", after)
    word = "Rejected" if decision == "reject" else "Approved"
    what = (
        f": {case_timeline.action(item['tool'])}, {case_timeline.name(item['place'])}"
        if item and item["kind"] != "review"
        else ""
    )
    rest = " It still needs another person's approval." if decided["status"] == "pending" else ""
    return visit.done(f"{word}{what}.{rest}", after)


@router.post("/effects/{name}")
async def resolve(visit: Visit, view: Filtered, name: str, happened: Annotated[bool, Form()]) -> Response:
    after = await following(visit, view, "effect", name)
    try:
        resolved = await visit.call(decisions.resolve, name, happened=happened)
    except NotFound:
        raise Conflict("Someone has already settled this. Nothing was changed.") from None
    notice = "Recorded that it happened." if happened else "Recorded that it did not happen. It will be tried again."
    if resolved["approve_again"]:
        notice = "Recorded that it did not happen. It needs approval again before it is sent."
    return visit.done(notice, after)


async def following(visit: Visit, view: InboxFilter, kind: ItemKind, name: str) -> str:
    """The address of the item to open after this one or, with no other, that of the inbox."""
    found = await visit.call(queue.following, view.wanted(visit), (kind, name))
    return view.item_url(*found) if found else view.url()


async def assignable(visit: Visit, row: InboxRow) -> list[str]:
    """Those to whom this person can assign an item."""
    if row.item["status"] not in ("pending", "unknown") or (row.obstacle and not visit.acting.may("admin")):
        return []
    return await visit.call(assignments.assignable, row.item["id"])


def _reason(decision: str, typed: str) -> str | None:
    reason = typed.strip()
    if decision == "reject" and not 0 < len(reason) <= MAX_REASON:
        raise UsageError(f"Give a reason of up to {MAX_REASON:,} characters. It goes on the record, and to the agent.")
    return reason if decision == "reject" else None


def without_id(error: CaseworkError, name: str) -> str:
    """Return the error's message with "this" for the item's id, which the console never shows."""
    text = said(error)
    return re.sub(rf"(?<!'){re.escape(name)}", lambda found: "this" if found.start() else "This", text)
