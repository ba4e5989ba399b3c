import pytest

from tests.support.exchanges import START, new_decoder
from tests.support.mcp_messages import Pipe, post, reply, request

HELLO = request("server/discover")


def handshakes(statuses, gap=100):
    decoder, found = new_decoder(), []
    for number, status in enumerate(statuses):
        found += decoder.decode([post(HELLO, reply({}), status=status, time=START + number * gap)])
        decoder = new_decoder(decoder.dump())
    return [(each.tool, each.kind, each.holds) for each in found]


def test_a_server_that_stays_down_pages_once_and_clears():
    expected = [("tides.example", "server_down", holds) for holds in (True, False)]
    assert handshakes([200, *[503] * 9, 200, 200]) == expected


@pytest.mark.parametrize(
    ("statuses", "gap"),
    [
        pytest.param([200, *[503] * 20], 5, id="a deploy"),
        pytest.param([200, *[503] * 9], 3600, id="far apart"),
        pytest.param([200, 503, 503] * 5, 100, id="some succeed"),
        pytest.param([200, *[401] * 9], 100, id="signing in"),
        pytest.param([503] * 9, 100, id="never worked"),
    ],
)
def test_lesser_trouble_does_not_page(statuses, gap):
    assert handshakes(statuses, gap) == []


@pytest.mark.parametrize(("closed", "kinds"), [("server", ["server_down"]), ("client", [])])
def test_a_stdio_server_that_no_longer_starts(closed, kinds):
    first = Pipe()
    first.server(reply({}))
    pipes = [Pipe(first.decoder, f"later-{number}") for number in range(6)]
    found = [
        each for n, pipe in enumerate(pipes) for each in pipe.record(closed=closed, time=START + 100 * n)
    ]
    assert [each.kind for each in found] == kinds
