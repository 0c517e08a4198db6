"""A page's words: where each stands in the text and on the upright picture, and whether it is in doubt."""

import re
import struct
from typing import NamedTuple

from casework.documents import marks

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

# Start and end in the text, the box in ten-thousandths, and the doubt. This is a stored format.
_PACKED = struct.Struct("<II4H?")
_STEPS = 10_000
_MARK = "|".join([r"\[Unread: [^\]\n]*\]", r"\[Note\]", re.escape(marks.LEFT_OUT), re.escape(marks.HIDDEN)])
_WORD = re.compile(rf"{_MARK}|(?P<opening>\[Struck: )|(?P<word>\S+)")


class Word(NamedTuple):
    text: str
    start: int
    """Its offset in the page's text."""
    box: Box | None
    """As fractions of the page's upright picture."""
    doubtful: bool


def packed(start: int, end: int, box: Box, doubtful: bool) -> bytes:
    left, top, right, bottom = box
    if not (0 <= left <= right <= 1 and 0 <= top <= bottom <= 1):
        left, top, right, bottom = (min(max(0, edge), 1) for edge in box)
    edges = int(left * _STEPS), int(top * _STEPS), int(right * _STEPS), int(bottom * _STEPS)
    return _PACKED.pack(start, end, *edges, doubtful)


def unpacked(boxes: bytes, text: str) -> list[Word]:
    return [
        Word(text[start:end], start, (left / _STEPS, top / _STEPS, right / _STEPS, bottom / _STEPS), doubtful)
        for start, end, left, top, right, bottom, doubtful in _PACKED.iter_unpack(boxes)
    ]


def of_text(text: str) -> list[Word]:
    """The words of a page that has no boxes. Marks and the bars between cells are not words."""
    found, is_struck = [], False
    for match in _WORD.finditer(text):
        word = match["word"] or ""
        if match["opening"]:
            is_struck = True
        elif is_struck and word.count("]") > word.count("["):
            word, is_struck = "".join(word.rsplit("]", 1)), False
        if word not in ("", "|"):
            found.append(Word(word.removesuffix(marks.DOUBT), match.start(), None, word.endswith(marks.DOUBT)))
    return found
