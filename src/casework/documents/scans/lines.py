"""A line of a picture into words, each with its box and its doubt."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import cv2
import numpy as np

from casework.documents.layout.pieces import Piece
from casework.documents.scans import recogniser
from casework.documents.scans.pixels import Grey, Quad
from casework.documents.scans.recogniser import Character

# Of the recogniser's confidence in a word's weakest character. A misread letter leaves a word legible. A misread digit
# does not show, so a figure is held to more.
_SURE_WORD = 0.5
_SURE_FIGURE = 0.8
_CERTAIN = 0.995  # a figure below this is read a second time

_LEGIBLE = 0.6  # of a line's mean confidence
_PADDING = 0.12  # of a line's height, above and below its letters
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # the recogniser also knows Chinese punctuation
_PARTED_CENTS = re.compile(r"\d(\. | \.)\d\d$")
_LETTER_FOR_DIGIT = re.compile(r"[OoIl][.,]\d\d$|\d[.,](\d[OoIl]|[OoaIl][\dOoaIl])$")
_WHOLE_AMOUNT = re.compile(r"[$€£]?\d[\d,]*\d\d")


@dataclass(frozen=True)
class Line:
    quad: Quad
    """From the top left of the text as it is read."""
    picture: Grey
    characters: list[Character]

    @classmethod
    def at(cls, grey: Grey, quad: Quad) -> "Line":
        picture = _cut(grey, quad)
        return cls(quad, picture, recogniser.read(picture))

    @property
    def text(self) -> str:
        return "".join(character.text for character in self.characters)

    @property
    def confidence(self) -> float:
        levels = [character.confidence for character in self.characters if character.text != " "]
        return sum(levels) / len(levels) if levels else 0

    @property
    def weight(self) -> float:
        """About how many letters and digits were read well."""
        return sum(character.confidence**4 for character in self.characters if character.text.isalnum())


def size_of(quad: Quad) -> tuple[float, float]:
    return float(np.hypot(*(quad[1] - quad[0]))), float(np.hypot(*(quad[3] - quad[0])))


def words_in(grey: Grey, quads: list[Quad]) -> list[Piece]:
    """The words of the legible lines."""
    lines = (_either_way(grey, quad) for quad in quads)
    return [word for at, line in enumerate(lines) if line.confidence >= _LEGIBLE for word in _words(line, -1 - at)]


def _either_way(grey: Grey, quad: Quad) -> Line:
    """A line read the way round in which it is most legible."""
    width, height = size_of(quad)
    line = Line.at(grey, quad)
    if height > 1.5 * width and (line.confidence < 0.9 or height > 3 * width):
        turns = [1, 3]
    elif line.confidence < 0.8 and width > 2 * height:
        turns = [2]
    else:
        return line
    others = [Line.at(grey, np.roll(quad, turn, axis=0)) for turn in turns]
    best = max(others, key=lambda other: other.weight)
    return best if best.weight > 1.5 * line.weight + 1 else line


def _cut(grey: Grey, quad: Quad) -> Grey:
    width, height = (max(2, round(side)) for side in size_of(quad))
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    transform = cv2.getPerspectiveTransform(quad.astype(np.float32), corners)
    return cv2.warpPerspective(grey, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _words(line: Line, style: int) -> list[Piece]:
    width, height = size_of(line.quad)
    steps = [after.x - before.x for before, after in pairwise(line.characters) if " " not in before.text + after.text]
    pitch = median(steps) if steps else 0.5 * height / width
    groups = _split(line.characters, pitch, height / width)
    along = line.quad[1] - line.quad[0]
    turn = round(float(np.degrees(np.arctan2(-along[1], along[0]))) / 90) * 90 % 360
    is_latin = line.text.translate(_NARROW).isascii()
    second: str | None = None
    pieces = []
    for group, (start, end) in zip(groups, _extents(line.picture, groups, pitch), strict=True):
        text, confidence = "".join(c.text for c in group), min(c.confidence for c in group)
        text = text.translate(_NARROW) if is_latin else text
        is_figure = any(character.isdigit() for character in text)
        if is_figure:
            confidence = min(c.confidence for c in group if not c.text.isalpha() or c.confidence < _SURE_WORD)
        is_doubtful = confidence < (_SURE_FIGURE if is_figure else _SURE_WORD) or bool(_LETTER_FOR_DIGIT.search(text))
        if is_figure and not is_doubtful and confidence < _CERTAIN:
            second = second if second is not None else _second_reading(line)
            is_doubtful = not all(figure in second for figure in re.findall(r"\d(?:[\d.,]*\d)?", text))
        if _WHOLE_AMOUNT.fullmatch(text) and _has_raised_cents(line.picture, group, pitch):
            text = f"{text[:-2]}.{text[-2:]}"
        pieces.append(Piece(text, *_box(line.quad, start, end), style=style, turn=turn, doubtful=is_doubtful))
    return pieces


def _ink(picture: Grey) -> Grey:
    """Where the letters are, whether they are dark or light."""
    dark = cv2.threshold(picture, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    return dark if dark.mean() < 0.55 else 1 - dark


def _extents(picture: Grey, words: list[list[Character]], pitch: float) -> list[tuple[float, float]]:
    """Where each word starts and ends, as shares of the line: at the widest blank between it and its neighbour."""
    height, width = picture.shape
    is_blank: Grey = _ink(picture)[height // 5 : height - height // 5].max(axis=0) == 0

    def blank(start: float, end: float) -> tuple[float, float] | None:
        first = max(round(start * width), 0)
        edges = np.flatnonzero(np.diff(is_blank[first : max(round(end * width), 0)], prepend=False, append=False))
        runs = [(left, right) for left, right in edges.reshape(-1, 2) if right - left > 0.12 * height]
        left, right = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
        return ((first + left) / width, (first + right) / width) if runs else None

    extents = []
    for word in words:
        first, last = word[0].x, word[-1].x
        before, after = blank(first - 1.6 * pitch, first), blank(last, last + 1.6 * pitch)
        extents.append(
            (before[1] if before else max(first - 0.6 * pitch, 0), after[0] if after else min(last + 0.6 * pitch, 1))
        )
    return [(start, max(end, start + 0.3 * pitch)) for start, end in extents]


def _second_reading(line: Line) -> str:
    """The line read again, a little wider and softer. Where the print is broken, the two readings differ."""
    softer = cv2.GaussianBlur(line.picture, (0, 0), line.picture.shape[0] / 40)
    return "".join(character.text for character in recogniser.read(softer, stretch=1.25)).replace(" ", "")


def _split(characters: list[Character], pitch: float, height: float) -> list[list[Character]]:
    """At spaces, at gaps for which the recogniser gave none, and at the underscores that a form leaves to write on."""
    text = re.sub(r"_{3,}", lambda run: " " * len(run[0]), "".join(character.text[0] for character in characters))
    groups: list[list[Character]] = [[]]
    for letter, character in zip(text, characters, strict=True):
        if letter.isspace() or (groups[-1] and _is_a_gap(groups[-1][-1], character, pitch, height)):
            groups.append([])
        if not letter.isspace():
            groups[-1].append(character)
    words: list[list[Character]] = []
    for group in filter(None, groups):
        pair = "".join(c.text for c in words[-1]) + " " + "".join(c.text for c in group) if words else ""
        if _PARTED_CENTS.search(pair) and group[0].x - words[-1][-1].x < 2.2 * pitch:
            words[-1] += group
        else:
            words.append(group)
    return words


def _is_a_gap(before: Character, after: Character, pitch: float, height: float) -> bool:
    step = after.x - before.x
    if before.text.isalnum() and after.text.isalnum() and before.space_after > 0.05 and step > 1.4 * pitch:
        return True
    return step > max(2.6 * pitch, 1.1 * height)


def _has_raised_cents(picture: Grey, figure: list[Character], pitch: float) -> bool:
    """Whether the last two digits end well above the line on which the others stand."""
    ink = _ink(picture)
    start, end = (round(x * ink.shape[1]) for x in (max(figure[0].x - pitch, 0), figure[-1].x + 0.7 * pitch))
    _, _, stats, _ = cv2.connectedComponentsWithStats(ink[:, start:end])
    shapes = sorted((x, y, y + height) for x, y, _, height, _ in stats[1:] if height > 0.22 * ink.shape[0])
    if len(shapes) < 3:
        return False
    (_, top, bottom), cents = shapes[-3], shapes[-2:]
    return all(end < bottom - 0.22 * (bottom - top) and start < top + 0.25 * (bottom - top) for _, start, end in cents)


def _box(quad: Quad, start: float, end: float) -> tuple[float, float, float, float]:
    along, down = quad[1] - quad[0], quad[3] - quad[0]
    corners = np.array([quad[0] + x * along + y * down for x in (start, end) for y in (_PADDING, 1 - _PADDING)])
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return float(left), float(top), float(right), float(bottom)
