"""nginx as a tool and wrk as its callers, both on loopback."""

import json
import os
import random
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import trustme

from benchmarks.simulation import GOODS, START, stamp
from tests.support.waiting import wait_for

ANSWER_BYTES = 2300
PAGES = 200
ITEMS = 10

NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    default_type application/json;
    keepalive_requests 10000000;
    server {{
        listen 127.0.0.1:{plain};
        listen 127.0.0.1:{secure} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        root pages;
        try_files /$arg_page =404;
    }}
}}
"""


class Tool(NamedTuple):
    url: str
    secure_url: str
    root_certificate: Path


class Load(NamedTuple):
    requests: int
    seconds: float
    median_ms: float
    p99_ms: float


def program(name: str, package: str) -> str:
    if path := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return path
    raise RuntimeError(f"This needs {name}. On Debian and Ubuntu: sudo apt-get install {package}")


@contextmanager
def started(command: list[str | Path], **options: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def nginx(folder: Path) -> Iterator[Tool]:
    (folder / "pages").mkdir(parents=True)
    for number in range(PAGES):
        (folder / "pages" / str(number)).write_text(page(random.Random(number)))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "root.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    plain, secure = free_ports(2)
    (folder / "nginx.conf").write_text(NGINX_CONF.format(plain=plain, secure=secure))
    with started([program("nginx", "nginx-light"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]):
        wait_for(lambda: accepts(secure))
        yield Tool(f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}", folder / "root.pem")


def wrk(url: str, *, through: str | None = None, connections: int, seconds: int, pause_ms: float = 0) -> Load:
    """Calls `url`, if need be through a forward proxy. Each connection pauses at random between calls."""
    command = [program("wrk", "wrk"), "--threads=1", f"--connections={connections}", f"--duration={seconds}"]
    command += ["--timeout=30", f"--header=Host: {url.partition('://')[2]}"]
    command += [f"--script={Path(__file__).with_suffix('.lua')}", through or url]
    command += ["--", url if through else "", str(PAGES), str(pause_ms)]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 60).stdout
    result = json.loads(output.splitlines()[-1])
    if result.pop("failures"):
        raise RuntimeError(f"Some requests failed:\n{output}")
    return Load(**result)


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [sock.getsockname()[1] for sock in sockets]
    for sock in sockets:
        sock.close()
    return ports


def accepts(port: int) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def page(dice: random.Random) -> str:
    results = [
        {
            "rank": rank,
            "score": round(dice.random(), 3),
            "title": " ".join(dice.choices(GOODS, k=5)),
            "url": f"https://shop.example/goods/{dice.randrange(10**6)}",
            "listed": stamp(START - dice.randrange(10**7)),
            "seller": {"id": dice.randrange(10**5), "trusted": dice.random() < 0.85},
        }
        for rank in range(1, ITEMS + 1)
    ]
    answer = {"results": results, "total": dice.randint(ITEMS, 5000), "summary": ""}
    room = ANSWER_BYTES - len(json.dumps(answer))
    return json.dumps(answer | {"summary": " ".join(dice.choices(GOODS, k=room))[:room]})
