"""Real servers on loopback, as tools for the proxy to reach."""

import contextlib
import socket
import subprocess
from typing import NamedTuple

from tests.support.programs import require
from tests.support.upstream import closed_port
from tests.support.waiting import wait_for

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 8192;
events {{ worker_connections 4096; }}
http {{
    log_format calls '$request_method $request_uri $status';
    access_log calls.log calls;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    ssl_certificate server.pem;
    ssl_certificate_key server.pem;
    server {{
        listen 127.0.0.1:{} backlog=2048;
        listen 127.0.0.1:{} http2;
        listen 127.0.0.1:{} ssl;
        listen 127.0.0.1:{} ssl http2;
        root .;
        {directives}
    }}
}}
"""


class Nginx(NamedTuple):
    """Its addresses, by protocol."""

    http: str
    h2c: str
    https: str
    h2: str


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(closed_port()) for _ in range(count)]


def accepts(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def server_pem(folder, root):
    path = folder / "server.pem"
    root.ca.issue_cert("localhost", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return path


@contextlib.contextmanager
def serving(command, port):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: accepts(port) or process.poll() is not None, 60)
            assert process.poll() is None
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def nginx(folder, root, directives):
    """Serves `folder`, and logs each call to `calls.log` there."""
    server_pem(folder, root)
    ports = free_ports(4)
    (folder / "nginx.conf").write_text(_NGINX.format(*ports, directives=directives))
    with serving([require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], ports[-1]):
        schemes = ["http", "http", "https", "https"]
        yield Nginx(*(f"{scheme}://127.0.0.1:{port}" for scheme, port in zip(schemes, ports, strict=True)))
