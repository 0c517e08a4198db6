"""An evaluation as the command line, the API and the console give it. It is scored afresh each time."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa
from typing_extensions import TypedDict

from casework.governance.reviews import SAMPLED
from casework.scoring import statistics
from casework.scoring.agreement import Agreement
from casework.scoring.columns import OUTCOME
from casework.scoring.marks import Mark
from casework.store.entries import StepStarted, Support
from casework.store.labels import Terms
from casework.store.state import within
from casework.store.store import Row, Store
from casework.store.streams import ENDED, first_entry, halted, title_of
from casework.store.tables import streams
from casework.values import Json, JsonObject, timestamp
from casework.views import summaries
from casework.views.cost import run_cost
from casework.views.evaluated_cases import EvaluatedCase, evaluated_cases
from casework.views.evaluation_comparison import PairedComparison, comparison
from casework.views.run import left_undone
from casework.views.status import Status, public_status


class UnsupportedCounts(TypedDict):
    """How many of the wrong fields were unsupported, and how many of the right ones."""

    wrong: int
    right: int


class Score(TypedDict):
    """One column, or all of them. With nothing labelled there is no `accuracy` and no `interval`."""

    labelled: int
    right: int
    accuracy: float | None
    interval: list[float] | None
    """The 95% Wilson interval of the accuracy."""
    unanswered: int
    """The wrong fields that had no value, because their step or their case failed or was blocked."""
    ambiguous: int
    """The fields that are right under only one reading, such as of 5/3/2018. They are not among the `labelled`."""
    unsupported: UnsupportedCounts


class MarkedField(TypedDict):
    """A field beside its label."""

    case: str
    stream: str
    """The stream of the case, which its pages are found by."""
    column: str
    path: str
    """Where the value is in its step's output. A list's row may stand elsewhere than its column says."""
    label: Json
    value: Json
    error: str | None
    """Why there is no value, if its step or its case failed or was blocked."""
    support: Support | None
    reason: str | None
    """Why it is unsupported."""
    source: JsonObject | None
    span: list[int] | None
    """Where the source's words begin and end in its page's text."""
    boxes: list[list[float]]
    """The source's words on its page's upright picture."""
    to_review: bool


class EvaluationHeading(TypedDict):
    """An evaluation in a list. Its id is its run's."""

    id: str
    workflow: str
    status: Status
    started_at: str
    by: str
    release: str
    model: str | None
    labels_from: Literal["file", "reviews"]
    drafts: list[str]
    """The paths of the drafts that it ran on, as they then stood."""


class EvaluationResult(EvaluationHeading):
    """A dry run, scored against labels. Until it is `finished`, the figures are of the cases that are done."""

    finished: bool
    waiting: str | None
    error: str | None
    cases: int
    pending: int
    failed: int
    unlabelled: int
    fields: dict[str, Score]
    all_fields: Score
    retired: list[str]
    """The columns that reviews labelled, and that the workflow no longer gives."""
    to_review: int
    escaped: int
    """The cases that were released with a wrong value and no review."""
    caught_by_sample: int
    """The cases with a wrong value that only a review's `sample` would have shown to a person."""
    beyond_review: int
    """The cases that would go to review with a wrong value in a step that no review is `of`."""
    unapproved: dict[str, int]
    """By tool, the reads and delegations that were refused because they need an approval. A real run would ask."""
    usd: float | None
    tokens: int
    wrong: list[MarkedField]
    ambiguous: list[MarkedField]
    against: PairedComparison | None
    minimum: float | None
    shortfalls: list[str]
    """Why it does not meet the `minimum`."""


def heading(connection: sa.Connection, store: Store, run: Row, terms: Terms) -> EvaluationHeading:
    opened = first_entry(connection, store, run)
    return {
        "id": run.id,
        "workflow": title_of(run).name,
        "status": public_status(run.status, halted(connection, run.root)),
        "started_at": timestamp(run.created_at),
        "by": opened.user.name,
        "release": opened.release,
        "model": opened.options.model,
        "labels_from": terms.labels_from,
        "drafts": list(terms.drafts),
    }


def evaluation(
    connection: sa.Connection, store: Store, run: Row, terms: Terms, against: Row | None
) -> EvaluationResult:
    cases = evaluated_cases(connection, store, run)
    marks = [mark for case in cases for mark in case.marks]
    by_column: dict[str, list[Mark]] = {column: [] for column in terms.columns}
    for mark in marks:
        by_column[mark.column].append(mark)
    fields = {column: _score(own) for column, own in by_column.items()}
    pending = sum(not case.is_done for case in cases)
    finished = run.status in ENDED and not pending
    slipped = [case for case in cases if any(mark.answered for mark in case.wrong)]
    summary = summaries.unseal(connection, store, run)
    spent = run_cost(connection, store, run.root)
    return {
        **heading(connection, store, run, terms),
        "finished": finished,
        "waiting": None if run.status in ENDED else _waiting(connection, store, run),
        "error": summary.get("error") if run.status in ENDED else None,
        "cases": len(cases),
        "pending": pending,
        "failed": sum(case.is_done and not case.answers.is_released for case in cases),
        "unlabelled": sum(not case.answers.labels for case in cases),
        "fields": fields,
        "all_fields": _score(marks),
        "retired": list(terms.retired),
        "to_review": sum(bool(case.reviews) for case in cases),
        "escaped": sum(not case.reviews for case in slipped),
        "caught_by_sample": sum(bool(case.reviews) and all(map(_is_sampled, case.reviews)) for case in slipped),
        "beyond_review": sum(bool(case.reviews) and _is_beyond_review(case) for case in slipped),
        "unapproved": dict(Counter(call["tool"] for call in left_undone(connection, store, run, "unapproved"))),
        "usd": spent["usd"],
        "tokens": spent["tokens"],
        "wrong": _marked(cases, Agreement.WRONG),
        "ambiguous": _marked(cases, Agreement.AMBIGUOUS),
        "against": comparison(against.id, evaluated_cases(connection, store, against), cases) if against else None,
        "minimum": terms.minimum,
        "shortfalls": [] if terms.minimum is None else _shortfalls(fields, terms.minimum, finished=finished),
    }


def _waiting(connection: sa.Connection, store: Store, run: Row) -> str | None:
    """What holds it up: a halt, or else the pause of its run or of one of its cases, such as for that case's cap."""
    if halt := halted(connection, run.root):
        return halt
    paused = streams.select().filter_by(root=run.root, status="paused").where(streams.c.reason != "child")
    first = connection.execute(paused.order_by(streams.c.created_at).limit(1)).first()
    return summaries.unseal(connection, store, first).get("detail") if first else None


def runs_of(shown: EvaluationResult) -> list[str]:
    """The runs that an evaluation needs to finish: its own and, for a draft's, that of what is published."""
    against = shown["against"]
    return [shown["id"], against["id"]] if shown["drafts"] and against and against["pending"] else [shown["id"]]


def _score(marks: Sequence[Mark]) -> Score:
    right = [mark for mark in marks if mark.agreement is Agreement.RIGHT]
    wrong = [mark for mark in marks if mark.agreement is Agreement.WRONG]
    labelled = len(right) + len(wrong)
    return {
        "labelled": labelled,
        "right": len(right),
        "accuracy": len(right) / labelled if labelled else None,
        "interval": list(statistics.wilson(len(right), labelled)) if labelled else None,
        "unanswered": sum(not mark.answered for mark in wrong),
        "ambiguous": len(marks) - labelled,
        "unsupported": {
            "wrong": sum(mark.is_unsupported for mark in wrong),
            "right": sum(mark.is_unsupported for mark in right),
        },
    }


def _is_sampled(review: StepStarted) -> bool:
    return str(review.configuration["why"]).startswith(SAMPLED)


def _is_beyond_review(case: EvaluatedCase) -> bool:
    reviewed = [review.configuration["of"] for review in case.reviews if review.configuration["of"]]
    steps = {mark.column.partition(".")[0] for mark in case.wrong if mark.answered} - {OUTCOME}
    return any(not any(within(of, step) for of in reviewed) for step in steps)


def _marked(cases: Sequence[EvaluatedCase], agreement: Agreement) -> list[MarkedField]:
    return [_field(case, mark) for case in cases for mark in case.marks if mark.agreement is agreement]


def _field(case: EvaluatedCase, mark: Mark) -> MarkedField:
    cited, step = mark.cited, mark.column.partition(".")[0]
    return {
        "case": case.id,
        "stream": case.streams.get(step, case.stream),
        "column": mark.column,
        "path": mark.path,
        "label": mark.label,
        "value": mark.value,
        "error": None if mark.answered else case.error or f"Step '{step}' gave no output.",
        "support": cited.support if cited else None,
        "reason": (cited.reason or None) if cited else None,
        "source": cited.source.model_dump(exclude_none=True) if cited and cited.source else None,
        "span": list(cited.span) if cited and cited.span else None,
        "boxes": [list(box) for box in cited.boxes] if cited else [],
        "to_review": bool(case.reviews),
    }


def _shortfalls(fields: dict[str, Score], minimum: float, *, finished: bool) -> list[str]:
    if not finished:
        return ["The evaluation has not finished."]
    found = [] if any(score["labelled"] for score in fields.values()) else ["Nothing was labelled."]
    for column, score in fields.items():
        # A gate gives no benefit of the doubt.
        if (whole := score["labelled"] + score["ambiguous"]) and score["right"] / whole < minimum:
            found.append(f"{column} has {score['right']:,} of {whole:,} right, which is under {minimum * 100:g}%.")
    return found
