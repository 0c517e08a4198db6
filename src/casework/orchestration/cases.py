"""The `cases` built-in. It keeps what was observed, what was decided and what was asserted apart."""

from collections import Counter
from functools import partial
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field

from casework.checks import ledger
from casework.definitions.toolset import ToolsetBase
from casework.errors import ToolError
from casework.orchestration import summaries
from casework.store import signals
from casework.store.database import insert_new
from casework.store.entries import FilesAdded
from casework.store.journal import Journal
from casework.store.state import State
from casework.store.tables import readers, streams
from casework.tools.code import FunctionToolset
from casework.tools.offered import Source
from casework.tools.workspace import is_input
from casework.values import Json, JsonObject, canonical

PAGE = 50
_DEFINITION = ToolsetBase(effects={"*": "read"})


def cases_source(journal: Journal) -> Source:
    cases = _Cases(journal)
    return Source(FunctionToolset({"find": cases.find, "get": cases.get}), _DEFINITION, inward=True)


class _Cases:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._store, self._keys = journal, journal.store, journal.stream.keys

    async def find(
        self, status: str = "", outcome: str = "", run: str = "", offset: Annotated[int, Field(ge=0)] = 0
    ) -> Json:
        """Count and list cases, 50 at a time. Filter by status (running, paused, completed, failed), outcome or run."""
        query = self._visible(run).with_only_columns(
            *(streams.c[n] for n in ("id", "name", "run", "status", "outcome"))
        )
        latest = {
            row.name: row for row in await self._store.db.read(lambda connection: connection.execute(query).all())
        }
        found = [
            (
                row,
                summaries.public_status(row.status),
                self._keys.unlabel(row.outcome) if row.status == "completed" else None,
            )
            for row in latest.values()
        ]
        found = [case for case in found if status in ("", case[1]) and outcome in ("", case[2])]
        if not found:
            return []
        page = found[offset : offset + PAGE]
        await self._note_reading([row.id for row, _, _ in page])
        return {
            "total": len(found),
            "by_status": Counter(case[1] for case in found),
            "asserted": {"by_outcome": Counter(case[2] for case in found if case[2])},
            "cases": [
                {"case": self._keys.unlabel(row.name), "run": row.run, "status": state, "asserted": {"outcome": result}}
                for row, state, result in page
            ],
            **({"next_offset": offset + PAGE} if offset + PAGE < len(found) else {}),
        }

    async def get(self, case: str | int, run: str = "") -> Json:
        """A case's latest revision, by its id: what was observed, what people decided, and what agents asserted."""
        query = self._visible(run).filter_by(name=self._keys.label(str(case))).order_by(None)
        query = query.order_by(streams.c.created_at.desc()).limit(1)
        row = await self._store.db.read(lambda connection: connection.execute(query).first())
        if row is None:
            return None
        await self._note_reading([row.id])
        stream = await self._store.db.read(lambda connection: self._store.stream(connection, row))
        waiting = await self._store.db.read(lambda connection: signals.pending(connection, stream))
        state = (await Journal.load(self._store, row.id)).state
        # Files that have arrived but are not yet reviewed make every finding stale, even before the case's turn comes.
        arrived = bool(state.arrivals) or any(isinstance(signal, FilesAdded) for signal in waiting.values())
        stale = arrived or (state.ended is not None and summaries.public_status(row.status) == "running")
        head = {
            "case": str(case),
            "run": row.run,
            "revision": state.revision,
            "status": summaries.public_status(row.status),
        }
        return head | _record(state, stale)

    def _visible(self, run: str) -> sa.Select[Json]:
        """Inside a batch, its own cases. Elsewhere, those of every real run."""
        opened, stream = self._journal.state.opened, self._journal.stream
        if opened.home:
            raise ToolError("It is refused inside a case, so that nothing of one case reaches another.")
        query = streams.select().filter_by(organization=stream.organization, kind="case")
        query = query.where(
            streams.c.name.is_not(None), streams.c.status != "staged", streams.c.parent == streams.c.run
        )
        if not run and any(step.fanout for step in self._journal.state.steps.values()):
            run = stream.run
        if run != stream.run:
            query = query.filter_by(trial=False)
        return (query.filter_by(run=run) if run else query).order_by(streams.c.created_at, streams.c.position)

    async def _note_reading(self, cases: list[str]) -> None:
        if self._journal.state.opened.agent:
            await self._store.db.write(partial(_add_readers, cases=cases, reader=self._journal.stream.id))


def _add_readers(connection: sa.Connection, cases: list[str], reader: str) -> None:
    for case in cases:
        insert_new(connection, readers, stream=case, reader=reader)


def _record(state: State, stale: bool) -> JsonObject:
    handoffs = {} if stale else dict(state.handoffs())
    current = {call.call.id for call in state.current_calls()}
    # A repeat is left out only if this case holds the first receipt. Under a `key`, that may be in an earlier run.
    made = (call.receipt for call in state.calls.values() if call.receipt)
    sent_here = {(r.tool, canonical(r.args)) for r in made if r.effect and not r.repeat and r.outcome != "failed"}
    receipts = [
        {
            "revision": call.revision,
            **receipt.model_dump(include={"tool", "args", "outcome", "data", "error", "repeat"}),
        }
        for call in state.calls.values()
        if (receipt := call.receipt)
        and receipt.origin == "observed"
        and not (receipt.repeat and (receipt.tool, canonical(receipt.args)) in sent_here)
        and not receipt.tool.startswith(("files.", "tools."))
        and (receipt.effect or (call.call.id in current and not stale and not state.is_private(call.step)))
    ]
    return {
        "observed": {
            "fields": state.opened.case.fields if state.opened.case else {},
            "files": [_file(state, path) for path in state.files if is_input(path)],
            "quotations": [
                {"step": step, "file": source.file, "page": source.page, "quote": source.quote}
                for step, handoff in handoffs.items()
                for statement in handoff.established
                for source in statement.sources
                if source.quote
            ],
            "receipts": receipts,
        },
        "decided": {"approvals": [ledger.decision(a) for a in state.current_approvals() if not a.request.private]},
        "asserted": {
            "outcome": state.ended.outcome if state.ended and not stale else None,
            "steps": {
                step: handoff.model_dump(mode="json", include={"summary", "output", "unresolved"})
                for step, handoff in handoffs.items()
            },
        },
    }


def _file(state: State, path: str) -> JsonObject:
    reading = state.readings.get(state.files[path].blob)
    if reading is None:
        return {"path": path, "read": False, "unreadable": []}
    numbers = [number for number, status in enumerate(reading.statuses, 1) if status == "unreadable"]
    unreadable = [{"page": number, "reason": reading.reasons.get(number)} for number in numbers]
    return {"path": path, "read": True, "page_count": len(reading.statuses), "unreadable": unreadable}
