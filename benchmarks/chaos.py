"""Runs a batch on three Postgres workers while they are killed and frozen, and the database is restarted.

Each case makes three model calls, a read and a write. The writes go to a loopback receiver that counts deliveries
and does not deduplicate. Exits 1 unless no case is lost and no write is repeated.
"""

import argparse
import json
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from casework.testing import Project
from support import postgres
from support.processes import RUN, Office, wait_for

WORKERS = 3
FAULTS = ("kill -9", "SIGSTOP", "database restart")
CALL_SECONDS = 0.05  # how long the receiver has each call, so that faults meet calls in flight
PATIENCE_SECONDS = 300


class Chaos:
    def __init__(self, office, database, lease, seed):
        self.office, self.database, self.lease, self.random = office, database, lease, random.Random(seed)
        self.workers = []
        self._replace_the_dead()
        self.takeovers = {"kill -9": [], "SIGSTOP": []}
        self.restarts = 0

    def inflict(self, fault):
        if fault == "database restart":
            self.database.stop("fast" if self.restarts % 2 else "immediate")
            self.database.start()
            self.restarts += 1
        else:
            self._strike(fault)
        self._replace_the_dead()

    def _replace_the_dead(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        self.workers += self.office.workers(WORKERS - len(self.workers), CASEWORK_LEASE_SECONDS=str(self.lease))

    def _freeze_a_busy_worker(self):
        if not (busy := [worker for worker in self.workers if self._streams_of(worker)]):
            return None
        victim = self.random.choice(busy)
        victim.send_signal(signal.SIGSTOP)
        struck_at = time.time()
        if streams := self._streams_of(victim):
            return victim, struck_at, streams
        return victim.send_signal(signal.SIGCONT)  # it had just finished

    def _strike(self, fault):
        victim, struck_at, streams = wait_for(self._freeze_a_busy_worker, PATIENCE_SECONDS)
        if fault == "kill -9":
            victim.crash()
        claims = [
            wait_for(lambda stream=stream: self._claimed(stream, struck_at), PATIENCE_SECONDS) for stream in streams
        ]
        self.takeovers[fault].append(max(claims) - struck_at)
        if fault == "SIGSTOP":
            gone = "SELECT 1 FROM casework_leases WHERE worker = :worker"
            wait_for(lambda: not self.office.sql(gone, worker=victim.id), PATIENCE_SECONDS)
            victim.send_signal(signal.SIGCONT)
            woken = victim.finished()
            assert woken.code == 75, f"a worker that woke after a takeover exited with {woken.code}:\n{woken.err}"

    def _streams_of(self, worker):
        query = """SELECT id FROM casework_streams JOIN LEGS legs ON workflow_uuid = leg
            WHERE legs.status = 'PENDING' AND executor_id = :worker"""
        return [stream for (stream,) in self.office.sql(query, worker=worker.id)]

    def _claimed(self, stream, since):
        """When another worker claimed it. One whose last commit was already on its way needs no claim."""
        query = """SELECT (SELECT min(at) FROM casework_entries WHERE stream = id AND kind = 'Claimed' AND at > :at),
            status FROM casework_streams WHERE id = :stream"""
        [(at, status)] = self.office.sql(query, stream=stream, at=int(since * 1000))
        return at / 1000 if at else status != "running" and since


def measure(cases, rounds, lease, seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres.Postgres() as database,
        Office(Project(Path(folder) / "project")) as office,
    ):
        office.project.env |= {"CASEWORK_DATABASE_URL": database.url, "CASEWORK_KEY": "chaos" * 8}
        office.batch(cases, concurrency=min(48, max(cases // 10, 1)))
        chaos, faults = Chaos(office, database, lease, seed), list(FAULTS * rounds)
        chaos.random.shuffle(faults)
        due = [cases * number // (len(faults) + 1) for number in range(1, len(faults) + 1)]

        def during(call):
            time.sleep(CALL_SECONDS)
            # While a fault is dealt with, the other workers must not finish the batch and leave none for the next.
            if call["what"] == "model" and call["turn"] == 0:
                wait_for(lambda: not due or int(call["case"]) <= [*due, cases - 1][1], PATIENCE_SECONDS)

        office.during = during
        with office.only_watching():
            started, command = time.monotonic(), office.spawn(*RUN)
            for fault in faults:
                wait_for(lambda: len(office.sent) >= due[0] * 0.9, PATIENCE_SECONDS)
                chaos.inflict(fault)
                due.pop(0)
        first = command.finished(PATIENCE_SECONDS)
        assert first.code in (0, 3), first.err
        unknown = office.resolve_truthfully()
        run, seconds = office.project("runs", "show", "last"), time.monotonic() - started
        deliveries = Counter(office.sent)
        done = {case["id"] for case in run["cases"] if case["status"] == "completed" and deliveries[case["id"]]}
        return {
            "cases": cases,
            "faults": dict(Counter(faults)),
            "lost cases": cases - len(done),
            "repeated writes": sum(count - 1 for count in deliveries.values()),
            "unknown outcomes": unknown,
            "seconds to takeover": {
                fault: {"median": round(statistics.median(times), 1), "longest": round(max(times), 1)}
                for fault, times in chaos.takeovers.items()
                if times
            },
            "seconds in all": round(seconds),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault happens")
    parser.add_argument("--lease", type=float, default=15, help="CASEWORK_LEASE_SECONDS")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if postgres.programs() is None:
        sys.exit("This needs Postgres's server programs (initdb and pg_ctl). On Debian: apt-get install postgresql")
    figures = measure(**vars(options))
    for name, value in figures.items():
        print(f"{name}: {json.dumps(value)}")
    sys.exit(1 if figures["lost cases"] or figures["repeated writes"] else 0)


if __name__ == "__main__":
    main()
