"""agents/NAME.md. A card equips an agent; it never permits."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from casework.definitions.base import (
    STEP_VARIABLES,
    Count,
    Definition,
    Identifier,
    Key,
    Schema,
    Seconds,
    Text,
    ToolName,
    fault,
    matching,
    template,
)


class Limits(Definition):
    turns: Count = 20
    seconds: Seconds = 600
    """Time spent in the model and in tools. Pauses and back-offs do not count."""


class Checks(Definition):
    request: tuple[str, ...] = ()
    draft: tuple[str, ...] = ()
    rewrite: bool = False
    fallback: str | None = None


class Section(Definition):
    id: Identifier
    task: Text
    approval: Key | None = None
    """The group that must approve before the section starts."""


class Sandbox(Definition):
    root: Annotated[str, matching(r"(/[\w.-]+)+", "must be an absolute path, like /workspace.")] = "/workspace"
    """Where the workspace appears to a command."""
    network: bool = False
    memory_mb: Count = 1024
    cpu_seconds: Count = 60
    seconds: Seconds = 120
    output_bytes: Count = 1_000_000


class Voice(Definition):
    transcription: str
    """The model that hears a spoken turn."""
    speech: str
    """The model that speaks what is released."""
    name: Annotated[str, matching(r"\S.{0,99}", "must be the name of a voice, like alloy.")] = "alloy"
    """One of the speech model's voices."""
    language: Annotated[str, matching(r"[a-z]{2,3}", "must be a language's code, like en.")] | None = None
    """What is spoken to it. Without one, the transcription model guesses."""


class Card(Definition):
    instructions: str
    description: str = ""
    model: str = "default"
    tools: tuple[ToolName, ...] = ()
    deferred_tools: tuple[ToolName, ...] = ()
    requires: dict[Key, str] = Field(default_factory=dict)
    """Toolsets that an admin must add before this is valid, each with what it is needed for."""
    skills: tuple[str, ...] = ()
    knowledge: tuple[str, ...] = ()
    output: Schema | None = None
    answer: Annotated[str, template("output", *STEP_VARIABLES)] | None = None
    limits: Limits = Field(default_factory=Limits)
    checks: Checks = Field(default_factory=Checks)
    plan: tuple[Section, ...] = ()
    sandbox: Sandbox = Field(default_factory=Sandbox)
    images: bool = False
    """Whether `files.read` also shows the model a picture of a page."""
    voice: Voice | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.answer and not self.output:
            raise fault("`answer` is rendered from `output`, which this card lacks. Add `output`.", "answer")
        if len({section.id for section in self.plan}) < len(self.plan):
            raise fault("two sections of the plan have the same id.", "plan")
        return self
