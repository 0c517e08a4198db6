"""`agent` toolsets: a local agent or workflow as a child run, or a remote agent over A2A."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from casework.agents.leg import Leg
from casework.definitions import setup
from casework.definitions.toolset import AgentDefinition
from casework.errors import CaseworkError, ToolError, UsageError
from casework.governance.policy import Actor
from casework.orchestration import conversations, intake, summaries
from casework.orchestration.scheduler import ENDED, Scheduler, halted
from casework.store import signals
from casework.store.database import lock
from casework.store.entries import ChildStarted, Continued, Opened
from casework.store.journal import NewStream
from casework.store.pauses import Pause, Signalled
from casework.store.state import CallState, within
from casework.store.store import Row, stream_row
from casework.store.tables import streams
from casework.tools.base import Asserted, Listing, Tool, ToolContext
from casework.tools.workspace import Workspace, is_input
from casework.values import Json, JsonObject

REMOTE_POLL_SECONDS = 1

_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "description": "What to do. It sees nothing else of this conversation."},
        "input": {
            "description": "Workspace files or folders to attach, such as input/batch.zip.",
            "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
        },
        "params": {"type": "object"},
    },
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Delegation:
    leg: Leg
    scheduler: Scheduler
    definition: AgentDefinition
    actor: Actor
    workspace: Workspace

    @property
    def _title(self) -> str:
        return f"agent:{self.definition.agent}" if self.definition.agent else f"workflow:{self.definition.workflow}"

    async def listing(self) -> Listing:
        definition, release, schema = self.definition, self.leg.release, {**_SCHEMA, "required": ["task"]}
        about = release.cards[definition.agent].description if definition.agent else "A remote agent."
        if definition.workflow:
            workflow = release.workflows[definition.workflow]
            types = {n: {"type": "string" if p.type == "date" else p.type} for n, p in workflow.params.items()}
            params = {"type": "object", "properties": types}
            about, schema = workflow.description, {**_SCHEMA, "properties": {**_SCHEMA["properties"], "params": params}}
        how = "Its status is completed, failed, paused (for a person) or running. Call again to ask how it stands."
        return Listing({"run": Tool("run", f"{about} {how}".strip(), schema)})

    async def call(self, tool: str, args: JsonObject, context: ToolContext) -> Json:
        call = self.leg.state.calls[context.call_id]
        if self.definition.a2a_url:
            return Asserted(await self._remote(call, args, context))
        if call.child is None:
            await self._start(call, args)
        child, store = call.child, self.leg.journal.store
        if child is None:
            raise Signalled
        result = await store.db.read(partial(self._result, run=child.run))
        if result["status"] == "running" and time.time() < child.wait_until:
            raise Pause("children", f"waiting for {child.run}", until=child.wait_until)
        if result["status"] == "paused" and not self.leg.state.opened.conversation:
            raise Pause("child", f"waiting for {child.run}")  # only in a conversation is there someone to tell
        return Asserted(result)

    async def close(self) -> None:
        pass

    async def _start(self, call: CallState, args: JsonObject) -> None:
        journal, wait_until = self.leg.journal, time.time() + self.definition.wait_seconds
        if earlier := await journal.store.db.read(partial(self._unfinished, call=call)):
            if earlier.title != self._title:
                raise ToolError(f"A conversation has one active child at a time, and {earlier.id} has not ended.")
            return await journal.append(ChildStarted(call=call.call.id, run=earlier.id, wait_until=wait_until))
        callers = (*self.actor.callers, *self.actor.roles)
        if self._title in callers:
            raise ToolError(f"{self._title} is already working on this, and cannot be asked again from inside.")
        new = NewStream.begin(journal.store, journal.stream.organization, journal.stream.keys, parent=journal.stream)
        try:
            await self._stage(new, args, callers)
        except UsageError as error:
            raise ToolError(str(error)) from None

        def wake(connection: sa.Connection) -> None:
            lock(connection, journal.stream.organization)
            signals.yield_to_urgent(connection, journal.stream)
            if self._unfinished(connection, call):
                raise ToolError("Another call has just started a child run, and there is one at a time.")
            self.scheduler.wake(connection, new.stream.id)

        return await journal.append(
            ChildStarted(call=call.call.id, run=new.stream.id, wait_until=wait_until), also=wake
        )

    def _unfinished(self, connection: sa.Connection, call: CallState) -> Row | None:
        """The child that this call asks about again: one still active, or one whose end no turn has reported."""
        state, stream, store = self.leg.state, self.leg.journal.stream, self.leg.journal.store
        own = [c for c in state.current_calls() if c.child and c is not call]
        reported = {
            c.child.run: c.receipt.data.get("status")
            for c in own
            if c.child and c.receipt and isinstance(c.receipt.data, dict)
        }
        if conversation := state.opened.conversation:
            turns = conversations.turns(connection, store, stream.organization, conversation)
            reported = {
                run: status for turn in turns for run, status in turn.summary.get("reported", {}).items()
            } | reported
            query = streams.select().where(streams.c.parent.in_([turn.row.id for turn in turns]))
        else:
            same = [
                c.child.run for c in own if c.child and (c.call.name, c.call.args) == (call.call.name, call.call.args)
            ]
            query = streams.select().where(streams.c.id.in_(same))
        for row in connection.execute(query.where(streams.c.status != "staged").order_by(streams.c.created_at.desc())):
            if row.status not in ENDED or (reported.get(row.id) in ("running", "paused") and row.title == self._title):
                return row
        return None

    async def _stage(self, new: NewStream, args: JsonObject, callers: tuple[str, ...]) -> None:
        definition, release, caller = self.definition, self.leg.release, self.leg.state.opened
        files = await self._attached(args)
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
        # A manifest names its files, so when one path is given the rest of the input is laid out beside it.
        named = _paths(args)
        beside = (
            {p: await self.workspace.content(p) for p in self.workspace.stored if is_input(p)}
            if len(named) == 1
            else files
        )
        with _laid_out(beside) as folder:
            source = folder / (named[0] if len(named) == 1 else "input") if named else None
            return await intake.stage_workflow(new, release, opened, source)

    async def _attached(self, args: JsonObject) -> dict[str, bytes]:
        workspace, files = self.workspace, {}
        for name in _paths(args):
            for path in [path for path in workspace.paths if within(path, name)] or [workspace.find(name)]:
                files[path] = await workspace.content(path)
        return files

    def _result(self, connection: sa.Connection, run: str) -> JsonObject:
        store, row = self.leg.journal.store, stream_row(connection, run)
        status, summary = (
            summaries.public_status(row.status, halted(connection, row.root)),
            summaries.unseal(connection, store, row),
        )
        result: JsonObject = {
            "status": {"partial": "completed", "blocked": "failed", "cancelled": "failed"}.get(status, status),
            "run": run,
        }
        if row.status in ENDED:
            last = [step for step in summary["steps"].values() if step["status"] == "completed"][-1:]
            result |= {key: step[key] for step in last for key in ("summary", "output")}
            result |= {"error": summary.get("error") or status} if result["status"] == "failed" else {}
        if counts := summaries.tally(
            connection, store, row.organization, sa.and_(streams.c.parent == run, streams.c.kind == "case")
        ):
            result["cases"] = counts
        return result

    async def _remote(self, call: CallState, args: JsonObject, context: ToolContext) -> JsonObject:
        from casework.tools.a2a import RemoteAgent

        wait_until = time.time() + self.definition.wait_seconds
        agent = RemoteAgent(self.leg.equipment.setup.fill(self.definition.a2a_url) or "")
        try:
            if call.child is None:
                found = await agent.start(
                    args["task"], args.get("params", {}), await self._attached(args), context.idempotency_key
                )
                if found.task_id and found.status == "running":
                    await self.leg.journal.append(
                        ChildStarted(call=call.call.id, run=found.task_id, wait_until=wait_until)
                    )
            else:
                try:
                    found = await agent.status(call.child.run)
                except (
                    ToolError
                ) as error:  # the task was sent, so failing to ask about it does not mean it did not happen
                    raise CaseworkError(str(error)) from None
        finally:
            await agent.close()
        if found.status == "running" and call.child and time.time() < call.child.wait_until:
            raise Pause(
                "backoff",
                "waiting for a remote agent",
                until=min(call.child.wait_until, time.time() + REMOTE_POLL_SECONDS),
            )
        return {"status": found.status, "summary": found.text, "output": found.data}


async def follow_up(leg: Leg) -> bool:
    """Keep a turn open while a child that it reported as paused is. When that ends, take the turn back to the call."""
    for call in leg.state.current_calls():
        reported = call.receipt.data if call.child and call.receipt else None
        if isinstance(reported, dict) and reported.get("status") == "paused" and "run" in reported:
            row = await leg.journal.store.db.read(partial(stream_row, stream=reported["run"]))
            if row.status not in ENDED:
                raise Pause("child" if row.status == "paused" else "children", f"waiting for {row.id}")
            await leg.journal.append(Continued(step=call.step, call=call.call.id))
            return True
    return False


def _paths(args: JsonObject) -> list[str]:
    given = args.get("input") or []
    return [name.removeprefix("./").strip("/") for name in ([given] if isinstance(given, str) else given)]


@contextmanager
def _laid_out(files: dict[str, bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="casework-") as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        yield Path(folder)
