"""The program that a worker process runs: `worker PARENT_PID MEMORY_BYTES`, with a socket as standard input."""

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

VISION_PIXELS = 1568  # on the long side; providers scale larger images down, or refuse them


def serve(request: JsonObject, data: bytes) -> Iterator[tuple[JsonObject, bytes]]:
    leaves = walk(request["name"], data)
    if request["job"] == "parse":
        for placed in leaves:
            yield _read(placed, recognise=False), b""
        return
    wanted = set(request["pages"])
    for placed in leaves:
        if placed.number not in wanted:
            continue
        if request["job"] == "recognise":
            yield _read(placed, recognise=True), b""
        elif png := _draw(placed):
            yield {"png": True}, png
        wanted.remove(placed.number)
        if not wanted:
            return


def _read(placed: Placed, *, recognise: bool) -> JsonObject:
    try:
        page = placed.leaf.recognise() if recognise else placed.leaf.parse()
    except Exception as error:
        page = unreadable(reason_for(error))
    found = page or unreadable("The page is yet to be recognised.")
    # Parsers let through NUL and lone surrogates, which databases and providers refuse.
    text = found.text.replace("\0", "").encode(errors="replace").decode()
    return {"page": vars(replace(found, number=placed.number, part=placed.part, text=text)), "scan": page is None}


def _draw(placed: Placed) -> bytes | None:
    try:
        picture = placed.leaf.picture(VISION_PIXELS)
    except Exception:
        return None  # reading the page gives the reason
    if picture is None:
        return None
    picture.thumbnail((VISION_PIXELS, VISION_PIXELS))
    picture.info.clear()
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=3)
    return png.getvalue()


def _die_with(parent: int) -> None:
    # A busy worker would not notice its socket close. Killing the group takes tesseract along.
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    parent, memory_bytes = map(int, sys.argv[1:])
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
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
