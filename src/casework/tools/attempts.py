"""One try at reaching another system: whether it may have acted, and what may be said about it afterwards."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from opentelemetry import trace

from casework.errors import CaseworkError, ToolError

MAX_MESSAGE = 2000
SHORTEST_SECRET = 6

_LIBRARIES = ("httpx2", "httpcore2", "mcp", "client", "a2a")  # `client` is the MCP session's logger
_UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))


class CallFailed(CaseworkError):
    """A call that went wrong after it was sent, so it may have happened. The message is fit for a receipt."""


@dataclass
class Attempt:
    """What became of the first HTTP request. The SDKs report a 401 and a 502 alike, so the transport notes it here."""

    begun: bool = False
    status: int | None = None
    unsent: bool = False
    fault: str | None = None
    unavailable: bool = False
    """It took no connection, or answered that it is down or busy."""

    @property
    def refused(self) -> bool:
        return self.unsent or (self.status is not None and 400 <= self.status < 500)

    def error(self, detail: str, *, rejected: bool = False) -> ToolError | CallFailed:
        """`rejected` is the protocol's own word that the request was turned away. A 5xx overrules it."""
        status = self.status or 200
        if self.fault:
            detail = self.fault
        elif 300 <= status < 400:
            detail = f"HTTP {status}: redirects are not followed. Check the address for `https` and a final slash."
        elif status >= 400:
            detail = f"HTTP {status}: {detail}".removesuffix(": ")
        return ToolError(detail) if self.refused or (rejected and status < 300) else CallFailed(detail)


current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


@contextmanager
def attempt() -> Iterator[Attempt]:
    """Inside, the libraries neither log nor trace: they would record addresses, arguments and results."""
    token = current.set(made := Attempt())
    try:
        with trace.use_span(_UNSAMPLED):
            yield made
    finally:
        current.reset(token)


def hush_libraries() -> None:
    """Call this after importing one. What the rest of the process does with them is still logged."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_outside_attempts)


def _outside_attempts(record: logging.LogRecord) -> bool:
    return current.get() is None


@contextmanager
def reported(place: str, secrets: Iterable[str]) -> Iterator[None]:
    """Let errors out only with their place named, cut short, and free of the credentials that a server may echo."""
    try:
        yield
    except (ToolError, CallFailed) as error:
        words = {word for secret in secrets for word in (secret, *re.split(r"[\s;]+", secret)[1:])}
        text = str(error)
        for word in sorted(words, key=len, reverse=True):
            if len(word) >= SHORTEST_SECRET:
                text = text.replace(word, "[hidden]")
        if len(text) > MAX_MESSAGE:
            text = text[:MAX_MESSAGE] + "…"
        raise type(error)(f"{place}: {text}") from None
