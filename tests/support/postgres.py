"""A throwaway Postgres server on a socket in its own folder, for tests that restart it."""

import os
import shutil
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
        # Not a port, which another program could take while the server is down.
        self.url = f"postgresql://postgres@/postgres?host={self._folder}"
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "-m", "immediate", "stop", check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h '' -k {self._folder} -c max_connections=200"
        self._run("pg_ctl", "-o", options, "-l", self._folder / "log", "-w", "-t", "300", "start")

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the log. `fast` is an orderly stop."""
        self._run("pg_ctl", "-m", mode, "-w", "-t", "300", "stop")

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=check, stdout=subprocess.DEVNULL, cwd="/", **self._user)
