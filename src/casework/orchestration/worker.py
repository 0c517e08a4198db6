"""A worker: it holds a lease, runs legs, and sweeps up what nobody else is running."""

import asyncio
import contextlib
import itertools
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
from casework.orchestration.legs import Authoring, LegRunner
from casework.orchestration.queue import Queue
from casework.orchestration.scheduler import Scheduler
from casework.store.store import Row, new_id, stream_row
from casework.store.tables import fanouts, streams

SWEEP_SECONDS = 0.25
STRANDED_EVERY = 4  # sweeps
TIDY_EVERY = 40
STUCK_SECONDS = 10
GRACE_SECONDS = 20
LOST_LEASE = 75  # exit code

_DUE = sa.select(streams.c.id, streams.c.organization).where(streams.c.wake_at <= sa.bindparam("now")).limit(1000)


@dataclass(frozen=True)
class Timing:
    lease_seconds: float
    orphan_seconds: float
    """Work whose worker died longer ago than this is failed, not resumed."""


class Worker:
    def __init__(
        self, scheduler: Scheduler, queue: Queue, runtime: Runtime, timing: Timing, authoring: Authoring
    ) -> None:
        self.id = new_id("worker")
        self._scheduler, self._queue, self._runtime, self._timing = scheduler, queue, runtime, timing
        self._db = scheduler.store.db
        self.legs = LegRunner(self.id, scheduler, runtime, timing.orphan_seconds, authoring)
        self._stopped = threading.Event()
        self._renewer = threading.Thread(target=self._keep_lease, name="casework-lease", daemon=True)
        self._sweeper: asyncio.Task[None] | None = None
        self._confirming = asyncio.Lock()
        self._renewed_at = self._steady_at = time.time()
        self._idle_legs: dict[str, float] = {}

    async def start(self, *, standing: bool) -> None:
        seconds = self._timing.lease_seconds
        await self._queue.prepare()  # first, because commands enqueue as soon as they see a standing worker's lease
        self._renewed_at = time.time()
        await self._db.write(partial(leases.take, worker=self.id, seconds=seconds, standing=standing))
        self._steady_at = time.time() + seconds / 2  # the database may only just have come back
        self._db.before_answer = self._confirm_lease
        self._renewer.start()
        self._queue.start(self.id, self.legs.run)
        self._sweeper = asyncio.create_task(self._sweep())
        telemetry.event("worker started", worker=self.id)

    async def stop(self) -> None:
        """Let each leg finish the call that it is in, and leave the rest for the next worker."""
        self._runtime.stopping.set()
        telemetry.event("worker stopping", worker=self.id)
        if self._sweeper:
            self._sweeper.cancel()
        await self._drain()
        await self._queue.stop()
        self._stopped.set()
        self._db.before_answer = None
        with contextlib.suppress(StoreError):
            await self._queue.forget([leg for leg, by in (await self._queue.unfinished()).items() if by == self.id])
            await self._db.write(partial(leases.release, worker=self.id))
            await self._queue.forget_finished()
        telemetry.event("worker stopped", worker=self.id)

    async def _drain(self) -> None:
        """What can be done again is cut short after the grace. A write is waited for, up to its own deadline."""
        seconds: float = GRACE_SECONDS
        while self.legs.running:
            await asyncio.wait(self.legs.running, timeout=seconds)
            for task, running in self.legs.running.items():
                if not running.sending:
                    task.cancel()
            seconds = SWEEP_SECONDS

    def _keep_lease(self) -> None:
        """On a thread of its own, so that a busy event loop does not cost the lease."""
        pause = self._timing.lease_seconds / 4
        while not self._stopped.wait(pause):
            try:
                self._renewed(time.time(), self._db.write_now(self._renew))
                self.legs.troubles.passed("lease")
                self._db.end_frozen()  # the queue waits for its locks with no limit
                pause = self._timing.lease_seconds / 4
            except StoreError as error:  # while the database is down, nobody can take the lease either
                self.legs.troubles.failed("lease", error)
                pause = min(1, self._timing.lease_seconds / 4)

    async def _confirm_lease(self) -> None:
        """A worker that has been frozen or cut off for as long as its lease does nothing until it has renewed it."""
        if self._unrenewed > self._timing.lease_seconds:
            async with self._confirming:
                if self._unrenewed > self._timing.lease_seconds:
                    self._renewed(time.time(), await asyncio.wrap_future(self._db.submit(self._renew)))

    def _renew(self, connection: sa.Connection) -> bool:
        return leases.renew(connection, self.id, self._timing.lease_seconds)

    @property
    def _unrenewed(self) -> float:
        return time.time() - self._renewed_at  # not the monotonic clock, which stops while a machine sleeps

    def _renewed(self, asked_at: float, held: bool) -> None:
        if not held and not self._stopped.is_set():
            telemetry.event("lease lost", logging.ERROR, worker=self.id)
            print("casework: another worker has taken over this one's work, so it stops.", file=sys.stderr)
            os._exit(LOST_LEASE)
        if self._unrenewed > self._timing.lease_seconds * 0.75:
            # After an outage every lease has lapsed. Give the living time to renew theirs.
            self._steady_at = time.time() + self._timing.lease_seconds / 2
        self._renewed_at = max(self._renewed_at, asked_at)

    async def _sweep(self) -> None:
        chores = (
            (self._wake_due, 1),
            (self._take_over, 1),
            (self._restart_stranded, STRANDED_EVERY),
            (self._admit_waiting, STRANDED_EVERY),
            (self._queue.forget_finished, TIDY_EVERY),
        )
        for sweep in itertools.count():
            for chore in (chore for chore, every in chores if sweep % every == 0):
                try:
                    await chore()
                    self.legs.troubles.passed(chore.__name__)
                except Exception as error:
                    telemetry.event("sweep failed", logging.WARNING, error=telemetry.place_of(error))
                    if isinstance(error, StoreError) and self._db.is_sqlite:  # on Postgres, the lease tells
                        self.legs.troubles.failed(chore.__name__, error)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _wake_due(self) -> None:
        def wake(connection: sa.Connection, stream: str) -> None:
            wake_at = stream_row(connection, stream).wake_at
            if wake_at is not None and wake_at <= time.time():  # another sweeper may have been quicker
                self._scheduler.wake(connection, stream)

        due = await self._db.read(lambda connection: connection.execute(_DUE, {"now": time.time()}).all())
        await asyncio.gather(*(self._scheduler.change(row.organization, partial(wake, stream=row.id)) for row in due))

    async def _take_over(self) -> None:
        seconds = self._timing.lease_seconds
        lapsed = await self._db.read(leases.lapsed)
        steady = time.time() > self._steady_at and self._unrenewed < seconds * 0.75
        for lease in lapsed:
            if lease.worker == self.id or not (steady or leases.given_up(lease)):
                continue
            if await self._db.write(partial(leases.claim, lease=lease, by=self.id, seconds=seconds)):
                await self._queue.recover(lease.worker)
                await self._db.write(partial(leases.forget, worker=lease.worker, by=self.id))
                if lease.expires_at:
                    telemetry.event("took over", logging.WARNING, worker=self.id, previous=lease.worker)

    async def _restart_stranded(self) -> None:
        """Start a leg for each running stream that has none."""

        def restart(connection: sa.Connection, seen: Row) -> None:
            row = stream_row(connection, seen.id)
            if (row.status, row.leg) == ("running", seen.leg):
                self._scheduler.start(connection, row.id)

        query = sa.select(streams.c.id, streams.c.organization, streams.c.leg).filter_by(status="running")
        running = await self._db.read(lambda connection: connection.execute(query).all())
        legs = await self._queue.unfinished()
        await self._free_stuck(legs)
        stranded = [row for row in running if row.leg not in legs]
        await asyncio.gather(*(self._scheduler.change(r.organization, partial(restart, seen=r)) for r in stranded))

    async def _free_stuck(self, legs: dict[str, str | None]) -> None:
        """A leg that is taken but not running keeps every later leg of its stream from starting."""
        # A frozen worker can wake and take legs in the moment before it finds that its lease is gone.
        for worker in {by for by in legs.values() if by} - await self._db.read(leases.holders):
            await self._queue.recover(worker)
        # DBOS gives up on a leg whose start or end it could not record, as on a full disk.
        now, running = time.monotonic(), {running.leg for running in self.legs.running.values()}
        idle = (leg for leg, by in legs.items() if by == self.id and leg not in running)
        self._idle_legs = {leg: self._idle_legs.get(leg, now) for leg in idle}
        stuck = [leg for leg, since in self._idle_legs.items() if now - since > STUCK_SECONDS]
        self.legs.given_up.update(stuck)
        await self._queue.forget(stuck)

    async def _admit_waiting(self) -> None:
        """Admit the cases that a raised limit has made room for."""
        waiting = sa.select(fanouts.c.organization).where(fanouts.c.queued_at > 0).distinct()
        for organization in await self._db.read(lambda connection: connection.scalars(waiting).all()):
            await self._scheduler.change(organization, partial(self._scheduler.admit, organization=organization))
