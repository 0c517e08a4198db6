"""An evaluation's cases, read from their journals and marked against their labels."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from casework.scoring.agreement import Agreement
from casework.scoring.marks import Answers, Mark, mark_all
from casework.store import labels, outputs
from casework.store.entries import Handoff, StepStarted
from casework.store.journal import Journal
from casework.store.state import StepState
from casework.store.store import Row, Store, stream_row
from casework.store.streams import ENDED, first_entry, tree_rows
from casework.views.status import WITH_OUTCOME

_DONE = frozenset(ENDED) - {"cancelled"}


@dataclass
class EvaluatedCase:
    """One id of the input, with all that its `for_each` steps made of it."""

    id: str
    """Reviewed cases of several runs may share one. Each then has its run after it."""
    origin: str | None
    """The reviewed case that it is a copy of."""
    stream: str
    is_done: bool
    answers: Answers
    error: str | None = None
    reviews: list[StepStarted] = field(default_factory=list)
    """The reviews that would have asked a person."""
    streams: dict[str, str] = field(default_factory=dict)
    """By step, the stream that ran it."""
    marks: list[Mark] = field(default_factory=list)

    @property
    def wrong(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.agreement is Agreement.WRONG]


def evaluated_cases(connection: sa.Connection, store: Store, run: Row) -> list[EvaluatedCase]:
    """Those that were not purged, in the order of the input. One that is not done has no marks."""
    batches = set(first_entry(connection, store, run).staged.values())
    by_position = defaultdict[int, list[Row]](list)
    children = defaultdict[str, list[Row]](list)
    for row in tree_rows(connection, run.root):
        if row.key is None:
            continue
        if row.fanout in batches:
            by_position[row.position].append(row)
        else:
            children[row.parent].append(row)
    cases = [_case(connection, store, by_position[at], children, run.status in _DONE) for at in sorted(by_position)]
    uses = Counter(case.id for case in cases)
    for case in cases:
        if case.origin and uses[case.id] > 1:
            case.id += f" in {stream_row(connection, case.origin).run}"
    for case, marks in zip(cases, mark_all([case.answers for case in cases]), strict=True):
        case.marks = marks if case.is_done else []
    return cases


def _case(
    connection: sa.Connection, store: Store, rows: list[Row], children: dict[str, list[Row]], has_ended: bool
) -> EvaluatedCase:
    first = store.stream(connection, rows[0])
    cells, origin = labels.of_case(connection, first)
    name = first.keys.open_searchable(rows[0].name) or first.id
    # A `for_each` that its run skipped, or failed before, never starts its cases.
    started = [row for row in rows if not (has_ended and row.status == "staged")]
    case = EvaluatedCase(name, origin, first.id, all(row.status in _DONE for row in started), Answers(cells))
    if not case.is_done:
        return case
    handoffs: dict[str, Handoff] = {}
    outcome = None
    for row in started:
        state = Journal.read(connection, store, store.stream(connection, row)).state
        own = _handoffs(state.steps)
        handoffs |= own
        case.streams |= dict.fromkeys(own, row.id)
        case.reviews += _reviews(state.steps)
        case.error = case.error or (state.ended.error if state.ended else None)
        outcome = (state.ended and state.ended.outcome) or outcome
    below = [child for row in started for child in children.get(row.id, ())]
    while below:
        row = below.pop()
        below += children.get(row.id, ())
        case.reviews += _reviews(Journal.read(connection, store, store.stream(connection, row)).state.steps)
    if started and all(row.status in WITH_OUTCOME for row in started):
        case.answers = Answers(cells, handoffs, outcome, is_released=True)
    return case


def _reviews(steps: dict[str, StepState]) -> list[StepStarted]:
    return [step.started for step in steps.values() if step.started.type == "review"]


def _handoffs(steps: dict[str, StepState]) -> dict[str, Handoff]:
    """What each step released. A `workflow` step's is that of the last one that ran in it."""
    found: dict[str, Handoff] = {}
    for path, step in reversed(steps.items()):
        output = outputs.output_of(step)
        if output is None or step.ended is None or step.ended.status in ("failed", "blocked"):
            continue
        found[path] = output.handoff
        if step.started.type == "workflow":
            ran = [inner for inner in steps if inner.rpartition("/")[0] == path and steps[inner].completed]
            found[path] = found[ran[-1]] if ran else output.handoff
    return found
