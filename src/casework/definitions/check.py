"""checks/NAME.yaml"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from casework.definitions.base import EVIDENCE, Count, Definition, ExpressionText, Seconds, bare, fault
from casework.errors import unknown

READY_MADE = ("numbers-in-evidence", "cites-a-source", "no-failed-retrieval")
UNVERIFIED = "I could not verify the answer."


def _part_of_evidence(name: str) -> str:
    if name not in EVIDENCE:
        raise fault(unknown("input", name, EVIDENCE))
    return name


class _Check(Definition):
    message: str = UNVERIFIED
    """What the fallback says. It is fixed text, so that it can carry nothing of the draft."""


class RuleCheck(_Check):
    type: Literal["rule"]
    rule: Annotated[ExpressionText, bare(*EVIDENCE)]


class ScriptCheck(_Check):
    type: Literal["script"]
    script: str
    files: tuple[str, ...] = ()
    """Data files beside the check that the script may read."""
    timeout_seconds: Seconds = 5


class JudgeCheck(_Check):
    type: Literal["judge"]
    model: str = "default"
    criteria: str
    inputs: Annotated[tuple[Annotated[str, AfterValidator(_part_of_evidence)], ...], Field(min_length=1)]
    max_tokens: Count = 512
    timeout_seconds: Seconds = 60


Check = Annotated[RuleCheck | ScriptCheck | JudgeCheck, Field(discriminator="type")]


class Lock(Definition):
    """casework.lock: for each check, the digest of each of its files."""

    checks: dict[str, dict[str, str]] = Field(default_factory=dict)
