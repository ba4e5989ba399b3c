"""MCP messages, and the records that carry them."""

import json

from tests.support.exchanges import JSON, START, exchange, new_decoder
from toolpulse.spool.records import Record

URL = "https://tides.example/mcp"


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def call(request_id=1, name="search", **arguments):
    return request("tools/call", request_id, name=name, arguments=arguments)


def reply(result, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def answer(value, request_id=1):
    return reply({"content": [text(value)]}, request_id)


def post(message, response=b"", url=URL, mcp_session=None, **meta):
    headers = JSON | ({"mcp-session-id": mcp_session} if mcp_session else {})
    return exchange(url, response, message, **({"request_headers": headers, "duration_ms": 20} | meta))


def event(message, event_id=None):
    data = json.dumps(message) if message else ""
    return (f"id: {event_id}\n" if event_id else "").encode() + f"event: message\ndata: {data}\n\n".encode()


class Pipe:
    """One wrapped server's lines, a second apart, straight into a decoder."""

    def __init__(self, decoder=None, connection="c1"):
        self.decoder = decoder or new_decoder()
        self.connection = connection
        self.number = 0

    def client(self, message, **meta):
        return self.record(_line(message), b"", **meta)

    def server(self, message, **meta):
        return self.record(b"", _line(message), **meta)

    def record(self, request=b"", response=b"", **meta):
        place = {"connection": self.connection, "number": self.number, "server": "tides"}
        meta = {"id": f"{self.connection}-{self.number}", "time": START + self.number} | place | meta
        self.number += 1
        return self.decoder.decode([Record("mcp_stdio", meta, request, response)])

    def restart(self):
        self.decoder = new_decoder(self.decoder.dump())


def _line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()
