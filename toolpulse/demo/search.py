"""The vendor: a small search API with made-up results, which can start sending `rank` as a string."""

import json
import random
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Final, Self
from urllib.parse import parse_qs, urlsplit

TOOL: Final = "demo_search"
PATH: Final = "/v1/search"
PAGE_SIZE: Final = 8
NO_MATCH_SHARE: Final = 0.02

_SITES: Final = ("journal.example", "wiki.example", "news.example", "forum.example", "archive.example")
_KINDS: Final = ("article", "article", "article", "paper", "thread")
_ANGLES: Final = ("an overview", "ten years of data", "a field guide", "open questions", "what went wrong")


def search(query: str, *, broken: bool = False) -> dict[str, Any]:
    """The same query always gets the same results."""
    dice = random.Random(query)
    count = 0 if dice.random() < NO_MATCH_SHARE else PAGE_SIZE
    scores = sorted((round(dice.uniform(0.3, 1), 3) for _ in range(count)), reverse=True)
    results = [
        {
            "rank": str(rank) if broken else rank,
            "score": score,
            "title": f"{query[:1].upper()}{query[1:]}: {dice.choice(_ANGLES)}",
            "url": f"https://{dice.choice(_SITES)}/{dice.randrange(10_000, 100_000)}",
            "kind": dice.choice(_KINDS),
        }
        for rank, score in enumerate(scores, start=1)
    ]
    return {"query": query, "results": results}


def latency_ms(dice: random.Random) -> float:
    return 60 * dice.lognormvariate(0, 0.35)


class SearchApi:
    """Serves on loopback while it is entered. Set `broken` to ship the vendor's change."""

    def __init__(self) -> None:
        self.broken = False
        self._server = _Server(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}{PATH}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A caller that is stopped in mid-request must not put a traceback in the terminal."""


def _handler(api: SearchApi) -> type[BaseHTTPRequestHandler]:
    dice = random.Random()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address = urlsplit(self.path)
            queries = parse_qs(address.query).get("q")
            if address.path != PATH or not queries:
                self.send_error(HTTPStatus.NOT_FOUND, f"Ask for {PATH}?q=WORDS")
                return
            time.sleep(latency_ms(dice) / 1000)
            body = json.dumps(search(queries[0], broken=api.broken)).encode()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Keeps requests out of the terminal."""

    return Handler
