import pytest

from toolpulse.capture.ship.target import Target
from toolpulse.errors import ToolPulseError


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("http://localhost:9470/", ("localhost", 9470, "/v1/batches")),
        ("http://[::1]", ("::1", 80, "/v1/batches")),
        (" https://Monitor.example/tool pulse\n", ("monitor.example", 443, "/tool%20pulse/v1/batches")),
    ],
)
def test_addresses(url, place):
    target = Target(url, "token\n")
    assert (target.host, target.port, target.path, target.token) == (*place, "token")


@pytest.mark.parametrize("host", ["monitor.example", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_clear_text_beyond_loopback_must_be_allowed(host):
    for variables in ({}, {"TOOLPULSE_SHIP__ALLOW_HTTP": "false"}):
        with pytest.raises(ToolPulseError, match=r"unencrypted.*ALLOW_HTTP=true"):
            Target.from_variables(f"http://{host}", variables)
    assert Target.from_variables(f"http://{host}", {"TOOLPULSE_SHIP__ALLOW_HTTP": "True"}).host == host


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["monitor:9470"], "whole URL"),
        (["ftp://monitor:21"], "whole URL"),
        (["https://monitor:secret"], "whole URL"),
        (["https://monitor:0"], "whole URL"),
        (["https://a..b"], "whole URL"),
        (["https://a b"], "whole URL"),
        (["https://me:secret@monitor"], "no credentials"),
        (["https://monitor?token=secret"], "no credentials"),
        (["https://monitor", "secret\nmore"], "one token"),
        (["https://monitor", "secret,next"], "one token"),
        (["https://monitor", None, False, "/no/such.pem"], "No such file"),
        (["https://monitor", None, False, __file__], "no certificate"),
    ],
)
def test_mistakes_are_named_without_their_secrets(arguments, cause):
    with pytest.raises(ToolPulseError, match=cause) as raised:
        Target(*arguments)
    assert "secret" not in str(raised.value)
