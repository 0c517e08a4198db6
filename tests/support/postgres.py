"""A throwaway Postgres server on loopback, for tests that restart it."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def programs():
    """The folder of Postgres's server programs, or None."""
    if found := shutil.which("initdb"):
        return Path(found).parent
    versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")  # Debian keeps them off the PATH
    return max((path.parent for path in versions), key=lambda path: float(path.parent.name), default=None)


class Postgres:
    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="casework-postgres-"))
        self._user = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            self._user = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(self._folder, "postgres")
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "-m", "immediate", "stop", check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c max_connections=200"
        self._run("pg_ctl", "-o", options, "-l", self._folder / "log", "-w", "start")

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the log. `fast` is an orderly stop."""
        self._run("pg_ctl", "-m", mode, "-w", "stop")

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=check, stdout=subprocess.DEVNULL, cwd="/", **self._user)
