"""Cases across runs, as the command line, the API and the console list them."""

import time
from collections.abc import Sequence
from typing import NamedTuple, get_args

import sqlalchemy as sa
from typing_extensions import TypedDict

from casework.errors import UsageError, unknown
from casework.store import filings, terms
from casework.store.arrivals import BEGUN_OR_ARRIVED
from casework.store.database import unindexed
from casework.store.keys import OrganizationKeys
from casework.store.store import Row, Store
from casework.store.streams import ACTIVE, STAGED, halted, rows_by_id, title_of
from casework.store.tables import streams
from casework.values import plain
from casework.views import summaries
from casework.views.case_filter import CaseFilter
from casework.views.status import WITH_OUTCOME, Status, public_status, public_status_column
from casework.views.time_span import TimeSpan

MAX_SEARCH = 500
ROWS_AT_ONCE = 2000
RECENT = 2000
"""The outcomes that a filter offers are those of this many of the latest cases."""

_NEWEST_FIRST = streams.c.received_at.desc(), streams.c.id.desc()


class Particulars(TypedDict):
    """What a case is known by, and its deadline. The times are in ISO form."""

    title: str | None
    keys: dict[str, str]
    received: str
    due: str | None
    overdue: bool
    """Its due time has passed, and it has neither completed nor been cancelled."""


class FiledCase(Particulars):
    """A case in the list of all runs' cases."""

    run: str
    id: str
    workflow: str
    status: Status
    outcome: str | None


class Found(NamedTuple):
    stream: str
    case: FiledCase


def particulars(connection: sa.Connection, store: Store, row: Row) -> Particulars:
    filing = filings.filing_of(connection, store, row).as_json()
    return {
        "title": filing["title"],
        "keys": filing["keys"],
        "received": filing["received"],
        "due": filing["due"],
        "overdue": filings.is_overdue(row, time.time()),
    }


def find(
    connection: sa.Connection, store: Store, organization: str, wanted: CaseFilter, limit: int | None, offset: int
) -> list[Found]:
    return listed(connection, store, organization, names(connection, store, organization, wanted, limit, offset))


def names(
    connection: sa.Connection,
    store: Store,
    organization: str,
    wanted: CaseFilter,
    limit: int | None = None,
    offset: int = 0,
    *,
    whole_runs: bool = False,
) -> list[str]:
    """The streams that were received last come first or, of overdue ones alone, those that were due first.

    With `whole_runs`, each run of a workflow that has no `for_each` is a case too, as it is in a report.
    """
    keys, search, overdue = store.keys(connection, organization), wanted.get("search", ""), wanted.get("overdue")
    if len(search) > MAX_SEARCH:
        raise UsageError(f"A search has at most {MAX_SEARCH} characters.")
    match = terms.having(connection, terms.of_search(keys, search)) if search.strip() else None
    query = sa.select(streams.c.id).where(*_conditions(connection, keys, organization, wanted, match, whole_runs))
    if match and match.is_narrow and not overdue:  # `PA-100` comes before `PA-1009`
        is_whole = terms.has_any(terms.of_search(keys, search, whole=True))
        query = query.order_by(sa.case((is_whole, 0), else_=1))
    query = query.order_by(*((streams.c.due_at, streams.c.id) if overdue else _NEWEST_FIRST))
    return list(connection.scalars(query.limit(limit).offset(offset)))


def listed(connection: sa.Connection, store: Store, organization: str, names: Sequence[str]) -> list[Found]:
    """The cases with these streams, less any that was purged."""
    keys, found = store.keys(connection, organization), []
    halts: dict[str, str | None] = {}
    for start in range(0, len(names), ROWS_AT_ONCE):
        some = names[start : start + ROWS_AT_ONCE]
        rows = rows_by_id(connection, some)
        for row in (rows[name] for name in some if rows[name].key is not None):
            if row.status in (STAGED, *ACTIVE) and row.root not in halts:
                halts[row.root] = halted(connection, row.root)
            case: FiledCase = {
                "run": row.run,
                "id": summaries.text_of(keys, row.name) or row.id,
                "workflow": title_of(row).name,
                "status": public_status(row.status, halts.get(row.root)),
                "outcome": summaries.text_of(keys, row.outcome) if row.status in WITH_OUTCOME else None,
                **particulars(connection, store, row),
            }
            found.append(Found(row.id, case))
    return found


def recent_outcomes(connection: sa.Connection, store: Store, organization: str) -> list[str]:
    """The outcomes of the latest cases, the commonest first."""
    keys = store.keys(connection, organization)
    latest = sa.select(streams.c.outcome).where(*_conditions(connection, keys, organization, CaseFilter(), None))
    outcome = latest.order_by(*_NEWEST_FIRST).limit(RECENT).subquery().c.outcome
    common = sa.select(outcome).where(outcome.is_not(None)).group_by(outcome).order_by(sa.func.count().desc())
    return list(filter(None, (summaries.text_of(keys, each) for each in connection.scalars(common.limit(50)))))


def _conditions(
    connection: sa.Connection,
    keys: OrganizationKeys,
    organization: str,
    wanted: CaseFilter,
    match: terms.Match | None,
    whole_runs: bool = False,
) -> list[sa.ColumnElement[bool]]:
    status, outcome, overdue = wanted.get("status"), wanted.get("outcome"), wanted.get("overdue")
    if status and status not in get_args(Status):
        raise UsageError(f"There is {unknown('status', status[:100], get_args(Status))}")
    found = [~streams.c.trial, BEGUN_OR_ARRIVED, streams.c.key.is_not(None)]
    if match:
        found.append(match.condition)
    # SQLite keeps no statistics, and goes through all cases in order if it can.
    if match and match.is_narrow:
        found.append(unindexed(connection, streams.c.organization) == organization)
    elif whole_runs:
        found += streams.c.organization == organization, (streams.c.kind == "case") | (streams.c.part == 0)
    elif overdue or outcome or (status and status != "completed"):
        found += streams.c.organization == organization, unindexed(connection, streams.c.kind) == "case"
    else:
        found += streams.c.organization == organization, streams.c.kind == "case"
    if overdue:
        found.append(filings.overdue(time.time()))
    start, end = TimeSpan.typed(wanted.get("since", ""), wanted.get("until", ""), time.time())
    if start is not None:
        found.append(streams.c.received_at >= start)
    if end is not None:
        found.append(streams.c.received_at < end)
    if workflow := wanted.get("workflow"):
        title = f"workflow:{plain(workflow)}"
        found.append((streams.c.title == title) | (streams.c.counted_in == title))  # its own, or the one that was run
    if outcome:
        found += (
            streams.c.outcome == keys.seal_searchable(outcome),
            unindexed(connection, streams.c.status).in_(WITH_OUTCOME),
        )
    if status in ("running", "paused"):
        found += streams.c.status.in_((STAGED, *ACTIVE, "paused")), public_status_column() == status
    elif status:
        found.append(streams.c.status == status)
    return found
