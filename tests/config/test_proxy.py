import pytest

from toolpulse.config import load_settings
from toolpulse.errors import ToolPulseError


@pytest.mark.parametrize(
    ("proxy", "complaint"),
    [
        ({"host": "0.0.0.0"}, "needs credentials"),
        ({"credentials": "hunter2"}, "USER:PASSWORD"),
        ({"mode": "socks5"}, "reverse:https://api.example.com"),
        ({"mode": "reverse:api.example.com"}, "reverse:https://api.example.com"),
        ({"mode": "reverse:https://api.example.com/v1"}, "put any path in the agent's base URL"),
        ({"allowed_hosts": ["https://api.example.com"]}, "should be a host"),
    ],
)
def test_mistakes_name_their_fix(proxy, complaint):
    with pytest.raises(ToolPulseError, match=complaint) as raised:
        load_settings(proxy=proxy)
    assert "hunter2" not in str(raised.value)
