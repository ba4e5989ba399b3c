"""Any agent or tool behind HTTP: a request template, and a path to the answer."""

import json
from functools import partial
from urllib.parse import quote, urlencode

from toolpulse.calls import UNKNOWN
from toolpulse.decode.content.bodies import FORM, media_type
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.targets.client import END_OF_STREAM, HttpClient, NoAnswerError
from toolpulse.probes.targets.reply import Reply, with_headers
from toolpulse.probes.values import as_text, fill, fill_text, value_at


async def ask(probe: Probe, client: HttpClient, traceparent: str) -> Reply:
    spec, target = probe.definition, probe.definition.http
    assert target
    values = spec.arguments | {"question": spec.ask} if spec.ask else spec.arguments
    headers = with_headers({"traceparent": traceparent}, target.headers)
    body = fill(target.body, values)
    if isinstance(target.body, str) and "json" in media_type(headers):
        body = fill_text(target.body, values, lambda text: json.dumps(text)[1:-1])
    elif isinstance(body, dict) and media_type(headers) == FORM:
        body = urlencode({name: as_text(value) for name, value in body.items()})
    url = fill_text(target.url, values, partial(quote, safe=""))
    received = await client.send(target.method or ("GET" if body is None else "POST"), url, headers, body)
    if received.streamed:
        pieces = (value_at(event, target.answer) for event in received.body if event != END_OF_STREAM)
        found = [piece for piece in pieces if piece is not UNKNOWN and piece is not None]
        is_text = all(isinstance(piece, str) for piece in found)
        answer = UNKNOWN if not found else "".join(found) if is_text else found
    else:
        answer = value_at(received.body, target.answer)
    if answer is UNKNOWN:
        has = (
            f", which has {', '.join(received.body) or 'no keys'}" if isinstance(received.body, dict) else ""
        )
        raise NoAnswerError("failed", f"there is nothing at `{target.answer}` in the response{has}")
    return Reply(answer)
