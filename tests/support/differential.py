"""Makes the same calls directly and through the proxy."""

import json
import socket
import ssl
import subprocess
import sys

from tests.support.service import clean_environment, toolpulse

_ROOTS = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"]


class Route:
    """One way from an agent to its tools."""

    def __init__(self, environment, proxy_port=None):
        self.environment, self._proxy_port = environment, proxy_port

    @classmethod
    def direct(cls, root):
        return cls(clean_environment(**dict.fromkeys(_ROOTS, str(root.file))))

    @classmethod
    def through(cls, proxy):
        """With the variables that `toolpulse exec` gives an agent."""
        script = "import json, os; print(json.dumps(dict(os.environ)))"
        printed = toolpulse("exec", "--data-dir", proxy.data_dir, "--", sys.executable, "-c", script).stdout
        return cls(json.loads(printed), proxy.proxy_port)

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), env=self.environment, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def connect(self, port):
        """A socket that leads to this port."""
        sock = socket.create_connection(("127.0.0.1", self._proxy_port or port), timeout=30)
        if self._proxy_port:
            sock.sendall(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n".encode())
            assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
        return sock

    def secured(self, sock):
        context = ssl.create_default_context(cafile=self.environment["SSL_CERT_FILE"])
        return context.wrap_socket(sock, server_hostname="127.0.0.1")


def same(routes, observe):
    """What `observe(route)` returns, which must not depend on the route."""
    direct, proxied = map(observe, routes)
    assert proxied == direct
    return direct


def read_until(sock, end):
    data = b""
    while not data.endswith(end):
        byte = sock.recv(1)
        assert byte, data
        data += byte
    return data


def read_all(sock):
    with sock.makefile("rb") as stream:
        return stream.read()
