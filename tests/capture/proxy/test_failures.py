import errno

import pytest

from toolpulse.capture.proxy.failures import name_failure


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("[Errno -2] Name or service not known", "dns"),
        (f"[Errno {errno.ETIMEDOUT}] Connect call failed", "timeout"),
        (
            f"Multiple exceptions: [Errno 999] failed, [Errno {errno.ECONNREFUSED}] failed",
            "connection_refused",
        ),
        ("unexpected server response: b'ssl closed'", "protocol"),
        ("Upstream proxy p:1 refused HTTP CONNECT request: 403 Forbidden", "upstream_proxy"),
        ("something new", "connection_failed"),
    ],
)
def test_messages_become_names(message, name):
    assert name_failure(message) == name
