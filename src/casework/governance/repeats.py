"""Whether a write is new, repeats one that was sent, or could be either. For the last, a person is asked."""

from dataclasses import dataclass

from casework.governance import case_calls, effects
from casework.governance.case_calls import Made
from casework.governance.effects import Done
from casework.store.entries import Doubt
from casework.store.journal import Journal
from casework.store.state import CallState, State
from casework.store.store import Purged
from casework.tools.workspace import is_input
from casework.values import JsonObject, canonical, digest, with_integers

OTHER_ARGUMENTS = "Another case has sent a write under the same key, with other arguments."
OTHER_INPUT = "Another case, with the same id and other input, has sent a write under the same key."
UNREADABLE = "A write under the same key was sent for a case that has been purged, or cannot be read."
REWORDED = "This tool already wrote for this case, before a revision or a retry. This may be the same thing again."
UNDONE = "The same write was sent earlier in this case, and other writes have been sent since."


@dataclass(frozen=True)
class Repeat:
    first: Done
    args: JsonObject
    """What was sent."""


@dataclass(frozen=True)
class New:
    key: str
    doubt: Doubt | None = None


@dataclass(frozen=True)
class DeclaredKey:
    text: str
    names_case: bool
    """It is made from the case's id, which another batch may use for something else."""


async def classify(
    journal: Journal, call: CallState, tool: str, args: JsonObject, declared: DeclaredKey | None, *, gated: bool
) -> Repeat | New:
    """`gated` says that policy has a person approve this call in any case."""
    done, free = await effects.under(journal, effects.key_for(journal, tool, args, declared and declared.text))
    if declared and done and done[-1].purged_by_format_1 and not gated:
        return Repeat(done[-1], {})
    if declared:
        return await _by_key(journal, args, declared, done, free)
    calls = await case_calls.of(journal)
    this = next((made for made in calls if made.call is call), None)
    sent = [made for made in calls if made.sent(tool) and made.call is not call]
    if this and this.by_workflow and all(effect.call and effect.call.by_workflow for effect in done):
        return _by_step(this, calls, sent, args, done, free)
    if done:
        return New(free, Doubt(reason=UNDONE)) if _undone(journal.state, call, tool, args) else Repeat(done[-1], args)
    reworded = any(made.superseded or _before_retry(journal.state, made.call, call) for made in sent)
    return New(free, Doubt(reason=REWORDED) if reworded else None)


async def _by_key(
    journal: Journal, args: JsonObject, declared: DeclaredKey, done: list[Done], free: str
) -> Repeat | New:
    """In one case the key alone decides. Another case's write must also have the same arguments."""
    if not done:
        return New(free)
    home = effects.home_of(journal)
    for effect in reversed(done):
        if effect.journal and effect.args is not None and effects.home_of(effect.journal) == home:
            return Repeat(effect, effect.args)
    reason = OTHER_ARGUMENTS if done[-1].journal else UNREADABLE
    for effect in reversed(done):
        if effect.journal and effect.args is not None and _same(effect.args, args):
            if not declared.names_case or await _same_input(journal, effect.journal):
                return Repeat(effect, effect.args)
            reason = OTHER_INPUT
    return New(free, Doubt(reason=reason, effects=tuple(effect.id for effect in done)))


def _by_step(
    this: Made, calls: list[Made], sent: list[Made], args: JsonObject, done: list[Done], free: str
) -> Repeat | New:
    """A workflow's `tool` step is one write, whatever its other steps send."""
    own = [made.call.intent for made in sent if made.path == this.path and made.call.intent]
    if own:
        last = next((effect for effect in done if effect.key == own[-1].key), None)
        return Repeat(last, args) if last else New(free, Doubt(reason=REWORDED))
    # A write whose step has not run again may be the one that this step now takes the place of.
    redone = {made.path for made in calls if not made.superseded and made is not this}
    if any(made.superseded and made.path not in redone for made in sent):
        return New(free, Doubt(reason=REWORDED))
    for effect in done:  # by a stream of which this case's journal no longer tells
        if _place(effect.journal, effect.call) == _place(this.journal, this.call) and not any(
            made.call.intent and made.call.intent.key == effect.key for made in sent
        ):
            return Repeat(effect, args)
    return New(free)


def _place(journal: Journal | None, call: CallState | None) -> tuple[str | None, ...] | None:
    if journal is None or call is None:
        return None
    opened = journal.state.opened
    return opened.workflow, opened.step, opened.case.id if opened.case else None, call.step


def _undone(state: State, call: CallState, tool: str, args: JsonObject) -> bool:
    """Hold, release, hold: the same call is wanted again after another write, which may have undone it."""
    seen = since = False
    for calls in case_calls.rounds(state):
        if any(other is call for other in calls):
            break
        writes = [r for other in calls if (r := other.receipt) and r.effect and r.outcome != "failed"]
        if any(receipt.tool == tool and _same(receipt.args, args) for receipt in writes):
            seen, since = True, False
        elif seen and any(not receipt.repeat for receipt in writes):
            since = True
    return since


def _before_retry(state: State, earlier: CallState, call: CallState) -> bool:
    """A retried agent keeps its history. Whether one of its calls came before the retry, and the other after it."""
    step = state.steps[call.step]
    before = [other for turn in step.turns[: step.counted_from] for other in turn.calls]
    return any(other is earlier for other in before) and not any(other is call for other in before)


def _same(args: JsonObject, other: JsonObject) -> bool:
    return canonical(with_integers(args)) == canonical(with_integers(other))


async def _same_input(journal: Journal, other: Journal) -> bool:
    """Whether two cases are about the same thing: one case of one run, or the same fields and files."""
    try:
        ours, theirs = await _home(journal), await _home(other)
    except Purged:
        return False
    case, other_case = ours.state.opened.case, theirs.state.opened.case
    if case is None or other_case is None or case.id != other_case.id:
        return False
    if ours.stream.parent == theirs.stream.parent:
        return True
    if case.fields != other_case.fields:
        return False
    first, now = await _inputs(ours)
    return not {first, now}.isdisjoint(await _inputs(theirs))


async def _home(journal: Journal) -> Journal:
    home = effects.home_of(journal)
    return journal if home == journal.stream.id else await Journal.load(journal.store, home)


async def _inputs(journal: Journal) -> tuple[frozenset[str], frozenset[str]]:
    """Digests of the files that a case began with, and of those that it has now."""
    first = [file.blob for file in journal.state.opened.files]
    now = [file.blob for file in journal.state.files.values() if is_input(file.path)]
    digests = {blob: digest(await journal.fetch(blob)) for blob in {*first, *now}}
    return frozenset(digests[blob] for blob in first), frozenset(digests[blob] for blob in now)
