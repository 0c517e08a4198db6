"""The stream runner, which takes a stream from where its journal stands to its end or a pause."""

from dataclasses import dataclass

import sqlalchemy as sa

from casework.agents.leg import Leg
from casework.agents.step import run_agent
from casework.definitions.workflow import ForEach, Step
from casework.errors import ExpressionError
from casework.governance.calls import orphaned
from casework.orchestration import fanout, renewals, revisions, suspensions
from casework.orchestration.delegation import toolset
from casework.orchestration.frames import Frame
from casework.orchestration.reconcile import reconcile
from casework.orchestration.scheduler import Scheduler
from casework.orchestration.steps import Steps, explained
from casework.store.database import lock
from casework.store.entries import ATTACHED, Ended, Revised
from casework.store.pauses import Pause, Signalled
from casework.values import plain
from casework.views.summaries import ANSWER


@dataclass(frozen=True)
class StreamRunner:
    """Runs one stream's agent or workflow steps, within one leg."""

    leg: Leg
    scheduler: Scheduler
    frame: Frame

    async def to_end(self) -> Ended:
        """Run the stream and return its ending, or raise a `Pause`.

        Before it pauses for an unknown effect, it asks the effect's `reconcile` tool.
        """
        while True:
            try:
                return await self._advance()
            except Pause as pause:
                if pause.reason != "effect":
                    raise
                scope = await self.frame.scope(self.leg)
                if not await reconcile(self.leg, self.scheduler, scope):
                    raise

    async def _advance(self) -> Ended:
        """Begin a revision if one is due, and then run the agent or the steps."""
        state = self.leg.state
        if await revisions.finish_reopening(self.scheduler, self.leg.journal):
            raise Signalled
        await self._settle_outdated_calls()
        if state.revision_due:
            await self.leg.journal.append(Revised(), also=self._suspend_all)
        if state.opened.fault and state.revision == 1:
            return Ended(status="failed", error=state.opened.fault)
        if state.opened.agent:
            return await self._answer(state.opened.agent)
        return await self._workflow()

    async def _settle_outdated_calls(self) -> None:
        """Pause while an out-of-date call has an unknown effect.

        Steps that start over must wait for it, because they are shown what has been done.
        """
        journal, state = self.leg.journal, self.leg.state
        outdated = [call for call in state.calls.values() if call.stale or state.revision_due]
        for call in outdated:
            if call.intent and call.result is None:
                await orphaned(journal, call)
        if any(call.unknown for call in outdated):
            what = "new files" if state.arrivals else "steps that are out of date"
            raise Pause("effect", f"{what} wait until an unknown effect is resolved. See `casework effects list`")

    def _suspend_all(self, connection: sa.Connection) -> None:
        """Suspend all the work under this stream, as a revision begins.

        The signal's sender did so already, unless it was an earlier release.
        """
        stream = self.leg.journal.stream
        lock(connection, stream.organization)
        suspensions.suspend_all_but(connection, self.scheduler, stream.id, kept=set())

    async def _answer(self, agent: str) -> Ended:
        """Run the stream's one agent until it has ended and has no paused child to follow up."""
        leg = self.leg
        while True:
            step = leg.state.steps.get(ANSWER)
            if step is None or step.ended is None:
                actor = self.frame.actor(leg, await self.frame.scope(leg), agent)
                work = run_agent(leg, ANSWER, agent, leg.state.opened.task, actor)
                await Steps(leg, self.scheduler).end(ANSWER, work)
            elif not (step.completed and await toolset.follow_up(leg)):
                status = "completed" if step.ended.status == "skipped" else step.ended.status
                return Ended(status=status, error=step.ended.error)

    async def _workflow(self) -> Ended:
        """Run the workflow's steps or, for a case, those inside its `for_each`."""
        leg, opened = self.leg, self.leg.state.opened
        steps: tuple[Step, ...] = leg.release.workflows[opened.workflow or ""].steps
        outcome = None
        path = opened.step.split("/") if opened.step else []
        for name in path:
            own = next(step for step in steps if isinstance(step, ForEach) and step.id == name)
            steps, outcome = own.steps, own.outcome
        stopped = None
        try:
            stopped = await Steps(leg, self.scheduler).run(self.frame, steps)
        except Pause as pause:
            if not (leg.state.has_moved and pause.reason == "approval"):  # for a write that would now be refused
                raise
        if leg.state.has_moved:
            return Ended(status="completed", outcome=ATTACHED)
        if stopped:
            how = "was blocked" if stopped.status == "blocked" else "failed"
            return Ended(status="failed", error=f"Step '{stopped.step}' {how}: {stopped.error}")
        try:
            text = renewals.outcome_of(outcome, await self.frame.scope(leg)) if outcome else None
        except ExpressionError as error:
            return Ended(status="failed", error=explained(plain(f"The outcome {error}"), leg.state))
        if await fanout.some_failed(leg.journal):
            return Ended(status="partial", outcome=text)
        return Ended(status="completed", outcome=text)
