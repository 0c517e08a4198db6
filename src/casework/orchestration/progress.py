"""Takes a stream from where its journal stands to its end, or to a pause."""

from dataclasses import dataclass

import sqlalchemy as sa

from casework.agents.leg import Leg
from casework.agents.step import run_agent
from casework.definitions import expressions
from casework.definitions.workflow import ForEach, Step
from casework.errors import ExpressionError
from casework.governance.calls import orphaned
from casework.orchestration import cancelling, delegation, fanout, unknowns
from casework.orchestration.frames import Frame
from casework.orchestration.scheduler import Scheduler
from casework.orchestration.steps import Steps
from casework.orchestration.summaries import ANSWER
from casework.store.database import lock
from casework.store.entries import Ended, Revised
from casework.store.pauses import Pause
from casework.values import plain

MAX_OUTCOME = 200


@dataclass(frozen=True)
class Progress:
    leg: Leg
    scheduler: Scheduler
    frame: Frame

    async def to_end(self) -> Ended:
        while True:
            try:
                return await self._advance()
            except Pause as pause:
                if pause.reason != "effect" or not await unknowns.reconcile(
                    self.leg, self.scheduler, await self.frame.scope(self.leg)
                ):
                    raise

    async def _advance(self) -> Ended:
        state = self.leg.state
        if state.arrivals:
            await self._revise()
        if state.opened.fault and state.revision == 1:
            return Ended(status="failed", error=state.opened.fault)
        return await self._answer(state.opened.agent) if state.opened.agent else await self._workflow()

    async def _revise(self) -> None:
        """A revision waits for unknown effects, because its steps are shown what has been done."""
        journal, stream = self.leg.journal, self.leg.journal.stream
        for call in journal.state.calls.values():
            if call.intent and call.result is None:
                await orphaned(journal, call)
        if any(call.unknown for call in journal.state.calls.values()):
            raise Pause("effect", "new files wait until an unknown effect is resolved. See `casework effects list`")

        def cancel_children(connection: sa.Connection) -> None:
            lock(connection, stream.organization)
            cancelling.cancel(connection, self.scheduler, cancelling.descendants(connection, stream.id), "a revision")

        await journal.append(Revised(), also=cancel_children)

    async def _answer(self, agent: str) -> Ended:
        leg = self.leg
        while True:
            step = leg.state.steps.get(ANSWER)
            if step is None or step.ended is None:
                actor = self.frame.actor(leg, await self.frame.scope(leg), agent)
                await Steps(leg, self.scheduler).end(
                    ANSWER, run_agent(leg, ANSWER, agent, leg.state.opened.task, actor)
                )
            elif not (step.completed and await delegation.follow_up(leg)):
                status = "completed" if step.ended.status == "skipped" else step.ended.status
                return Ended(status=status, error=step.ended.error)

    async def _workflow(self) -> Ended:
        leg, opened = self.leg, self.leg.state.opened
        steps: tuple[Step, ...] = leg.release.workflows[opened.workflow or ""].steps
        outcome = None
        for name in opened.step.split("/") if opened.step else ():
            own = next(step for step in steps if isinstance(step, ForEach) and step.id == name)
            steps, outcome = own.steps, own.outcome
        if stopped := await Steps(leg, self.scheduler).run(self.frame, steps):
            how = "was blocked" if stopped.status == "blocked" else "failed"
            return Ended(status="failed", error=f"Step '{stopped.step}' {how}: {stopped.error}")
        try:
            value = expressions.evaluate(outcome, await self.frame.scope(leg)) if outcome else None
        except ExpressionError as error:
            return Ended(status="failed", error=plain(f"The outcome {error}"))
        text = None if value is None else expressions.as_text(value)[:MAX_OUTCOME]
        return Ended(status="partial" if await fanout.some_failed(leg.journal) else "completed", outcome=text)
