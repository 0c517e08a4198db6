"""One command inside bubblewrap: starting it, holding it to its limits, and ending it.

The workspace never touches a disk. It goes in through anonymous memory files, and lives in file systems that exist only
inside the sandbox. Before the command starts, a prelude waits while this process opens the step's folder through
/proc; that handle keeps the folder readable once everything inside has been killed.
"""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from casework.definitions.card import Sandbox
from casework.documents.limits import MB
from casework.errors import ToolError
from casework.tools.shell_files import WRITTEN_BYTES

WORKSPACE_FILES = 2000  # bubblewrap takes 9,000 arguments, and a file needs three or five
PROCESSES = 256

Limit = Literal["time", "cpu", "memory", "output", "files"]

_POLL_SECONDS = 0.05
_START_SECONDS = 30
_NOBODY = 65534
_COMMAND = "/run/command"
INSTALL = "Install bubblewrap 0.8 or newer (`apt install bubblewrap`), on Linux with user namespaces allowed."

# Not all of /usr: containers often keep the project in /usr/src.
_PROGRAMS = [
    f"{prefix}/{folder}"
    for prefix in ("/usr", "/usr/local", "")
    for folder in ("bin", "sbin", "lib", "lib64", "libexec", "share")
] + ["/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts"]
_NETWORK = [f"/etc/{name}" for name in ("resolv.conf", "hosts", "ssl/certs", "pki/tls/certs", "pki/ca-trust")]
_RESERVED = re.compile(r"/(usr|bin|sbin|lib|lib64|libexec|share|etc|dev|proc|run)(/|$)|/tmp$|.*/\.\.?(/|$)")


# Starting holds a descriptor for each file of the workspace, so only one command starts at a time.
_starting = threading.Lock()


@dataclass(frozen=True, repr=False)
class Job:
    command: str
    files: dict[str, bytes]
    folder: str
    sandbox: Sandbox
    network: bool

    def check(self) -> None:
        if _RESERVED.match(self.sandbox.root):
            raise ToolError(f"The sandbox's root cannot be {self.sandbox.root}. Choose another, like /workspace.")
        if len(self.files) > WORKSPACE_FILES:
            raise ToolError(f"The workspace has {len(self.files)} files, and the shell takes {WORKSPACE_FILES}.")
        for path in (self.folder, *self.files):
            if "\0" in path or {"", ".", ".."} & set(path.split("/")):
                raise ToolError(f"{path!r} is not a path inside the workspace.")

    def options(self, opened: ExitStack) -> list[str]:
        root, memory = self.sandbox.root, self.sandbox.memory_mb * MB
        held = sum(len(content) + 4096 for path, content in self.files.items() if path.startswith(self.folder + "/"))
        options = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--hostname", "sandbox"]
        options += ["--die-with-parent", "--new-session", "--chdir", root]
        options += ["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin", "--setenv", "LANG", "C.UTF-8"]
        options += ["--share-net"] if self.network else []
        for path in _PROGRAMS + (_NETWORK if self.network else []):
            options += ["--ro-bind-try", path, path]
        options += ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/dev/shm"):
            options += ["--size", str(memory), "--tmpfs", path]
        options += ["--tmpfs", root, "--size", str(held + WRITTEN_BYTES), "--tmpfs", f"{root}/{self.folder}"]
        placed = {f"{root}/{path}": content for path, content in self.files.items()}
        for path, content in (placed | {_COMMAND: self.command.encode(errors="replace")}).items():
            options += ["--perms", "0755"] if content.startswith(b"#!") else []
            options += ["--file", str(_in_memory(content, opened)), path]
        for path in (root, "/proc", "/dev", "/"):
            options += ["--remount-ro", path]
        return options

    def program(self) -> list[str]:
        shell, processes = ("/bin/bash", "-u") if Path("/bin/bash").exists() else ("/bin/sh", "-p")
        # These bind each process alone, and at once. `Sandboxed.exceeded` watches the totals.
        limits = {
            "-c": 0,
            "-d": self.sandbox.memory_mb * 1024,
            "-t": self.sandbox.cpu_seconds + 1,
            processes: PROCESSES,
        }
        prelude = [f"ulimit {flag} {value}" for flag, value in limits.items()]
        return [shell, "-c", " && ".join([*prelude, "echo", "read go", f"exec {shell} {_COMMAND} </dev/null"])]


class Sandboxed:
    """A started command. Closing `opened` kills it and frees its memory."""

    def __init__(self, job: Job, opened: ExitStack) -> None:
        self._limits = job.sandbox
        stdout, stderr, info = self._spawn(job, opened)
        self.output = {stdout: bytearray(), stderr: bytearray()}
        if not (_readable([stdout], _START_SECONDS) and os.read(stdout, 1)):
            said = os.read(stderr, 500).decode(errors="replace").strip() if _readable([stderr], 0) else "no answer"
            raise OSError(said.partition("\n")[0].rstrip("."))
        # Only the prelude has run so far, so these paths are still what bubblewrap made them.
        first = json.loads(os.read(info, 65536))["child-pid"]
        self._first = _closing(os.pidfd_open(first), opened)
        self._proc = f"/proc/{first}/root/proc"
        self.folder = _closing(os.open(f"/proc/{first}/root{job.sandbox.root}/{job.folder}", os.O_DIRECTORY), opened)
        assert self._bwrap.stdin
        self._bwrap.stdin.write(b"\n")

    def _spawn(self, job: Job, opened: ExitStack) -> list[int]:
        bwrap = shutil.which("bwrap") if sys.platform == "linux" else None
        if not bwrap:
            raise ToolError(f"The shell needs a sandbox. {INSTALL}")
        if not (hasattr(os, "memfd_create") and hasattr(os, "pidfd_open")):
            raise ToolError("The shell needs a Python built with os.memfd_create and os.pidfd_open, like Debian's.")
        with _starting, ExitStack() as handed:
            _allow_descriptors(len(job.files))
            pipes = [os.pipe() for _ in range(3)]
            ours = [_closing(reader, opened) for reader, _ in pipes]
            stdout, stderr, info = (_closing(writer, handed) for _, writer in pipes)
            for writer in (stdout, stderr):
                os.fchmod(writer, 0o666)  # for `> /dev/stderr` under another user
            options = [*job.options(handed), "--info-fd", str(info)]
            files = [int(options[n + 1]) for n, option in enumerate(options) if option == "--file"]
            # Not on the command line, where every user of the machine could read the files' names.
            listed = _in_memory(b"".join(os.fsencode(option) + b"\0" for option in options), handed)
            # Root would own the devices and system files inside, and be exempt from the limit on processes.
            user = _NOBODY if os.geteuid() == 0 else None
            self._bwrap = subprocess.Popen(
                [bwrap, "--args", str(listed), *job.program()],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                pass_fds=[listed, info, *files],
                env={},
                cwd="/",
                start_new_session=True,
                user=user,
                group=user,
                extra_groups=[] if user else None,
            )
        opened.enter_context(self._bwrap)
        opened.callback(self._bwrap.kill)
        return ours

    def watch(self, cancelled: threading.Event) -> Limit | None:
        """Gather output until the command ends, is cancelled or passes a limit."""
        with ExitStack() as opened:
            ended = _closing(os.pidfd_open(self._bwrap.pid), opened)
            waiting = [ended, *self.output]
            started = measured = time.monotonic()
            while not cancelled.is_set():
                for ready in _readable(waiting, _POLL_SECONDS):
                    if ready == ended:
                        return None
                    if not self._read(ready):
                        waiting.remove(ready)
                    if len(self.output[ready]) > self._limits.output_bytes:
                        return "output"
                if time.monotonic() - started > self._limits.seconds:
                    return "time"
                if time.monotonic() - measured >= _POLL_SECONDS:
                    if limit := self.exceeded():
                        return limit
                    measured = time.monotonic()
        return None

    def exceeded(self) -> Limit | None:
        ticks = kilobytes = 0
        with suppress(OSError):  # the sandbox has just ended
            for process in Path(self._proc).glob("[0-9]*"):
                with suppress(OSError):  # this process has
                    # Its own time, and that of the children it has waited for.
                    ticks += sum(map(int, (process / "stat").read_bytes().rpartition(b")")[2].split()[11:15]))
                    status = (process / "status").read_bytes()
                    kilobytes += sum(map(int, re.findall(rb"\nRss(?:Anon|Shmem):\s*(\d+)", status)))
        if ticks > self._limits.cpu_seconds * os.sysconf("SC_CLK_TCK"):
            return "cpu"
        return "memory" if kilobytes > self._limits.memory_mb * 1024 else None

    def end(self) -> int:
        """Kill whatever is left, and return the command's exit code."""
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._first, signal.SIGKILL)
        # The first process of a namespace is the last to go, so after it nothing can write.
        _readable([self._first], None)
        code = self._bwrap.wait()
        for pipe in self.output:
            while len(self.output[pipe]) <= self._limits.output_bytes and _readable([pipe], 0) and self._read(pipe):
                pass
        return code if code >= 0 else 128 - code

    def _read(self, pipe: int) -> bool:
        chunk = os.read(pipe, 65536)
        self.output[pipe] += chunk
        return bool(chunk)


def _in_memory(content: bytes, opened: ExitStack) -> int:
    descriptor = _closing(os.memfd_create("casework"), opened)
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return descriptor


def _allow_descriptors(more: int) -> None:
    import resource  # not on Windows

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < 1024 + more:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024 + more, hard), hard))


def _closing(descriptor: int, opened: ExitStack) -> int:
    opened.callback(os.close, descriptor)
    return descriptor


def _readable(descriptors: list[int], seconds: float | None) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000)]
