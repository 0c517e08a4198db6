"""Carrying runs on until they end or pause, with live progress, and stopping cleanly on Ctrl-C."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from casework.cli import display
from casework.cli.invocation import INTERRUPTED, Invocation, Place
from casework.errors import StoreError
from casework.service.deployment import Deployment
from casework.service.runs.control import interrupt
from casework.service.runs.progress import given_files, left_unfinished, progress_of, settle
from casework.views.progress import RunActivity

MOST_UNFINISHED = 5
FIRST_COUNT_SECONDS = 2
LONGEST_QUIET_SECONDS = 60


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
    """Give an event that Ctrl-C or SIGTERM sets. A second signal exits at once, which is as safe as a crash."""
    asked, loop = asyncio.Event(), asyncio.get_running_loop()

    def handle(*_: object) -> None:
        if asked.is_set():
            os._exit(INTERRUPTED)
        loop.call_soon_threadsafe(asked.set)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        if not asked.is_set():
            for number, handler in before.items():
                signal.signal(number, handler)


async def carry_on(
    invocation: Invocation,
    place: Place,
    started: Sequence[str],
    *,
    children: bool = True,
    resume_with: str = "runs resume",
    counted: bool = False,
) -> None:
    """Stay with these runs until they end or pause, or the person stops the command.

    Where there is no terminal to draw a bar on, `counted` prints the number of cases that are done now and then.
    """

    async def watch() -> None:
        with _progress(counted=counted) as report:
            for run in started:
                if not isinstance(place, Deployment):
                    await _watch_server(invocation, place, run, report)
                    continue
                # Where other workers do the work, there is no need to stay for a child that was left running.
                await settle(place, invocation.acting, run, report, children=children and _works(place))

    resume = "\n".join(f"  {invocation.command} {resume_with} {run}" for run in started)
    with stop_requests() as stop:
        watcher, stopped = asyncio.create_task(watch()), asyncio.create_task(stop.wait())
        await asyncio.wait([watcher, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if watcher.done():
            try:
                watcher.result()
                return await _name_unfinished(invocation, place, started)
            except StoreError as error:
                raise StoreError(f"{error}\nNothing is lost. To go on:\n{resume}") from None
        watcher.cancel()
        await asyncio.wait([watcher])
        if not _works(place):
            invocation.fail(f"Stopped watching. The workers carry on. To watch again:\n{resume}")
        else:
            for run in started:
                await invocation.call(place, interrupt, run)
            invocation.fail(f"Stopping once the calls in flight have finished. Nothing is lost. To go on:\n{resume}")
        raise typer.Exit(INTERRUPTED)


async def _name_unfinished(invocation: Invocation, place: Place, own: Sequence[str]) -> None:
    if not isinstance(place, Deployment):
        return
    found = await left_unfinished(place, invocation.acting)
    others = [run for run in found if run not in own and run not in invocation.named]
    invocation.named.update(others)
    for run in others[:MOST_UNFINISHED]:
        resume = f"{invocation.command} runs resume {run}"
        if cases := await given_files(place, invocation.acting, run):
            which = ", ".join(map(repr, cases[:MOST_UNFINISHED])) + (" and more" if cases[MOST_UNFINISHED:] else "")
            said = f"Files were attached to {which} of another run, and are not yet read. To start the revision:"
        else:
            said = "Another run is unfinished, and this command left it alone. To go on with it:"
        print(said, resume, file=sys.stderr)
    if more := others[MOST_UNFINISHED:]:
        print(f"So are {len(more):,} more. See `{invocation.command} runs list`.", file=sys.stderr)


def _works(place: Place) -> bool:
    return isinstance(place, Deployment) and place.worker is not None


async def _watch_server(invocation: Invocation, place: Place, run: str, report: Callable[[RunActivity], None]) -> None:
    settled = False
    while not settled:
        now = await invocation.call(place, progress_of, run, wait=1)
        report(RunActivity(now["cases"], now["children"], now["waiting"]))
        settled = now["settled"]


@contextmanager
def _progress(*, counted: bool) -> Iterator[Callable[[RunActivity], None]]:
    """Give a function that reports progress: as a bar on a terminal, and elsewhere as a line for each piece of news."""
    console, said = display.console(errors=True), set[str]()
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Bar(*columns, console=console, transient=True, disable=not sys.stderr.isatty(), redirect_stdout=False)
    task = bar.add_task("", visible=False)
    count = _counter() if counted and bar.disable else None

    def report(progress: RunActivity) -> None:
        news = [
            f"Working on the child run {child}." for child in progress.children if not progress.cases or len(said) < 3
        ]
        for line in [*news, *([f"Waiting: {progress.waiting}."] if progress.waiting else [])]:
            if line not in said:
                said.add(line)
                console.print(display.printable(line), style="dim", soft_wrap=True)
        cases = {status: number for status, number in progress.cases.items() if status != "staged"}
        left = sum(cases.get(status, 0) for status in ("queued", "running", "waiting"))
        text = ", ".join(f"{number:,} {status}" for status, number in sorted(cases.items()) if status != "queued")
        total = sum(cases.values())
        bar.update(task, total=total, completed=total - left, description=text, visible=bool(cases))
        if count and left:
            count(f"{total - left:,} of {display.count(total, 'case')} done.")

    if bar.disable:
        yield report
    else:
        with bar:
            yield report


def _counter() -> Callable[[str], None]:
    """Give a function that prints a count that has changed: soon at first, and less often as the work goes on."""
    began, last = time.monotonic(), ""
    due = began + FIRST_COUNT_SECONDS

    def count(line: str) -> None:
        nonlocal due, last
        if (now := time.monotonic()) >= due and line != last:
            print(line, file=sys.stderr, flush=True)
            due, last = now + min((now - began) / 2, LONGEST_QUIET_SECONDS), line

    return count
