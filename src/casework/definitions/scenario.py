"""scenarios/NAME.yaml. Scenarios test a release and are no part of one."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from casework.definitions.base import EVIDENCE, Definition, ExpressionText, ToolName, bare, fault
from casework.errors import unknown
from casework.values import Json, JsonObject

RELEASED = ("status", "answer", "output", "sources", "steps", "cases", "approvals", "effects", "passed", "message")
"""What an expectation can see."""


class Ask(Definition):
    agent: str
    text: str
    files: tuple[str, ...] = ()


class RunWorkflow(Definition):
    name: str
    input: str | None = None
    params: JsonObject = Field(default_factory=dict)


class RunCheck(Definition):
    name: str
    evidence: JsonObject

    @model_validator(mode="after")
    def _known_parts(self) -> Self:
        for part in self.evidence.keys() - set(EVIDENCE):
            raise fault(unknown("part of the evidence", part, EVIDENCE), "evidence")
        return self


class ScriptedResult(Definition):
    args: JsonObject = Field(default_factory=dict)
    """The call must have at least these."""
    result: Json = None
    error: str | None = None


class ScriptedCall(Definition):
    name: str
    args: Json = Field(default_factory=dict)


class ScriptedReply(Definition):
    text: str = ""
    calls: tuple[ScriptedCall, ...] = ()


class Script(Definition):
    """What stands in for the outside world while a scenario runs."""

    tools: dict[ToolName, tuple[ScriptedResult, ...]] = Field(default_factory=dict)
    replies: dict[str, tuple[ScriptedReply, ...]] = Field(default_factory=dict)
    """By step, as `STEP` or `CASE:STEP`. A judge's are under `STEP@CHECK`."""


class Scenario(Script):
    description: str = ""
    ask: Ask | None = None
    workflow: RunWorkflow | None = None
    check: RunCheck | None = None
    approvals: dict[str, Literal["approve", "reject"]] = Field(default_factory=dict)
    """By tool or by step."""
    expect: Annotated[tuple[Annotated[ExpressionText, bare(*RELEASED)], ...], Field(min_length=1)]
    release: str | None = None
    configuration: dict[str, str] = Field(default_factory=dict)
    """The digest of each file of that release, to say what has changed since."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if [self.ask, self.workflow, self.check].count(None) != 2:
            raise fault("a scenario has exactly one of `ask`, `workflow` and `check`.")
        return self
