"""A manifest's columns as typed values.

A spelling such as 01/02/2024 or 1.234 has a reading under each of two conventions. The field's `format` chooses
between them, or else the rest of the column does. Where neither does, nothing is guessed.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Literal

from casework.values import Json, dumps

FieldType = Literal["string", "number", "integer", "boolean", "date"]


@dataclass(frozen=True)
class Field:
    type: FieldType = "string"
    format: str | None = None
    """Settles an ambiguity. For dates `dmy` or `mdy`; for numbers `1,234.5` or `1.234,5`."""


class BadCell(Exception):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


_POINT, _COMMA = "1,234.5", "1.234,5"
FORMATS: dict[FieldType, tuple[str, ...]] = {
    "string": (),
    "boolean": (),
    "date": ("dmy", "mdy"),
    "number": (_POINT, _COMMA),
    "integer": (_POINT, _COMMA),
}
_EXPECTED = {
    "number": "a number. Write it like 1234.5",
    "integer": "a whole number. Write it like 1234",
    "date": "a date. Format the cell as one, write it like 2024-01-31",
    "boolean": "true or false. Write yes or no",
}

Readings = dict[str, Json]
"""A cell's value under each convention that can read it."""


def as_text(cell: object) -> str:
    match cell:
        case None:
            return ""
        case str():
            return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
        case float() if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        case float():
            return f"{cell:.15g}"  # a spreadsheet's precision, so that 0.1 + 0.2 is 0.3 as on screen
        case datetime():
            return cell.date().isoformat() if cell.time() == time() else cell.isoformat(" ")
        case bool() | list() | dict():
            return dumps(cell)
    return str(cell)


def convert(field: Field, cells: Sequence[object]) -> list[Json]:
    """One column's values. Raises `BadCell`."""
    if field.type == "string":
        return [as_text(cell) or None for cell in cells]
    filled = {index: _READERS[field.type](cell) for index, cell in enumerate(cells) if as_text(cell)}
    shown = {next(iter(readings)) for readings in filled.values() if len(readings) == 1}
    convention = field.format or (shown.pop() if len(shown) == 1 else None)
    values: list[Json] = [None] * len(cells)
    for index, readings in filled.items():
        try:
            values[index] = _choose(field, readings, convention)
        except ValueError as error:
            raise BadCell(index, f"'{as_text(cells[index])[:80]}' {error}") from None
    return values


def _choose(field: Field, readings: Readings, convention: str | None) -> Json:
    if readings and field.format and field.format not in readings:
        raise ValueError(f'does not fit `format: "{field.format}"`. Correct the cell or the format.')
    candidates = {readings[convention]} if convention in readings else set(readings.values())
    if len(candidates) > 1:
        meanings = " or ".join(str(value) for value in readings.values())
        formats = " or ".join(f'`format: "{name}"`' for name in readings)
        raise ValueError(f"could be {meanings}. Say which with {formats} on the workflow's field.")
    value = next(iter(candidates), None)
    if value is None:
        raise ValueError(f"is not {_EXPECTED[field.type]}, or leave the cell empty.")
    if field.type == "integer" and abs(value) >= 2**63:
        raise ValueError("is too large for a whole number. Make the field a string.")
    return int(value) if field.type == "integer" else float(value) if field.type == "number" else value


def _plain(cell: object) -> str:
    """One spelling for all widths of digit and space, and all kinds of minus and apostrophe."""
    text = unicodedata.normalize("NFKC", as_text(cell)).translate(str.maketrans("−–’", "--'"))
    return " ".join(text.split()).removeprefix("'")


_TRUE, _FALSE = {"true", "t", "yes", "y", "1", "x", "on", "✓"}, {"false", "f", "no", "n", "0", "off"}


def _booleans(cell: object) -> Readings:
    word = _plain(cell).casefold()
    return {"": word in _TRUE} if word in _TRUE | _FALSE else {}


_CURRENCY = r"(?:(?:US|CA|AU|NZ|[CAR])?\$|[€£¥₹]|USD|EUR|GBP|CAD|AUD|NZD|CHF|JPY|INR|MXN|BRL|SEK|NOK|DKK|PLN)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?) ?{_CURRENCY}? ?(?P<inside>[-+(]?)(?P<digits>[0-9.,][0-9.,' ]*?)"
    rf"(?P<power>[eE][-+]?[0-9]{{1,3}})? ?(?P<percent>%?){_CURRENCY}? ?(?P<after>[-)]?)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


def _integers(cell: object) -> Readings:
    return {convention: number for convention, number in _numbers(cell).items() if number == int(number)}


def _numbers(cell: object) -> Readings:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        number = Decimal(as_text(cell))
        return dict.fromkeys((_POINT, _COMMA), number) if math.isfinite(number) else {}
    found = _AMOUNT.fullmatch(text) if len(text := _plain(cell)) < 100 else None
    if not found or not (sign := _SIGNS.get(found["before"] + found["inside"] + found["after"])):
        return {}
    readings = {}
    for convention, group, point in ((_POINT, ",", "."), (_COMMA, ".", ",")):
        whole, _, fraction = found["digits"].partition(point)
        grouped = rf"[0-9]*|[1-9][0-9]{{0,2}}([{group}' ])[0-9]{{3}}(\1[0-9]{{3}})*"
        lakhs = r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if group == "," else ""
        if (whole or fraction) and re.fullmatch(grouped + lakhs, whole) and re.fullmatch("[0-9]*", fraction):
            number = sign * Decimal(f"{re.sub('[^0-9]', '', whole)}.{fraction}{found['power'] or ''}")
            if math.isfinite(number):
                readings[convention] = number / 100 if found["percent"] else number
    return readings


_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, len(name))}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(r"(t|,? (at )?)\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?$")


def _dates(cell: object) -> Readings:
    text = _CLOCK.sub("", _WEEKDAY.sub("", _plain(cell).casefold()[:100]))
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b( of)?", "", text)
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    parts = re.findall(r"[0-9]+|[^-0-9/., 年月日]+", text)
    if len(parts) != 3 or re.fullmatch(r"\d\d-\d\d-\d\d", text):  # the year of 24-01-02 may be at either end
        return {}
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        orders = dict.fromkeys(("dmy", "mdy"), (first, second, third))
    elif first in _MONTHS:
        orders = dict.fromkeys(("dmy", "mdy"), (third, first, second))
    elif second in _MONTHS:
        orders = dict.fromkeys(("dmy", "mdy"), (third, second, first))
    else:
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    readings = {}
    for convention, (year, month, day) in orders.items():
        with suppress(ValueError, OverflowError):
            readings[convention] = date(_year(year), _MONTHS.get(month) or int(month), int(day)).isoformat()
    return readings


def _year(digits: str) -> int:
    if len(digits) == 2:  # as Excel reads it
        return int(digits) + (2000 if int(digits) < 30 else 1900)
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


_READERS: dict[FieldType, Callable[[object], Readings]] = {
    "boolean": _booleans,
    "number": _numbers,
    "integer": _integers,
    "date": _dates,
}
