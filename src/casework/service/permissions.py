"""The published policy as a person reads it: who may do what, and by which rule."""

from dataclasses import dataclass, replace

from casework.definitions.policy import CheckRule
from casework.definitions.release import Release
from casework.definitions.toolset import AgentDefinition
from casework.governance.policy import Standing, covers
from casework.service import project
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.service.project import Authority

_READ_ONLY = "its answers are checked, so it may only read"


@dataclass(frozen=True)
class Permissions:
    release: Release
    tools: dict[str, list[Authority]]
    """For each `agent:NAME`, and each `workflow:NAME` that calls a tool itself."""
    checks: dict[str, dict[str, list[str]]]
    """For each agent, the checks on its requests and on its answers."""


@needs("view")
async def published(deployment: Deployment, acting: Acting) -> Permissions | None:
    """None until something is published. No MCP server is asked for its tools, so one that is down delays nothing."""
    store, organization = deployment.store, acting.organization
    if await store.current_digest(organization) is None:
        return None
    release = await store.current_release(organization)
    async with project.equipped(deployment, release) as equipment:
        found = project.assumed(release) | await project.listings(equipment)
    tools: dict[str, list[Authority]] = {f"agent:{name}": [] for name in release.cards}
    for row in project.authority(release, found):
        tools.setdefault(row.holder, []).append(_when_checked(release, row))
    return Permissions(release, tools, {name: project.checks_of(release, name) for name in release.cards})


def _when_checked(release: Release, row: Authority) -> Authority:
    """Before it asks policy, the gate holds an agent whose answers are checked to reading."""
    kind, _, agent = row.holder.partition(":")
    reads = row.effect == "read" and not isinstance(release.toolsets.get(row.tool.partition(".")[0]), AgentDefinition)
    if kind != "agent" or reads or row.standing.ruling == "denied":
        return row
    rules = {
        place: rule
        for place, rule in enumerate(release.policy.rules)
        if isinstance(rule, CheckRule)
        and rule.target == "answer"
        and (covers(rule.subject, [row.holder]) or not rule.subject.startswith("agent:"))
    }
    always = (not rule.when and covers(rule.subject, ("organization", row.holder)) for rule in rules.values())
    if release.cards[agent].checks.draft or any(always):
        return replace(row, standing=Standing("denied", (_READ_ONLY,), tuple(rules)))
    depends = row.standing.depends or bool(rules)
    return replace(row, standing=replace(row.standing, rules=(*row.standing.rules, *rules), depends=depends))
