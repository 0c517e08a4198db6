"""Messages between a reader and its workers: a JSON header and a body of bytes.

Not pickle, because a worker parses strangers' files and its replies deserve no more trust than they do.
"""

import json
import socket
import struct

from casework.documents import limits
from casework.values import JsonObject

_SIZES = struct.Struct("!II")


def send(channel: socket.socket, header: JsonObject, body: bytes = b"") -> None:
    encoded = json.dumps(header).encode()
    channel.sendall(_SIZES.pack(len(encoded), len(body)) + encoded)
    if body:
        channel.sendall(body)


def receive(channel: socket.socket) -> tuple[JsonObject, bytes]:
    header_size, body_size = _SIZES.unpack(_exactly(channel, _SIZES.size))
    if max(header_size, body_size) > limits.FILE_BYTES:
        raise ConnectionError("the message is too large")
    return json.loads(_exactly(channel, header_size)), _exactly(channel, body_size)


def _exactly(channel: socket.socket, size: int) -> bytes:
    chunks = []
    while size:
        chunk = channel.recv(min(size, limits.MB))
        if not chunk:
            raise ConnectionError("the other side has gone")
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)
