"""A picture into a page: try it several ways, keep the best, and judge whether that is words or noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from casework.documents.formats.cleaning import cleaned, straightened
from casework.documents.formats.ink import Ink
from casework.documents.formats.tesseract import BY_LAYOUT, SCATTERED, Row, Word, completed, rows_in, text_of
from casework.documents.pages import Page, unreadable, written

PIXELS = 3300  # on the long side: 300 dpi on a letter page

_NO_WORDS = "The page has ink, but {}. It may be handwriting, a photo or a poor scan: have a person look at it."
_PLENTY = 80  # sure words: more than a fax header and a letterhead hold


@dataclass
class _Attempt:
    picture: Image.Image
    rows: list[Row]

    @cached_property
    def words(self) -> list[Word]:
        return [word for row in self.rows for word in row]

    @cached_property
    def characters(self) -> int:
        """How many were read with confidence; none if the lines run down the page, since their order is lost."""
        boxes = [word.box for word in self.words if word.is_sure]
        if sum(right - left > bottom - top for left, top, right, bottom in boxes) * 2 <= len(boxes):
            return 0
        return sum(len(word.letters) for word in self.words if word.is_confident)

    @cached_property
    def clarity(self) -> float:
        return self.characters / max(1, sum(len(word.letters) for word in self.words))

    @cached_property
    def coverage(self) -> float:
        return Ink(self.picture).share_within(word.box for word in self.words if word.is_confident)

    @property
    def has_words(self) -> bool:
        return self.clarity >= 0.5

    @property
    def is_legible(self) -> bool:
        """Whether the words are the page, and not just a header above something that was not read."""
        return self.has_words and (sum(word.is_sure for word in self.words) >= _PLENTY or self.coverage >= 0.4)

    @property
    def is_whole(self) -> bool:
        return self.clarity >= 0.9 and self.coverage >= 0.98


def recognise(picture: Image.Image) -> Page:
    grey = _sized(picture.convert("L"))
    ink = Ink(grey)
    if not ink.anywhere():
        return written("")
    best = _attempt(straightened(grey), BY_LAYOUT)  # on a tilt, a 1 is read as a 4, and with confidence
    if not best.words and not ink.inside_margins():
        return written("")
    if not best.is_whole:
        best = max([best, *_further(grey)], key=lambda a: (a.is_legible, a.has_words, a.characters * a.clarity))
    if best.is_legible:
        return Page(0, "ocr", text_of(best.rows))
    if best.has_words:
        return unreadable(_NO_WORDS.format("most of it was not recognised as words"), text_of(best.rows))
    return unreadable(_NO_WORDS.format("no words were recognised with confidence"))


def _attempt(grey: Image.Image, segmentation: str) -> _Attempt:
    return _Attempt(grey, rows_in(grey, segmentation))


def _further(grey: Image.Image) -> Iterator[_Attempt]:
    """The picture cleaned, and turned each way until one is legible."""
    for degrees in (0, 270, 180, 90):
        turned = grey.rotate(degrees, expand=True)
        clean = cleaned(turned)
        yield (attempt := _attempt(clean, BY_LAYOUT))
        if not attempt.is_whole and (attempt.has_words or not attempt.words):
            yield (attempt := _Attempt(clean, completed(attempt.rows, rows_in(clean, SCATTERED))))
        if attempt.is_legible:
            if degrees:
                yield _attempt(straightened(turned), BY_LAYOUT)
            return


def _sized(grey: Image.Image) -> Image.Image:
    """Enlarge a screenshot, whose letters are too small for tesseract, and reduce a 600 dpi scan, which is slow."""
    area, page = grey.width * grey.height, PIXELS * PIXELS * 8.5 / 11
    scale = 1 if page / 3 <= area <= page * 1.5 else min(3, (page / area) ** 0.5)
    scale = min(scale, 30_000 / max(grey.size))  # tesseract's own limit on a side is 32,767
    size = (max(1, round(grey.width * scale)), max(1, round(grey.height * scale)))
    return grey.resize(size, Image.Resampling.LANCZOS)
