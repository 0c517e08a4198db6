"""Which cases a call's arguments name."""

import re
from collections.abc import Iterator

from casework.values import Json


def is_case(args: Json, case: str) -> bool:
    """An argument is the case's id."""
    return case in texts(args)


def mentions(args: Json, case: str) -> bool:
    """An argument is the case's id, or holds it as a word."""
    word = re.compile(rf"(?<!\w){re.escape(case)}(?!\w)")
    return any(word.search(text) for text in texts(args))


def texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from texts(item)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)
