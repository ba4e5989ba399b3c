"""Shipping from real agents and the real wrapper, with nothing but the standard library."""

import json
import threading

import pytest

from tests.support.shipping import TOKEN, Gateway, receiver, spooled, start_light
from tests.support.waiting import wait_for
from toolpulse.capture.ship import batch
from toolpulse.spool.folder import read_note

AGENT = """
import os, sys, toolpulse
@toolpulse.tool
def search(query):
    return {"found": query}
"""
CALLS = AGENT + "for line in sys.stdin: print(search(line.strip()), flush=True)"
# The parent leaves at once, as a daemon's does.
FORKS = AGENT + "search('parent')\nif not os.fork(): sys.stdin.read(); search('child')"


@pytest.fixture
def gateway(tmp_path):
    with receiver(tmp_path / "monitor") as client, Gateway(client) as started:
        yield started


def received(tmp_path):
    return spooled(tmp_path / "monitor")[0]


def queries(tmp_path):
    return sorted(json.loads(each.request)["query"] for each in received(tmp_path))


def test_agents_that_share_a_folder_take_turns_and_ship_at_exit(tmp_path, gateway):
    agents = [start_light(tmp_path, gateway.url, "-c", CALLS) for _ in range(3)]
    for name, agent in zip("abc", agents, strict=True):
        print(name, file=agent.stdin, flush=True)
    wait_for(lambda: len(received(tmp_path)) == 3)
    for name, agent in zip("def", agents, strict=True):
        assert agent.communicate(name)[1] == ""
    assert queries(tmp_path) == list("abcdef")
    assert sum(len(batch.unpack(call.body)) for call in gateway.calls) == 6


def test_a_forked_child_ships_for_itself(tmp_path, gateway):
    agent = start_light(tmp_path, gateway.url, "-W", "ignore", "-c", FORKS)
    assert agent.wait(30) == 0
    assert agent.communicate() == ("", "")
    assert queries(tmp_path) == ["child", "parent"]


def test_a_silent_monitor_holds_up_no_call_and_no_exit_and_the_next_run_ships(tmp_path, gateway):
    released = threading.Event()
    gateway.handle = lambda *_: released.wait(60)
    flushing = CALLS + "; toolpulse.flush()"
    agent = start_light(tmp_path, gateway.url, "-c", flushing, TOOLPULSE_SPOOL__MAX_MEGABYTES="5")
    # Waiting at every flush, or for the connection's own timeout, would take longer than this.
    assert agent.communicate("a\n" * 20, timeout=18)[0].count("found") == 20
    assert read_note(tmp_path / "spool").max_bytes == 5 * 2**20
    gateway.handle = gateway.pass_on
    released.set()
    start_light(tmp_path, gateway.url, "-c", CALLS).communicate("b")
    assert queries(tmp_path) == ["a"] * 20 + ["b"]


def test_an_outage_is_reported_once_and_so_is_its_end(tmp_path, gateway):
    gateway.handle = lambda call, _: gateway.pass_on(call) if gateway.calls[2:] else call.reply(b"", 502)
    agent = start_light(tmp_path, gateway.url, "-c", CALLS)
    print("a", file=agent.stdin, flush=True)
    wait_for(lambda: received(tmp_path))
    assert agent.communicate()[1].splitlines() == [
        f"ToolPulse cannot ship to {gateway.url}: it answered 502. Calls wait in the spool.",
        f"ToolPulse is shipping to {gateway.url} again.",
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("SHIP__URL", "whole URL"), ("SPOOL__MAX_AGE_HOURS", "a number above 0")]
)
def test_a_mistake_in_a_variable_is_named_and_harms_nothing(tmp_path, gateway, name, cause):
    agent = start_light(tmp_path, gateway.url, "-c", CALLS, **{f"TOOLPULSE_{name}": "oops"})
    output, errors = agent.communicate("a")
    assert (agent.returncode, output, len(spooled(tmp_path)[0])) == (0, "{'found': 'a'}\n", 1)
    assert (cause in errors, TOKEN in errors) == (True, False)


def test_the_stdio_wrapper_ships_with_a_flag(tmp_path, gateway):
    wrapper = start_light(tmp_path, "", "-m", "toolpulse", "mcp", "--ship-to", gateway.url, "--", "cat")
    assert wrapper.communicate('{"id": 1}\n') == ('{"id": 1}\n', "")
    assert [(each.request, each.response, "closed" in each.meta) for each in received(tmp_path)] == [
        (b'{"id": 1}', b"", False),
        (b"", b'{"id": 1}', False),
        (b"", b"", True),
    ]
