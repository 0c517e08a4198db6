"""policy.yaml"""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from casework.definitions.base import STEP_VARIABLES, Count, Definition, Duration, ExpressionText, Key, bare, fault
from casework.errors import unknown

SUBJECTS = ("organization", "agent:", "workflow:", "group:", "user:")


def _one_of(what: str, *forms: str) -> AfterValidator:
    def check(text: str) -> str:
        kind, colon, name = text.partition(":")
        if kind + colon not in forms or (colon and not name.strip()):
            raise fault(unknown(what, text, [form + (name or "NAME") if ":" in form else form for form in forms]))
        if name != name.strip():
            raise fault(f"write '{kind}:{name.strip()}', with no space.")
        return text

    return AfterValidator(check)


class _Rule(Definition):
    subject: Annotated[str, _one_of("subject", *SUBJECTS)]
    """`organization`, `agent:NAME`, `workflow:NAME`, `group:NAME` or `user:NAME`. Names may be globs."""
    when: Annotated[ExpressionText, bare("args", *STEP_VARIABLES)] | None = None
    """An expression. The rule applies only where it is true."""


class Permission(_Rule):
    """A rule that allows or denies."""

    effect: Literal["allow", "deny"]
    target: Annotated[str, _one_of("target to allow or deny", "tool:", "model:", "network")]
    """`tool:TOOLSET.TOOL`, `model:NAME` or `network`."""


class ApprovalRule(_Rule):
    """A rule that has a person decide. It also permits asking."""

    effect: Literal["approval"]
    target: Annotated[str, _one_of("target to approve", "tool:")]
    """`tool:TOOLSET.TOOL`."""
    group: Key
    """Who decides."""
    approvers: Count = 1
    """How many different people must approve."""
    not_requester: bool = False
    """Whether the person who started the run does not count."""
    expires: Duration | None = None
    """Like `90s`, `30m`, `12h` or `7d`. An expired call is never sent."""


class CheckRule(_Rule):
    """A rule that requires a check. It permits nothing."""

    effect: Literal["check"]
    target: Annotated[str, _one_of("target to check", "tool:", "request", "answer")]
    """`tool:TOOLSET.TOOL`, `request` or `answer`."""
    check: str
    """The check that must accept it."""


class Cap(_Rule):
    """A rule that limits spend, tokens or cases. Reaching it pauses."""

    effect: Literal["cap"]
    target: Literal["spend", "tokens", "cases"]
    """What is capped."""
    usd: Annotated[float, Field(ge=0, le=1e9)] | None = None
    """The cap on `spend`."""
    tokens: Annotated[int, Field(ge=0, le=10**15)] | None = None
    """The cap on `tokens`."""
    concurrency: Count | None = None
    """The cap on `cases`: how many are worked on at once."""
    per: Literal["case", "run", "month"] | None = None
    """What `usd` or `tokens` is counted over."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        needs = {"spend": {"usd", "per"}, "tokens": {"tokens", "per"}, "cases": {"concurrency"}}[self.target]
        if self.model_fields_set & {"usd", "tokens", "concurrency", "per"} != needs:
            raise fault(f"a cap on {self.target} takes {' and '.join(f'`{name}`' for name in sorted(needs))}.")
        if self.target == "cases" and (self.subject != "organization" or self.when):
            raise fault("a cap on cases is for `subject: organization`, with no `when`.")
        return self


Rule = Annotated[Permission | ApprovalRule | CheckRule | Cap, Field(discriminator="effect")]


class Policy(Definition):
    """What agents may do and spend."""

    rules: tuple[Rule, ...] = ()
    """Every matching rule applies. Deny beats approval, approval beats allow, and no rule means deny."""

    @property
    def concurrency(self) -> int | None:
        """How many cases the organization may work on at once."""
        return min(
            (rule.concurrency for rule in self.rules if isinstance(rule, Cap) and rule.concurrency), default=None
        )
