"""A line of a picture into words, each with its box and its doubt."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import cv2
import numpy as np

from casework.documents import marks
from casework.documents.layout import superscripts
from casework.documents.layout.pieces import Piece
from casework.documents.scans import recogniser
from casework.documents.scans.pixels import Grey, Quad, grown, part
from casework.documents.scans.recogniser import Character

# Of the recogniser's confidence in a word's weakest character. A misread letter leaves a word legible. A misread digit
# does not show, so a figure is held to more.
_SURE_WORD = 0.5
_SURE_FIGURE = 0.8
_CERTAIN = 0.995  # a figure below this is read a second time

_LEGIBLE = 0.6  # of a line's mean confidence
_ONE_SPACE = 2.3  # steps between the characters on its two sides, at the most
_PADDING = 0.15  # of a line's height, above and below its letters
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # the recogniser also knows Chinese punctuation
_LAST_LATIN = "\u2e7f"  # with Greek, and the signs
_PARTED_CENTS = re.compile(r"^\D*\d[\d,]*(\. | \.)\d\d$")
_LETTER_FOR_DIGIT = re.compile(r"[OoIl][.,]\d\d$|\d[.,](\d[OoIl]|[OoaIl][\dOoaIl])$")
_FIGURE = re.compile(r"\d(?:[\d.,]*\d)?")
# A digit after cents, a power of ten, or the last two digits of a price.
_MAY_BE_RAISED = re.compile(r"[^\w]{0,2}(?:[\d,]+\.\d\d|x?10|[\d,]*\d(?=\d\d))(\d\d?)(?=\D*$)")
_LOST_POINT = re.compile(r"(?<!\d)(?<!\d\W)\d+ \d\d$")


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

    def read_again(self, start: float, end: float) -> str:
        """A stretch of it read a little wider and softer. Where the print is broken, the two readings differ."""
        height, width = self.picture.shape
        stretch = self.picture[:, max(round(start * width - height), 0) : round(end * width + height)]
        softer = cv2.GaussianBlur(stretch, (0, 0), height / 40)
        return "".join(character.text for character in recogniser.read(softer, stretch=1.15)).replace(" ", "")

    @property
    def weight(self) -> float:
        """About how many letters and digits were read well."""
        return sum(character.confidence**4 for character in self.characters if character.text.isalnum())


def size_of(quad: Quad) -> tuple[float, float]:
    return float(np.hypot(*(quad[1] - quad[0]))), float(np.hypot(*(quad[3] - quad[0])))


def words_in(grey: Grey, quads: list[Quad], tick_boxes: list[Piece], least: float = _LEGIBLE) -> list[Piece]:
    """The words of the lines that are read with at least this confidence."""
    lines = [line for quad in quads if (line := _either_way(grey, quad)).confidence >= least]
    words = [word for line in lines for word in _words(line, id(line), tick_boxes)]
    _doubt_parted_figures(grey, words)
    foreign = [word for word in words if max(word.text) > _LAST_LATIN]
    for word in foreign if len(foreign) * 10 < len(words) else ():
        word.doubtful = True  # a blot on a Latin page is often read as a Chinese character
    return [word for word in words if len(word.text) > 2 or not _is_repeated(word, words)]


def _doubt_parted_figures(grey: Grey, words: list[Piece]) -> None:
    """Two figures with a smudge between them may be the ends of one."""
    figures = [word for word in words if not word.turn and _FIGURE.search(word.text)]
    for before in figures:
        middle, size = (before.top + before.bottom) / 2, before.height
        for after in figures:
            if after.top < middle < after.bottom and 0 < after.left - before.right < 3 * size:
                gap = part(grey, (before.right, middle - size / 4, after.left, middle + size / 4))
                is_next = not any(
                    word.is_within((before.right, before.top, after.left, before.bottom)) for word in words
                )
                if is_next and gap.size and _is_smudged(gap, part(grey, before.box, size / 4)):
                    before.doubtful = after.doubtful = True


def _is_smudged(gap: Grey, word: Grey) -> bool:
    ink, paper = np.percentile(word, [2, 85])
    return bool(np.median(word) > (ink + paper) / 2 and np.median(gap) < paper - 0.15 * (paper - ink))


def _is_repeated(scrap: Piece, words: list[Piece]) -> bool:
    """Whether it is the end of a word on another line, read again where the two lines' outlines overlap."""
    level = (word for word in words if word.top < scrap.bottom and scrap.top < word.bottom)
    others = (word for word in level if word.style != scrap.style and len(word.text) > len(scrap.text))
    return any(scrap.is_within(grown(word.box, 0.1 * word.height)) for word in others)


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


def _words(line: Line, style: int, tick_boxes: list[Piece]) -> list[Piece]:
    width, height = size_of(line.quad)
    steps = [after.x - before.x for before, after in pairwise(line.characters) if " " not in before.text + after.text]
    pitch = median(steps) if steps else 0.5 * height / width
    groups = _split(_around_boxes(line, tick_boxes), pitch, height / width)
    along = line.quad[1] - line.quad[0]
    turn = round(float(np.degrees(np.arctan2(-along[1], along[0]))) / 90) * 90 % 360
    is_latin, ink = line.text.translate(_NARROW).isascii(), _ink(line.picture)
    pieces = []
    for group, extent in zip(groups, _extents(ink, groups, pitch), strict=True):
        text = _spelled(ink, group, pitch)
        text = text.translate(_NARROW) if is_latin else text
        pieces.append(Piece(text, *_box(line.quad, *extent), style, turn, doubtful=_is_doubtful(line, group)))
    for (before, after), (one, other) in zip(pairwise(pieces), pairwise(groups), strict=True):
        if not turn and other[0].x - one[-1].x < _ONE_SPACE * pitch:
            # In a typewriter's font one space between narrow letters is as wide as a gap between columns.
            excess = max(after.left - before.right - 0.5 * after.height, 0) / 2
            before.right, after.left = before.right + excess, after.left - excess
            if after is pieces[-1] and _LOST_POINT.search(" ".join(piece.text for piece in pieces)):
                before.doubtful = after.doubtful = True
    return pieces


def _is_doubtful(line: Line, word: list[Character]) -> bool:
    text = "".join(character.text for character in word)
    if min(character.confidence for character in word) < _SURE_WORD:
        return True
    if not (figures := _FIGURE.findall(text)):
        return False
    confidence = min(character.confidence for character in word if not character.text.isalpha())
    if confidence < _SURE_FIGURE or _LETTER_FOR_DIGIT.search(text):
        return True
    if confidence >= _CERTAIN:
        return False
    again = line.read_again(word[0].x, word[-1].x)
    return not all(figure in again for figure in figures)


def _around_boxes(line: Line, tick_boxes: list[Piece]) -> list[Character]:
    """The line's characters, with a space at each tick box in place of what its tick was read as."""
    left, top, right, bottom = _box(line.quad, 0, 1)
    characters = line.characters
    for box in tick_boxes:
        if top < (box.top + box.bottom) / 2 < bottom and left - box.height < box.left < right and right > left:
            middle, half = ((box.left + box.right) / 2 - left) / (right - left), box.height / 2 / (right - left)
            reach = 2 * half if box.text == marks.TICKED else half
            kept = [c for c in characters if abs(c.x - middle) > (half if c.text.isalnum() else reach)]
            characters = sorted([*kept, Character(" ", middle, 1)], key=lambda character: character.x)
    return characters


def _ink(picture: Grey) -> Grey:
    """Where the letters are, whether they are dark or light."""
    dark = cv2.threshold(picture, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    return dark if dark.mean() < 0.55 else 1 - dark


def _extents(ink: Grey, words: list[list[Character]], pitch: float) -> list[tuple[float, float]]:
    """Where each word starts and ends, as shares of the line: at the widest blank between it and its neighbour."""
    height, width = ink.shape
    is_blank: Grey = ink[height // 5 : height - height // 5].max(axis=0) == 0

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
        if _PARTED_CENTS.search(pair) and group[0].x - words[-1][-1].x < _ONE_SPACE * pitch:
            words[-1] += [replace(character, confidence=min(character.confidence, _SURE_WORD)) for character in group]
        else:
            words.append(group)
    return words


def _is_a_gap(before: Character, after: Character, pitch: float, height: float) -> bool:
    step = after.x - before.x
    if before.text.isalnum() and after.text.isalnum() and before.space_after > 0.05 and step > 1.4 * pitch:
        return True
    return step > max(2.6 * pitch, 1.1 * height)


def _spelled(ink: Grey, word: list[Character], pitch: float) -> str:
    """A word's text, with digits that are raised kept apart from those before them."""
    text = "".join(character.text for character in word)
    figure = _MAY_BE_RAISED.match(text)
    if not figure or len(text) != len(word):
        return text
    height, width = ink.shape
    _, _, stats, _ = cv2.connectedComponentsWithStats(ink)
    shapes = [(x, x + across, y, y + down) for x, y, across, down, _ in stats[1:].tolist() if down > 0.2 * height]

    def reach(character: Character) -> tuple[int, int]:
        start, end = (character.x - 0.25 * pitch) * width, (character.x + 0.25 * pitch) * width
        there = [shape for shape in shapes if shape[0] < end and start < shape[1]]
        return min((shape[2] for shape in there), default=0), max((shape[3] for shape in there), default=height)

    for start in range(max(figure.start(1), figure.end() - 2), figure.end()):
        top, bottom = reach(word[start - 1])
        size, raised = bottom - top, [reach(character) for character in word[start : figure.end()]]
        highest = top + 0.15 * size if len(raised) == 2 else top - 0.1 * size
        if all(end < bottom - 0.25 * size and begin < highest and end - begin > 0.4 * size for begin, end in raised):
            return superscripts.joined(text[:start], text[start : figure.end()]) + text[figure.end() :]
    return text


def _box(quad: Quad, start: float, end: float) -> tuple[float, float, float, float]:
    along, down = quad[1] - quad[0], quad[3] - quad[0]
    corners = np.array([quad[0] + x * along + y * down for x in (start, end) for y in (_PADDING, 1 - _PADDING)])
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return float(left), float(top), float(right), float(bottom)
