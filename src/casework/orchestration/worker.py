"""A worker: it holds a lease, runs legs, and sweeps up what nobody else is running."""

import asyncio
import contextlib
import logging
import os
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from casework import telemetry
from casework.agents.runtime import Runtime
from casework.errors import StoreError
from casework.orchestration import leases
from casework.orchestration.legs import LegRunner
from casework.orchestration.queue import Queue
from casework.orchestration.scheduler import Scheduler
from casework.store.store import Row, new_id, stream_row
from casework.store.tables import fanouts, streams

SWEEP_SECONDS = 0.25
STRANDED_EVERY = 4  # sweeps
TIDY_EVERY = 40
GRACE_SECONDS = 20
LOST_LEASE = 75  # exit code


@dataclass(frozen=True)
class Timing:
    lease_seconds: float
    orphan_seconds: float
    """Work whose worker died longer ago than this is failed, not resumed."""


class Worker:
    def __init__(self, scheduler: Scheduler, queue: Queue, runtime: Runtime, timing: Timing) -> None:
        self.id = new_id("worker")
        self._scheduler, self._queue, self._runtime, self._timing = scheduler, queue, runtime, timing
        self._db = scheduler.store.db
        self.legs = LegRunner(self.id, scheduler, runtime, timing.orphan_seconds)
        self._stopped = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="casework-lease", daemon=True)
        self._sweeper: asyncio.Task[None] | None = None
        self._last_renewal = self._steady_since = time.monotonic()

    async def start(self, *, standing: bool) -> None:
        await self._db.write(
            partial(leases.take, worker=self.id, seconds=self._timing.lease_seconds, standing=standing)
        )
        self._steady_since -= self._timing.lease_seconds
        self._renewer.start()
        await self._queue.start(self.id, self.legs.run)
        self._sweeper = asyncio.create_task(self._sweep())
        telemetry.event("worker started", worker=self.id)

    async def stop(self) -> None:
        """Let each leg finish the call that it is in, and leave the rest for the next worker."""
        self._runtime.stopping.set()
        if self._sweeper:
            self._sweeper.cancel()
        if self.legs.running:
            _, late = await asyncio.wait(self.legs.running, timeout=GRACE_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        await self._queue.stop()
        self._stopped.set()
        with contextlib.suppress(StoreError):
            await self._db.write(partial(leases.release, worker=self.id))
        telemetry.event("worker stopped", worker=self.id)

    def _renew(self) -> None:
        """On a thread of its own, so that a busy event loop does not cost the lease."""
        seconds = self._timing.lease_seconds
        while not self._stopped.wait(seconds / 4):
            try:
                held = self._db.submit(partial(leases.renew, worker=self.id, seconds=seconds)).result()
            except (StoreError, RuntimeError):
                continue  # while the database is down, nobody can take the lease either
            if not held and not self._stopped.is_set():
                telemetry.event("lease lost", logging.ERROR, worker=self.id)
                print("casework: another worker has taken over this one's work, so it stops.", file=sys.stderr)
                os._exit(LOST_LEASE)
            if time.monotonic() - self._last_renewal > seconds / 2:
                self._steady_since = time.monotonic()
            self._last_renewal = time.monotonic()

    async def _sweep(self) -> None:
        for sweep in range(sys.maxsize):
            try:
                await self._wake_due()
                if sweep % STRANDED_EVERY == 0:
                    await self._take_over()
                    await self._restart_stranded()
                if sweep % TIDY_EVERY == TIDY_EVERY - 1:
                    await self._queue.forget_finished()
            except Exception as error:
                telemetry.event("sweep failed", logging.WARNING, error=telemetry.place_of(error))
            await asyncio.sleep(SWEEP_SECONDS)

    async def _wake_due(self) -> None:
        def wake(connection: sa.Connection, stream: str) -> None:
            if stream_row(connection, stream).wake_at is not None:  # another sweeper may have been quicker
                self._scheduler.wake(connection, stream)

        query = sa.select(streams.c.id, streams.c.organization).where(streams.c.wake_at <= time.time()).limit(1000)
        due = await self._db.read(lambda connection: connection.execute(query).all())
        await asyncio.gather(*(self._scheduler.change(row.organization, partial(wake, stream=row.id)) for row in due))

    async def _take_over(self) -> None:
        seconds = self._timing.lease_seconds
        lapsed = await self._db.read(leases.lapsed)
        # After an outage every lease has lapsed. Give the living time to renew theirs.
        if time.monotonic() - self._steady_since < seconds or time.monotonic() - self._last_renewal > seconds / 2:
            return
        for lease in lapsed:
            if lease.worker != self.id and await self._db.write(
                partial(leases.claim, lease=lease, by=self.id, seconds=seconds)
            ):
                await self._queue.recover(lease.worker)
                await self._db.write(partial(leases.forget, worker=lease.worker, by=self.id))
                if lease.expires_at:
                    telemetry.event("took over", logging.WARNING, worker=self.id, previous=lease.worker)

    async def _restart_stranded(self) -> None:
        """Start a leg for each running stream that has none, and admit cases that a raised limit has made room for."""

        def restart(connection: sa.Connection, seen: Row) -> None:
            row = stream_row(connection, seen.id)
            if (row.status, row.leg) == ("running", seen.leg):
                self._scheduler.start(connection, row.id)

        query = sa.select(streams.c.id, streams.c.organization, streams.c.leg).filter_by(status="running")
        running = await self._db.read(lambda connection: connection.execute(query).all())
        alive = await self._queue.alive(row.leg for row in running) if running else set()
        for row in running:
            if row.leg not in alive:
                await self._scheduler.change(row.organization, partial(restart, seen=row))
        waiting = sa.select(fanouts.c.organization).where(fanouts.c.queued_at > 0).distinct()
        for organization in await self._db.read(lambda connection: connection.scalars(waiting).all()):
            await self._scheduler.change(organization, partial(self._scheduler.admit, organization=organization))
