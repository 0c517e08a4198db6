"""Whether a figure on a page is a field's value, and whether two values are the same."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from casework.documents import currencies, figures
from casework.documents.figures import COMMA, POINT, Day, Figure, Value
from casework.tools.plain_text import folded
from casework.values import Json

_Readings = Mapping[str, frozenset[Value]]

_CLOCK = re.compile(r"(?<![\d:+-])(\d\d?):(\d\d)(?::\d\d)? ?([ap]m)?", re.IGNORECASE)
_ENDS_A_CELL = re.compile(r"[^\w\n|]{0,3}(?:[A-Z]{3}\)?)? *(?:[|\n]|$)")
_CLOCK_REACH = 30
_CURRENCY = rf"(?:{currencies.SIGN}|RM|MYR|SGD|HKD|ZAR|AED|CNY|Rs\.?|Rp|kr)"
_MINUS = "[-−–‐‑‒﹣－]"
_MINUS_BEFORE = re.compile(rf"(?<![\w.-])(?:{_MINUS}(?:{_CURRENCY} ?)?|{_CURRENCY}{_MINUS})$")
_MINUS_AFTER = re.compile(rf"{_MINUS} *(?:[|\n]|$)")
_BRACKET_BEFORE = re.compile(rf"\((?P<currency>{_CURRENCY} ?)?$")
_SIGN_REACH = 8
_ORDERS = {"dmy", "mdy"}
_PARTED_AMOUNT = re.compile(r"(?<![\w.,])\d{1,3}(?:, | ,)\d{3}\.\d\d(?!\d)|\d(?:\. | \.)\d\d(?= *(?:[|\n]|$))")


def settled(found: list[Figure], text: str) -> list[Figure]:
    """A text's whole figures, less the readings that the text rules out."""
    shown = {name for figure in found if len(figure.readings) == 1 for name in figure.readings}
    parted, orders = _parted_amounts(found, text), _date_orders(found)
    kept = []
    for figure in found:
        readings = dict(figure.readings)
        if _has_a_sign_apart(figure, text):
            readings = {name: frozenset(map(_negative, values)) for name, values in readings.items()}
        # 1,250 is 1.25 only beside a decimal comma, and 1.250 is 1250 unless it is beside a decimal point.
        if POINT in readings and COMMA not in shown and ("," in figure.written or POINT in shown):
            readings.pop(COMMA, None)
        # 03/04/2026 is not in March beside 25/03/2026.
        if readings.keys() == _ORDERS and len(order := orders.get(_separator(figure), ())) == 1:
            readings = {name: values if name in order else frozenset() for name, values in readings.items()}
        # Brackets or a minus after an amount may be a sentence's, but not where the amount ends its line or cell.
        if _ENDS_A_CELL.match(text, figure.end):
            readings = {name: _negative_if_either(values) for name, values in readings.items()}
        if not (_is_a_piece(figure, text) or figure.start in parted or figure.end - 1 in parted):
            kept.append(replace(figure, readings=readings))
    return kept


def _date_orders(found: list[Figure]) -> dict[str | None, set[str]]:
    """By separator, the orders of day and month that are shown by dates which can be read only one way."""
    orders: dict[str | None, set[str]] = {}
    for figure in found:
        if len(figure.readings) == 1 and (separator := _separator(figure)):
            orders.setdefault(separator, set()).update(figure.readings.keys() & _ORDERS)
    return orders


def _separator(figure: Figure) -> str | None:
    """What parts the day from the month, in a date that is all digits and ends with its year."""
    found = re.fullmatch(r"\d\d?([-/.])\d\d?\1\d+", figure.written)
    return found[1] if found else None


def _has_a_sign_apart(figure: Figure, text: str) -> bool:
    """Whether what stands around a number makes it negative, as in -RM 65.00, a dash for a minus, or (1,200)."""
    reach = max(figure.start - _SIGN_REACH, 0)
    if _MINUS_BEFORE.search(text, reach, figure.start):
        return True
    if re.search(r"[.,]\d\d$", figure.written) and _MINUS_AFTER.match(text, figure.end):
        return True
    bracket = _BRACKET_BEFORE.search(text, reach, figure.start)
    if not (bracket and text.startswith(")", figure.end) and _ENDS_A_CELL.match(text, figure.end)):
        return False
    return bool(bracket["currency"] or re.search(r"\d,\d{3}", figure.written))  # (3) is more often a count


def _negative(value: Value) -> Value:
    return value if isinstance(value, Day) else value.copy_abs().copy_negate()


def _parted_amounts(found: list[Figure], text: str) -> set[int]:
    """The offsets of amounts into which a scan has put a space, as in 1, 234.50. Neither piece is a figure."""
    dates = (figure for figure in found if any(isinstance(value, Day) for value in figure.values))
    in_dates = {at for figure in dates for at in range(figure.start, figure.end)}
    amounts = (amount for amount in _PARTED_AMOUNT.finditer(text) if amount.start() not in in_dates)
    return {at for amount in amounts for at in range(*amount.span())}


def _negative_if_either(values: frozenset[Value]) -> frozenset[Value]:
    return frozenset(value for value in values if isinstance(value, Day) or value <= 0 or -value not in values)


def _is_a_piece(figure: Figure, text: str) -> bool:
    """Whether it is cut from digits that are no one number, as 50 is from 1.234.50."""
    before, after = text[max(figure.start - 2, 0) : figure.start], text[figure.end : figure.end + 2]
    is_number = any(isinstance(value, Decimal) for value in figure.values)
    return is_number and bool(re.fullmatch(r"\d[.,]", before) or re.fullmatch(r"[.,]\d", after))


def digits_of(figure: Figure) -> tuple[int, int]:
    """Where a figure stands, without a sign before it."""
    sign = re.match(r"[-−]\D*(?=\d)", figure.written)
    return figure.start + (sign.end() if sign else 0), figure.end


def spelling(value: Json, by_value: Mapping[Value, list[Figure]], text: str) -> list[Figure]:
    """Those of a text's figures that spell a value. A time of day must stand beside its date."""
    readings = _readings(value)
    near = {one.start: one for values in readings.values() for each in values for one in by_value.get(each, ())}
    fitting = [near[start] for start in sorted(near) if _agree(readings, near[start].readings)]
    if not isinstance(value, str):
        return fitting
    if value.isdigit():  # an id's zeros are part of it
        return [figure for figure in fitting if not re.match(r"0\d", figure.written)]
    times = _times(value) - {(0, 0)}
    return [one for one in fitting if times <= _times(text[max(one.start - _CLOCK_REACH, 0) : one.end + _CLOCK_REACH])]


def is_amount(text: str) -> bool:
    """Whether a text is a number that is more than bare digits, which may as well be an id."""
    return bool(figures.numbers(text)) and not re.fullmatch(r"\+?[\d ]+", text)


def same(first: Json, second: Json) -> bool:
    """Whether two fields have one value. Numbers and dates are compared by value, and text without case or spacing."""
    if any(value is None or isinstance(value, bool | list | dict) for value in (first, second)):
        return type(first) is type(second) and first == second
    if "".join(folded(str(first)).split()) == "".join(folded(str(second)).split()):
        return True
    return _agree(_readings(first), _readings(second)) and _times(str(first)) == _times(str(second))


def _readings(value: Json) -> _Readings:
    if isinstance(value, int | float):
        return {POINT: frozenset([Decimal(str(value))])}
    if not isinstance(value, str) or re.fullmatch(r"0[\d ]+", value):
        return {}
    found: dict[str, Value] = {**figures.numbers(value), **figures.dates(value)}
    if POINT in found and "," in value:
        found.pop(COMMA, None)
    return {name: frozenset([reading]) for name, reading in found.items()}


def _agree(first: _Readings, second: _Readings) -> bool:
    """Two spellings that can each be read two ways are read the same way: 03/04/2024 is not 04/03/2024."""
    if len(set(first.values())) > 1 and len(set(second.values())) > 1:
        return any(values & second.get(name, frozenset()) for name, values in first.items())
    return any(ours & theirs for ours in first.values() for theirs in second.values())


def _times(text: str) -> set[tuple[int, int]]:
    found = set()
    for hour, minute, half in _CLOCK.findall(text):
        found.add((int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour), int(minute)))
    return found
