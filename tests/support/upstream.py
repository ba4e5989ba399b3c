"""Tools on loopback for the proxy to reach.

with Upstream() as tool:
    tool.routes["/search"] = lambda call: call.reply({"results": []})
    httpx.get(f"{tool.url}/search")
    tool.calls[0].headers
"""

import contextlib
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import trustme


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict  # names in lower case
    body: bytes


class Call(BaseHTTPRequestHandler):
    """What a route is given: the request, and ways to answer it. `wfile` takes raw bytes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, body=b"", status=200, headers=None):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **(headers or {})}
        self._head(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def start_stream(self, content_type="text/event-stream"):
        self._head(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})

    def chunk(self, data):
        """Empty data ends the stream."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def hang_up(self):
        self.close_connection = True

    def _head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline() or b"0", 16) + 2)[:-2])
        return b"".join(chunks)

    def _serve(self):
        self.body = self._read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.calls.append(Seen(self.command, self.path, headers, self.body))
        self.server.routes.get(self.path.partition("?")[0], self.server.default)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = _serve  # noqa: N815

    def log_message(self, *_):
        pass


class Upstream(ThreadingHTTPServer):
    """Answers `{"ok": true}` on any path that has no route."""

    request_queue_size = 128

    def __init__(self, routes=None, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Call)
        self.routes = dict(routes or {})
        self.default = lambda call: call.reply({"ok": True})
        self.calls = []
        self.port = self.server_address[1]
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests hang up on purpose."""


class PrivateCa:
    """A root that nobody trusts until they are given `file`."""

    def __init__(self, folder, name="root"):
        self.ca = trustme.CA()
        self.file = folder / f"{name}.pem"
        self.ca.cert_pem.write_to_path(self.file)

    def server_context(self, *hosts):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert(*(hosts or ("localhost", "127.0.0.1"))).configure_cert(context)
        return context


@contextlib.contextmanager
def closed_port():
    """A port that is ours, and refuses connections."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]
