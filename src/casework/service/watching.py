"""Waiting for a run to end or pause."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from casework.orchestration import summaries
from casework.orchestration.scheduler import halted
from casework.service.deployment import Acting, Deployment
from casework.service.finding import find_run
from casework.store.tables import streams

POLL_SECONDS = 0.04
REPORT_SECONDS = 0.25
PATIENCE_SECONDS = 3
"""How long this process's legs may keep failing on the database before the watcher gives up."""


@dataclass(frozen=True)
class Progress:
    cases: dict[str, int]
    """By status."""
    children: list[str]
    """The child runs that are active."""
    waiting: str | None
    """Why work is backing off, if it is."""


async def settle(
    deployment: Deployment,
    acting: Acting,
    run: str,
    report: Callable[[Progress], None] | None = None,
    *,
    children: bool = True,
) -> None:
    """Return when nothing in the run can go on by itself. Without `children`, as soon as the run itself has ended."""
    store = deployment.store
    root = (await store.db.read(lambda connection: find_run(connection, acting, run))).root
    of_root = sa.select(streams.c.id).where(streams.c.root == root, *([] if children else [streams.c.id == root]))
    working = of_root.where(streams.c.status.in_(("running", "waiting"))).limit(1)
    queued = of_root.where(streams.c.status == "queued").limit(1)

    def busy(connection: sa.Connection) -> bool:
        # One statement, so that a case that moves from queued to running is not missed in both.
        found = connection.execute(sa.select(working.exists(), queued.exists())).one()
        return bool(found[0] or (found[1] and not halted(connection, root)))

    def progress(connection: sa.Connection) -> Progress:
        counted = (
            sa.select(streams.c.status, sa.func.count()).filter_by(root=root, kind="case").group_by(streams.c.status)
        )
        active = streams.select().filter_by(root=root).where(streams.c.status.in_(("running", "waiting")))
        rows = connection.execute(active).all()
        backing_off = next((row for row in rows if row.reason == "backoff"), None)
        return Progress(
            dict(connection.execute(counted).all()),
            [row.id for row in rows if row.kind == "run" and row.id != root],
            summaries.unseal(connection, store, backing_off).get("detail") if backing_off else None,
        )

    reported, healthy = 0.0, time.monotonic()
    while await store.db.read(busy):
        if (now := time.monotonic()) - reported > REPORT_SECONDS:
            await deployment.scheduler()  # if the last standing worker has died, this process takes its place
            if report:
                report(await store.db.read(progress))
            reported = time.monotonic() + 5 * (time.monotonic() - now)  # counting a large batch must not slow it
        if deployment.trouble is None:
            healthy = now
        elif now - healthy > PATIENCE_SECONDS:
            raise deployment.trouble
        await asyncio.sleep(POLL_SECONDS)
    if report:
        report(await store.db.read(progress))
