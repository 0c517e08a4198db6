"""Columns of prose, which are read one after the other, unlike the columns of a table."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from casework.documents.layout.pieces import Phrase

Rows = list[list[Phrase]]

_LINES = 3  # the fewest in a column
_LONG = 18  # characters in a line of prose, at the least
_GUTTERS = 8  # the most that are tried


def split(rows: Rows) -> list[list[Phrase]] | None:
    """What is above the tallest pair of columns, the left one, the right one, and what is below them."""
    best: tuple[int, int, float] | None = None
    for x in _gutters(rows):
        for start, end in _clear_runs(rows, x):
            start, end = _trimmed(rows, start, end, x)
            if (best is None or end - start > best[1] - best[0]) and _are_columns(*_sides(rows[start:end], x)):
                best = start, end, x
    if best is None:
        return None
    start, end, x = best
    above, below = ([phrase for row in part for phrase in row] for part in (rows[:start], rows[end:]))
    return [part for part in (above, *_sides(rows[start:end], x), below) if part]


def _gutters(rows: Rows) -> list[float]:
    """Just left of each place at which several long lines start."""
    starts = [phrase for row in rows for phrase in row if _is_long(phrase)]
    if len(starts) < 2 * _LINES:
        return []
    size = median(phrase.height for phrase in starts) or 1
    first_end = min(phrase.right for phrase in starts)
    places = Counter(round(phrase.left / size) for phrase in starts if phrase.left > first_end)
    common = [place for place, _ in places.most_common(_GUTTERS)]
    return [min(p.left for p in starts if round(p.left / size) == place) - 0.3 * size for place in common]


def _clear_runs(rows: Rows, x: float) -> Iterator[tuple[int, int]]:
    """Each run of rows in which nothing crosses x."""
    start = 0
    for at in range(len(rows) + 1):
        if at == len(rows) or any(phrase.left < x < phrase.right for phrase in rows[at]):
            if at - start >= _LINES:
                yield start, at
            start = at + 1


def _trimmed(rows: Rows, start: int, end: int, x: float) -> tuple[int, int]:
    """The rows in which long lines stand on both sides of x, and those above and below that carry a column on."""
    long = [(at, phrase.left < x) for at in range(start, end) for phrase in rows[at] if _is_long(phrase)]
    left, right = ([at for at, is_left in long if is_left == side] for side in (True, False))
    if not left or not right:
        return start, start
    first, last = sorted([max(left[0], right[0]), min(left[-1], right[-1])])

    def carries_on(row: list[Phrase], inner: list[Phrase]) -> bool:
        if abs(row[0].middle - inner[0].middle) > 3.5 * row[0].height or any(phrase.is_row for phrase in row):
            return False
        return len(row) == 1 or not any(phrase.is_figure or phrase.is_label for phrase in row)

    while first < last and not carries_on(rows[first], rows[first + 1]):
        first += 1
    while first < last and not carries_on(rows[last], rows[last - 1]):
        last -= 1
    while first > start and carries_on(rows[first - 1], rows[first]):
        first -= 1
    while last + 1 < end and carries_on(rows[last + 1], rows[last]):
        last += 1
    return first, last + 1


def _sides(rows: Rows, x: float) -> tuple[list[Phrase], list[Phrase]]:
    phrases = [phrase for row in rows for phrase in row]
    return [phrase for phrase in phrases if phrase.left < x], [phrase for phrase in phrases if phrase.left >= x]


def _are_columns(left: list[Phrase], right: list[Phrase]) -> bool:
    return _is_prose(left) and _is_prose(right)


def _is_prose(side: list[Phrase]) -> bool:
    long = [phrase for phrase in side if _is_long(phrase)]
    if len(long) < _LINES or sum(phrase.is_label or phrase.is_figure for phrase in side) * 3 > len(side):
        return False
    # A line that starts in lower case carries on a sentence. With none, nearly every line must be long.
    carries_on = sum(phrase.text[0].islower() for phrase in long) * 4 >= len(long)
    if carries_on:
        return sum(len(phrase.text) for phrase in long) >= 0.6 * sum(len(phrase.text) for phrase in side)
    return sum(len(phrase.tokens) >= 4 for phrase in long) >= 0.75 * len(side)


def _is_long(phrase: Phrase) -> bool:
    return not phrase.is_row and (len(phrase.tokens) > 6 or len(phrase.text) >= _LONG)
