"""Shell commands: running one in the sandbox, and what came of it."""

import asyncio
import os
import re
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from casework.definitions.card import Sandbox
from casework.documents.limits import MB
from casework.errors import ToolError
from casework.tools.bubblewrap import INSTALL, Job, Limit, Sandboxed
from casework.tools.shell_files import WRITTEN_BYTES, WRITTEN_FILES, written_in

# A refused allocation leaves no trace but what the program says about it.
_OUT_OF_MEMORY = re.compile(r"MemoryError|bad_alloc|cannot allocate|out of memory|memory exhausted", re.IGNORECASE)


@dataclass(frozen=True)
class ShellResult:
    exit_code: int
    """128 plus the signal's number when the command was killed, as it is at a limit."""
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    limit: Limit | None
    written: dict[str, bytes] = field(repr=False)
    """Regular files that are new or changed under the step's folder, by their path in the workspace."""


async def run_command(
    command: str, *, files: Mapping[str, bytes], folder: str, sandbox: Sandbox, network: bool
) -> ShellResult:
    """`network` is the policy's consent; the card must ask for it too. ToolError means that the command never ran."""
    job = Job(command, dict(files), folder.rstrip("/"), sandbox, network and sandbox.network)
    job.check()
    cancelled = threading.Event()
    # A thread of its own, alive throughout: the kernel kills the sandbox when the thread that started it ends.
    thread = ThreadPoolExecutor(1, "casework-shell")
    running = asyncio.get_running_loop().run_in_executor(thread, _run, job, cancelled)
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(running, return_exceptions=True)
        raise


def _run(job: Job, cancelled: threading.Event) -> ShellResult:
    with ExitStack() as opened:
        try:
            box = Sandboxed(job, opened)
        except OSError as error:
            raise ToolError(f"The shell's sandbox could not start: {error.strerror or error}. {INSTALL}") from None
        limit = box.watch(cancelled)
        exit_code = box.end()
        stdout, stderr = (_text(bytes(output), job.sandbox.output_bytes) for output in box.output.values())
        written, all_kept = written_in(box.folder, job.folder, job.files)
        if max(map(len, box.output.values())) > job.sandbox.output_bytes:
            limit = limit or "output"
        if exit_code and _OUT_OF_MEMORY.search(stderr[-500:]):
            limit = limit or "memory"
        if not all_kept or not os.fstatvfs(box.folder).f_bavail:
            limit = limit or "files"
            stderr += (
                f"\n[Not everything written was kept. A command can write {WRITTEN_FILES} readable files "
                f"with printable names, {WRITTEN_BYTES // MB} MB in all.]"
            )
        return ShellResult(exit_code, stdout, stderr, limit, written)


def _text(output: bytes, most: int) -> str:
    text = output[:most].decode(errors="replace")
    return f"{text}\n[Cut at {most} bytes.]" if len(output) > most else text
