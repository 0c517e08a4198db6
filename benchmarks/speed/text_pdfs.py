"""`python text_pdfs.py FILES PAGES` reads generated PDFs, and prints the seconds and peak memory. Linux only."""

import asyncio
import json
import os
import random
import re
import sys
import time
import zlib
from pathlib import Path

from casework.documents import Reader

LINES = 55
WORDS = ["patient", "claim", "service", "provider", "charge", "diagnosis", "member", "balance", "99213", "$1,250.00"]


def text_pdf(pages: int, seed: int) -> bytes:
    chance = random.Random(seed)
    kids = b" ".join(b"%d 0 R" % (5 + 2 * page) for page in range(pages))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (pages, kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for _ in range(pages):
        lines = " ".join(f"({' '.join(chance.choices(WORDS, k=12))})'" for _ in range(LINES))
        content = zlib.compress(f"BT /F 9 Tf 13 TL 40 760 Td {lines} ET".encode())
        objects.append(b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(content), content))
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>"
            % len(objects)
        )
    file, table = bytearray(b"%PDF-1.7\n"), b""
    for number, item in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, item)
    size = len(objects) + 1
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (size, len(file))
    return bytes(file) + b"xref\n0 %d\n0000000000 65535 f \n" % size + table + trailer


def peak_megabytes() -> float:
    """The peak resident memory of this process, plus that of each of its workers."""
    total = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            status = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        except OSError:
            continue  # it ended meanwhile
        if str(os.getpid()) in (status["Pid"], status["PPid"]):
            total += int(status["VmHWM"])
    return total * 1024 / 1e6


async def measure(count: int, pages_each: int) -> dict[str, float]:
    files = [text_pdf(pages_each, seed) for seed in range(count)]
    reader = Reader()  # starting its workers is timed too
    start = time.perf_counter()
    results = await asyncio.gather(*(reader.read("file.pdf", data) for data in files))
    boxed = sum(word.box is not None for pages in results for page in pages for word in page.words)
    figures = {"seconds": time.perf_counter() - start, "megabytes": peak_megabytes()}
    await reader.close()
    if boxed != count * pages_each * LINES * 12:
        raise SystemExit("Some words were not read.")
    return figures


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(*map(int, sys.argv[1:])))))
