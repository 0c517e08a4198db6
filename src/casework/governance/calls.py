"""One call, from proposal to result: gate → intent → run → receipt."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Literal

from casework.definitions import expressions
from casework.definitions.expressions import Scope
from casework.definitions.setup import Setup
from casework.errors import ExpressionError
from casework.governance import approvals, effects, receipts, repeats, restored, subjects
from casework.governance.gate import Admitted, Gate
from casework.governance.policy import Denied, NeedsApproval
from casework.governance.receipts import CallResult
from casework.governance.repeats import DeclaredKey, New, Repeat
from casework.store.entries import ANY_REVIEWER, CallAnswered, Doubt, EffectIntended
from casework.store.journal import Journal
from casework.store.pauses import Pause
from casework.store.state import CallState
from casework.values import JsonObject, plain, with_integers

MAX_AT_ONCE = 16


@dataclass(frozen=True)
class Caller:
    gate: Gate
    setup: Setup
    room: int
    """The largest result that stays in its receipt, in bytes."""
    checked_effect: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Checked effects go one at a time, so that each one's checks see those before it."""

    async def finish_all(self, calls: Sequence[CallState]) -> None:
        """Side by side. One that pauses does not stop the others, and none is left running."""
        if len(calls) == 1:
            await self.finish(calls[0])  # in this task, so that its receipt shares the next commit
            return
        slots = asyncio.Semaphore(MAX_AT_ONCE)

        async def in_turn(call: CallState) -> None:
            async with slots:
                await self.finish(call)

        outcomes = await asyncio.gather(*(in_turn(call) for call in calls if not call.finished), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException) and not isinstance(outcome, Pause):
                raise outcome
        if pauses := [outcome for outcome in outcomes if isinstance(outcome, Pause)]:
            # The first names the pause. A decision wakes the stream anyway; `runs resume` must reach the others.
            raise Pause.of_all(sorted(pauses, key=lambda pause: pause.reason in ("approval", "child")))

    async def finish(self, call: CallState) -> None:
        """Bring a call to its one result, or pause."""
        while call.result is None:
            try:
                await self._advance(call)
            except effects.KeyTaken:
                continue
        if call.unknown and call.receipt:
            raise Pause("effect", f"whether {call.receipt.tool} happened is unknown. See `casework effects list`")

    async def _advance(self, call: CallState) -> None:
        await self.gate.journal.committed()  # before the gate, whose ruling must be fresh when the call starts
        admitted = await self.gate.admit(call.call.name, call.approval.args if call.approval else call.call.args)
        approval = call.approval
        if approval and approval.unchecked_edit and approval.status in ("pending", "approved"):
            denied = admitted if isinstance(admitted, Denied) else await self.gate.checked(call, admitted)
            return await approvals.settle_edit(self.gate.journal, approval, denied.reason if denied else None)
        if isinstance(admitted, Denied):
            return await self._refuse(call, admitted)
        async with self.checked_effect if admitted.checks and admitted.tool.effect != "read" else nullcontext():
            return await self._carry_out(call, admitted)

    async def _carry_out(self, call: CallState, admitted: Admitted) -> None:
        gate, journal, tool, args = self.gate, self.gate.journal, admitted.tool, admitted.args
        try:
            declared = self._declared_key(admitted)
        except ExpressionError as error:
            return await self._refuse(call, Denied(f"its key could not be worked out: {error}"))
        key = call.intent.key if call.intent else effects.key_for(journal, tool.name, args, declared and declared.text)
        acts = tool.acts
        restore = await restored.doubt(journal, call) if acts and not tool.source.inward else None
        once = declared is not None or (acts and tool.effect == "write") or restore is not None

        rejoin = getattr(tool.source.toolset, "rejoin", None)
        if rejoin and not call.intent and not call.approval and await rejoin(call.call.id, args):
            # It only asks how a child that was already started stands, so it is no effect and needs no approval.
            return await self._run(call, admitted, key)
        if call.abandoned and (acts or rejoin) and not call.child:
            return await self._refuse(call, Denied("a case has changed since it was looked up. Look it up again."))
        doubt, options = None, journal.state.opened.options
        # What a real case sent under the same key may hold a reviewer's values, which an evaluation must not see.
        if once and not call.intent and not (acts and options.evaluation):
            match await self._classify(call, admitted, declared, key):
                case Repeat() as repeat:
                    return await self._repeat(call, admitted, repeat)
                case New() as new:
                    key, doubt = new.key, new.doubt
        if denied := await gate.checked(call, admitted):
            return await self._refuse(call, denied)
        if options.dry_run and acts:
            return await self._answer(call, "not_sent", _dry_run_result(admitted, doubt), admitted)
        # A read or a child would really run, so it needs a real approval. An earlier release may have asked for one.
        if options.dry_run and isinstance(admitted.ruling, NeedsApproval) and not call.approval:
            groups = _groups(admitted)
            why = f"it needs the approval of {' and '.join(groups)}, and a dry run asks nobody."
            return await self._answer(call, "refused", f"{tool.name} was refused: {why}", unasked=groups)
        approval = await gate.approval(call, admitted, doubt)
        if approval and approval.status != "approved":
            outcome: Literal["rejected", "expired"] = "rejected" if approval.status == "rejected" else "expired"
            return await self._answer(call, outcome, approvals.turned_down(approval), admitted)

        if acts:
            await subjects.note(journal, call.call.id, args)
        if restore:
            return await restored.ask(journal, call, tool.name, args, key, restore)
        if once and not call.intent:
            repeatable = not (acts and tool.effect == "write")
            intent = EffectIntended(call=call.call.id, tool=tool.name, args=args, key=key, repeatable=repeatable)
            await effects.intend(journal, intent)
        elif call.intent and not call.intent.repeatable and not call.child:
            return await orphaned(journal, call)
        elif acts:
            await effects.yield_to_urgent(journal)
        return await self._run(call, admitted, key)

    async def _classify(
        self, call: CallState, admitted: Admitted, declared: DeclaredKey | None, key: str
    ) -> Repeat | New:
        journal, gated = self.gate.journal, isinstance(admitted.ruling, NeedsApproval)
        try:
            return await repeats.classify(journal, call, admitted.tool.name, admitted.args, declared, gated=gated)
        except Pause as pause:
            if journal.state.opened.options.dry_run:  # it does not wait to learn what became of a real run's write
                return New(key, Doubt(reason=pause.detail))
            raise

    async def _run(self, call: CallState, admitted: Admitted, key: str) -> None:
        journal, tool, args = self.gate.journal, admitted.tool, admitted.args
        result = await receipts.run(journal, self.setup, tool, args, call.call.id, key)
        await receipts.record(journal, call, tool.name, args, result, self.room)

    async def _repeat(self, call: CallState, admitted: Admitted, repeat: Repeat) -> None:
        journal, first = self.gate.journal, await effects.first_result(repeat.first)
        await approvals.withdraw(journal, call.approval)
        result = CallResult("ok" if first.outcome == "ok" else "empty", first.data, asserted=first.asserted)
        await receipts.record(journal, call, admitted.tool.name, repeat.args, result, self.room, repeat=admitted)

    def _declared_key(self, admitted: Admitted) -> DeclaredKey | None:
        tool = admitted.tool
        template = tool.source.definition.key_of(tool.tool.name)
        # A dry run does start its children, and must not take the key that the real run will need.
        is_dry_run = self.gate.journal.state.opened.options.dry_run and not tool.acts
        if template is None or tool.effect == "read" or is_dry_run:
            return None
        scope = self.gate.actor.scope
        text = _render_key(template, scope, admitted.args)
        if "case" not in scope:
            return DeclaredKey(text, names_case=False)
        # Under another id, would it be another key? The id may reach it through a bound argument.
        renamed = {**scope, "case": {**scope["case"], "id": f"{scope['case']['id']}0"}}
        try:
            moved = _render_key(template, renamed, admitted.args | expressions.render(tool.bound, renamed))
        except ExpressionError:
            moved = None
        return DeclaredKey(text, names_case=moved != text)

    async def _refuse(self, call: CallState, denied: Denied) -> None:
        if call.intent:
            return await orphaned(self.gate.journal, call)  # it may have been sent, so "refused" could be untrue
        tool = self.gate.tools.get(call.call.name)
        return await self._answer(call, "refused", f"{tool.name if tool else 'The call'} was refused: {denied.reason}")

    async def _answer(
        self,
        call: CallState,
        outcome: Literal["refused", "rejected", "expired", "not_sent"],
        message: str,
        admitted: Admitted | None = None,
        unasked: tuple[str, ...] = (),
    ) -> None:
        await approvals.withdraw(self.gate.journal, call.approval)
        tool = self.gate.tools.get(call.call.name)
        answered = CallAnswered(
            call=call.call.id,
            outcome=outcome,
            message=plain(message),
            tool=tool.name if tool else None,
            args=admitted.args if admitted else None,
            unasked=unasked,
        )
        await self.gate.journal.append(answered)


async def orphaned(journal: Journal, call: CallState) -> None:
    """Record an intent that will get no result. A write is then `unknown`, and is never sent again by itself."""
    if intent := call.intent:
        result = CallResult(
            "failed" if intent.repeatable else "unknown", error="the work stopped before its result was recorded."
        )
        await receipts.record(journal, call, intent.tool, intent.args, result, room=1000)


def _render_key(template: str, scope: Scope, args: JsonObject) -> str:
    return expressions.render_text(template, {**scope, "args": with_integers(args)})


def _groups(admitted: Admitted) -> tuple[str, ...]:
    """The groups that policy has approve a call."""
    if isinstance(admitted.ruling, NeedsApproval):
        return tuple(dict.fromkeys(need.group for need in admitted.ruling.requirements))
    return ()


def _dry_run_result(admitted: Admitted, doubt: Doubt | None) -> str:
    groups = _groups(admitted)
    if doubt and not groups:
        groups = (ANY_REVIEWER,)
    after = f", once approved by {' and '.join(groups)}" if groups else ""
    return f"This is a dry run, so nothing was sent. A real run would send it{after}. Go on as if it had."
