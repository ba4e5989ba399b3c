"""Runs the real web server on a free loopback port."""

import socket
import threading
from contextlib import contextmanager

import httpx

from toolpulse.web.server import serve


@contextmanager
def served(settings):
    """A client of the server. `settings.web.host` decides on tokens, but the socket is always on loopback."""
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as sock:
        url = f"http://127.0.0.1:{sock.getsockname()[1]}"
        thread = threading.Thread(target=serve, args=(settings, sock, stop))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            stop.set()
            thread.join()
