"""A stand-in for three model APIs, whose model always asks for the first tool that it is offered.

Like the real ones, it refuses a result for a call that it never made.
"""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _chat(request, call_id, arguments):
    name = request["tools"][0]["function"]["name"]
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    head = {"id": "chatcmpl-1", "created": 0, "model": "m"}
    choice = {"index": 0, "finish_reason": "tool_calls"}
    message = {"role": "assistant", "tool_calls": [call]}
    deltas = [
        message
        | {"tool_calls": [call | {"index": 0, "function": {"name": name, "arguments": arguments[:5]}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": arguments[5:]}}]},
    ]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), choice | {"delta": {}}]
    events = [head | {"object": "chat.completion.chunk", "choices": [each]} for each in choices]
    return head | {"object": "chat.completion", "choices": [choice | {"message": message}]}, [
        *events,
        "[DONE]",
    ]


def _responses(request, call_id, arguments):
    name = request["tools"][0]["name"]
    item = {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": arguments}
    response = {
        "id": f"resp_{call_id}",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "output": [item],
    }
    place = {"output_index": 0, "item_id": "fc_1"}
    return response, [
        {"type": "response.created", "response": response | {"output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"arguments": ""}},
        {"type": "response.function_call_arguments.delta", "delta": arguments} | place,
        {"type": "response.function_call_arguments.done", "arguments": arguments} | place,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]


def _messages(request, call_id, arguments):
    use = {
        "type": "tool_use",
        "id": call_id,
        "name": request["tools"][0]["name"],
        "input": json.loads(arguments),
    }
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (arguments[:5], arguments[5:])]
    return message | {"content": [use], "stop_reason": "tool_use"}, [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": use | {"input": {}}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]


_APIS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}


def _answered_ids(value):
    if isinstance(value, dict):
        yield from (value[key] for key in ("tool_call_id", "tool_use_id", "call_id") if key in value)
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _answered_ids(each)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        issued = self.server.issued
        if not issued.issuperset(_answered_ids(request)):
            self.send_error(400, "a result answers no call")
            return
        call_id = f"call_{uuid.uuid4().hex}"
        issued.add(call_id)
        whole, events = _APIS[self.path](request, call_id, json.dumps({"query": f"port {len(issued)}"}))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            self.wfile.write(json.dumps(whole).encode())
            return
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(
                f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            )

    def log_message(self, *arguments):
        pass


@contextmanager
def model_server():
    """Yields its host and port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.issued = set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
