"""scenarios/NAME.yaml. Scenarios test a release and are no part of one."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from casework.definitions.base import EVIDENCE, Definition, ExpressionText, Seconds, ToolName, bare, fault
from casework.errors import unknown
from casework.values import Json, JsonObject

RELEASED = (
    *("status", "answer", "output", "sources", "steps", "cases", "approvals", "effects", "passed", "message"),
    *("outcome", "error"),
)
"""What an expectation can see. docs/scenarios.md defines each."""


def _instant(text: str) -> str:
    try:
        if datetime.fromisoformat(text).tzinfo:
            return text
    except ValueError:
        pass
    raise fault(f"'{text}' is not a time with a zone. Write it like 2026-03-01T09:00:00Z.")


class Ask(Definition):
    agent: str
    text: str
    files: tuple[str, ...] = ()


class GivenCase(Definition):
    """A case that is written in the scenario, in place of a row or a folder of an input."""

    id: str
    fields: JsonObject = Field(default_factory=dict)
    """As they are after typing: a manifest's spellings are not read here."""
    files: str | None = None
    """A file or a folder."""
    step: str | None = None
    """The `for_each` that it belongs to, where there are several."""
    error: str | None = None
    """Why its input could not be taken in."""


class EarlierStep(Definition):
    status: Literal["completed", "skipped", "failed", "blocked"] = "completed"
    output: Json = Field(default_factory=dict)
    summary: str = ""


class LoneCase(GivenCase):
    """A case that runs by itself. No step outside its `for_each` runs."""

    before: dict[str, EarlierStep] = Field(default_factory=dict)
    """What its expressions see of the steps before its `for_each`."""
    callers: tuple[str, ...] = ()
    """The workflows that its own ran inside, as policy subjects."""


class RunWorkflow(Definition):
    name: str
    input: str | None = None
    params: JsonObject = Field(default_factory=dict)
    cases: tuple[GivenCase, ...] = ()
    case: LoneCase | None = None
    started_at: Annotated[str, AfterValidator(_instant)] | None = None
    """What `run.started_at` and a script's clock say."""

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if sum(map(bool, (self.input, self.cases, self.case))) > 1:
            raise fault("a workflow takes one of `input`, `cases` and `case`.")
        seen: dict[str, set[str | None]] = {}
        for case in self.cases:
            if (steps := seen.setdefault(case.id, set())) and (case.step is None or steps & {None, case.step}):
                raise fault(f"the case '{case.id}' is given twice.", "cases")
            steps.add(case.step)
        return self


class RunCheck(Definition):
    name: str
    evidence: JsonObject

    @model_validator(mode="after")
    def _known_parts(self) -> Self:
        for part in self.evidence.keys() - set(EVIDENCE):
            raise fault(unknown("part of the evidence", part, EVIDENCE), "evidence")
        receipts = self.evidence.get("receipts", [])
        if not (isinstance(receipts, list) and all(isinstance(r, dict) and "tool" in r for r in receipts)):
            raise fault("`receipts` is a list of mappings, each with a `tool`.", "evidence")
        return self


class ScriptedResult(Definition):
    args: JsonObject = Field(default_factory=dict)
    """The call must have at least these."""
    result: Json = None
    error: str | None = None
    case: str | None = None
    unknown: bool = False
    """The call breaks off, so that nobody knows whether a write happened."""
    asserted: bool = False
    """An agent authored the result, so it is no source."""


class ScriptedCall(Definition):
    name: str
    args: Json = Field(default_factory=dict)


class ScriptedReply(Definition):
    text: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    truncated: bool = False
    about: JsonObject | None = None
    """For a judge, the proposed call that this answers. Calls made together are judged in any order."""


class ScriptedDecision(Definition):
    decision: Literal["approve", "reject"]
    case: str | None = None
    args: JsonObject = Field(default_factory=dict)
    """The proposed call must have at least these."""
    edit: JsonObject | None = None
    """The arguments that the approver puts in their place."""
    optional: bool = False
    """The scenario still passes if nobody is asked."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.edit is not None and self.decision == "reject":
            raise fault("`edit` goes with `decision: approve`.", "edit")
        return self


def _decisions(value: Json) -> Json:
    """`approve` is short for `[{decision: approve}]`."""
    return [
        {"decision": one} if isinstance(one, str) else one for one in (value if isinstance(value, list) else [value])
    ]


class Script(Definition):
    """What stands in for the outside world while a scenario runs."""

    tools: dict[ToolName, tuple[ScriptedResult, ...]] = Field(default_factory=dict)
    replies: dict[str, tuple[ScriptedReply, ...]] = Field(default_factory=dict)
    """By step, as `STEP` or `CASE:STEP`. A judge's are under `STEP@CHECK`, and a child run's under `NAME>STEP`."""
    real_reads: bool = True
    """Whether a `read` tool that the scenario does not script is really called."""


class Scenario(Script):
    description: str = ""
    ask: Ask | None = None
    workflow: RunWorkflow | None = None
    check: RunCheck | None = None
    user: str | None = None
    """The person who starts it, as `--as` names one."""
    approvals: dict[str, Annotated[tuple[ScriptedDecision, ...], BeforeValidator(_decisions)]] = Field(
        default_factory=dict
    )
    """By tool or by step."""
    expect: Annotated[tuple[Annotated[ExpressionText, bare(*RELEASED)], ...], Field(min_length=1)]
    timeout_seconds: Seconds = 600
    release: str | None = None
    configuration: dict[str, str] = Field(default_factory=dict)
    """The digest of each file of that release, to say what has changed since."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if [self.ask, self.workflow, self.check].count(None) != 2:
            raise fault("a scenario has exactly one of `ask`, `workflow` and `check`.")
        if self.check and (self.tools or self.approvals):
            raise fault(
                "a check calls no tool and asks nobody. Put what it should see under `evidence`.",
                "tools" if self.tools else "approvals",
            )
        return self
