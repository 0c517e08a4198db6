"""One pass of the tesseract program over a picture, through pipes."""

import io
import re
import subprocess
from dataclasses import dataclass
from itertools import groupby

from PIL import Image

from casework.documents.formats.ink import Box
from casework.documents.pages import Unreadable

_ABSENT = (
    "This page is a scan, and reading scans takes tesseract. "
    "Install it with `apt install tesseract-ocr` or `brew install tesseract`."
)

# Its ways to segment a page. The first follows columns but skips what it takes for a picture, often a table's cells.
BY_LAYOUT, SCATTERED = "3", "11"

# Of its confidence in a word, which runs to 100.
_CONFIDENT = 70
_DOUBTFUL = 40


@dataclass(frozen=True)
class Word:
    text: str
    confidence: float
    block: str
    line: tuple[str, ...]
    box: Box

    @property
    def letters(self) -> str:
        return re.sub(r"[\W_]", "", self.text)

    @property
    def is_confident(self) -> bool:
        return self.confidence >= _CONFIDENT

    @property
    def is_doubtful(self) -> bool:
        # A misread letter leaves a word legible. A misread digit does not show, so a figure is held to more.
        return not self.is_confident if re.search("[0-9]", self.text) else self.confidence < _DOUBTFUL

    @property
    def is_sure(self) -> bool:
        # Noise is often read, with confidence, as a letter or two, or as one letter repeated.
        return self.is_confident and len(self.letters) >= 3 and len(set(self.letters.lower())) > 1


Row = list[Word]


def rows_in(grey: Image.Image, segmentation: str) -> list[Row]:
    pixels = io.BytesIO()
    grey.save(pixels, "TIFF", compression="packbits", icc_profile=None)  # tesseract is slow to take bytes from a pipe
    command = ["tesseract", "stdin", "stdout", "--psm", segmentation, "-c", "tessedit_create_tsv=1"]
    try:
        done = subprocess.run(command, input=pixels.getvalue(), capture_output=True, check=False)
    except FileNotFoundError:
        raise Unreadable(_ABSENT) from None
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
            words.append(Word(cells[11].strip(), float(cells[10]), cells[2], tuple(cells[2:5]), box))
    return _rows(words)


def completed(rows: list[Row], other: list[Row]) -> list[Row]:
    """These rows, with what another pass over the same picture read better, or alone, put in its place."""
    rows = [list(row) for row in rows]
    for word in (word for row in other for word in row):
        is_figure = len(re.findall("[0-9]", word.text)) > 1
        if not (is_figure or (word.is_confident and (len(word.letters) > 1 or word.letters.isdigit()))):
            continue
        left, top, right, bottom = word.box
        level = [row for row in rows if any(w.box[1] <= (top + bottom) / 2 <= w.box[3] for w in row)]
        rivals = [w for row in level for w in row if w.box[0] < right and left < w.box[2] and w.box[1] < bottom]
        if not _beats(word, [rival for rival in rivals if rival.letters]):
            continue
        if level:
            nearest = min(level, key=lambda row: min(abs(w.box[0] - left) for w in row))
            nearest[:] = sorted([*(w for w in nearest if w not in rivals), word], key=lambda w: w.box[0])
        else:
            above = [index for index, row in enumerate(rows) if row[0].box[1] <= top]
            rows.insert(max(above, key=lambda index: rows[index][0].box[1], default=-1) + 1, [word])
    return rows


def _beats(word: Word, rivals: list[Word]) -> bool:
    if not word.is_confident:
        return not rivals
    # Large letters, as in a title, come apart: "I NVO I C E".
    in_pieces = len(rivals) > 2 and any(len(rival.letters) == 1 for rival in rivals)
    if in_pieces and word.letters.isalpha() and len(word.letters) >= sum(len(rival.letters) for rival in rivals):
        return True
    return not any(rival.is_confident for rival in rivals)


def text_of(rows: list[Row]) -> str:
    """The lines, with each doubtful word marked and none of the specks."""
    lines = []
    for row in ([word for word in row if word.letters or word.is_confident] for row in rows):
        if any(word.is_confident and (len(word.letters) > 1 or word.letters.isdigit()) for word in row):
            lines.append(" ".join(word.text + "[?]" * word.is_doubtful for word in row))
        elif any(len(word.letters) > 2 for word in row):
            lines.append(" ".join(word.text + "[?]" * (not word.is_confident) for word in row))
    return "\n".join(lines)


def _rows(words: list[Word]) -> list[Row]:
    """Lines, with a table's narrow columns put back beside the rows that they belong to."""
    rows: list[Row] = []
    for _, block in groupby(words, key=lambda word: word.block):
        lines = [list(line) for _, line in groupby(block, key=lambda word: word.line)]
        earlier = rows[:] if sum(map(len, lines)) <= 4 * len(lines) else []
        for line in lines:
            left, top, _, bottom = line[0].box
            beside = (row for row in earlier if row[-1].box[1] <= (top + bottom) / 2 <= row[-1].box[3])
            if row := next((row for row in beside if row[-1].box[2] <= left), None):
                row.extend(line)
            else:
                rows.append(line)
    return rows
