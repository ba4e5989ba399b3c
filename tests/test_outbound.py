import itertools
import time
from email.utils import formatdate

import httpx
import pytest

from toolpulse import outbound


@pytest.mark.parametrize(("asked", "seconds"), [("7", 7), ("9999", 60), ("soon", 0), ("-3", 0), ("", 0)])
def test_retry_after_is_bounded(asked, seconds):
    assert outbound.retry_after(httpx.Response(429, headers={"Retry-After": asked}), 60) == seconds


@pytest.mark.parametrize(("ahead", "seconds"), [(3600, 60), (-3600, 0)])
def test_retry_after_may_be_a_date(ahead, seconds):
    asked = formatdate(time.time() + ahead, usegmt=True)
    assert outbound.retry_after(httpx.Response(503, headers={"Retry-After": asked}), 60) == seconds


def broken_off():
    yield b"ok"
    raise httpx.ReadError("reset")


@pytest.mark.parametrize("body", [broken_off, lambda: itertools.repeat(b"ok" * 512)])
def test_the_status_stands_whatever_becomes_of_the_body(body):
    transport = httpx.MockTransport(lambda _: httpx.Response(202, content=body()))
    response = outbound.send(transport, httpx.Request("POST", "http://127.0.0.1/"))
    assert response.status_code == 202 and response.content.startswith(b"ok")
    assert len(response.content) <= outbound.MAX_BODY_BYTES
