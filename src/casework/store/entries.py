"""The journal's typed entries.

These are stored. A later version may add a kind, or a field with a default; it may never rename or remove one, nor
change a default, because defaults are not written.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from casework.values import Json, JsonObject

Outcome = Literal["ok", "empty", "failed", "unknown"]
Ending = Literal["completed", "partial", "failed", "blocked", "cancelled"]
StepStatus = Literal["completed", "skipped", "failed", "blocked"]
StepType = Literal[
    "agent",
    "tool",
    "script",
    "approval",
    "review",
    "set",
    "wait",
    "workflow",
    "for_each",
    "section",  # a part of an agent's plan
    "second",  # an agent's step done again, by its second model
    "unstarted",  # it was skipped, or it failed before it could start
    "given",  # a scenario supplies its result
    "check",  # a scenario that tests one check
]

ANY_REVIEWER = "any reviewer"
"""Stands for a group where Casework itself asks, and no rule names one. No group's name has a space."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class User(Record):
    """The acting user."""

    name: str
    groups: tuple[str, ...] = ()
    """`*` stands for every group."""
    identified: bool = True
    disabled: bool = False

    def belongs_to(self, group: str) -> bool:
        return group == ANY_REVIEWER or group in self.groups or "*" in self.groups


class File(Record):
    path: str
    blob: str
    size: int


class Options(Record):
    """How a run was started. Its cases and children share them."""

    model: str | None = None
    dry_run: bool = False
    again: bool = False
    """A person said to run input that was run before."""
    scenario: str | None = None
    """The blob, in the root's stream, of a scenario's scripted tools and replies."""
    evaluation: bool = False
    """It is scored against labels, so it is told nothing of real cases, where a reviewer's values may be."""
    unpublished: bool = False
    """Its release is a draft's."""


class CaseInput(Record):
    id: str
    fields: JsonObject = Field(default_factory=dict)


class CaseLink(Record):
    """Another case."""

    run: str
    stream: str
    id: str


class Citation(Record):
    file: str | None = None
    page: int | None = None
    quote: str | None = None
    receipt: str | None = None


class Statement(Record):
    statement: str
    sources: tuple[Citation, ...] = ()


Support = Literal["found", "quoted", "absent", "corrected", "doubtful", "seen", "disputed", "none"]
SUPPORTED: tuple[Support, ...] = ("found", "quoted", "absent", "corrected")


class CitedField(Record):
    """The runtime's verdict on one field of an output, with the place that it rests on. A model sets none of it."""

    support: Support
    reason: str = ""
    """Why it is unsupported, in plain words."""
    source: Citation | None = None
    """What the agent gave. `file` is a path in the workspace, or a knowledge page's, which starts with `knowledge/`."""
    span: tuple[int, int] | None = None
    """Where the value, or else the quotation, begins and ends in its page's text."""
    boxes: tuple[tuple[float, float, float, float], ...] = ()
    """Those words on the page's upright picture."""
    second: Json = None
    """The second model's value, where it is `disputed`."""


class Handoff(Record):
    summary: str = ""
    output: Json = Field(default_factory=dict)
    established: tuple[Statement, ...] = ()
    unresolved: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    cited: dict[str, CitedField] = Field(default_factory=dict, exclude_if=lambda cited: not cited)
    """By path, each field that the card's `cite` names, or that its second model disputes."""
    cites: bool = Field(default=False, exclude_if=lambda cites: not cites)
    """Its card has `cite`, so its sources are given by path."""

    @property
    def unsupported(self) -> list[str]:
        return [path for path, field in self.cited.items() if field.support not in SUPPORTED]

    @property
    def found_sources(self) -> list[Citation]:
        """The sources that the runtime found, and that bear out a statement or a field."""
        of_fields = (one.source for one in self.cited.values() if one.source and one.support in ("found", "quoted"))
        return [*(source for statement in self.established for source in statement.sources), *dict.fromkeys(of_fields)]


class Correction(Record):
    """A person's value for a field, beside the value that it had. They are equal if the person only confirmed it."""

    path: str
    value: Json
    was: Json
    by: str


class Call(Record):
    id: str
    name: str
    """As it was asked for: by a model in its own spelling, or by a workflow."""
    args: Json = None
    provider_id: str = ""


class Requirement(Record):
    group: str
    approvers: int = 1
    not_requester: bool = False


class Doubt(Record):
    """Why a write may be a repeat."""

    reason: str
    effects: tuple[str, ...] = ()
    """The ids of other cases' effects under the same key."""


@dataclass(frozen=True)
class Stamped:
    seq: int
    at: float
    entry: "Entry"


class Entry(Record):
    @property
    def kind(self) -> str:
        return type(self).__name__


# The life of a stream


class Opened(Entry):
    release: str
    user: User
    started_at: str
    options: Options = Field(default_factory=Options)
    workflow: str | None = None
    """The workflow whose steps this stream runs: all of them, or for a case those inside `step`."""
    step: str | None = None
    params: JsonObject = Field(default_factory=dict)
    agent: str | None = None
    task: str = ""
    conversation: str | None = None
    case: CaseInput | None = None
    home: str | None = None
    """The stream of the outermost case that this work is for. Effects and spending are counted there."""
    callers: tuple[str, ...] = ()
    """Policy subjects that delegated this work. Their deny, approval and check rules and their caps still apply."""
    files: tuple[File, ...] = ()
    staged: dict[str, str] = Field(default_factory=dict)
    """For each `for_each: input` step, the fan-out that already holds its cases."""
    offered: int | None = None
    """How many cases the input held, when `--limit` took only the first."""
    skipped: int = 0
    """How many cases `--skip-done` left out."""
    fault: str | None = None
    """Why this case's input could not be taken in."""
    editing: str | None = None
    """The path of the definition that the person has open, which `authoring` works on unless it is told another."""
    received_at: float | None = None
    """When the work came in, which a deadline counts from. Unless it is given, that is when the stream is stored."""
    escalate: str | None = None
    """The group that this case goes to when it is overdue."""
    row: JsonObject = Field(default_factory=dict, exclude_if=lambda row: not row)
    """This case's cells in its manifest, as they were typed, by heading. Only exports read it."""
    attached: tuple[str, ...] | None = Field(default=None, exclude_if=lambda paths: paths is None)
    """The paths of a turn's own files. The rest of `files` came with earlier turns."""
    input_name: str | None = None
    """The name of the folder, zip or manifest that a run was given."""


class Claimed(Entry):
    worker: str


class Paused(Entry):
    reason: str
    detail: str = ""


class Ended(Entry):
    status: Ending
    outcome: str | None = None
    error: str | None = None


class Revised(Entry):
    """The files that were added, or a renewal, take effect, and the steps start again."""


# Signals: entries that someone other than the owner asked for


class Cancelled(Entry):
    by: str
    singly: bool = False
    """A person cancelled this very case, so it stays cancelled when its `for_each` is reached again."""


class Retried(Entry):
    by: str


class FilesAdded(Entry):
    by: str
    files: tuple[File, ...]
    source: CaseLink | None = None
    """The case that was attached to this one, and brought them."""


class FileRemoved(Entry):
    """A person set an input file aside, which starts a revision. The file stays on record."""

    by: str
    file: File
    reason: str


class Noted(Entry):
    """A person's note on a case. It changes nothing else."""

    by: str
    text: str
    at: float
    """When it was written. A case that is being worked on records it a little later."""
    warning: bool = False
    """Whoever decides the case must see it, as when its mail has bounced."""


class Escalated(Entry):
    """The case is overdue, so it goes to this group too. It changes nothing else."""

    group: str
    due: float


class TimePassed(Entry):
    """A scenario's clock now stands this long after its run's start."""

    seconds: float


class Reopened(Entry):
    """A case of this fan-out, which had ended, runs again."""

    fanout: str
    renews: bool = False
    """The later steps start over. Format 1 kept some of them, and marked those."""


class Outdated(Entry):
    """What these calls were told, of a case or a child run, has changed. With none, an earlier turn was told it."""

    calls: tuple[str, ...] = ()


class Suspended(Entry):
    """The results that this work was started from no longer stand, so its approvals are void."""


class Renewed(Entry):
    """Its parent has reached it again with something new, which starts a revision. What is None stays as it was."""

    case: CaseInput | None = None
    task: str | None = None
    params: JsonObject | None = None


class ApprovalDecided(Entry):
    approval: str
    decision: Literal["approve", "reject", "expire", "withdraw"]
    by: User | None = None
    args: JsonObject | None = None
    """The edited arguments."""
    reason: str | None = None
    edit: str | None = None
    """An id for the edit, which `EditChecked` answers."""
    escalated_to: str | None = None
    """The group through which this person could decide it, since its case was overdue."""
    stands_for: str | None = None
    """The one group in which such a person's approval counts."""


class ReviewCompleted(Entry):
    review: str
    by: str
    decision: str
    note: str = ""
    output: Json = None
    """The reviewed output, as the person left it."""
    corrections: tuple[Correction, ...] = ()


class EffectResolved(Entry):
    call: str
    happened: bool
    by: str
    """A person, or the tool that reconciled it."""
    data: Json = None
    approve_again: bool = False
    """It did not happen, and this person alone could not have approved it."""


# Steps


class StepEntry(Entry):
    step: str
    """The step's id, after those of the `workflow` steps or the plan that it is part of: `review/assess`."""


class StepStarted(StepEntry):
    type: StepType
    name: str = ""
    task: str = ""
    configuration: JsonObject = Field(default_factory=dict)
    checked: bool = False
    """It has draft checks, so all that the model says in it is private."""
    given: str = ""
    """The digest of a script's or a workflow's arguments."""


class StepEnded(StepEntry):
    status: StepStatus
    handoff: Handoff = Field(default_factory=Handoff)
    error: str | None = None


class TimerSet(StepEntry):
    """A wait began, or was reached again. Its end never changes."""

    wait: str
    """As the workflow gave it."""
    until: float


class FannedOut(StepEntry):
    fanout: str


class FileWritten(StepEntry):
    file: File


class FileRead(Entry):
    blob: str
    pages: str
    """The blob of the pages' text."""
    statuses: tuple[str, ...]
    reasons: dict[int, str] = Field(default_factory=dict)
    boxes: str | None = None
    """The blob of their words' boxes."""
    turns: dict[int, int] = Field(default_factory=dict)
    """For each page that is not upright, the degrees anticlockwise that make it so."""


# The loop


class SpendReserved(StepEntry):
    micro_usd: int | None
    tokens: int
    subjects: tuple[str, ...]
    month: str
    budgets: tuple[tuple[str, str], ...] = ()
    """The period and subject of each cap that it was taken from."""


class SpendSettled(StepEntry):
    micro_usd: int | None
    tokens: int


class ModelReplied(StepEntry):
    model: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    native: Json = None
    seconds: float = 0
    truncated: bool = False
    today: str = ""
    """The date that the model had been told."""
    rewrite: bool = False


class ModelUnavailable(StepEntry):
    model: str
    suspect: bool = False
    """The request itself may be the cause."""


class ProviderSaid(StepEntry):
    """Why a request failed, in the provider's own words."""

    model: str
    words: str
    private: bool = False
    """The request was a judge's."""


class ModelChanged(StepEntry):
    """The pinned model could not be used. From here on the stream takes this alias from a later release."""

    alias: str
    release: str
    was: str
    now: str
    changed: tuple[str, ...]
    """The fields of its definition that differ."""
    cause: str


class Corrected(StepEntry):
    """What the runtime said to a reply that neither called a tool nor ended the step."""

    text: str


class Compacted(StepEntry):
    turns: int
    """How many of the first turns the note now stands for."""
    note: str


class Drafted(StepEntry):
    handoff: Handoff


class Verdict(StepEntry):
    place: Literal["request", "draft", "call"]
    check: str
    passed: bool
    about: str = ""
    """Which draft, or which call with which arguments."""
    reason: str = ""
    """Private."""
    reply: str | None = None
    """What a judge said. Private."""


# Calls


class CallProposed(StepEntry):
    """A call that a workflow makes, or that the runtime makes for `reads: input`. A model's are in its reply."""

    call: Call


class CallAnswered(Entry):
    """A call that did not run, and so has no receipt."""

    call: str
    outcome: Literal["refused", "rejected", "expired", "not_sent"]
    message: str
    tool: str | None = None
    args: Json = None
    unasked: tuple[str, ...] = ()
    """The groups whose approval it needed, if it was refused because a dry run asks nobody."""


class ApprovalRequested(StepEntry):
    id: str
    requirements: tuple[Requirement, ...]
    requester: str
    expires_at: float | None = None
    task: str = ""
    call: str | None = None
    tool: str | None = None
    description: str = ""
    args: JsonObject = Field(default_factory=dict)
    bound: tuple[str, ...] = ()
    parameters: JsonObject = Field(default_factory=dict)
    """The tool's schema. If it changes, the approval no longer holds."""
    private: bool = False
    doubt: Doubt | None = None
    first: bool = False
    """The case holds no other such request or write, so nothing earlier need be looked for."""


class EditChecked(Entry):
    """What policy and checks made of an approver's edit. A refused one is undone, and the approval waits again."""

    approval: str
    edit: str
    by: str
    refusal: str | None = None


class EffectIntended(Entry):
    call: str
    tool: str
    args: JsonObject
    key: str
    repeatable: bool = False
    restore: str | None = None
    """Set when nothing is sent: this restore of a backup left it unknown whether the write already was."""


class ChildStarted(Entry):
    call: str
    run: str
    """A run's id, or a remote agent's task."""
    wait_until: float


class Continued(StepEntry):
    """The child that a call reported as paused has moved on, so the step goes back to that call."""

    call: str


class Receipt(Entry):
    id: str
    call: str
    tool: str
    args: JsonObject
    outcome: Outcome
    data: Json = None
    error: str | None = None
    artifact: File | None = None
    """Where a large result is. `data` is then its beginning."""
    origin: Literal["observed", "asserted"] = "observed"
    effect: bool = False
    repeat: bool = False
    """Nothing was sent by this call. `args` and `data` are those of the earlier one that it repeats."""
    proposed: JsonObject | None = None
    """What a repeat would have sent, with its bound arguments set. Earlier releases did not record it."""
    bound: tuple[str, ...] = ()
    """The names of a repeat's bound arguments."""
    confirmed_by: str | None = None
    seconds: float = 0


# Reviews


class ReviewRequested(StepEntry):
    id: str
    group: str
    task: str
    decisions: tuple[str, ...]
    why: str
    basis: str
    """The digest of what the reviewer is shown. While that is unchanged, their review stands."""
    of: str | None = None
    given: Handoff | None = None
    """What the step `of` hands on to the review. None unless that step has completed."""
    proposed: Json = None
    """That step's own output, which an earlier review may have corrected."""
    output_schema: JsonObject | None = None
    output: Json = None
    """The given output, with the corrections that still stand."""
    standing: tuple[Correction, ...] = ()
    lapsed: tuple[Correction, ...] = ()
    """Corrections of values that have changed since."""
    candidates: dict[str, CaseLink] = Field(default_factory=dict)
    """For `cases.attach`, the case that each decision stands for. `basis` is then the call's id."""


class OutputCorrected(StepEntry):
    """From here on, the step `of` hands on this in place of its own handoff. `step` is the review's."""

    of: str
    handoff: Handoff
    corrections: tuple[Correction, ...]
    renews: bool = False
    """A value has changed, so the steps between the two start over."""


# A case's title, keys and deadline


class FilingPart(Record):
    """What one `set` step gave."""

    title: str | None = None
    keys: dict[str, str] = Field(default_factory=dict)
    due: float | None = None
    unsupported: tuple[str, ...] = ()
    """The keys that may rest on a field which was then unsupported."""


class Filed(StepEntry):
    """The case's title, keys and due time from here on. They outlast a revision."""

    title: str | None = None
    keys: dict[str, str] = Field(default_factory=dict)
    due: float | None = None
    parts: dict[str, FilingPart] = Field(default_factory=dict)
    """By step, what they were made from."""


class Attached(Entry):
    """The case's files have gone to another case, so it does nothing more."""

    call: str
    to: CaseLink
    files: tuple[str, ...] = ()
    """The paths that they have there. One that it held already is left out."""


ATTACHED = "attached"
"""The outcome of such a case."""


# An organization's audit stream


class Audited(Entry):
    by: str
    action: str
    about: JsonObject = Field(default_factory=dict)


class RetentionAudited(Audited):
    """A hold, its release or a purge. Kinds are not sealed, so these are found without opening the whole log."""


def _kinds(base: type[Entry]) -> dict[str, type[Entry]]:
    return {name: kind for sub in base.__subclasses__() for name, kind in {sub.__name__: sub, **_kinds(sub)}.items()}


KINDS = _kinds(Entry)
