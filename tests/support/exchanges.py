"""Builds the records that capture would write, and reads files as replay would."""

import itertools
import json

from toolpulse.config.settings import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files.reader import read_files
from toolpulse.spool.records import Record

JSON = {"content-type": "application/json"}
EVENTS = {"content-type": "text/event-stream"}
START = 1_780_000_000.0

_ids = itertools.count()


def new_decoder(state=None, **settings):
    return Decoder(Settings.model_validate(settings), state)


def _encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def exchange(url="https://api.example/v1/search", response=b"{}", request=b"", **meta):
    """An `http` record. Bodies are bytes, or values to send as JSON."""
    defaults = {
        "id": f"record-{next(_ids)}",
        "time": START,
        "method": "POST" if request else "GET",
        "url": url,
        "status": 200,
        "request_headers": JSON,
        "response_headers": JSON,
    }
    return Record("http", defaults | meta, _encoded(request), _encoded(response))


def stream(url="https://api.example/v1/events", **meta):
    return exchange(url, b"", **({"streaming": True, "response_headers": EVENTS} | meta))


def chunk(head, number, data, **meta):
    defaults = {"id": f"chunk-{next(_ids)}", "time": START + number + 1, "stream": head.meta["id"]}
    return Record("http_chunk", defaults | {"number": number} | meta, b"", data)


def decode_one(record, **settings):
    (call,) = new_decoder(**settings).decode([record])
    return call


def replay(*paths, decoder=None):
    """The calls in the files, and the problems reported."""
    problems = []
    calls = list(read_files(paths, decoder or new_decoder(), problems.append, lambda done, total: None))
    return calls, problems
