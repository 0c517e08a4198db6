"""`automations …`"""

from typing import Annotated, Any

import typer

from casework.cli.display import say, table
from casework.cli.invocation import Invocation

app = typer.Typer()
automations = typer.Typer(help="Schedules, webhooks, channels and notifications.", no_args_is_help=True)
app.add_typer(automations, name="automations")


@automations.command("list")
def list_automations(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 1000,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many.")] = 0,
) -> None:
    """Show when each last fired, when it will next, and what failed."""
    from casework.service.automation.automations import list_automations

    def show(listed: list[dict[str, Any]]) -> None:
        if not listed:
            return say("The current release has no automations, channels or notifications.")
        fields = ("name", "kind", "status", "user", "last_fired_at", "next_at")
        table(["Name", "Kind", "Status", "As", "Last fired", "Next"], [[one[f] for f in fields] for one in listed])
        for one in listed:
            if one["path"]:
                say(f"{one['name']} listens at {one['path']}", "dim")
            if one["problem"] and one["status"] != "disabled":
                say(f"{one['name']} cannot fire: {one['problem']}")
            if one["last_failure"]:
                say(f"{one['name']} last failed at {one['last_failed_at']}: {one['last_failure']}")
            if one["last_run_status"] in ("failed", "partial"):
                say(f"{one['name']} last started {one['last_run']}, which ended as {one['last_run_status']}.")
        return None

    invocation = Invocation.of(context)
    invocation.show(invocation.use(list_automations, limit=limit, offset=offset), show)
