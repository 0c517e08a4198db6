"""automations/NAME.yaml"""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, model_validator

from casework.definitions.base import Definition, fault, matching, template
from casework.errors import unknown
from casework.values import JsonObject

Secret = Annotated[
    str, matching(r"\$\{\s*setup\.\w+\s*\}", "must be ${setup.NAME}, naming a setup value of type secret.")
]


def _cron(text: str) -> str:
    from croniter import croniter

    try:
        if len(text.split()) not in (5, 6):
            raise ValueError(text)
        croniter(text, datetime.now(UTC), second_at_beginning=True).get_next(datetime)
    except ValueError:
        advice = "Write minute, hour, day, month and weekday, like '0 8 * * 1-5'."
        raise fault(f"'{text}' is not a schedule that ever comes round. {advice}") from None
    return text


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise fault(unknown("time zone", name, available_timezones())) from None
    return name


class _Automation(Definition):
    description: str = ""
    """Shown in lists."""
    user: str
    """It acts as this user, with the roles and groups that they have when it fires."""
    enabled: bool = True
    """Whether it fires."""
    workflow: str | None = None
    """The workflow to start."""
    params: Annotated[JsonObject, template("setup")] = Field(default_factory=dict)
    """For `workflow`."""
    agent: str | None = None
    """The agent to ask."""
    task: Annotated[str, template("setup")] | None = None
    """For `agent`."""

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        actions = [name for name in ("workflow", "agent", "add_files") if name in type(self).model_fields]
        if sum(getattr(self, name) is not None for name in actions) != 1:
            raise fault(f"this automation has exactly one of: {', '.join(actions)}.")
        if self.params and not self.workflow:
            raise fault("`params` goes with `workflow`.", "params")
        if (self.agent is None) != (self.task is None):
            raise fault("`agent` and `task` go together.", "agent" if self.agent else "task")
        return self


class CronAutomation(_Automation):
    """Starts a workflow, or asks an agent, on a schedule."""

    type: Literal["cron"]
    cron: Annotated[str, AfterValidator(_cron)]
    """Five fields, or six with the seconds first."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """A name like America/New_York."""

    def next_after(self, moment: float) -> float:
        from croniter import croniter

        zone, hours = ZoneInfo(self.timezone), self.cron.split()[-4]
        times = croniter(self.cron, datetime.fromtimestamp(moment, zone), second_at_beginning=True)
        while True:
            found: float = times.get_next(datetime).timestamp()
            # When the clocks go back an hour comes twice, and a schedule that names it means it once.
            if "*" in hours or not datetime.fromtimestamp(found, zone).fold:
                return found


class WebhookAutomation(_Automation):
    """Starts a workflow, asks an agent or adds files to a case, when a signed request comes."""

    type: Literal["webhook"]
    secret: Secret
    """`${setup.NAME}`: what deliveries are signed with."""
    add_files: str | None = None
    """The workflow whose cases take the files."""


Automation = Annotated[CronAutomation | WebhookAutomation, Field(discriminator="type")]
