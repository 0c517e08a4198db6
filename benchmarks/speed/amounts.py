"""How well and how fast scanned receipts are read, by Casework and by RapidOCR alone.

python amounts.py casework|rapidocr FOLDER prints the seconds and each receipt's words, as JSON.
"""

import asyncio
import json
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

AMOUNT = re.compile(r"(?<![\d.,])\d+(?:,\d{3})*\.\d\d(?![\d%]|\.\d)")


@dataclass
class Score:
    labelled: int = 0
    right: int = 0
    """Labelled amounts that were read and not doubted."""
    undoubted: int = 0

    @property
    def wrong(self):
        return self.undoubted - self.right


def amounts(texts):
    return Counter(amount for text in texts for amount in AMOUNT.findall(text))


def labelled(picture):
    """Each line of the transcription has eight coordinates, and then its text."""
    lines = picture.with_suffix(".csv").read_text(errors="replace").splitlines()
    return amounts(line.split(",", 8)[-1] for line in lines)


def score(folder, words):
    """An amount counts as often as it is printed. One that is not among the labels is wrong."""
    total = Score()
    for name, undoubted in words.items():
        truth, read = labelled(Path(folder, name)), amounts(undoubted)
        total.labelled += truth.total()
        total.right += (truth & read).total()
        total.undoubted += read.total()
    return total


async def with_casework(pictures):
    from casework.documents import Reader

    reader = Reader()
    files = await asyncio.gather(*(reader.read(picture.name, picture.read_bytes()) for picture in pictures))
    await reader.close()
    legible = [[page for page in pages if page.status != "unreadable"] for pages in files]
    return [[word.text for page in pages for word in page.words if not word.doubtful] for pages in legible]


def with_rapidocr(pictures):
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    return [list(engine(picture).txts or ()) for picture in pictures]


if __name__ == "__main__":
    pictures = sorted(Path(sys.argv[2]).glob("*.jpg"))
    started = time.perf_counter()
    words = asyncio.run(with_casework(pictures)) if sys.argv[1] == "casework" else with_rapidocr(pictures)
    seconds = time.perf_counter() - started
    json.dump({"seconds": seconds, "words": {p.name: w for p, w in zip(pictures, words, strict=True)}}, sys.stdout)
