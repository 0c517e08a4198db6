"""What a label's or a value's spelling may mean: a number, a date, a truth value or a list."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from casework.documents import fields, figures
from casework.documents.figures import COMMA, POINT, Value
from casework.values import Json, dumps, too_deep

NULL = "null"
"""The label of a field that should be null, or absent."""
Readings = Mapping[str, Value]
"""By convention."""

_FAMILIES = ((POINT, COMMA), ("dmy", "mdy", "ymd"))
_OTHER_CURRENCY = re.compile(r"^(?:[A-Z]{1,3}|Rs|Rp|kr)\.? ?(?=[-(0-9])|(?<=[0-9]) ?(?:[A-Z]{3}|RM|kr|zł)$")
_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)? ?([ap]m)?", re.IGNORECASE)


def text(value: Json) -> str:
    """Without case or spacing, and with the quotes and dashes that a keyboard has."""
    written = fields.as_text(value)
    if written.isascii():
        return "".join(written.lower().split())
    written = unicodedata.normalize("NFKC", written).translate(_TYPOGRAPHY)
    return "".join(char for char in written.casefold() if not char.isspace() and unicodedata.category(char) != "Cf")


def is_null(label: Json) -> bool:
    return label is None or (isinstance(label, str) and text(label) == NULL)


def truth(label: Json) -> bool | None:
    word = figures.tidy(fields.as_text(label)).casefold()
    return word in fields.TRUE if word in fields.TRUE | fields.FALSE else None


def numbers(value: Json) -> Readings:
    """Of what is known to be a number, so that letters beside it can only be a currency."""
    if isinstance(value, str):
        return _numbers(value) or _numbers(_OTHER_CURRENCY.sub("", figures.tidy(value), count=1))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return dict.fromkeys((POINT, COMMA), Decimal(fields.as_text(value)))
    return {}


def amounts(value: Json) -> Readings:
    """Of what may be a number or a code. 007, 1E5, R10.84 and INV123 are codes."""
    if isinstance(value, str):
        written = figures.tidy(value)
        letters = len(re.findall(r"[^\W\d_]", written))
        has_cents = re.search(r"[.,]\d\d(?!\d)", written)
        if re.match(r"\D*0\d", written) or letters == 1 or (letters and not has_cents):
            return {}
    return numbers(value)


def dates(value: Json) -> Readings:
    return _dates(str(value)) if isinstance(value, str | int) else {}


def bare_dates(value: Json) -> Readings:
    """Of eight digits, such as 25032018, that stand against a date."""
    digits = re.fullmatch(r"(\d\d)(\d\d)((?:19|20)\d\d)", str(value))
    return _dates("/".join(digits.groups())) if digits else {}


def clock(value: Json) -> tuple[int, int, int] | None:
    """The time of day that follows a date."""
    if not (found := _CLOCK.search(str(value))):
        return None
    hour = int(found[1]) % 12 + 12 * (found[4].lower() == "pm") if found[4] else int(found[1])
    return hour, int(found[2]), int(found[3] or 0)


def time_of_day(value: Json) -> tuple[int, int, int] | None:
    """Of what is a time and no more, such as a spreadsheet's 09:05:00."""
    return clock(value) if _CLOCK.fullmatch(str(value).strip()) else None


def instant(value: Json) -> datetime | None:
    """Of an ISO time that names its zone."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value).strip())
        return moment if moment.tzinfo else None
    return None


_numbers = lru_cache(maxsize=4096)(figures.numbers)
_dates = lru_cache(maxsize=4096)(figures.dates)


def conventions(column: Iterable[Json]) -> frozenset[str]:
    """The conventions that a column shows: of each family, those under which all its cells can be read."""
    fitting = [set(family) for family in _FAMILIES]
    telling = [False for _ in _FAMILIES]
    for cell in (leaf for each in column for leaf in _texts(each)):
        for index, readings in enumerate((numbers(cell), dates(cell))):
            is_plain = len(readings) > 1 and len(set(readings.values())) == 1
            if readings and not is_plain:
                fitting[index] &= readings.keys()
                telling[index] = True
    return frozenset(name for names, told in zip(fitting, telling, strict=True) if told for name in names)


def meanings(readings: Readings, *shown: frozenset[str]) -> set[Value]:
    """What a spelling may mean, narrowed by each of these columns' conventions in turn."""
    for names in shown:
        readings = {name: value for name, value in readings.items() if name in names} or readings
    return set(readings.values())


def structure(label: Json) -> Json:
    """A cell that holds JSON, as that list or object. Any other is given as it is."""
    if isinstance(label, str) and label[:1] in ("[", "{"):
        straight = re.sub("[“”]", '"', label)
        for parse, written in (json.loads, label), (json.loads, straight), (_as_python, label):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                parsed = parse(written)
                dumps(parsed).encode()
                return label if too_deep(parsed) else parsed
    return label


def _as_python(written: str) -> Json:
    """A list or a dict as pandas and the `csv` module write it, or JSON with single quotes."""
    try:
        return json.loads(json.dumps(ast.literal_eval(written)))
    except ValueError:
        return json.loads(written.replace("'", '"'))


def lists(label: Json) -> list[list[Json]]:
    """The lists that a label may be. A comma separates items only where nothing else does, and may be part of one."""
    if isinstance(parsed := structure(label), list):
        return [parsed]
    if not isinstance(parsed, str):
        return [[parsed]]
    if items := _split(parsed, r"[;|\r\n]"):
        return [items]
    by_comma = _split(parsed, r",\s" if numbers(parsed) or re.search(r"\d,\s", parsed) else ",")
    return [[parsed], by_comma] if by_comma else [[parsed]]


def _split(written: str, separator: str) -> list[Json]:
    parts = re.split(separator, written)
    return [part.strip() for part in parts if part.strip()] if len(parts) > 1 else []


def _texts(cell: Json) -> Iterator[str]:
    cell = structure(cell)
    if isinstance(cell, str):
        yield from _split(cell, r"[;|\r\n]") or [cell]
    elif isinstance(cell, list | dict):
        for item in cell.values() if isinstance(cell, dict) else cell:
            yield from _texts(item)
