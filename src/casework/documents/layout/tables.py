"""Rows into lines. Where they form a table with no ruled cells, each cell keeps its column."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from casework.documents.layout.pieces import BAR, Line, Phrase

Row = list[Phrase]

_AMOUNT = re.compile(r"[.,]\d\d\b")

_COLUMNS = 3  # with fewer, no cell can be taken for its neighbour
_INTERRUPTIONS = (
    4  # rows on end that are no part of a table, such as a heading or a long description, and do not end it
)


@dataclass(eq=False)
class _Column:
    left: float
    right: float


@dataclass
class _Table:
    columns: list[_Column] = field(default_factory=list)
    cells: dict[int, dict[_Column, Line]] = field(default_factory=dict)
    """By the number of the row."""

    def take(self, at: int, row: Row) -> bool:
        """Add a row if it fits the columns so far."""
        placed: list[tuple[Phrase, _Column | None, bool]] = []
        for phrase in row:
            under = [c for c in self.columns if min(c.right, phrase.right) > max(c.left, phrase.left)]
            if len(under) > 1 and phrase.is_figure:
                under = [max(under, key=lambda c: min(c.right, phrase.right) - max(c.left, phrase.left))]
            placed.append((phrase, under[0] if under else None, len(under) > 1))
        known = {column for _, column, _ in placed if column}
        if self.columns and (len(known) * 2 < len(row) or sum(spans for _, _, spans in placed) > 1):
            return False
        if len(row) == 1 and (not known or placed[0][2]):
            return False
        if len(known) + sum(column is None for _, column, _ in placed) < len(row) - 1:
            return False
        cells = self.cells[at] = {}
        for phrase, column, spans in placed:
            if column is None:
                self.columns.append(column := _Column(phrase.left, phrase.right))
            elif not spans:
                column.left, column.right = min(column.left, phrase.left), max(column.right, phrase.right)
            cells.setdefault(column, []).extend(phrase.tokens)
        self.columns.sort(key=lambda column: column.left)
        return True

    def join_headings(self) -> None:
        """Make one column of a heading and the values under it that it does not overlap, as when they align apart."""
        head, *body = self.cells.values()
        for column in [column for column in head if not any(column in cells for cells in body)]:
            at = self.columns.index(column)
            beside = [other for other in self.columns[max(at - 1, 0) : at + 2] if other not in head]
            if beside:
                nearest = min(beside, key=lambda other: max(other.left - column.right, column.left - other.right))
                head[nearest] = head.pop(column)
                self.columns.remove(column)


def lines(rows: list[Row]) -> list[Line]:
    rows = [part for row in rows for part in _without_stray_marks(row)]
    laid: dict[int, Line] = {}
    for table in _tables(rows):
        table.join_headings()
        wrapped = _join_wrapped(table, rows)
        laid |= {at: [] for at in wrapped}
        for at, cells in table.cells.items():
            is_as_printed = sum(map(len, cells.values())) == sum(len(phrase.tokens) for phrase in rows[at])
            if is_as_printed and table.columns[-1] in cells and len(rows[at]) == 2 and rows[at][0].is_label:
                laid[at] = _plain(rows[at])  # a total, at the end of its line
            elif len(cells) > 1 or (table.columns[0] not in cells and rows[at][0].is_figure):
                laid[at] = barred([cells.get(column, []) for column in table.columns])
            else:
                [laid[at]] = cells.values()
    result = []
    for at, row in enumerate(rows):
        result.append(laid[at] if at in laid else _plain(row))
        result += [line for phrase in row for line in phrase.more]
    return result


def barred(cells: list[Line]) -> Line:
    line = list(cells[0])
    for cell in cells[1:]:
        line += [BAR, *cell]
    return line


def _without_stray_marks(row: Row) -> list[Row]:
    """A row, and then the marks that would pass for columns of their own: they are mostly stains and shading."""
    stray = [phrase for phrase in row if phrase.is_mark]
    rest = [phrase for phrase in row if not phrase.is_mark]
    if not stray or len(rest) < 2 or any(phrase.is_label or phrase.has_tick_box for phrase in rest):
        return [row]
    return [rest, *([mark] for mark in stray)]


def _tables(rows: list[Row]) -> list[_Table]:
    tables: list[_Table] = []
    last = 0
    for at, row in enumerate(rows):
        if any(phrase.is_row for phrase in row):
            last = -_INTERRUPTIONS - 2
        if _is_of_a_form(row):
            continue
        is_near = at - last <= _INTERRUPTIONS + 1 and row[0].top - rows[at - 1][0].bottom < 4 * row[0].height
        if len(row) == 2 and not row[-1].is_figure and tables and at - 1 not in tables[-1].cells:
            is_near = False
        if tables and is_near and not _starts_anew(tables[-1], row) and tables[-1].take(at, row):
            last = at if len(row) > 1 else last
        elif len(row) > 1:
            tables.append(_Table())
            tables[-1].take(at, row)
            last = at
    return [table for table in tables if _is_a_table(table)]


def _starts_anew(table: _Table, row: Row) -> bool:
    """Whether the row is a heading, and has columns that there are not above it."""
    if len(row) < _COLUMNS or any(character.isdigit() for phrase in row for character in phrase.text):
        return False
    unknown = [p for p in row if not any(c.left < p.right and p.left < c.right for c in table.columns)]
    return len(row) > len(table.columns) or len(unknown) > 1


def _is_a_table(table: _Table) -> bool:
    widths = [len(cells) for cells in table.cells.values()]
    return sum(width > 1 for width in widths) > 1 and max(widths) >= _COLUMNS


def _is_of_a_form(row: Row) -> bool:
    """Whether it is labels and their values, or choices, which line up by chance."""
    if any(phrase.is_row for phrase in row):
        return True
    if any(phrase.has_tick_box and len(phrase.tokens) > 1 for phrase in row):
        return True
    values = [after for before, after in pairwise(row) if before.is_label]
    return bool(values) and not (len(values) == 1 and row[-1].is_figure and _AMOUNT.search(row[-1].text))


def _join_wrapped(table: _Table, rows: list[Row]) -> list[int]:
    """Where a table's rows stand apart, a line close under another carries on its cells. Gives the rows that did."""
    numbers = list(table.cells)
    steps = {at: (rows[at][0].middle - rows[above][0].middle) / rows[at][0].height for above, at in pairwise(numbers)}
    tight = [at for at, step in steps.items() if step < 1.5 and at - 1 in table.cells]
    starts = [at for at in steps if len(table.cells[at]) > 1 and at not in tight]
    if not tight or len(starts) < 2 or min(steps[at] for at in starts) < 1.25 * max(steps[at] for at in tight):
        return []
    wrapped, above = [], table.cells[numbers[0]]
    for at in numbers[1:]:
        cells = table.cells[at]
        if at in tight and all(_carries_on(above.get(column, []), tokens) for column, tokens in cells.items()):
            for column, tokens in table.cells.pop(at).items():
                above.setdefault(column, []).extend(tokens)
            wrapped.append(at)
        else:
            above = cells
    return wrapped


def _carries_on(above: Line, tokens: Line) -> bool:
    """A figure starts a row of its own, unless it is the second half of a range."""
    before, phrase = Phrase(above, 0, 0, 0, 0), Phrase(tokens, 0, 0, 0, 0)
    return before.text.endswith(("-", "–")) or not (phrase.is_figure or _AMOUNT.search(phrase.text))


def _plain(row: Row) -> Line:
    """A row outside any table. A bar stands where a space could join two things that are apart on the page."""
    line = list(row[0].tokens)
    for before, phrase in pairwise(row):
        is_close = phrase.left - before.right < 1.5 * phrase.height
        is_near = phrase.left - before.right < 20 * phrase.height
        is_value = before.is_label and ": " not in f"{phrase.text} " and not phrase.is_label and is_near
        is_amount = (phrase.is_figure or (len(row) == 2 and is_near and phrase.text[0].isdigit())) and not before.text[
            -1
        ].isdigit()
        is_choice = phrase.has_tick_box and (before.has_tick_box or before.is_label or len(row) == 2)
        if not (is_value or is_amount or is_choice or (is_close and not before.is_figure) or phrase.text[0] == ":"):
            line.append(BAR)
        line += phrase.tokens
    return line
