"""Turns a run's tool results, model replies and decisions into a scenario's script.

Of a checked step, only what it released is taken: the calls that it made, and its handoff.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from casework import field_paths
from casework.agents import handoffs
from casework.agents.scripted import NOT_SENT, replies_key
from casework.checks import ledger, support
from casework.definitions.check import JudgeCheck
from casework.definitions.release import Release
from casework.errors import Conflict
from casework.governance.receipts import receipt_id
from casework.service.scenarios.result import acts
from casework.store import outputs, visibility
from casework.store.entries import ANY_REVIEWER, CallAnswered, OutputCorrected, Verdict
from casework.store.journal import Journal
from casework.store.state import ApprovalState, CallState, State, StepState, within
from casework.values import Json, JsonObject, dumps, without, without_empty

_Reply = tuple[JsonObject, list[str | None]]
"""A reply, with the id that each of its calls had, or None for a call that was made up for the replay."""


@dataclass
class RunTranscript:
    """The script of a scenario, gathered from one journal after another."""

    release: Release
    reveal: bool
    replies: dict[str, list[JsonObject]] = field(default_factory=dict)
    reviews: dict[str, list[JsonObject]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _results: dict[str, list[JsonObject]] = field(default_factory=lambda: defaultdict(list))
    _decisions: dict[str, list[JsonObject]] = field(default_factory=lambda: defaultdict(list))
    _writes: set[str] = field(default_factory=set)
    _undecided: set[str] = field(default_factory=set)
    _receipts: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)

    async def add(self, journal: Journal, *, top: bool) -> None:
        state = journal.state
        case = None if top or not state.opened.case else state.opened.case.id
        replay = State(state.opened.model_copy(update={"callers": ()}))  # saved by itself, a child is no child
        steps = {path: step for path, step in state.steps.items() if self.reveal or visibility.shows_calls(state, path)}
        replies = {path: self._replies(state, step) for path, step in steps.items() if _has_model(state, step)}

        # A replay numbers its calls afresh: it lacks those of earlier revisions and tries, and what was withheld.
        order: list[str | None] = []
        made: dict[str, list[str | None]] = {}
        renewals = {each.step: each.of for step in state.steps.values() for each in step.corrected if each.renews}
        for path, step in state.steps.items():
            own: list[str | None] = [call.call.id for call in step.reads]
            own += [name for _, names in replies.get(path, ()) for name in names]
            made[path] = own if path in replies else [call.call.id for call in step.calls]
            if path in renewals:  # the steps since the corrected one run twice, and their second calls are on record
                paths = list(made)
                between = paths[paths.index(renewals[path]) + 1 :]
                again = [name for other in between if not within(other, renewals[path]) for name in made[other]]
                twice = set(again)
                order = [None if name in twice else name for name in order] + again
            order += made[path]
        kept = [state.calls[name] for name in order if name and state.calls[name].step in steps]
        ids = {
            receipt_id(state.opened, old): receipt_id(state.opened, f"c{n}") for n, old in enumerate(order, 1) if old
        }
        self._receipts[journal.stream.id] = receipt_id(state.opened, "c0"), ids

        for path, said in replies.items():
            self._keep(replies_key(replay, path), self.renumbered(journal, [reply for reply, _ in said]))
        for path, step in state.steps.items():
            for check, verdicts in self._verdicts(state, step, {call.call.id for call in kept}).items():
                self._keep(replies_key(replay, path, check), self.renumbered(journal, verdicts))
            if step.approval:
                self._decision(journal, step.approval, case)
            self._review(state, step, case)
            self._warn(state, step, replies_key(replay, path))
        for call in kept:
            await self._result(journal, call, case)
            if call.approval:
                self._decision(journal, call.approval, case)
            else:
                self._unasked(state, call, case)
        if state.opened.options.dry_run:
            for path in _tasks_to_approve(self.release, state):
                self._decisions[path].append(without_empty({"decision": "approve", "case": case}))

    def renumbered(self, journal: Journal, value: Json) -> Json:
        """Give each receipt id in a value the number that it will have in the replay.

        An id that named no receipt will name none there either.
        """
        nothing, ids = self._receipts[journal.stream.id]
        pattern = rf"r\d+{re.escape(nothing.removeprefix('r0'))}"
        return json.loads(re.sub(pattern, lambda found: ids.get(found[0], nothing), dumps(value)))

    def tools(self) -> dict[str, list[JsonObject]]:
        """List the scripted results of each tool.

        A write also gets a result for any other arguments, since a live model seldom words one the same
        twice.
        """
        return {
            tool: [*results, *([{"result": NOT_SENT}] if tool in self._writes and _all_have_args(results) else [])]
            for tool, results in self._results.items()
        }

    def approvals(self) -> dict[str, Json]:
        def short(key: str, decisions: list[JsonObject]) -> Json:
            kinds = {(one["decision"], "edit" in one or "optional" in one) for one in decisions}
            uniform = kinds == {(decisions[0]["decision"], False)} and key not in self._undecided
            return decisions[0]["decision"] if uniform else decisions

        return {key: short(key, decisions) for key, decisions in self._decisions.items() if decisions}

    def _keep(self, key: str, replies: list[JsonObject]) -> None:
        if self.replies.setdefault(key, replies) != replies:
            raise Conflict(f"Two of its steps would both be '{key}' in a scenario. Save one case, with --case.")

    def _replies(self, state: State, step: StepState) -> list[_Reply]:
        path = step.started.step
        if visibility.shows_words(state, path) or not visibility.shows_calls(state, path):
            return [_reply(turn.calls, turn.reply.text, truncated=turn.reply.truncated) for turn in step.turns]
        made = ([call for call in turn.calls if call.receipt or call.approval] for turn in step.turns)
        # A plan's sections hand off only to each other, and the last one's handoff is the step's.
        owner = state.steps[path.rpartition("/")[0]] if step.started.type == "section" else step
        args: JsonObject = {"summary": "Done."}
        times = 1
        if owner.ended and path == [owner.started.step, *_sections(state, owner)][-1]:
            shown = owner.ended.handoff.model_dump(mode="json", exclude_none=True)
            args = {
                "summary": shown["summary"],
                **without_empty({part: shown[part] for part in ("established", "unresolved")}),
            }
            if self.release.cards[owner.started.name].output is not None:
                args["output"] = owner.ended.handoff.output
            if owner.ended.handoff.cites:
                args["sources"] = outputs.evidence_of(owner.ended.handoff)["sources"]
                times += any(map(support.is_repairable, owner.ended.handoff.cited.values()))  # it is handed back once
        handoff: _Reply = {"calls": [{"name": handoffs.NAME, "args": args}]}, [None]
        return [
            *(_reply(calls) for calls in made if calls),
            *[handoff] * times,
        ]

    def _verdicts(self, state: State, step: StepState, calls: set[str]) -> dict[str, list[JsonObject]]:
        """Script the replies of a step's judges.

        A judge's reason is private, so only whether it passed is kept.
        """
        private = not visibility.shows_calls(state, step.started.step)
        found: dict[str, list[JsonObject]] = defaultdict(list)
        times: Counter[tuple[str, str]] = Counter()
        for verdict in step.verdicts:
            subject = verdict.about.partition(" ")[0]
            last_draft = not private and subject == str(len(step.drafts))
            replayed = {"request": True, "call": subject in calls, "draft": last_draft or (private and self.reveal)}
            if replayed[verdict.place] and isinstance(self.release.checks.get(verdict.check), JudgeCheck):
                reply: JsonObject = {"text": _said(verdict, whole=private and self.reveal)}
                if verdict.place == "call":
                    reply["about"] = _judged(state.calls[subject], edited=times[verdict.check, subject] > 0)
                    times[verdict.check, subject] += 1
                found[verdict.check].append(reply)
        return found

    async def _result(self, journal: Journal, call: CallState, case: str | None) -> None:
        receipt = call.receipt
        if receipt is None:
            return
        toolset = receipt.tool.partition(".")[0]
        if not (toolset in self.release.toolsets or toolset == "cases" or receipt.effect):
            return  # a built-in that works on the workspace runs again
        result = without_empty({"case": case, "args": self.renumbered(journal, _asked(call))})
        if receipt.outcome in ("failed", "unknown"):
            result |= {"error": receipt.error or "", **without_empty({"unknown": receipt.outcome == "unknown"})}
        else:
            result |= {"result": await ledger.data_of(journal, receipt)}
            result |= without_empty({"asserted": receipt.origin == "asserted"})
        self._results[receipt.tool].append(result)
        if acts(self.release, receipt):
            self._writes.add(receipt.tool)

    def _decision(self, journal: Journal, approval: ApprovalState, case: str | None) -> None:
        asked = approval.request
        key = asked.tool or asked.step
        if approval.status in ("pending", "void"):
            self._undecided.add(key)
            return
        approved = approval.status == "approved"
        decision = {
            "decision": "approve" if approved else "reject",
            "case": case,
            "args": asked.args if visibility.shows_arguments(asked) else {},  # as the inbox shows the call
            "edit": approval.args if approved and approval.args != asked.args else None,
            "optional": asked.requirements[0].group == ANY_REVIEWER,  # a replay may have nothing earlier to doubt
        }
        self._decisions[key].append(self.renumbered(journal, without_empty(decision)))

    def _review(self, state: State, step: StepState, case: str | None) -> None:
        """Script a review that has ended, with the corrections that it made."""
        path = step.started.step
        made = [each for other in state.steps.values() for each in other.corrected if each.step == path]
        if step.started.type != "review" or not step.completed:
            if made:
                self.notes.append(f"The review {path} kept an earlier revision's corrections, and a replay has none.")
            return
        values: JsonObject = {}
        for corrected in made:
            values = {name: field_paths.value_at(corrected.handoff.output, name) for name in _settable(step, corrected)}
        review = {"case": case, **without(step.output, ["changed"]), "set": values}
        self.reviews.setdefault(path, []).append(without_empty(review))

    def _unasked(self, state: State, call: CallState, case: str | None) -> None:
        """Script an approval for a write that had been sent before, or that a dry run held back.

        It is new to the replay, so it may need one there. A read that a dry run refused is scripted as rejected.
        """
        result = call.result
        if isinstance(result, CallAnswered) and result.tool and result.unasked:
            self._decisions[result.tool].append(without_empty({"decision": "reject", "case": case}))
        if not (result and result.tool and is_new_to_replay(call)):
            return
        decision = without_empty({"decision": "approve", "case": case, "args": _asked(call)})
        asked = any(
            other.approval and other.receipt and (other.receipt.tool, other.receipt.args) == (result.tool, result.args)
            for other in state.calls.values()
        )
        if decision not in self._decisions[result.tool]:
            self._decisions[result.tool].append(decision | without_empty({"optional": not asked}))

    def _warn(self, state: State, step: StepState, key: str) -> None:
        path = step.started.step
        if not _has_model(state, step):
            return
        if step.turns and not visibility.shows_calls(state, path) and not self.reveal:
            self.notes.append(
                f"The step {key} released nothing, so its replies and tool results were not saved, and a test will ask "
                "the real model. --reveal saves them, withheld draft included, and is audited."
            )
        elif len(step.turns) > self.release.cards[step.started.name].limits.turns + len(step.drafts[1:]):
            self.notes.append(f"Retries gave the step {key} more turns than its card allows, and a replay has none.")


def _asked(call: CallState) -> Json:
    """The arguments that a replay will send. The receipt of a replaced call has another call's."""
    args = call.result.args if call.result else None
    return call.unsent if args and call.replaced else args


def is_new_to_replay(call: CallState) -> bool:
    result = call.result
    return result.outcome == "not_sent" if isinstance(result, CallAnswered) else bool(result and result.repeat)


def _sections(state: State, step: StepState) -> list[str]:
    inside = (path for path in state.steps if path.rpartition("/")[0] == step.started.step)
    return [path for path in inside if state.steps[path].started.type == "section"]


def _has_model(state: State, step: StepState) -> bool:
    """Whether a step gets replies from a model.

    An agent with a plan leaves its replies to its sections, except for a rewrite.
    """
    planned = bool(_sections(state, step))
    rewritten = bool(step.turns) and not step.completed
    return step.started.type == "section" or (step.started.type in ("agent", "second") and (rewritten or not planned))


def _settable(review: StepState, corrected: OutputCorrected) -> Iterator[str]:
    """The paths that a review changed. A key that it removed can only be set with the mapping that held it."""
    for path in review.output["changed"]:
        try:
            field_paths.value_at(corrected.handoff.output, path)
            yield path
        except LookupError:
            yield path.rpartition(".")[0]


def _reply(calls: list[CallState], text: str = "", *, truncated: bool = False) -> _Reply:
    made = [{"name": call.call.name, "args": call.call.args} for call in calls]
    return without_empty({"text": text, "calls": made, "truncated": truncated}), [call.call.id for call in calls]


def _said(verdict: Verdict, *, whole: bool) -> str:
    return verdict.reply if whole and verdict.reply is not None else dumps({"pass": verdict.passed})


def _judged(call: CallState, *, edited: bool) -> JsonObject:
    if approval := call.approval:
        return {"tool": approval.request.tool, "args": approval.args if edited else call.call.args}
    return {"tool": call.result.tool if call.result else None, "args": call.call.args}


def _all_have_args(results: list[JsonObject]) -> bool:
    return all("args" in result or "case" in result for result in results)


def _tasks_to_approve(release: Release, state: State) -> Iterator[str]:
    for path, step in state.steps.items():
        plan = release.cards[step.started.name].plan if step.started.type == "section" else ()
        if step.started.type == "approval" or any(s.approval and path.endswith(f"/{s.id}") for s in plan):
            yield path
