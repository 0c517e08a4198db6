"""The program that a worker process runs: `worker PARENT_PID MEMORY_BYTES`, with a socket as standard input."""

import gc
import io
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from casework.documents import wire
from casework.documents.formats import Placed, reason_for, walk
from casework.documents.pages import unreadable
from casework.values import JsonObject

_SHARE_SECONDS = 20  # after which the rest of a share is handed back, so that other files get their turn
VISION_PIXELS = 1568  # on the long side; providers scale larger images down, or refuse them


def serve(request: JsonObject, data: bytes) -> Iterator[tuple[JsonObject, bytes]]:
    leaves = walk(request["name"], data)
    if request["job"] == "parse":
        for placed in leaves:
            yield _read(placed, recognise=False)
        return
    wanted, deadline = set(request["pages"]), time.monotonic() + _SHARE_SECONDS
    for placed in leaves:
        if placed.number not in wanted:
            continue
        if request["job"] == "recognise":
            yield _read(placed, recognise=True)
        elif png := _draw(placed, request["turn"]):
            yield {"png": True}, png
        wanted.remove(placed.number)
        if not wanted or time.monotonic() > deadline:
            return


def _read(placed: Placed, *, recognise: bool) -> tuple[JsonObject, bytes]:
    try:
        page = placed.leaf.recognise() if recognise else placed.leaf.parse()
    except Exception as error:
        page = unreadable(reason_for(error))
    found = page or unreadable("The page is yet to be recognised.")
    # Parsers let through NUL and lone surrogates, which databases and providers refuse.
    # A page with boxes has no NUL, so its offsets hold.
    text = found.text.replace("\0", "").encode(errors="replace").decode()
    found = replace(found, number=placed.number, part=placed.part, text=text)
    header = {"page": found.shown | {"turn": found.turn}, "has_boxes": found.boxes is not None, "scan": page is None}
    return header, found.boxes or b""


def _draw(placed: Placed, turn: int) -> bytes | None:
    try:
        picture = placed.leaf.picture(VISION_PIXELS)
    except Exception:
        return None  # reading the page gives the reason
    if picture is None:
        return None
    picture.thumbnail((VISION_PIXELS, VISION_PIXELS))
    picture = picture.rotate(turn, expand=True)
    picture.info.clear()
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=3)
    return png.getvalue()


def _die_with(parent: int) -> None:
    # A busy worker would not notice its socket close.
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    parent, memory_bytes = map(int, sys.argv[1:])
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    gc.set_threshold(20_000)  # a page makes thousands of small objects, and hardly a cycle
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the file
    with suppress(ValueError):  # the host's own limit is lower, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    channel = socket.socket(fileno=sys.stdin.fileno())
    channel.setblocking(True)
    with suppress(ConnectionError):
        while True:
            wire.send(channel, {})  # ready, which also ends the replies to the last request
            for reply in serve(*wire.receive(channel)):
                wire.send(channel, *reply)


if __name__ == "__main__":
    main()
