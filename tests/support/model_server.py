"""A loopback server that speaks every provider's wire, driven by a function shaped like a Python model.

with ModelServer(lambda request: "Hello") as server:
    ...  # base_url: server.url, for any provider
assert server.requests[0].task == "Say hello."
"""

import contextlib
import itertools
import json
import threading
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_wires import WIRES


@dataclass(frozen=True)
class Status:
    """Return this to answer with a status of your own. A body is JSON, or bytes to send as they are."""

    code: int
    headers: dict = field(default_factory=dict)
    body: object = field(default_factory=lambda: {"error": {"message": "Scripted failure."}})


class HangUp:
    """Return one of these to close the connection with no answer."""


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: dict


class ModelServer:
    """`reply(request)` returns text, a list of ToolCall, a Status or a HangUp. If it raises, so does leaving the block.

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
        self.closing = threading.Event()
        """Set when the block ends. A reply that should hang waits for it."""
        self._errors = []
        self._ids = itertools.count(1)

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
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
        wire = next((wire for wire in WIRES if received.path.partition("?")[0].endswith(wire.path)), None)
        if wire is None:
            return Status(404)
        try:
            request = wire.decode(received.body)
            self.requests.append(request)
            reply = self.reply(request)
            if isinstance(reply, Status | HangUp):
                return reply
            text, calls = (reply, []) if isinstance(reply, str) else ("", reply)
            body = wire.encode(text, [replace(call, id=call.id or f"call_{next(self._ids)}") for call in calls])
            if self.edit:
                self.edit(body)
            return Status(200, body=body)
        except Exception as error:
            self._errors.append(error)
            return Status(400)  # not a 500, which would be tried again for ever


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        sent = self.rfile.read(length)
        if len(sent) < length:
            return  # the client was killed
        answer = self.server.answer(Received(self.path, self.headers, json.loads(sent)))
        if isinstance(answer, HangUp):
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

    def log_message(self, *_):
        pass
