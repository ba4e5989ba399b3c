"""The base of stand-ins for hosted alert services: a loopback server that takes JSON posts."""

import json
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self


class Post(NamedTuple):
    path: str
    headers: Message
    body: bytes


class Reply(NamedTuple):
    status: int
    body: str = ""
    headers: tuple[tuple[str, str], ...] = ()


class RefusalError(Exception):
    """A broken rule of the service."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


class Receiver(ABC):
    """Use it as a context manager. Replies put in `script` are given first, to act out an outage."""

    path = "/"

    def __init__(self) -> None:
        self.posts: list[Post] = []  # every one, accepted or not
        self.events: list[Any] = []  # the accepted ones, parsed
        self.refusals: list[str] = []
        self.script: deque[Reply] = deque()
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self._answer))
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.path}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def wait_for(self, count: int = 1, timeout: float = 30.0) -> list[Any]:
        """The accepted events, once there are `count` of them."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.events) >= count, timeout):
                raise TimeoutError(f"{len(self.events)} of {count} events came; refused: {self.refusals}")
            return list(self.events)

    @abstractmethod
    def accept(self, event: Any, post: Post) -> Reply:
        """Applies the service's rules, and raises RefusalError where one is broken."""

    def _answer(self, post: Post) -> Reply:
        with self._changed:
            self.posts.append(post)
            if self.script:
                return self.script.popleft()
            try:
                if post.path != self.path:
                    raise RefusalError(f"no such path: {post.path}", 404)
                event = json.loads(post.body)
                reply = self.accept(event, post)
            except (RefusalError, ValueError) as error:
                self.refusals.append(str(error))
                return Reply(error.status if isinstance(error, RefusalError) else 400, str(error))
            self.events.append(event)
            self._changed.notify_all()
            return reply


def _handler(answer: Callable[[Post], Reply]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = answer(Post(self.path, self.headers, body))
            content = reply.body.encode()
            self.send_response(reply.status)
            for name, value in (*reply.headers, ("content-length", str(len(content)))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *args: Any) -> None:
            """Keeps requests out of the terminal."""

    return Handler
