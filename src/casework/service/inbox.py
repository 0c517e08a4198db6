"""What waits for a person: approvals, and effects whose outcome is unknown."""

import time
from collections.abc import Callable
from typing import Literal

import sqlalchemy as sa

from casework.errors import Conflict, NotFound, Tampered
from casework.governance import approvals, effects
from casework.orchestration import summaries
from casework.service import looking
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.service.finding import case_around
from casework.service.views import timestamp
from casework.store import tables
from casework.store.entries import ApprovalDecided, EffectResolved
from casework.store.state import Approval
from casework.store.store import Purged, Row, Stream, stream_row
from casework.values import JsonObject, canonical, plain


async def _waiting(
    deployment: Deployment,
    acting: Acting,
    table: sa.Table,
    which: sa.ColumnElement[bool],
    describe: Callable[[Stream, Row], JsonObject],
    limit: int | None,
    offset: int,
) -> list[JsonObject]:
    """Oldest first, each with where it belongs. One that was altered says so, and hides none of the others."""
    store = deployment.store

    def item(connection: sa.Connection, row: Row) -> JsonObject:
        owner = stream_row(connection, row.stream)
        case = case_around(connection, owner)
        name = summaries.label(store.keys(connection, acting.organization), case.name)
        place = {"id": row.id, "run": case.run if case.kind == "case" else owner.run, "case": name}
        try:
            return place | describe(store.stream(connection, owner), row)
        except (Tampered, Purged) as error:
            return place | {"tool": None, "args": {}, "group": None, "error": str(error)}

    query = table.select().filter_by(organization=acting.organization).where(which).order_by(table.c.created_at)
    query = query.order_by(table.c.id).limit(limit).offset(offset)
    items = await store.db.read(lambda connection: [item(connection, row) for row in connection.execute(query).all()])
    await looking.note_inbox(deployment, acting, items)
    return items


@needs("view")
async def list_approvals(
    deployment: Deployment, acting: Acting, limit: int | None = None, offset: int = 0
) -> list[JsonObject]:
    """The pending approvals, oldest first."""
    return await _waiting(deployment, acting, tables.approvals, pending(), _approval, limit, offset)


@needs("view")
async def show_approval(deployment: Deployment, acting: Acting, approval: str) -> JsonObject:
    """A pending approval."""
    which = pending() & (tables.approvals.c.id == approval)
    if found := await _waiting(deployment, acting, tables.approvals, which, _approval, 1, 0):
        return found[0]
    raise NotFound(f"No approval '{approval}' is pending. It may have been decided, or have expired.")


def pending() -> sa.ColumnElement[bool]:
    columns = tables.approvals.c
    return (columns.status == "pending") & (columns.expires_at.is_(None) | (columns.expires_at > time.time()))


def _approval(stream: Stream, row: Row) -> JsonObject:
    approval = approvals.unseal(stream, row)
    asked = approval.request
    unmet = approval.unmet(asked.requirements)
    return {
        "tool": asked.tool,
        "args": shown_args(approval),
        "version": version_of(stream, approval),
        "group": unmet[0].group,
        "step": asked.step,
        "task": asked.task or asked.description,
        "approvers": max(need.approvers for need in unmet),
        "approved_by": [user.name for user in approval.approvers],
        "expires_at": asked.expires_at and timestamp(asked.expires_at),
        **({"withheld": True} if asked.private else {}),
    }


def shown_args(approval: Approval) -> JsonObject:
    """A checked step's arguments are part of its draft until it releases."""
    asked = approval.request
    return {name: approval.args[name] for name in asked.bound} if asked.private else approval.args


def version_of(stream: Stream, approval: Approval) -> str:
    """Changes with the arguments, and says nothing about them."""
    return stream.cipher.name(canonical([approval.request.id, approval.args]))


def find(connection: sa.Connection, acting: Acting, table: sa.Table, name: str) -> Row:
    row = connection.execute(table.select().filter_by(organization=acting.organization, id=name)).first()
    if row is None:
        plural = table.name.removeprefix("casework_")
        raise NotFound(f"There is no {plural[:-1]} '{name}'. `casework {plural} list` shows those that wait.")
    return row


@needs("decide")
async def decide(
    deployment: Deployment,
    acting: Acting,
    approval: str,
    decision: Literal["approve", "reject"],
    *,
    args: JsonObject | None = None,
    reason: str | None = None,
    seen: str | None = None,
) -> JsonObject:
    """Approve or reject. Gives `{id, status, run}`. The status is still `pending` if more people must approve.

    With `seen`, the `version` that was listed, it is refused if someone has edited the arguments since.
    """
    store, scheduler = deployment.store, await deployment.scheduler()
    entry = ApprovalDecided(
        approval=approval, decision=decision, by=acting.user, args=plain(args), reason=plain(reason)
    )

    def work(connection: sa.Connection) -> JsonObject:
        row = find(connection, acting, tables.approvals, approval)
        stream = store.stream_by_id(connection, row.stream)
        if seen is not None and row.status == "pending" and seen != version_of(stream, approvals.unseal(stream, row)):
            raise Conflict("Someone edited this after it was shown to you. Nothing was changed. Open it again.")
        decided = approvals.decide(connection, stream, row, entry, acting.user)
        scheduler.wake(connection, stream.id)
        scheduler.lift_halt(connection, stream.root)
        return {"id": approval, "status": decided.status, "run": stream.root}

    return await scheduler.change(acting.organization, work)


@needs("view")
async def list_effects(
    deployment: Deployment, acting: Acting, limit: int | None = None, offset: int = 0
) -> list[JsonObject]:
    """The writes whose outcome is unknown, oldest first."""
    return await _waiting(
        deployment, acting, tables.effects, tables.effects.c.status == "unknown", _effect, limit, offset
    )


def _effect(stream: Stream, row: Row) -> JsonObject:
    body = effects.unseal(stream, row)
    return {key: body[key] for key in ("tool", "args", "error")} | {"idempotency_key": row.key}


@needs("decide")
async def resolve(deployment: Deployment, acting: Acting, effect: str, *, happened: bool) -> JsonObject:
    """An effect that did not happen goes through the gate and is sent again, with the same key."""
    store, scheduler = deployment.store, await deployment.scheduler()

    def work(connection: sa.Connection) -> JsonObject:
        row = find(connection, acting, tables.effects, effect)
        owner = stream_row(connection, row.stream)
        stream = store.stream(connection, owner)
        resolved = EffectResolved(
            call=effects.unseal(stream, row).get("call", ""), happened=happened, by=acting.user.name
        )
        effects.resolve(connection, stream, row.key, resolved)
        scheduler.signal(connection, owner, resolved)
        scheduler.wake_followers(connection, acting.organization)
        scheduler.lift_halt(connection, stream.root)
        return {"id": effect, "happened": happened, "run": stream.root}

    return await scheduler.change(acting.organization, work)
