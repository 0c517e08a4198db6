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
    when: Annotated[ExpressionText, bare("args", *STEP_VARIABLES)] | None = None


class Permission(_Rule):
    effect: Literal["allow", "deny"]
    target: Annotated[str, _one_of("target to allow or deny", "tool:", "model:", "network")]


class ApprovalRule(_Rule):
    effect: Literal["approval"]
    target: Annotated[str, _one_of("target to approve", "tool:")]
    group: Key
    approvers: Count = 1
    not_requester: bool = False
    expires: Duration | None = None


class CheckRule(_Rule):
    effect: Literal["check"]
    target: Annotated[str, _one_of("target to check", "tool:", "request", "answer")]
    check: str


class Cap(_Rule):
    effect: Literal["cap"]
    target: Literal["spend", "tokens", "cases"]
    usd: Annotated[float, Field(ge=0, le=1e9)] | None = None
    tokens: Annotated[int, Field(ge=0, le=10**15)] | None = None
    concurrency: Count | None = None
    per: Literal["case", "run", "month"] | None = None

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
    rules: tuple[Rule, ...] = ()

    @property
    def concurrency(self) -> int | None:
        """How many cases the organization may work on at once."""
        return min(
            (rule.concurrency for rule in self.rules if isinstance(rule, Cap) and rule.concurrency), default=None
        )
