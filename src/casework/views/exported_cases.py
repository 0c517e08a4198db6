"""Cases as an export gives them: only what was released, with their times, their reviewer and their manifest's row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import sqlalchemy as sa

from casework.errors import Tampered
from casework.store import filings
from casework.store.journal import Journal
from casework.store.store import Row, Store, stream_row
from casework.store.streams import ACTIVE, first_entry_if_intact, halted
from casework.store.tables import reviews
from casework.values import JsonObject, timestamp
from casework.views import summaries
from casework.views.cost import NO_COST, costs, total
from casework.views.status import WITH_OUTCOME

_UNREVIEWED = {"reviewer": None, "decision": None}


class CaseExporter:
    """Makes the rows of one export, a page at a time."""

    def __init__(self, connection: sa.Connection, store: Store) -> None:
        self._connection, self._store = connection, store
        self._input_fanouts = lru_cache(maxsize=16)(self._read_input_fanouts)

    def cases(self, page: Sequence[Row]) -> Iterator[JsonObject]:
        connection, names = self._connection, [row.id for row in page]
        spent = costs(connection, "", *names) if page else {}
        halts = {root: halted(connection, root) for root in {row.root for row in page if row.status in ACTIVE}}
        done = sa.select(reviews.c.stream).where(reviews.c.stream.in_(names), reviews.c.status == "completed")
        reviewed = set(connection.scalars(done))
        for row in page:
            case = summaries.case_of(connection, self._store, row, halts.get(row.root))
            if (row.status, case["status"]) == ("queued", "running"):
                case["status"] = "queued"
            case["steps"] = summaries.without_unreviewed(case["steps"], case["status"])
            case |= spent.get(row.id, NO_COST) if row.fanout else total(list(costs(connection, row.id).values()))
            if not row.filing:
                case |= filings.filing_of(connection, self._store, row).as_json()
            is_decided = row.status in WITH_OUTCOME and row.decided_at
            case["decided"] = timestamp(row.decided_at) if is_decided else None
            case |= self._review(row) if row.id in reviewed else _UNREVIEWED
            case["manifest"] = self._manifest_row(row)
            yield case | ({"dry_run": True} if row.trial else {})

    def _review(self, row: Row) -> JsonObject:
        """The last review that stands in the latest revision. Only the journal tells a review from other steps."""
        with suppress(Tampered):
            state = Journal.read(self._connection, self._store, self._store.stream(self._connection, row)).state
            for step in reversed(state.steps.values()):
                if step.started.type == "review" and step.completed:
                    return {"reviewer": step.output["by"], "decision": step.output["decision"]}
        return _UNREVIEWED

    def _manifest_row(self, row: Row) -> JsonObject:
        """An arrival has only its fields, and so has a case that an earlier release stored."""
        opened = first_entry_if_intact(self._connection, self._store, row)
        if opened is None or opened.case is None:
            return {}
        if opened.row or not opened.case.fields:
            return opened.row
        return opened.case.fields if row.fanout in self._input_fanouts(row.parent) else {}

    def _read_input_fanouts(self, parent: str) -> set[str]:
        opened = first_entry_if_intact(self._connection, self._store, stream_row(self._connection, parent))
        return set(opened.staged.values()) if opened else set()
