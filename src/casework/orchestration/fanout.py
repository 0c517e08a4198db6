"""The `for_each` step."""

from functools import partial

import sqlalchemy as sa

from casework.agents.leg import Leg, StepFailed
from casework.definitions import expressions
from casework.definitions.expressions import Scope
from casework.definitions.workflow import ForEach
from casework.orchestration import intake, summaries
from casework.orchestration.frames import Frame
from casework.orchestration.scheduler import Scheduler, fanout_state
from casework.store import signals
from casework.store.entries import Case, FannedOut, Handoff, StepStarted
from casework.store.journal import Journal, NewStream
from casework.store.pauses import Pause
from casework.store.store import new_id
from casework.store.tables import streams
from casework.tools.workspace import is_input
from casework.values import Json

MAX_CASES = 100_000


async def for_each(leg: Leg, scheduler: Scheduler, frame: Frame, step: ForEach, scope: Scope) -> Handoff:
    journal, path = leg.journal, frame.prefix + step.id
    store, stream = journal.store, journal.stream
    if path not in leg.state.steps:
        await _fan_out(leg, scheduler, frame, step, scope)
    fanout = leg.state.steps[path].fanout or ""
    match await store.db.read(lambda connection: fanout_state(connection, fanout, stream.root)):
        case "active":
            raise Pause("children", "waiting for its cases")
        case "paused":
            raise Pause("child", "waiting for its cases")
    which = streams.c.fanout == fanout
    counts = await store.db.read(lambda connection: summaries.tally(connection, store, stream.organization, which))
    total = sum(counts.values())
    listed = ", ".join(f"{count} {label}" for label, count in list(counts.items())[:10])
    return Handoff(summary=f"{total} case{'' if total == 1 else 's'}{': ' if listed else ''}{listed}.")


async def some_failed(journal: Journal) -> bool:
    fanouts = [step.fanout for step in journal.state.steps.values() if step.fanout]
    if not fanouts:
        return False
    query = sa.select(streams.c.id).where(streams.c.fanout.in_(fanouts), streams.c.status != "completed").limit(1)
    return await journal.store.db.read(lambda connection: connection.scalar(query)) is not None


async def _fan_out(leg: Leg, scheduler: Scheduler, frame: Frame, step: ForEach, scope: Scope) -> None:
    journal, opened, path = leg.journal, leg.state.opened, frame.prefix + step.id
    if step.over_input:
        fanout = opened.staged[path]
    else:
        # If this is cut short, its cases stay staged under an id that nothing refers to, and it is done again.
        fanout, cases = new_id("fanout"), _cases(expressions.evaluate(step.for_each, scope), step.for_each)
        arrivals = [intake.Arrival(case, partial(_files_of, journal, case.id)) for case in cases]
        await intake.stage_cases(
            journal.store, journal.stream, opened, fanout, path, frame.workflow or "", step, arrivals
        )

    def admit(connection: sa.Connection) -> None:
        scheduler.open_fanout(connection, journal.stream.organization, fanout)
        signals.yield_to_urgent(connection, journal.stream)

    started = StepStarted(step=path, type="for_each", configuration={"params": frame.params, "callers": frame.callers})
    await journal.append(started, FannedOut(step=path, fanout=fanout), also=admit)


def _cases(items: Json, expression: str) -> list[Case]:
    if not isinstance(items, list) or len(items) > MAX_CASES:
        raise StepFailed(f"`{expression}` must give a list, of at most {MAX_CASES:,} items.")
    cases: dict[str, tuple[int, Case]] = {}
    for number, item in enumerate(items, 1):
        fields = dict(item) if isinstance(item, dict) else {"id": item}
        name = fields.pop("id", None)
        if isinstance(name, bool) or not isinstance(name, str | int) or name == "":
            raise StepFailed(f"Item {number} of `{expression}` is neither an id nor a mapping with an `id`.")
        if str(name) in cases:
            raise StepFailed(f"Items {cases[str(name)][0]} and {number} of `{expression}` have the same id, '{name}'.")
        cases[str(name)] = number, Case(id=str(name), fields=fields)
    return [case for _, case in cases.values()]


async def _files_of(journal: Journal, case: str, new: NewStream) -> None:
    """A case that an expression names gets the input files of this run's own input case with the same id."""
    staged = list(journal.state.opened.staged.values())
    if not staged:
        return
    query = sa.select(streams.c.id).where(
        streams.c.name == journal.stream.keys.label(case), streams.c.fanout.in_(staged)
    )
    if found := await journal.store.db.read(lambda connection: connection.scalar(query.limit(1))):
        earlier = await Journal.load(journal.store, found)
        for file in earlier.state.files.values():
            if is_input(file.path):
                await new.add(await earlier.fetch(file.blob), file.path)
