"""What the mocks of GitHub and the Hub share: loopback hosts, routes, paging and faults."""

import contextlib
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit


@dataclass
class Request:
    host: str  # the name of one of the mock's hosts
    method: str
    raw_path: str
    query: dict
    headers: dict  # by lower-case name
    body: bytes

    @property
    def path(self):
        return unquote(self.raw_path)

    @property
    def token(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ")

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply(Exception):
    """May be raised. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # hang up after this many bytes of the body


# Hangs up without a word.
CUT = Reply(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def serve(self):
        size = int(self.headers.get("content-length", 0))
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(size)
        request = Request(self.server.host, self.command, url.path, query, headers, body)
        reply = self.server.mock.answer(request) if len(body) == size else CUT
        if reply is not CUT:
            is_json = not isinstance(reply.body, bytes)
            body = json.dumps(reply.body).encode() if is_json else reply.body
            self.send_response(reply.status)
            kind = "application/json" if is_json else "application/octet-stream"
            own = {"Content-Type": kind, "Content-Length": len(body)}
            for name, value in (own | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[: reply.cut_at])
        if reply is CUT or reply.cut_at is not None:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve


def route(methods, pattern, host="api"):
    """The pattern's groups are passed on decoded."""

    def mark(function):
        function.route = (host, methods.split(), re.compile(pattern))
        return function

    return mark


class MockServer:
    """A context manager. Each of HOSTS has a loopback address of its own.

    `fault(request, act)` stands between every request and its answer. `act()` does what the
    request asks and returns the reply; the fault returns that, another, or CUT.
    """

    HOSTS = ("api",)

    def __init__(self):
        self.requests = []
        self.fault = None
        self.page_size = 3
        self.tls = None  # an SSLContext
        self.urls = {}
        self.lock = threading.RLock()
        self.servers = []
        members = [getattr(type(self), name) for name in dir(type(self))]
        self.routes = [member for member in members if hasattr(member, "route")]

    def __enter__(self):
        for number, host in enumerate(self.HOSTS, 1):
            server = ThreadingHTTPServer((f"127.0.0.{number}", 0), Handler)
            server.host, server.mock = host, self
            if self.tls:
                server.socket = self.tls.wrap_socket(server.socket, server_side=True)
            scheme = "https" if self.tls else "http"
            self.urls[host] = "{}://{}:{}".format(scheme, *server.server_address)
            self.servers.append(server)
            threading.Thread(target=server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self.servers:
            # Wakes the server's loop, which otherwise looks up twice a second.
            server.socket.shutdown(socket.SHUT_RDWR)
            server.shutdown()
            server.server_close()

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            if self.fault:
                return self.fault(request, lambda: self.act(request))
            return self.act(request)

    def act(self, request):
        for function in self.routes:
            host, methods, pattern = function.route
            match = pattern.fullmatch(request.raw_path)
            if match and host == request.host and request.method in methods:
                try:
                    return function(self, request, *(unquote(g or "") for g in match.groups()))
                except Reply as reply:
                    return reply
        return Reply(404, {"message": "Not Found", "error": "Not Found"})

    def page(self, request, items):
        number = int(request.query.get("page", 1))
        size = min(self.page_size, int(request.query.get("per_page", self.page_size)))
        last = max(1, -(-len(items) // size))

        def link(page, rel):
            query = urlencode(request.query | {"page": page})
            return f'<{self.urls[request.host]}{request.raw_path}?{query}>; rel="{rel}"'

        links = [link(number - 1, "prev")] if number > 1 else []
        links += [link(number + 1, "next"), link(last, "last")] if number < last else []
        headers = {"Link": ", ".join(links)} if links else {}
        return Reply(200, items[(number - 1) * size : number * size], headers)

    def writes(self):
        return [request for request in self.requests if request.method not in ("GET", "HEAD")]


def ranged(request, data, headers):
    """A file, or the part of it that Range asks for."""
    headers = headers | {"Accept-Ranges": "bytes"}
    match = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
    if not match:
        return Reply(200, data, headers)
    start, end = int(match[1]), min(int(match[2] or len(data)), len(data) - 1)
    if start >= len(data):
        return Reply(416, b"", {"Content-Range": f"bytes */{len(data)}"})
    headers["Content-Range"] = f"bytes {start}-{end}/{len(data)}"
    return Reply(206, data[start : end + 1], headers)
