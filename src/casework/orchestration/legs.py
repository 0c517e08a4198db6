"""A leg: claim a stream, fold it, and go on until it ends or pauses."""

import asyncio
import logging
import time
from functools import partial

import sqlalchemy as sa

from casework import telemetry
from casework.agents.leg import Leg
from casework.agents.runtime import Runtime
from casework.definitions.scenario import Script
from casework.definitions.toolset import AgentDefinition
from casework.errors import SetupError, StoreError, Tampered
from casework.governance import approvals, budgets
from casework.governance.calls import orphaned
from casework.governance.policy import Actor
from casework.orchestration import conversations, summaries
from casework.orchestration.cases import cases_source
from casework.orchestration.delegation import Delegation
from casework.orchestration.frames import Frames
from casework.orchestration.progress import Progress
from casework.orchestration.scheduler import Scheduler, halted, set_row
from casework.store import blobs, signals
from casework.store.database import lock
from casework.store.entries import Claimed, Ended, Entry, Paused
from casework.store.journal import Journal
from casework.store.pauses import WAITING, Fenced, Pause, Signalled, Stopping
from casework.store.store import stream_row
from casework.tools.offered import Source
from casework.tools.workspace import Workspace


class LegRunner:
    def __init__(self, worker: str, scheduler: Scheduler, runtime: Runtime, orphan_seconds: float) -> None:
        self._worker, self._scheduler, self._runtime = worker, scheduler, runtime
        self._store, self._orphan_seconds = scheduler.store, orphan_seconds
        self._frames = Frames()
        self.running: set[asyncio.Task[object]] = set()
        self.trouble: StoreError | None = None
        """Why the last leg could not use the database, if it could not."""

    async def run(self, stream: str) -> None:
        """Never raises. A leg that ends without parking its stream leaves it for the sweeper."""
        task = asyncio.current_task()
        if task is None or self._runtime.stopping.is_set():
            return
        self.running.add(task)
        try:
            with telemetry.span("leg", stream=stream):
                try:
                    await self._run(stream)
                except Tampered as error:
                    await self._store.db.write(partial(self._abandon, stream=stream, error=error))
            self.trouble = None
        except Fenced:
            telemetry.event("fenced", logging.WARNING, stream=stream)
        except Exception as error:
            self.trouble = (
                error if isinstance(error, StoreError) else StoreError(f"A leg failed: {telemetry.place_of(error)}")
            )
            telemetry.event("leg failed", logging.ERROR, stream=stream, error=telemetry.place_of(error))
        finally:
            self.running.discard(task)

    async def _run(self, stream: str) -> None:
        def look(connection: sa.Connection) -> tuple[Journal, dict[int, Entry], str | None] | None:
            row = stream_row(connection, stream)
            if row.status != "running" or row.key is None:
                return None  # a spare leg
            journal = Journal.read(connection, self._store, self._store.stream(connection, row))
            return journal, signals.pending(connection, journal.stream), halted(connection, row.root)

        if (found := await self._store.db.read(look)) is None:
            return None
        journal, waiting, halt = found
        too_old = journal.state.owned and time.time() - journal.last_at > self._orphan_seconds
        await self._take(journal, waiting, Claimed(worker=self._worker))
        await budgets.settle_in_full(journal)
        for call in journal.state.calls.values():
            if call.intent and call.result is None and not call.intent.repeatable and not call.child:
                await orphaned(journal, call)
        while True:
            try:
                return await self._park(journal, await self._work(journal, halt, too_old))
            except Signalled:
                waiting, halt = await self._store.db.write(partial(self._look_again, journal=journal))
                await self._take(journal, waiting)
            except Stopping:
                # It stays `running`, with no leg, so the next sweep by any worker starts it again.
                return await journal.append(Paused(reason="stopped"))

    async def _take(self, journal: Journal, waiting: dict[int, Entry], *first: Entry) -> None:
        if first or waiting:
            await journal.append(
                *first, *waiting.values(), also=lambda connection: signals.consume(connection, list(waiting))
            )

    def _look_again(self, connection: sa.Connection, journal: Journal) -> tuple[dict[int, Entry], str | None]:
        lock(connection, journal.stream.organization)
        set_row(connection, journal.stream.id, again=False)
        return signals.pending(connection, journal.stream), halted(connection, journal.stream.root)

    async def _work(self, journal: Journal, halt: str | None, too_old: bool) -> Ended | Pause:
        state = journal.state
        if state.ended or state.cancelled:
            return state.ended or Ended(status="cancelled")
        if too_old:
            return Ended(
                status="failed",
                error="Its worker died too long ago for it to go on by itself. Use `casework runs retry`.",
            )
        if halt:
            return Pause("halted", halt)
        try:
            return await Progress(await self._leg(journal), self._scheduler, await self._frames.of(journal)).to_end()
        except Pause as pause:
            return pause
        except SetupError as error:
            return Pause("model", str(error).removesuffix("."), halts=True)
        except (StoreError, Signalled, Stopping, Fenced):
            raise
        except Exception as error:
            place = telemetry.place_of(error)
            telemetry.event("internal error", logging.ERROR, stream=journal.stream.id, error=place)
            await budgets.settle_in_full(journal)
            return Ended(status="failed", error=f"Casework met an internal error ({place}). Please report it.")

    async def _leg(self, journal: Journal) -> Leg:
        store, stream, opened = self._store, journal.stream, journal.state.opened
        script, turns = None, None
        if opened.options.scenario:
            root = await store.db.read(partial(store.stream_by_id, stream=stream.root))
            script = Script.model_validate_json(await blobs.fetch(store, root, opened.options.scenario))
        if conversation := opened.conversation:
            turns = await store.db.read(lambda c: conversations.turns(c, store, stream.organization, conversation))
        release = await store.release(stream.organization, opened.release)
        equipment = self._runtime.equipment(stream.organization, release, complete=script is None)
        earlier = conversations.before(turns, stream.id) if turns else ()
        return Leg(self._runtime, journal, equipment, self._hand_down, script, earlier)

    def _hand_down(self, leg: Leg, name: str, actor: Actor, workspace: Workspace) -> Source:
        definition = leg.release.toolsets.get(name)
        if not isinstance(definition, AgentDefinition):
            return cases_source(leg.journal)
        delegation = Delegation(leg, self._scheduler, definition, actor, workspace)
        return Source(delegation, definition, inward=definition.a2a_url is None)

    async def _park(self, journal: Journal, result: Ended | Pause) -> None:
        stream, state = journal.stream, journal.state
        entry: Entry
        values: dict[str, object]
        if isinstance(result, Ended):
            for call in state.calls.values():
                if call.intent and call.result is None:
                    await orphaned(journal, call)
            entry, summary = result, summaries.summarize(state, result)
            outcome = None if result.outcome is None else stream.keys.label(result.outcome)
            values = {"status": result.status, "reason": None, "wake_at": None, "outcome": outcome}
        else:
            entry, summary = (
                Paused(reason=result.reason, detail=result.detail),
                summaries.summarize(state, detail=result.detail),
            )
            status = "waiting" if result.reason in WAITING else "paused"
            values = {"status": status, "reason": result.reason, "wake_at": result.until, "outcome": None}
        unanswered = isinstance(result, Ended) and any(
            approval.status == "pending" for approval in state.approvals.values()
        )
        sealed = summaries.seal(stream, summary)

        def park(connection: sa.Connection) -> None:
            lock(connection, stream.organization)
            if isinstance(result, Pause) and result.halts:
                self._scheduler.halt(connection, stream.root, result.detail)
            if unanswered:
                approvals.void(connection, [stream.id])
            self._scheduler.park(connection, stream.id, stream.organization, summary=sealed, **values)

        await journal.append(entry, also=park)
        self._scheduler.legs.poke()
        telemetry.count("legs", kind=stream.kind, status=str(values["status"]))
        telemetry.event(
            str(values["status"]), stream=stream.id, run=stream.root, reason=getattr(result, "reason", None)
        )

    def _abandon(self, connection: sa.Connection, stream: str, error: Tampered) -> None:
        """Nothing more can be appended to a journal that does not verify, so only its row says that it failed."""
        lock(connection, stream_row(connection, stream).organization)
        row = stream_row(connection, stream)
        try:
            summary = summaries.seal(self._store.stream(connection, row), {"steps": {}, "error": str(error)})
        except Tampered:
            summary = b""
        approvals.void(connection, [stream])
        set_row(connection, stream, status="failed", reason=None, wake_at=None, leg=None, again=False, summary=summary)
        self._scheduler.settled(connection, row, "failed")
        telemetry.event("journal does not verify", logging.ERROR, stream=stream)
