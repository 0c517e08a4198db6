"""A run as the command line, the API, MCP and A2A give it. Nothing here holds a draft, or a check's reason."""

from collections import defaultdict
from operator import itemgetter
from typing import NotRequired, cast

import sqlalchemy as sa
from typing_extensions import TypedDict

from casework.errors import Tampered
from casework.store.journal import Journal
from casework.store.store import Row, Store
from casework.store.streams import (
    ENDED,
    case_around,
    case_rows,
    first_entry_if_intact,
    halt_of,
    halted,
    title_of,
    tree_rows,
)
from casework.values import JsonObject, timestamp
from casework.views import estimates, summaries
from casework.views.case import Case, Step
from casework.views.cost import NO_COST, Cost, costs, total
from casework.views.run_input import RunInput, input_of
from casework.views.status import Status, all_failed, public_status
from casework.views.unreadable import UnreadablePages
from casework.views.waits import waits_of


class Heading(TypedDict):
    """A run in a list. It names a `workflow` or an `agent`."""

    id: str
    status: Status
    started_at: str
    workflow: NotRequired[str]
    agent: NotRequired[str]
    parent: NotRequired[str]
    conversation: NotRequired[str]
    input: NotRequired[RunInput]
    all_failed: NotRequired[bool]
    """It is `partial`, and none of its cases came to a result."""


class Estimate(TypedDict):
    """Of a whole input, from a run with a `limit`. `at_least` is there when no case has completed some of the work."""

    cases: int
    usd: float | None
    at_least: NotRequired[bool]


class Run(Heading):
    """A run with its steps and cases. A child run has no `usd` or `tokens`, since its root pays."""

    steps: dict[str, Step]
    cases: list[Case]
    error: str | None
    usd: NotRequired[float | None]
    tokens: NotRequired[int]
    waiting: NotRequired[str]
    waits_until: NotRequired[str]
    """When the first of the waits that hold it up ends."""
    release: NotRequired[str]
    estimate: NotRequired[Estimate]
    skipped: NotRequired[int]
    unreadable: NotRequired[list[UnreadablePages]]
    """Of its own files."""
    would_send: NotRequired[list[JsonObject]]
    would_review: NotRequired[list[JsonObject]]
    would_wait: NotRequired[list[JsonObject]]
    unapproved: NotRequired[list[JsonObject]]
    """The reads and delegations that a dry run refused, because they need an approval."""


BRIEF = 200


def heading(row: Row, halt: str | None) -> Heading:
    """What a run's row tells of it. None of this is case content."""
    kind, name = title_of(row)
    shown: JsonObject = {"id": row.id, "status": public_status(row.status, halt), kind: name}
    shown["started_at"] = timestamp(row.created_at)
    if row.parent:
        shown["parent"] = row.parent
    if row.conversation:
        shown["conversation"] = row.conversation
    return cast(Heading, shown)


def heading_with_input(connection: sa.Connection, store: Store, row: Row, halt: str | None) -> Heading:
    """A run in a list."""
    shown = heading(row, halt)
    opened = first_entry_if_intact(connection, store, row) if "workflow" in shown else None
    if given := input_of(connection, store, row, opened):
        shown["input"] = given
    if all_failed(connection, row):
        shown["all_failed"] = True
    return shown


def page_of_cases(connection: sa.Connection, store: Store, run: Row, limit: int | None, offset: int) -> list[Case]:
    """Some of a run's cases, in the order of its input."""
    rows = connection.execute(case_rows(run.id).limit(limit).offset(offset)).all()
    halt = halt_of(connection, run)
    spent = costs(connection, run.root, *(row.id for row in rows if limit))
    return [case_with_cost(connection, store, row, halt, spent) for row in rows]


def case_with_cost(
    connection: sa.Connection, store: Store, row: Row, halt: str | None, spent: dict[str | None, Cost]
) -> Case:
    """A case in a list. `spent` holds costs by case, read once for many."""
    return cast(Case, summaries.case_of(connection, store, row, halt) | spent.get(row.id, NO_COST))


def whole_run(connection: sa.Connection, store: Store, row: Row, *, brief: bool) -> Run:
    """A run with its steps and all its cases. With `brief`, a case's steps are cut short."""
    halt = halted(connection, row.root)
    summary = summaries.unseal(connection, store, row)
    shown: JsonObject = dict(heading_with_input(connection, store, row, halt))
    opened = None
    if row.key is not None:
        try:
            state = Journal.read(connection, store, store.stream(connection, row)).state
            summary |= summaries.summarize(state)
            opened = state.opened
        except Tampered as error:
            shown["status"] = "failed"
            summary = {"steps": {}, "error": str(error)}
    spent = costs(connection, row.root)
    cases = []
    by_fanout: dict[str, list[tuple[int, JsonObject]]] = defaultdict(list)
    for case_row in connection.execute(case_rows(row.id)):
        case = case_with_cost(connection, store, case_row, halt, spent)
        if brief:
            _shorten(case)
        cases.append(case)
        by_fanout[case_row.fanout].append((case_row.position, cast(JsonObject, case)))
    known = {fanout: [case for _, case in sorted(own, key=itemgetter(0))] for fanout, own in by_fanout.items()}
    shown["steps"] = summaries.with_cases(connection, store, summary["steps"], shown["status"], known)
    shown["cases"] = cases
    shown["error"] = summary.get("error") if shown["status"] in ENDED else None
    if "unreadable" in summary:
        shown["unreadable"] = summary["unreadable"]
    if row.id == row.root:
        shown |= total(list(spent.values()))
    if row.status not in ENDED and (why := halt or summary.get("detail")):
        shown["waiting"] = why
    if waits := waits_of(connection, row):
        shown["waits_until"] = timestamp(waits.first_end)
    if opened:
        shown["release"] = opened.release
    if opened and opened.skipped:
        shown["skipped"] = opened.skipped
    if opened and opened.options.dry_run:
        shown["would_send"] = left_undone(connection, store, row, "not_sent")
        shown["would_review"] = left_undone(connection, store, row, "not_asked")
        shown["would_wait"] = left_undone(connection, store, row, "not_waited")
        shown["unapproved"] = left_undone(connection, store, row, "unapproved")
    if projection := estimates.estimate(connection, store, row, opened):
        estimate = Estimate(cases=projection.cases, usd=projection.usd)
        if projection.at_least:
            estimate["at_least"] = True
        shown["estimate"] = estimate
    return cast(Run, shown)


def _shorten(case: Case) -> None:
    for step in case["steps"].values():
        step["output"] = {}
        cast(JsonObject, step).pop("proposed", None)
        step["summary"] = step["summary"] and step["summary"][:BRIEF]


def left_undone(connection: sa.Connection, store: Store, run: Row, what: str) -> list[JsonObject]:
    """What a dry run has `not_sent`, `not_asked` for, `not_waited` for, or refused as `unapproved`."""
    keys = store.keys(connection, run.organization)
    rows = tree_rows(connection, run.root)
    return [
        {"case": keys.open_searchable(case_around(connection, row).name), **call}
        for row in rows
        for call in summaries.unseal(connection, store, row).get(what, ())
    ]
