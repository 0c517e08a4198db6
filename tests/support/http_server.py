"""A loopback HTTP server that records requests and answers as it is told.

with HttpServer() as api:
    api.on("POST", "/pets", Reply(201, {"id": 7}))    # or HANG, DROP, or a function of the request
    ...
    assert api.requests[0].json == {"name": "Rex"}
"""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from support.clocks import until as until

HANG = "hang"
"""Never answer."""
DROP = "drop"
"""Close the connection once the request is read, as a server that dies mid-call does."""


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: object = b""
    """Bytes go as they are, and anything else as JSON."""
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    """The path and query exactly as they were sent."""
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return parse_qsl(self.body.decode(), keep_blank_values=True)


class HttpServer:
    def __init__(self):
        self.requests = []
        self.default = Reply(200, {"ok": True})
        self._routes = {}
        self._stopped = threading.Event()

    def on(self, method, path, reply):
        self._routes[method, path] = reply

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.requestline.split()[1], self.headers, body)
        owner.requests.append(request)
        reply = owner._routes.get((request.method, request.path), owner.default)
        reply = reply(request) if callable(reply) else reply
        if reply == HANG:
            owner._stopped.wait()
        if reply in (HANG, DROP):
            self.close_connection = True
            return
        content, headers = reply.body, reply.headers
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if request.method != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def refusing_url():
    """An address that refuses connections. Its port is held, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
