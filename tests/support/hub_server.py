"""The loopback Hub's HTTP: routing, the log, latency and faults."""

import json
import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote


@dataclass
class Request:
    """`status` is 0 if there was no reply. `file_bytes` counts only the content of files."""

    method: str
    path: str
    kind: str
    query: dict = field(repr=False)
    headers: Any = field(repr=False)
    body: bytes = field(repr=False)
    status: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    file_bytes: int = 0

    def json(self):
        return json.loads(self.body)


class Reply(NamedTuple):
    """A body is bytes or, with `file`, the `range` of that file's offsets."""

    status: int
    headers: dict
    body: bytes | range = b""
    file: Path | None = None


def json_reply(value, status=200, headers=None):
    headers = {"Content-Type": "application/json", **(headers or {})}
    return Reply(status, headers, json.dumps(value).encode())


class Refusal(Exception):
    def __init__(self, status, message, code=None, headers=None, **fields):
        super().__init__(message)
        one_line = " ".join(message.split()).encode("ascii", "replace").decode()
        headers = {"X-Error-Message": one_line, **(headers or {})}
        if code:
            headers["X-Error-Code"] = code
        self.reply = json_reply({"error": message, **fields}, status, headers)


class Route(NamedTuple):
    """`answer` takes the hub, the request and the pattern's groups. It returns a Reply, or JSON."""

    methods: str
    pattern: str
    answer: Any
    kind: str = "api"


@contextmanager
def serving(hub, routes, is_cdn=False):
    """Answer on a free port, in threads of this process, and yield the address."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.hub, server.routes, server.is_cdn, server.clients = hub, routes, is_cdn, set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            for client in list(server.clients):
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        """Skip the inherited look-up of this host's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.clients.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.clients.discard(self.connection)

    def serve(self):
        hub = self.server.hub
        path, _, query = self.path.partition("?")
        route, groups = self.find_route(path)
        body = self.read_body()
        query = parse_qs(query)
        request = Request(self.command, unquote(path), route.kind, query, self.headers, body)
        request.bytes_in = len(body)
        if self.server.is_cdn and "Authorization" in self.headers:
            hub.cdn_saw_token = True
        fault = hub.fault(request) if hub.fault else None
        hub.log.append(request)
        time.sleep(hub.latency)
        if isinstance(fault, int):
            reply = _injected(fault, request.kind, hub.rate_limit_reset)
        elif fault != "drop":
            reply = _answer(route, hub, request, groups)
        request.body = b""
        if fault not in ("drop", "lose_reply"):
            self.send(reply, request, is_cut=fault == "cut")
        if isinstance(fault, str):
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def find_route(self, path):
        for route in self.server.routes:
            if self.command in route.methods and (found := re.fullmatch(route.pattern, path)):
                return route, [unquote(group or "") for group in found.groups()]
        return Route("", "", _no_such_page), []

    def read_body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            chunks = []
            while size := int(self.rfile.readline() or b"0", 16):
                chunks.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
            return b"".join(chunks)
        size = int(self.headers["Content-Length"] or 0)
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return body

    def send(self, reply, request, is_cut):
        count = 0 if self.command == "HEAD" else len(reply.body) // (2 if is_cut else 1)
        # Before sending, so that a client that has its reply finds the log complete.
        request.status, request.bytes_out = reply.status, count
        if reply.file:
            request.file_bytes = count
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if reply.file and count:
            with open(reply.file, "rb") as file:
                file.seek(reply.body.start)
                try:
                    self.connection.sendfile(file, reply.body.start, count)
                finally:
                    request.bytes_out = request.file_bytes = file.tell() - reply.body.start
        elif count:
            self.wfile.write(reply.body[:count])


def _answer(route, hub, request, groups):
    try:
        reply = route.answer(hub, request, *groups)
    except Refusal as refusal:
        return refusal.reply
    return reply if isinstance(reply, Reply) else json_reply(reply)


def _no_such_page(hub, request):
    raise Refusal(404, "Sorry, we can't find the page you are looking for.")


def _injected(status, kind, reset):
    if status != 429:
        return Refusal(status, "Something went wrong.").reply
    quota = "resolvers" if kind == "resolve" else "api"
    headers = {
        "RateLimit": f'"{quota}";r=0;t={reset}',
        "RateLimit-Policy": f'"fixed window";"{quota}";q=1000;w=300',
    }
    return Refusal(429, "You have been rate limited.", headers=headers).reply
