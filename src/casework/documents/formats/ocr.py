"""A picture into a page, through tesseract."""

import io
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from PIL import Image, ImageFilter, ImageOps

from casework.documents.formats.ink import Box, Ink
from casework.documents.pages import Page, Unreadable, unreadable, written

PIXELS = 3300  # on the long side: 300 dpi on a letter page

NO_TESSERACT = (
    "This page is a scan, and reading scans takes tesseract. "
    "Install it with `apt install tesseract-ocr` or `brew install tesseract`."
)
_NO_WORDS = "The page has ink, but {}. It may be handwriting, a photo or a poor scan: have a person look at it."

_SURE = 70  # of tesseract's confidence in a word, which runs to 100
_DOUBTFUL = 30
_PLENTY = 40  # sure words: more than a fax header or a letterhead holds


@dataclass(frozen=True)
class _Word:
    text: str
    confidence: float
    line: tuple[str, ...]
    box: Box

    @property
    def is_sure(self) -> bool:
        # Noise is often read, with confidence, as a letter or two, or as one letter repeated.
        letters = re.sub(r"[\W_]", "", self.text)
        return self.confidence >= _SURE and len(letters) >= 3 and len(set(letters.lower())) > 1


@dataclass(frozen=True)
class _Attempt:
    words: list[_Word]
    picture: Image.Image

    @property
    def sure(self) -> int:
        return sum(word.is_sure for word in self.words)

    @property
    def clarity(self) -> float:
        """The share of the characters that were read with confidence."""
        total = sum(len(word.text) for word in self.words)
        return sum(len(word.text) for word in self.words if word.confidence >= _SURE) / total if self.sure else 0

    @property
    def is_upright(self) -> bool:
        boxes = [word.box for word in self.words if word.is_sure]
        return sum(right - left > bottom - top for left, top, right, bottom in boxes) * 2 >= len(boxes)

    def covers_the_ink(self) -> bool:
        boxes = (word.box for word in self.words if word.confidence >= _SURE)
        return self.sure >= _PLENTY or Ink(self.picture).share_within(boxes) >= 0.35


def recognise(picture: Image.Image) -> Page:
    grey = _sized(picture.convert("L"))
    ink = Ink(grey)
    if not ink.anywhere():
        return written("")
    attempts = []
    for candidate in _candidates(grey):
        attempt = _Attempt(_tesseract(candidate), candidate)
        if attempt.clarity >= 0.7 and attempt.is_upright and attempt.covers_the_ink():
            return Page(0, "ocr", _text(attempt.words))
        if not attempt.sure and not ink.inside_margins():
            return written("")
        attempts.append(attempt)
    best = max(attempts, key=lambda attempt: (attempt.is_upright, attempt.sure * attempt.clarity))
    if best.clarity < 0.5:
        return unreadable(_NO_WORDS.format("no words were recognised with confidence"))
    if not best.covers_the_ink():
        return unreadable(_NO_WORDS.format("most of it was not recognised as words"), _text(best.words))
    return Page(0, "ocr", _text(best.words))


def _sized(grey: Image.Image) -> Image.Image:
    """Enlarge a screenshot, whose letters are too small for tesseract, and reduce a 600 dpi scan, which is slow."""
    area, page = grey.width * grey.height, PIXELS * PIXELS * 8.5 / 11
    scale = 1 if page / 3 <= area <= page * 1.5 else min(3, (page / area) ** 0.5)
    scale = min(scale, 30_000 / max(grey.size))  # tesseract's own limit on a side is 32,767
    return grey.resize(
        (max(1, round(grey.width * scale)), max(1, round(grey.height * scale))), Image.Resampling.LANCZOS
    )


def _candidates(grey: Image.Image) -> Iterator[Image.Image]:
    """The picture as it came, then with its grain smoothed away, then turned each way."""
    yield grey
    smooth = ImageOps.autocontrast(grey.filter(ImageFilter.GaussianBlur(2)).reduce(2))
    yield smooth
    for turn in (Image.Transpose.ROTATE_270, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_90):
        yield grey.transpose(turn)


def _tesseract(grey: Image.Image) -> list[_Word]:
    pixels = io.BytesIO()
    grey.save(pixels, "PPM")
    command = ["tesseract", "stdin", "stdout", "--psm", "3", "-c", "tessedit_create_tsv=1"]
    try:
        done = subprocess.run(command, input=pixels.getvalue(), capture_output=True, check=False)
    except FileNotFoundError:
        raise Unreadable(NO_TESSERACT) from None
    if b"Failed loading language" in done.stderr:
        raise Unreadable("tesseract lacks its English data. Install it with `apt install tesseract-ocr-eng`.")
    if done.returncode:
        raise Unreadable(f"tesseract failed on this page (status {done.returncode}). Have a person look at it.")
    words = []
    for row in done.stdout.decode(errors="replace").split("\n")[1:]:
        cells = row.split("\t")
        if len(cells) == 12 and cells[11].strip():
            left, top, width, height = map(int, cells[6:10])
            box = (left, top, left + width, top + height)
            words.append(_Word(cells[11].strip(), float(cells[10]), tuple(cells[2:5]), box))
    return words


def _text(words: list[_Word]) -> str:
    lines = []
    for _, line in groupby(words, key=lambda word: word.line):
        lines.append(" ".join(word.text if word.confidence >= _DOUBTFUL else f"{word.text}[?]" for word in line))
    return "\n".join(lines)
