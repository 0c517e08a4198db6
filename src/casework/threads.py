"""What needs care on threads: users' functions, which may block or never return, and Python's own parser."""

import ast
import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, cast


class Escaped(Exception):
    """An exit, an interrupt or a StopIteration in a user's function, to which asyncio gives other meanings."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"it raised {type(error).__name__}")
        self.__cause__ = error


async def call_user_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a thread of its own: no pool can fill with hung calls, and none holds up the exit."""
    if inspect.iscoroutinefunction(function):
        try:
            return await function(*args, **kwargs)
        except SystemExit as error:
            raise Escaped(error) from error
    # The error travels as a value, because asyncio would replace a TimeoutError and lose where it was raised.
    future: Future[tuple[Any, Exception | None]] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result((function(*args, **kwargs), None))
            except BaseException as error:
                ordinary = isinstance(error, Exception) and not isinstance(error, StopIteration)
                future.set_result((None, cast(Exception, error) if ordinary else Escaped(error)))

    threading.Thread(target=run, name="casework-call", daemon=True).start()
    result, failure = await asyncio.wrap_future(future)
    if failure is not None:
        raise failure
    return await result if inspect.isawaitable(result) else result


_PARSING = threading.RLock()


def parse_python(source: str | bytes) -> ast.Module:
    """One at a time: in some releases of Python 3.11, two threads inside `ast.parse` share a counter, and one fails."""
    with _PARSING:
        return ast.parse(source)
