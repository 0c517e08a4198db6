"""A loopback server that speaks every provider's wire, driven by a function shaped like a Python model.

with ModelServer(lambda request: "Hello") as server:
    ...  # base_url: server.url, for any provider
assert server.requests[0].task == "Say hello."
"""

import contextlib
import itertools
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import model_ollama
from support.clocks import PATIENCE
from support.model_streams import OVERLOADED, STREAMS, USUAL
from support.model_wires import WIRES, Commentary


@dataclass(frozen=True)
class Status:
    """Return this to answer with a status of your own. A body is JSON, or bytes to send as they are."""

    code: int
    headers: dict = field(default_factory=dict)
    body: object = field(default_factory=lambda: {"error": {"message": "Scripted failure."}})


@dataclass(frozen=True)
class Ended:
    """Return this to end a reply with one of the provider's own words for why it stopped, or None for no word."""

    reply: object
    word: str | None


class Overloaded(Exception):
    """Raise this in the middle of a streamed reply's pieces to send the provider's error event."""


def _or_overloaded(chunks, wire):
    try:
        yield from chunks
    except Overloaded:
        yield OVERLOADED[wire.path]


class HangUp(Exception):
    """Return one of these to close the connection with no answer, or raise it in the middle of a reply's pieces."""


class CutOff(Exception):
    """Raise this in the middle of a reply's pieces to end the stream there, as if nothing were wrong."""


class Held:
    """A reply whose end waits for the test."""

    def __init__(self, first="Packet 37 lacks ", rest="the bill."):
        self.first, self.rest, self.begun, self.go = first, rest, threading.Event(), threading.Event()

    def __call__(self, _):
        yield self.first
        self.begun.set()
        self.go.wait(PATIENCE)
        if isinstance(self.rest, Exception):
            raise self.rest
        yield self.rest


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: dict


class ModelServer:
    """`reply(request)` returns text, a list of ToolCall, a Status or a HangUp. If it raises, so does leaving the block.

    It may also be a generator of pieces of text, which a streamed request is sent one by one.
    `edit(body)` may change a successful reply's body in place, to add what only one provider sends.
    """

    def __init__(self, reply, edit=None, tls=None):
        self.reply = reply
        self.edit = edit
        self.tls = tls
        self.requests = []
        """Each request as a ModelRequest, decoded from the wire."""
        self.received = []
        """Each request as it was sent."""
        self.streamed = 0
        """How many of them asked for a stream."""
        self.closing = threading.Event()
        """Set when the block ends. A reply that should hang waits for it."""
        self.ollama_version = "0.12.6"
        self._errors = []
        self._ids = itertools.count(1)

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.answer, self._http.owner = self._answer, self
        if self.tls:
            self._http.socket = self.tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self._errors:
            raise self._errors[0]

    def _answer(self, received):
        self.received.append(received)
        if received.path.endswith("/api/chat"):
            return model_ollama.answered(received, self._reply_to, Status)
        return self._reply_to(received)

    def _reply_to(self, received):
        asked = received.path.partition("?")[0]
        path = asked.removesuffix("-stream").replace(":streamG", ":g")
        wire = next((wire for wire in WIRES if path.endswith(wire.path)), None)
        if wire is None:
            return Status(404)
        try:
            request = wire.decode(received.body)
            self.requests.append(request)
            reply = self.reply(request)
            if isinstance(reply, Status | HangUp):
                return reply
            reply, word = (reply.reply, reply.word) if isinstance(reply, Ended) else (reply, USUAL)
            pieces, calls = (
                ([], reply) if isinstance(reply, list | tuple) else ([reply] if isinstance(reply, str) else reply, [])
            )
            calls = [replace(call, id=call.id or f"call_{next(self._ids)}") for call in calls]
            if path != asked or received.body.get("stream"):
                self.streamed += 1
                return _or_overloaded(STREAMS[wire.path](pieces, calls, word), wire)
            pieces = list(pieces)
            body = wire.encode("".join(piece for piece in pieces if isinstance(piece, str)), calls)
            for piece in pieces:
                if isinstance(piece, Commentary):
                    body["output"].insert(0, wire.commentary(piece.text))
            if word is not USUAL:
                wire.end(body, word)
            if self.edit:
                self.edit(body)
            return Status(200, body=body)
        except Exception as error:
            self._errors.append(error)
            return Status(400)  # not a 500, which would be tried again for ever


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.endswith("/api/version"):
            self.send_error(404)
            return
        body = json.dumps({"version": self.server.owner.ollama_version}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        sent = self.rfile.read(length)
        if len(sent) < length:
            return  # the client was killed
        form = self.headers.get_content_maintype() == "multipart"
        answer = self.server.answer(Received(self.path, self.headers, sent if form else json.loads(sent)))
        if isinstance(answer, HangUp):
            return
        if isinstance(answer, Iterator):
            self._stream(answer)
            return
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.code)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **answer.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def _stream(self, chunks):
        with contextlib.suppress(ConnectionError, HangUp):
            kind = b"application/x-ndjson" if self.path.endswith("/api/chat") else b"text/event-stream"
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n" % kind
            )
            with contextlib.suppress(CutOff):
                for chunk in chunks:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
