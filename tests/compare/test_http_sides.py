"""The commands, on plain HTTP services."""

import itertools
import json
import uuid

import pytest

from tests.support.upstream import Upstream, closed_port

SEARCH = [{"tool": "search", "url": "https://api.example/search?q=tides"}]
KEY = "correct-horse-battery"


@pytest.fixture
def sides():
    with Upstream() as old, Upstream() as new:
        yield old, new


def test_each_call_goes_to_both_sides_as_it_was_written(shop, sides):
    old, new = sides
    calls = [
        {"url": "https://api.example/v1/find?q=a+b&api_key=k1", "request": {"q": "a b", "all": True}},
        {
            "url": "/notes?dry=1",
            "method": "post",
            "request": {"dry": "1", "text": "hi"},
            "headers": {"X-Team": "a"},
        },
        {
            "url": "/form",
            "method": "PUT",
            "request": {"a": 1},
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
    ]
    assert shop.compare(f"{old.url}/v1", f"{new.url}/v2/", calls, "--header", "X-Team: b") == (0, [])
    assert [
        (each.method, each.path, each.body.replace(b" ", b""), each.headers["x-team"]) for each in new.calls
    ] == [
        ("GET", "/v2/find?q=a+b&api_key=k1&all=true", b"", "b"),
        ("POST", "/v2/notes?dry=1", b'{"text":"hi"}', "b"),
        ("PUT", "/v2/form", b"a=1", "b"),
    ]
    assert len(old.calls) == 6


def test_ids_own_addresses_and_fields_that_come_and_go_are_no_difference(shop, sides):
    turns = itertools.cycle([{"extra": 1}, {}])

    def search(call):
        call.reply({"id": str(uuid.uuid4()), "next": f"http://{call.headers['Host']}/2"} | next(turns))

    for side in sides:
        side.routes["/search"] = search
    assert shop.compare(*(side.url for side in sides), SEARCH, "--strict") == (0, [])
    assert shop.report["findings"] == []


def test_a_passing_failure_is_no_break(shop, sides):
    statuses = iter([503, 200])
    sides[1].default = lambda call: call.reply({"ok": True}, next(statuses))
    assert shop.compare(*(side.url for side in sides), SEARCH) == (0, [])


def test_a_redirect_is_a_break_and_is_followed_only_by_a_read_within_the_server(shop, sides):
    old, new = sides
    new.routes["/search"] = lambda call: call.reply(status=302, headers={"Location": "/-/search?q=tides"})
    new.routes["/-/search"] = lambda call: call.reply({"ok": "yes"})
    new.routes["/away"] = lambda call: call.reply(status=302, headers={"Location": f"{old.url}/elsewhere"})
    new.routes["/write"] = lambda call: call.reply(status=307, headers={"Location": "/other"})
    _, breaks = shop.compare(
        old.url, new.url, [*SEARCH, {"url": "/away"}, {"url": "/write", "method": "POST"}]
    )
    assert [summary for tool, summary in breaks if tool == "search"] == [
        "the address now redirects to `/-/search`",
        "`ok` changed from boolean to string",
    ]
    assert len(breaks) == 4 and not {"/elsewhere", "/other"} & {each.path for each in old.calls + new.calls}


def test_stored_examples_send_no_write_and_no_handshake(shop, sides):
    old, new = sides
    new.default = lambda call: call.reply({})
    stored = [
        {"time": 1780000000 + n, "url": url, "method": method, "response": {"ok": True}}
        for n, (method, url) in enumerate(
            [
                ("GET", f"{old.url}/find?q=1"),
                ("DELETE", f"{old.url}/notes"),
                ("GET", "https://other.example/x"),
            ]
        )
    ]
    assert shop.run("replay", shop.calls(*stored))[0] == 0
    assert shop.compare(old.url, new.url)[0] == 1
    assert {(each.method, each.path) for each in old.calls + new.calls} == {("GET", "/find?q=1")}


def test_a_snapshot_stands_for_a_service_elsewhere_without_its_key(shop, sides):
    old, new = sides
    old.default = lambda call: call.reply({"rank": 1, "seen": call.headers["Authorization"]})
    new.default = lambda call: call.reply({"rank": [1], "seen": call.headers["Authorization"]})
    key = ["--header", f"Authorization: Bearer {KEY}"]
    assert shop.run("snapshot", old.url, "--calls", shop.calls(*SEARCH), *key, "-o", "old.json")[0] == 0
    assert shop.compare("old.json", new.url, None, *key) == (
        1,
        [("search", "`rank` changed from number to array")],
    )
    assert KEY not in shop.output + (shop.folder / "old.json").read_text()


def test_nothing_passes_without_an_answer(shop, sides):
    old, new = sides
    with closed_port() as port:
        assert shop.compare(old.url, f"http://127.0.0.1:{port}", SEARCH)[0] == 2
    assert "Cannot reach" in shop.output
    assert shop.compare(old.url, new.url)[0] == 2 and "no MCP server answers" in shop.output
    old.default = new.default = lambda call: call.reply({"error": "no key"}, 401)
    assert shop.compare(old.url, new.url, SEARCH)[0] == 2 and "HTTP 401" in shop.output


def test_a_file_of_calls_as_people_save_it(shop, sides):
    file = shop.folder / "saved.json"
    file.write_bytes(json.dumps(SEARCH, indent=2).replace("\n", "\r\n").encode("utf-16"))
    assert shop.compare(sides[0].url, sides[1].url, None, "--calls", file) == (0, [])
    assert [each.path for each in sides[1].calls] == ["/search?q=tides"]
