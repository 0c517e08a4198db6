"""Runs a runtime as a process, on a new database, and measures it from outside."""

import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

import on_casework
import psycopg
from work import MODEL_CALL, TALLY, TOOL_CALL

HERE = Path(__file__).parent
CASEWORK = (sys.executable, "-m", "casework")


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    stored_bytes: float
    peak_bytes: float

    @classmethod
    def median(cls, runs):
        return cls(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


@dataclass(frozen=True)
class Measured:
    whole: Figures
    start_up: Figures
    """The same command on one case with no latency: imports, a new database, and the exit."""

    @property
    def seconds(self):
        return self.whole.seconds - self.start_up.seconds

    @property
    def cpu_seconds(self):
        return self.whole.cpu_seconds - self.start_up.cpu_seconds

    @property
    def stored_bytes(self):
        return self.whole.stored_bytes - self.start_up.stored_bytes


class Site(ExitStack):
    """A folder and a new database: SQLite, or one on the Postgres server at this URL.

    With `keep`, it is that folder, and neither it nor its database is removed.
    """

    def __init__(self, postgres=None, keep=None):
        super().__init__()
        self.postgres = postgres
        self.folder = Path(keep or self.enter_context(tempfile.TemporaryDirectory(prefix="casework-bench-"))).absolute()
        self.url = f"sqlite:///{self.folder}/.state/bench.db"
        (self.folder / ".state").mkdir(parents=True, exist_ok=True)
        made = self.folder / (".state/postgres" if postgres else ".state/sqlite")
        if is_new := not made.exists():
            made.write_text(f"bench_{secrets.token_hex(6)} {secrets.token_urlsafe(32)}")
        name, key = made.read_text().split()
        self.tally = self.folder / ".state/tally"
        self.tally.touch()
        if postgres:
            if is_new:
                _sql(postgres, f"CREATE DATABASE {name}")
            if not keep:
                self.callback(_sql, postgres, f"DROP DATABASE {name} WITH (FORCE)")
            address, mark, options = postgres.partition("?")
            self.url = f"{address.rpartition('/')[0]}/{name}{mark}{options}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CASEWORK_", "OTEL_"))}
        self.env = inherited | {
            "CASEWORK_DATABASE_URL": self.url,
            "CASEWORK_KEY": key,
            "LANGSMITH_TRACING": "false",
            "NO_PROXY": "127.0.0.1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
            TALLY: str(self.tally),
        }

    def start(self, *command, **streams):
        """A process that is stopped when the site closes."""
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **streams))
        self.callback(process.terminate)
        return process

    def run(self, *command, code=0):
        with tempfile.TemporaryFile("w+") as output:
            started, process = time.perf_counter(), self.start(*command, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            if process.returncode != code:
                output.seek(0)
                sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{output.read()[-2000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Figures(seconds, usage.ru_utime + usage.ru_stime, self._stored(), peak)

    def calls(self):
        made = self.tally.read_bytes()
        return made.count(MODEL_CALL), made.count(TOOL_CALL)

    @contextmanager
    def expecting(self, calls):
        self.tally.write_bytes(b"")
        yield
        if self.calls() != calls:
            sys.exit(f"The work has {calls} model and tool calls, but {self.calls()} were made.")

    def _stored(self):
        if self.postgres:
            return _sql(self.url, "SELECT pg_database_size(current_database())")[0]
        return sum(file.stat().st_size for file in self.folder.glob(".state/bench.db*"))


def _sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone() if cursor.description else None


def casework(site, work):
    on_casework.write_project(site.folder, work)
    return site.run(*CASEWORK, *on_casework.RUN)


def langgraph(site, work):
    return site.run(sys.executable, HERE / "on_langgraph.py", json.dumps(asdict(work)), site.url)


def measure(work, *runtimes, runs, postgres=None, over_http=False):
    """Medians for each runtime. They take turns, so that a slow minute of the machine falls on all."""

    def once(runtime, work):
        with Site(postgres) as site, site.expecting(work.calls):
            if over_http:
                server = site.start(sys.executable, HERE / "served_model.py", stdout=subprocess.PIPE)
                work = replace(work, model_url=f"http://127.0.0.1:{int(server.stdout.readline())}/v1")
            return runtime(site, work)

    least = replace(work, cases=1, turns=min(work.turns, 3), latency=0)
    rounds = [[(once(runtime, work), once(runtime, least)) for runtime in runtimes] for _ in range(runs)]
    return [Measured(*map(Figures.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)]
