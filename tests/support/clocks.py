"""Waiting, and time passing, that hold however slow the machine is. No test races a real clock."""

import asyncio
import time
from contextlib import suppress

PATIENCE = 300
"""Seconds. Only a test that is about to fail waits this long."""
AN_HOUR = 3600
"""For a limit that must not pass by itself."""


def eventually(condition, seconds=PATIENCE):
    """Wait until a function gives something true, and return that."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause := min(pause * 1.5, 0.05))
    return result


async def until(condition):
    """`eventually`, for a test on an event loop. The function may be async."""
    deadline = time.monotonic() + PATIENCE
    while True:
        result = condition()
        if result := (await result if asyncio.iscoroutine(result) else result):
            return result
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)


class Clock:
    """The `clock` fixture. It moves time for this process alone."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch

    def advance(self, seconds):
        """Move the time of day on."""
        before = time.time
        self._monkeypatch.setattr(time, "time", lambda: before() + seconds)

    def run_out(self, seconds, when):
        """A deadline of exactly this many seconds passes as soon as `when()` is true, if it was set before that."""
        timeout = asyncio.timeout

        def look(deadline):
            loop = asyncio.get_running_loop()
            if when():
                with suppress(RuntimeError):  # what it guarded has ended
                    deadline.reschedule(loop.time())
            else:
                loop.call_later(0.01, look, deadline)

        def watched(delay):
            deadline = timeout(delay)
            if delay == seconds and not when():
                asyncio.get_running_loop().call_soon(look, deadline)
            return deadline

        self._monkeypatch.setattr(asyncio, "timeout", watched)
