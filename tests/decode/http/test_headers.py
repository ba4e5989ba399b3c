"""What an answer's headers and trailers say of the call."""

import base64

import pytest

from tests.support.exchanges import decode_one, exchange
from toolpulse.calls import Deprecation

APRIL = 1775001600.0


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (
            {"deprecation": "@1773136800", "sunset": "Wed, 01 Apr 2026 00:00:00 GMT"},
            Deprecation(1773136800, APRIL),
        ),
        ({"deprecation": "true"}, Deprecation()),
        ({"deprecation": 'version="v1", date="Wed, 01 Apr 2026 00:00:00 GMT"'}, Deprecation(APRIL)),
        ({"sunset": "2026-04-01"}, Deprecation(None, APRIL)),
        ({"deprecation": "@" + "9" * 30}, Deprecation()),
        ({"deprecation": "false"}, None),
        ({"sunset": "at dusk"}, None),
    ],
)
def test_deprecation_and_sunset(headers, expected):
    assert decode_one(exchange(response_headers=headers)).deprecation == expected


def web_body(trailers):
    return [b"\0\0\0\0\x02\x08\x01", b"\x80" + len(trailers).to_bytes(4) + trailers]


FAILED = web_body(b"grpc-status: 5\r\ngrpc-message: no%20such port\r\n")


@pytest.mark.parametrize(
    ("kind", "trailers", "body", "error"),
    [
        ("grpc", {"grpc-status": "0"}, b"\0", None),
        ("grpc", {"grpc-status": "14"}, b"", "gRPC UNAVAILABLE"),
        ("grpc-web+proto", {}, b"".join(web_body(b"grpc-status:0\r\n")), None),
        ("grpc-web+proto", {}, b"".join(FAILED), "gRPC NOT_FOUND: no such port"),
        ("grpc-web-text", {}, b"".join(map(base64.b64encode, FAILED)), "gRPC NOT_FOUND: no such port"),
        ("grpc-web-text", {}, b"not base64", None),
    ],
)
def test_a_grpc_status_is_the_calls_outcome(kind, trailers, body, error):
    headers = {"content-type": f"application/{kind}"} | trailers
    assert decode_one(exchange(response=body, response_headers=headers, method="POST")).error == error
