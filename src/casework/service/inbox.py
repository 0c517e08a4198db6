"""What waits for a person: approvals, and effects whose outcome is unknown."""

import time
from collections.abc import Iterator
from typing import Literal

import sqlalchemy as sa

from casework.errors import NotFound
from casework.governance import approvals, effects
from casework.service.deployment import Acting, Deployment
from casework.service.views import timestamp
from casework.store import tables
from casework.store.entries import ApprovalDecided, EffectResolved
from casework.store.state import Approval
from casework.store.store import Row, Store, Stream, stream_row
from casework.values import JsonObject, plain


def _waiting(
    connection: sa.Connection, store: Store, acting: Acting, table: sa.Table, status: str
) -> Iterator[tuple[Row, Stream, JsonObject]]:
    """Oldest first, each with its stream and with where it belongs."""
    query = table.select().filter_by(organization=acting.organization, status=status).order_by(table.c.created_at)
    for row in connection.execute(query).all():
        owner = stream_row(connection, row.stream)
        if owner.key is not None:
            stream, case = store.stream(connection, owner), owner
            while case.kind != "case" and case.parent:  # a child run's approval is its case's business
                case = stream_row(connection, case.parent)
            run = case.run if case.kind == "case" else owner.run
            yield row, stream, {"id": row.id, "run": run, "case": stream.keys.unlabel(case.name)}


async def list_approvals(deployment: Deployment, acting: Acting) -> list[JsonObject]:
    def read(connection: sa.Connection) -> list[JsonObject]:
        return [
            place | _approval(approvals.unseal(stream, row))
            for row, stream, place in _waiting(connection, deployment.store, acting, tables.approvals, "pending")
            if row.expires_at is None or row.expires_at > time.time()
        ]

    return await deployment.store.db.read(read)


def _approval(approval: Approval) -> JsonObject:
    asked = approval.request
    unmet = approval.unmet(asked.requirements)
    return {
        "tool": asked.tool,
        # A checked step's arguments are part of its draft until it releases.
        "args": {name: approval.args[name] for name in asked.bound} if asked.private else approval.args,
        "group": unmet[0].group,
        "step": asked.step,
        "task": asked.task or asked.description,
        "approvers": max(need.approvers for need in unmet),
        "approved_by": [user.name for user in approval.approvers],
        "expires_at": asked.expires_at and timestamp(asked.expires_at),
        **({"withheld": True} if asked.private else {}),
    }


def _find(connection: sa.Connection, acting: Acting, table: sa.Table, name: str) -> Row:
    row = connection.execute(table.select().filter_by(organization=acting.organization, id=name)).first()
    if row is None:
        plural = table.name.removeprefix("casework_")
        raise NotFound(f"There is no {plural[:-1]} '{name}'. `casework {plural} list` shows those that wait.")
    return row


async def decide(
    deployment: Deployment,
    acting: Acting,
    approval: str,
    decision: Literal["approve", "reject"],
    *,
    args: JsonObject | None = None,
    reason: str | None = None,
) -> JsonObject:
    """Gives `{id, status, run}`. The status is still `pending` if more people must approve."""
    store, scheduler = deployment.store, await deployment.scheduler()
    entry = ApprovalDecided(
        approval=approval, decision=decision, by=acting.user, args=plain(args), reason=plain(reason)
    )

    def work(connection: sa.Connection) -> JsonObject:
        row = _find(connection, acting, tables.approvals, approval)
        stream = store.stream_by_id(connection, row.stream)
        decided = approvals.decide(connection, stream, row, entry, acting.user)
        scheduler.wake(connection, stream.id)
        scheduler.lift_halt(connection, stream.root)
        return {"id": approval, "status": decided.status, "run": stream.root}

    return await scheduler.change(acting.organization, work)


async def list_effects(deployment: Deployment, acting: Acting) -> list[JsonObject]:
    def read(connection: sa.Connection) -> list[JsonObject]:
        found = []
        for row, stream, place in _waiting(connection, deployment.store, acting, tables.effects, "unknown"):
            body = effects.unseal(stream, row)
            found.append(place | {key: body[key] for key in ("tool", "args", "error")} | {"idempotency_key": row.key})
        return found

    return await deployment.store.db.read(read)


async def resolve(deployment: Deployment, acting: Acting, effect: str, *, happened: bool) -> JsonObject:
    """An effect that did not happen goes through the gate and is sent again, with the same key."""
    store, scheduler = deployment.store, await deployment.scheduler()

    def work(connection: sa.Connection) -> JsonObject:
        row = _find(connection, acting, tables.effects, effect)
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
