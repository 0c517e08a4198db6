"""How a file's pages are recorded in a journal, and read back: their text in one blob, and their boxes in another."""

import json
import struct
from collections.abc import Awaitable, Callable

from casework.documents import Page
from casework.store.entries import FileRead
from casework.store.journal import Journal
from casework.values import dumps

_PAGE = struct.Struct("<II")  # the number of a page, and the size of its boxes, which follow


async def record(journal: Journal, blob: str, pages: list[Page]) -> None:
    text = await journal.seal(dumps([page.shown for page in pages]).encode(errors="replace"))
    packed = b"".join(_PAGE.pack(page.number, len(page.boxes)) + page.boxes for page in pages if page.boxes)
    boxes = [await journal.seal(packed)] if packed else []
    reading = FileRead(
        blob=blob,
        pages=text.id,
        statuses=tuple(page.status for page in pages),
        reasons={page.number: page.reason for page in pages if page.reason},
        boxes=boxes[0].id if boxes else None,
        turns={page.number: page.turn for page in pages if page.turn},
    )
    await journal.append(reading, content=[text, *boxes])


async def recorded(reading: FileRead, fetch: Callable[[str], Awaitable[bytes]]) -> list[Page]:
    boxes = _unpacked(await fetch(reading.boxes)) if reading.boxes else {}
    pages = json.loads(await fetch(reading.pages))
    return [Page(**page, turn=reading.turns.get(page["number"], 0), boxes=boxes.get(page["number"])) for page in pages]


def _unpacked(packed: bytes) -> dict[int, bytes]:
    boxes, at = {}, 0
    while at < len(packed):
        number, size = _PAGE.unpack_from(packed, at)
        at += _PAGE.size + size
        boxes[number] = packed[at - size : at]
    return boxes
