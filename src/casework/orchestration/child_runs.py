"""Delegating to a local agent or workflow, which is a child run."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from casework.agents.leg import Leg
from casework.definitions import setup
from casework.definitions.toolset import AgentDefinition
from casework.documents import spool
from casework.errors import ToolError, UsageError
from casework.governance.policy import Actor
from casework.orchestration import children, intake, summaries
from casework.orchestration.scheduler import ENDED, Scheduler, halted
from casework.store import signals
from casework.store.database import lock
from casework.store.entries import ChildStarted, Opened
from casework.store.journal import NewStream
from casework.store.pauses import Pause
from casework.store.state import CallState
from casework.store.store import stream_row
from casework.store.tables import streams
from casework.tools.workspace import Workspace, is_input
from casework.values import JsonObject

_TOLD_AS = {"partial": "completed", "blocked": "failed", "cancelled": "failed"}


@dataclass(frozen=True)
class ChildRuns:
    leg: Leg
    scheduler: Scheduler
    definition: AgentDefinition
    actor: Actor
    workspace: Workspace

    async def start(self, call: CallState, args: JsonObject, files: dict[str, bytes], key: str) -> JsonObject | None:
        """The child is woken in the transaction that records it, so a crash can neither lose it nor start it twice."""
        journal, definition = self.leg.journal, self.definition
        callers = (*self.actor.callers, *self.actor.roles)
        title = f"agent:{definition.agent}" if definition.agent else f"workflow:{definition.workflow}"
        if title in callers:
            raise ToolError(f"{title} is already working on this, and cannot be asked again from inside.")
        new = NewStream.begin(journal.store, journal.stream.organization, journal.stream.keys, parent=journal.stream)
        try:
            await self._stage(new, args, files, callers)
        except UsageError as error:
            raise ToolError(str(error)) from None

        def wake(connection: sa.Connection) -> None:
            lock(connection, journal.stream.organization)
            signals.yield_to_urgent(connection, journal.stream)
            if self.leg.state.opened.conversation and (other := children.still_open(connection, self.leg, call)):
                raise other.in_the_way()  # another turn got there first
            self.scheduler.wake(connection, new.stream.id)

        started = ChildStarted(call=call.call.id, run=new.stream.id, wait_until=time.time() + definition.wait_seconds)
        await journal.append(started, also=wake)
        return None

    async def outcome(self, call: CallState, child: ChildStarted) -> JsonObject:
        result = await self.leg.journal.store.db.read(partial(self._result, run=child.run))
        if result["status"] == "running" and time.time() < child.wait_until:
            raise Pause("children", f"waiting for {child.run}", until=child.wait_until)
        # Only in a conversation is there someone to tell, and a plan must not go on to its next section meanwhile.
        if result["status"] == "paused" and not (self.leg.state.opened.conversation and call.step == summaries.ANSWER):
            raise Pause("child", f"waiting for {child.run}")
        return result

    async def _stage(self, new: NewStream, args: JsonObject, files: dict[str, bytes], callers: tuple[str, ...]) -> None:
        definition, release, caller = self.definition, self.leg.release, self.leg.state.opened
        kept = {name: getattr(caller, name) for name in ("release", "user", "started_at", "options", "case", "home")}
        if definition.agent:
            for path, data in files.items():  # what an agent wrote stays asserted, whoever reads it next
                await new.add(data, path if is_input(path) else f"attached/{path}")
            opened = Opened(
                **kept, callers=callers, agent=definition.agent, task=args["task"], params=args.get("params", {})
            )
            return await new.store.db.write(partial(new.insert, opened=opened))
        if not all(map(is_input, files)):
            raise ToolError("A workflow's input can only be files under input/, and not what an agent wrote.")
        params = setup.params(release.workflows[definition.workflow or ""], args.get("params", {}))
        opened = Opened(**kept, callers=callers, workflow=definition.workflow, params=params)
        named = children.named_paths(args)
        if len(named) == 1:  # a manifest names its files, so the rest of the input is laid out beside it
            files = {path: await self.workspace.content(path) for path in self.workspace.stored if is_input(path)}
        with spool.folder() as folder:
            await asyncio.to_thread(spool.fill, folder, files)
            source = folder / (named[0] if len(named) == 1 else "input") if named else None
            return await intake.stage_workflow(new, release, opened, source)

    def _result(self, connection: sa.Connection, run: str) -> JsonObject:
        store, row = self.leg.journal.store, stream_row(connection, run)
        status = summaries.public_status(row.status, halted(connection, row.root))
        result: JsonObject = {"status": _TOLD_AS.get(status, status), "run": run}
        if row.status in ENDED:
            summary = summaries.unseal(connection, store, row)
            last = [step for step in summary["steps"].values() if step["status"] == "completed"][-1:]
            result |= {key: step[key] for step in last for key in ("summary", "output", "unresolved") if key in step}
            result |= {"error": summary.get("error") or status} if result["status"] == "failed" else {}
        cases = sa.and_(streams.c.parent == run, streams.c.kind == "case")
        counts = summaries.tally(connection, store, row.organization, cases)
        return result | ({"cases": counts} if counts else {})
