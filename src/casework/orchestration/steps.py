"""Runs a workflow's steps in order, from wherever the journal says that they stand."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from datetime import datetime

from casework import telemetry
from casework.agents.check_setup import barrier_for, caller_for
from casework.agents.configuration import LARGEST_RESULT
from casework.agents.leg import Leg, StepFailed
from casework.agents.step import run_agent
from casework.agents.toolbox import Toolbox
from casework.checks import ledger
from casework.definitions import expressions, setup
from casework.definitions.card import Card
from casework.definitions.expressions import Scope
from casework.definitions.release import beside
from casework.definitions.workflow import (
    AgentStep,
    ApprovalStep,
    ForEach,
    ReviewStep,
    ScriptStep,
    SetStep,
    Step,
    ToolStep,
    WaitStep,
    WorkflowStep,
)
from casework.errors import CaseworkError, SetupError, StoreError
from casework.governance import approvals
from casework.orchestration import fanout, renewals, set_step, wait_step
from casework.orchestration.frames import Frame
from casework.orchestration.review_step import ReviewRunner
from casework.orchestration.scheduler import Scheduler
from casework.store import outputs
from casework.store.entries import Call, CallAnswered, CallProposed, Handoff, StepEnded, StepStarted
from casework.store.pauses import Pause
from casework.store.state import State, StepState, within
from casework.values import plain

UNSENT = "A dry run's write has no output, so test for it with has()."


@dataclass(frozen=True)
class Steps:
    leg: Leg
    scheduler: Scheduler

    async def run(self, frame: Frame, steps: Sequence[Step]) -> StepEnded | None:
        """Gives the step that stopped the rest, if one did."""
        reviewed = {step.of for step in steps if isinstance(step, ReviewStep)}
        for place, step in enumerate(steps):
            path = frame.prefix + step.id
            known = self.leg.state.steps.get(path)
            if known is None and self.leg.state.has_moved:
                return None
            ended = known.ended if known else None
            if ended is None:
                ended = await self.end(path, self._step(frame, step, path, reviewed=step.id in reviewed))
            if ended.status in ("failed", "blocked") and not self._may_go_on(step, path):
                return ended
            if isinstance(step, ReviewStep) and not self._have_started(frame, steps[:place]):
                return await self.run(frame, steps)  # a correction has started them over
        return None

    def _have_started(self, frame: Frame, steps: Sequence[Step]) -> bool:
        return all(frame.prefix + step.id in self.leg.state.steps for step in steps)

    def _may_go_on(self, step: Step, path: str) -> bool:
        """Whether the steps after a failed one run. They never do in place of a review that an output needs."""
        if step.on_error == "fail":
            return False
        return not any(within(other, path) for other in outputs.unreviewed(self.leg.state.steps))

    async def end(self, path: str, work: Awaitable[StepEnded]) -> StepEnded:
        """Do a step's work, and record how it ended."""
        try:
            with telemetry.span("step", step=path):
                ended = await work
        except (StoreError, SetupError):
            raise
        except CaseworkError as error:
            ended = StepEnded(step=path, status="failed", error=plain(str(error)))
        if ended.status in ("failed", "blocked"):
            await self._leave_nothing_open(path)
            ended = ended.model_copy(update={"error": ended.error and explained(ended.error, self.leg.state)})
        unstarted = [] if path in self.leg.state.steps else [StepStarted(step=path, type="unstarted")]
        await self.leg.journal.stage(*unstarted, ended)
        return ended

    async def _leave_nothing_open(self, path: str) -> None:
        """A step can break as it resumes, say because the server that lost its write is still down."""
        state = self.leg.state
        if any(call.unknown and within(call.step, path) for call in state.current_calls()):
            raise Pause("effect", "whether an effect happened is unknown. See `casework effects list`")
        for approval in state.current_approvals():
            if within(approval.request.step, path):
                await approvals.withdraw(self.leg.journal, approval)

    async def _step(self, frame: Frame, step: Step, path: str, *, reviewed: bool) -> StepEnded:
        await self.leg.safe_point()
        scope = await frame.scope(self.leg)
        if isinstance(step, ReviewStep):
            return await ReviewRunner(self.leg, frame, step, scope).run()
        if isinstance(step, SetStep):
            return await set_step.run(self.leg, frame, step, scope)
        if path not in self.leg.state.steps and step.when and not expressions.holds(step.when, scope):
            return await set_step.skip(self.leg, path)
        match step:
            case AgentStep():
                task = expressions.render_text(step.task, scope)
                actor = frame.actor(self.leg, scope, step.agent)
                return await run_agent(self.leg, path, step.agent, task, actor, reviewed=reviewed)
            case ToolStep():
                handoff = await self._tool(frame, step, path, scope)
            case ScriptStep():
                handoff = await self._script(step, path, scope)
            case ApprovalStep():
                handoff = await self._approval(step, path, scope)
            case WaitStep():
                handoff = await wait_step.wait(self.leg, step, path, scope)
            case WorkflowStep():
                handoff = await self._workflow(frame, step, path, scope)
            case ForEach():
                handoff = await fanout.for_each(self.leg, self.scheduler, frame, step, scope)
        return StepEnded(step=path, status="completed", handoff=handoff)

    async def _started(self, started: StepStarted) -> StepState:
        if started.step not in self.leg.state.steps:
            await self.leg.journal.append(started)
        return self.leg.state.steps[started.step]

    async def _tool(self, frame: Frame, step: ToolStep, path: str, scope: Scope) -> Handoff:
        leg, actor = self.leg, frame.actor(self.leg, scope)
        if path not in leg.state.steps:
            proposed = Call(id=leg.state.new_call_ids(1)[0], name=step.tool, args=expressions.render(step.args, scope))
            await leg.journal.append(
                StepStarted(step=path, type="tool", name=step.tool), CallProposed(step=path, call=proposed)
            )
        [call] = leg.state.steps[path].calls
        if not call.finished:
            card, barrier = Card(instructions="", tools=(step.tool,)), barrier_for(leg, path, actor, "")
            toolbox = Toolbox(leg, card, actor, leg.workspace(path), LARGEST_RESULT)
            await toolbox.fill()
            await caller_for(leg, barrier, actor, toolbox.named, LARGEST_RESULT).finish(call)
        if isinstance(call.result, CallAnswered) and call.result.outcome != "not_sent":
            raise StepFailed(call.result.message)
        if call.receipt is None:
            return Handoff(summary=f"{step.tool} was not sent, because this is a dry run.")
        if call.receipt.outcome == "failed":
            raise StepFailed(f"{step.tool} failed: {call.receipt.error}")
        summary = f"{step.tool}: {call.receipt.outcome}"
        if call.replaced:
            summary = f"{step.tool} was not sent. An earlier call, with other arguments, had its key."
        elif call.receipt.repeat:
            summary += " (already done, not sent again)"
        return Handoff(summary=summary, output=await ledger.data_of(leg.journal, call.receipt))

    async def _script(self, step: ScriptStep, path: str, scope: Scope) -> Handoff:
        leg, file = self.leg, beside("workflows", step.script)
        args = expressions.render(step.args, scope)
        await self._started(StepStarted(step=path, type="script", name=file, given=renewals.fingerprint(args)))
        output = await leg.runtime.scripts.run(
            leg.release.text(file),
            "run",
            args,
            name=file,
            files={},
            now=datetime.fromisoformat(leg.state.opened.started_at),
            timeout_seconds=step.timeout_seconds,
        )
        return Handoff(output=output)

    async def _approval(self, step: ApprovalStep, path: str, scope: Scope) -> Handoff:
        task = expressions.render_text(step.task, scope)
        state = await self._started(StepStarted(step=path, type="approval", name=step.approval, task=task))
        if refusal := await approvals.for_task(self.leg.journal, state, step.approval):
            raise StepFailed(refusal)
        names = [user.name for user in state.approval.approvers] if state.approval else []
        return Handoff(
            summary=f"Approved by {', '.join(names)}." if names else "Not asked, because this is a dry run.",
            output={"by": names},
        )

    async def _workflow(self, frame: Frame, step: WorkflowStep, path: str, scope: Scope) -> Handoff:
        """Its steps run in this stream, on this workspace. Its output is that of the last one that ran."""
        workflow = self.leg.release.workflows[step.workflow]
        args = expressions.render(step.args, scope)
        params, given = setup.params(workflow, args), renewals.fingerprint(args)
        await self._started(StepStarted(step=path, type="workflow", name=step.workflow, given=given))
        if stopped := await self.run(frame.inside(step.id, step.workflow, params, scope), workflow.steps):
            raise StepFailed(f"{stopped.step.rpartition('/')[2]}: {stopped.error}")
        return Handoff()


def explained(error: str, state: State) -> str:
    """An error, with its cause if it is of an expression that wanted the result of a dry run's write."""
    for path, step in state.steps.items():
        result = step.call.result if step.call else None
        is_unsent = isinstance(result, CallAnswered) and result.outcome == "not_sent"
        if is_unsent and f"steps.{path.rpartition('/')[2]}.output" in error and UNSENT not in error:
            return f"{error} {UNSENT}"
    return error
