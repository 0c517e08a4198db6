"""Runs of formatted text and tables, written out with their marks. Every format without a picture shares this."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from casework.documents import limits, marks
from casework.documents.formats import symbols
from casework.documents.pages import Unreadable

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
TINY_POINTS = 2
"""Text of this size or less cannot be read."""

Kind = Literal["plain", "struck", "hidden", "raised", "shifted", "mark", "reference"]

_SAME_COLOUR = 16  # of 255, in each channel
_WIDEST_SPAN = 1_000
_NO_WIDTH = re.compile("[\xad\u034f\u200b\u2060\ufeff\U000e0000-\U000e007f]|(?<!\\w)\u200c")
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|e|ème|o|º|ª", re.IGNORECASE)
_PRICE = re.compile(r"([$€£¥]|\b(USD|EUR|GBP|CAD|AUD|CHF)) ?\d+(,\d{3})*$")


class Look(NamedTuple):
    struck: bool = False
    hidden: bool = False
    raised: bool = False
    shifted: bool = False
    """Lowered, or smaller than the text around it, which matters only where digits meet."""
    font: str = ""

    @property
    def kind(self) -> Kind:
        if self.hidden:
            return "hidden"
        if self.struck:
            return "struck"
        if self.raised:
            return "raised"
        return "shifted" if self.shifted else "plain"


PLAIN = Look()


def colour(digits: str | None) -> Colour | None:
    """From `RRGGBB` or `AARRGGBB`."""
    if not digits or not re.fullmatch(r"([0-9a-fA-F]{2}){3,4}", digits):
        return None
    red, green, blue = bytes.fromhex(digits[-6:])
    return red, green, blue


def blends(ink: Colour | None, paper: Colour | None) -> bool:
    """Whether text cannot be told from what is behind it. None is a colour that is not known."""
    if ink is None or paper is None:
        return False
    return all(abs(one - other) <= _SAME_COLOUR for one, other in zip(ink, paper, strict=True))


class Flow:
    """Text that is built up a run at a time."""

    def __init__(self) -> None:
        self.has_rows = False
        self._lines: list[str] = []
        self._runs: list[tuple[Kind, str]] = []
        self._notes: list[str] = []

    def add(self, text: str, look: Look = PLAIN) -> None:
        for number, piece in enumerate(text.split("\n")):
            if number and not look.hidden:
                self.end_line()
            if not piece.isascii():
                piece = _NO_WIDTH.sub("", piece)
            if piece:
                self._runs.append((look.kind, symbols.in_font(piece, look.font)))

    def mark(self, text: str, look: Look = PLAIN) -> None:
        """Something that stands apart from the words beside it, such as a tick box or a field's value."""
        if look.hidden or look.struck:
            self.add(f" {text} ", look._replace(font=""))
        elif text:
            self._runs.append(("mark", text))

    def refer(self, number: str, look: Look = PLAIN) -> None:
        """A footnote's number."""
        if not look.hidden:
            self._runs.append(("reference", number))

    def note(self, author: str, text: str) -> None:
        """A comment, which follows the line that it is on."""
        self._notes.append(note(author, text))

    def end_line(self) -> None:
        line = _line(self._runs).rstrip()
        if line.strip() != marks.LEFT_OUT or self._lines[-1:] != [line]:
            self._lines.append(line)
        self._lines += self._notes
        self._runs, self._notes = [], []

    def start_line(self) -> None:
        if self._notes or any(text.strip() for _, text in self._runs):
            self.end_line()
        self._runs = []

    def page_break(self) -> None:
        self.start_line()
        self._lines.append("\f")

    def table(self, rows: list["Row"]) -> None:
        self.start_line()
        placed = _placed(rows)
        is_frame = len({column for cells in placed for column, cell in cells.items() if cell.text}) < 2
        for row, cells in zip(rows, placed, strict=True):
            filled = [cell for cell in cells.values() if cell.text]
            blocks = filled
            if filled and all(cell.text == marks.LEFT_OUT for cell in filled):
                self.mark(marks.LEFT_OUT)
                self.end_line()
                continue
            if not is_frame:
                blocks = [cell for cell in filled if cell.has_rows]
                if len(blocks) < len(filled):
                    self._lines.append(f"{marks.HIDDEN} " * row.hidden + _row(cells))
                    self.has_rows = True
            for cell in blocks:
                self._lines += [f"{marks.HIDDEN} " * row.hidden + line for line in cell.text.split("\n")]
                self.has_rows |= cell.has_rows

    def text(self) -> str:
        self.start_line()
        return "\n".join(self._lines)

    def cell(self, columns: int = 1, rows: int = 1) -> "Cell":
        return Cell(self.text().strip(), min(max(columns, 1), _WIDEST_SPAN), rows, self.has_rows)


class Cell(NamedTuple):
    text: str = ""
    columns: int = 1
    rows: int = 1
    has_rows: bool = False
    """It holds a table of its own, whose rows follow the row that it is in."""


@dataclass
class Row:
    cells: list[Cell] = field(default_factory=list)
    hidden: bool = False


def note(author: str, text: str) -> str:
    text = " ".join(text.split())
    return marks.note(f"{author}: {text}" if author and not text.startswith(author) else text)


def _placed(rows: list[Row]) -> list[dict[int, Cell]]:
    """Each row's cells by the column in which they start."""
    placed = []
    free_from: dict[int, int] = {}
    size = 0
    for number, row in enumerate(rows):
        cells = {}
        column = 0
        for cell in row.cells:
            while free_from.get(column, 0) > number:
                column += 1
            cells[column] = cell
            if cell.rows > 1:
                free_from.update(dict.fromkeys(range(column, column + cell.columns), number + cell.rows))
            column += cell.columns
            if size + column > limits.CELLS:
                raise Unreadable(f"A table has more than {limits.CELLS:,} cells, the limit. Split it.")
        size += column
        placed.append(cells)
    return placed


def _row(cells: dict[int, Cell]) -> str:
    texts = [""] * (max(cells) + 1)
    for column, cell in cells.items():
        if not cell.has_rows:
            texts[column] = " ".join(cell.text.split())
    return marks.row(texts)


def _line(runs: list[tuple[Kind, str]]) -> str:
    pieces: list[str] = []
    before = ""  # the end of the line so far
    previous: Kind = "plain"
    for kind, text in _merged(runs):
        if kind in ("raised", "shifted"):
            kind, text = _off_the_line(kind, text, before)
        elif kind == "reference":
            text = f"^{text}"
        elif kind == "struck":
            text = text.replace(text.strip(), marks.struck(symbols.with_boxes(text.strip())), 1)
        is_apart = not {kind, previous}.isdisjoint(("struck", "mark")) and text[0] not in ".,;:)"
        would_join = previous in ("raised", "reference") and text[0].isalnum()
        if before[-1:].strip() and text[0].strip() and (is_apart or would_join):
            text = f" {text}"
        pieces.append(text)
        before = (before + text)[-40:]
        previous = kind
    return symbols.with_boxes("".join(pieces))


def _merged(runs: list[tuple[Kind, str]]) -> list[tuple[Kind, str]]:
    """Neighbours of one kind as one run. The mark for hidden text waits for the end of the word that it is in."""
    merged: list[tuple[Kind, str]] = []
    is_owed = False
    for kind, group in groupby(runs, key=lambda run: run[0]):
        text = {"mark": " ", "reference": ","}.get(kind, "").join(text for _, text in group)
        if kind == "hidden":
            if text.strip():
                is_owed = True
                continue
            kind = "plain"  # a white space is a space
        if is_owed and not text.strip() and not (merged and merged[-1][1][-1].strip()):
            continue
        if is_owed and kind == "plain" and merged and merged[-1][1][-1].strip():
            word = re.split(r"\s", text, maxsplit=1)[0]
            merged += [("plain", word)] if word else []
            if not (text := text[len(word) :]):
                continue
        if is_owed and merged[-1:] != [("mark", marks.LEFT_OUT)]:
            merged.append(("mark", marks.LEFT_OUT))
        is_owed = False
        merged.append((kind if text.strip() else "plain", text))
    if is_owed:
        merged.append(("mark", marks.LEFT_OUT))
    return merged


def _off_the_line(kind: Kind, text: str, before: str) -> tuple[Kind, str]:
    """A superscript follows `^`, so that it cannot join a figure. The raised cents of a price follow a point."""
    word = text.strip()
    follows_digit = before[-1:].isdigit()
    if re.fullmatch(r"\d\d", word) and (kind == "raised" or text[0].isdigit()):
        if _PRICE.search(before):
            return "raised", f".{text.lstrip()}"
        if re.search(r"(?<![\d.,])\d+(,\d{3})*[.,]$", before) and _PRICE.search(before[:-1]):
            return "raised", text.lstrip()
    if kind == "shifted":
        return ("raised", f"^{text}") if follows_digit and text[0].isdigit() else ("plain", text)
    if word[0].isdigit() or (word[0] in "-−+" and word[1:2].isdigit()):
        return "raised", text.replace(word, f"^{word}", 1)
    if follows_digit and text[0].isalpha() and not _ORDINAL.fullmatch(word):
        return "raised", f"^{text}"
    return "plain", text
