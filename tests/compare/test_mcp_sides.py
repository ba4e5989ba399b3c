"""The commands, on MCP servers."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from tests.probes.targets.test_mcp import server_command
from tests.support.comparing import tool
from tests.support.exchanges import new_decoder
from tests.support.mcp_messages import Pipe, answer, call, reply, request
from tests.support.upstream import Upstream
from toolpulse.calls import Call
from toolpulse.compare.plan import MAY_WRITE
from toolpulse.config import Settings
from toolpulse.monitor.monitor import open_monitor

FIND = [{"tool": "find", "request": {"q": "tides"}}]
RANK = ("find", "`rank` changed from number to string (a number in a string)")
SECRET = "correct-horse-battery"


def test_a_break_in_every_output(shop):
    old = shop.server("old", [tool("find"), tool("idle")], find={"rank": 1})
    new = shop.server("new", [tool("find"), tool("idle"), tool("<b>@all`\x1b")], find={"rank": "1"})
    sides = ["--old", old, "--new", new, "--calls", shop.calls(*FIND)]
    status, printed = shop.run("compare", *sides, "--junit", "out/r.xml", "--markdown", "out/r.md", "--all")
    assert status == 1 and f"break    {RANK[1]}" in printed and "\x1b" not in printed
    assert "1 break, 1 notice. Compared the listing of 2 tools, and 1 call to 1 tool." in printed
    cases = ElementTree.parse(shop.folder / "out/r.xml").iter("testcase")
    assert [each.get("name") for each in cases if each.find("failure") is not None] == ["find"]
    markdown = (shop.folder / "out/r.md").read_text()
    assert f"- `find`: {RANK[1]}" in markdown and "- `<b>@all'\\x1b`: the server now lists" in markdown
    assert not (shop.folder / "data").exists()


def test_additions_pass_and_warnings_fail_only_if_strict(shop):
    old = shop.server("old", [tool("find")], find={"n": 1})
    more = shop.server("more", [tool("find", q={}), tool("add")], find={"n": 1, "m": 2})
    other = shop.server("other", [tool("find")], find={"n": 2})
    assert shop.compare(old, more, FIND, "--strict") == shop.compare(old, other, FIND) == (0, [])
    assert shop.compare(old, other, FIND, "--strict") == (1, [])


def test_rules_for_tools_apply(shop):
    old, new = (
        shop.server(name, [tool("find")], find={"rank": rank}) for name, rank in [("a", 1), ("b", "1")]
    )
    (shop.folder / "toolpulse.toml").write_text('[tools."*/find"]\nfields = { rank = "ignore" }')
    assert shop.compare(old, new, FIND) == (0, [])


def test_a_call_follows_a_rename_only_where_that_is_safe(shop):
    described = {"description": "Works on the notes of one user"}
    old = shop.server("old", [tool("findAll"), tool("clear_notes") | described], findAll={"rank": 1})
    new = shop.server(
        "new", [tool("find-all"), tool("drop_notes") | described], **{"find-all": {"rank": "1"}}
    )
    _, breaks = shop.compare(old, new, [{"tool": "findAll"}, {"tool": "clear_notes"}])
    assert breaks == [
        ("clear_notes", "the tool was renamed to `drop_notes`"),
        ("findAll", "the tool was renamed to `find-all`"),
        ("findAll", RANK[1]),
    ]
    assert set(shop.called("new")) == {"find-all"}


def test_a_crash_and_a_silence_are_breaks_and_later_calls_go_on(shop):
    tools = [tool("crash", reads=False), tool("hang"), tool("find")]
    old = shop.server("old", tools, find={"rank": 1})
    new = shop.server("new", tools, crash="exit", hang="silence", find={"rank": "1"})
    _, breaks = shop.compare(old, new, [{"tool": "crash"}, {"tool": "hang"}, *FIND], "--timeout", "1.5")
    assert dict(breaks)["crash"].endswith("ended before it answered. It said: Error: out of memory`")
    assert dict(breaks)["hang"].endswith("no answer within 1.5 s`") and RANK in breaks
    assert shop.called("old").count("crash") == 2 and shop.called("new").count("crash") == 1


def store(shop, *names):
    pipe = Pipe()
    for number, name in enumerate(names):
        pipe.client(call(number, name, q="x" * 300 if name == "long" else "tides"))
        with open_monitor(Settings(data_dir=shop.folder / "data"), sends=False) as monitor:
            monitor.ingest(
                [each for each in pipe.server(answer({"rank": 1}, number)) if isinstance(each, Call)]
            )
            monitor.commit()


def test_of_stored_examples_only_reads_are_sent(shop):
    store(shop, "find", "drop", "vague", "long")
    old = shop.server(
        "old", [tool("find"), tool("drop", True), tool("vague"), tool("long")], find={"rank": 1}
    )
    tools = [tool("find", True), tool("drop", False), tool("vague"), tool("long", True)]
    new = shop.server("new", tools, find={"rank": "1"})
    assert shop.compare(old, new) == (0, []) and "`tides` has stored examples" in shop.output
    assert shop.compare(old, new, None, "--name", "tides") == (1, [RANK])
    assert {*shop.called("old"), *shop.called("new")} == {"find"}
    skipped = {each["tool"]: each["reason"] for each in shop.report["skipped"]}
    assert skipped["drop"] == skipped["vague"] == MAY_WRITE and "cut short" in skipped["long"]
    shop.compare(old, old, None, "--name", "tides", "--allow", "vague")
    assert "vague" in shop.called("old")


def test_a_recording_may_hold_several_servers_and_writes(shop):
    server = shop.server("server", [tool("find", True), tool("drop")])
    recorded = [{"tool": name} for name in ("a/find", "a/drop", "b/find", "mcp__a__find")]
    assert shop.compare(server, server, recorded)[0] == 2 and "`a` and `b`" in shop.output
    assert shop.compare(server, server, recorded, "--name", "a", "--read-only") == (0, [])
    assert shop.called("server") == ["find"] * 3


def test_either_side_may_be_a_snapshot_which_holds_no_secret(shop, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", SECRET)
    monkeypatch.setenv("TOOLPULSE_SHIP__TOKEN", "never-given")
    said = {"rank": 1, "note": "sent $SERVICE_API_KEY and $TOOLPULSE_SHIP__TOKEN", "password": "swordfish"}
    tools = [tool("find"), tool("login", token={"default": "hunter2hunter2"})]
    old, new = shop.server("old", tools, find=said), shop.server("new", tools, find=said | {"rank": "1"})
    calls = [*FIND, {"tool": "login", "request": {"password": "open-sesame"}}]
    assert shop.run("snapshot", old, "--calls", shop.calls(*calls), "-o", "old.json")[0] == 0
    saved = (shop.folder / "old.json").read_text()
    assert not [each for each in (SECRET, "never-given", "swordfish", "sesame", "hunter2") if each in saved]
    (shop.folder / "old.json").write_bytes(saved.replace("\n", "\r\n").encode("utf-8-sig"))

    assert shop.compare("old.json", old, calls, "--strict") == (0, []) and shop.report["calls"] == 2
    assert shop.compare("old.json", new) == (1, [RANK]) and shop.report["skipped"][0]["tool"] == "login"
    assert shop.compare(new, "old.json") == (1, [("find", "`rank` changed from string to number")])
    assert shop.compare("old.json", old, [*calls, {"tool": "find"}])[0] == 2
    assert "The snapshot lacks 1 call" in shop.output


def test_a_pinned_listing_is_held_against_the_first_that_a_monitor_sees(shop):
    find = tool("find") | {"description": "Questions go to help@example.com"}
    assert shop.run("snapshot", shop.server("s", [find, tool("drop")]), "--name", "tides", "--pin")[0] == 0
    assert "Pinned listing: tides" in shop.run("config", "check")[1]
    pipe = Pipe(new_decoder(detection={"baselines": shop.folder / "baselines"}))

    def lists(*tools):
        pipe.client(request("tools/list"))
        return [(each.tool, each.kind, each.holds) for each in pipe.server(reply({"tools": tools}))]

    assert lists(find) == [("tides/drop", "tool_removed", True)]
    pipe.restart()
    assert lists(find) == []
    assert lists(find, tool("drop")) == [("tides/drop", "tool_removed", False)]
    (shop.folder / "baselines/tides.listing.json").write_text("{}")
    assert shop.run("config", "check")[0] == 2 and lists(find, tool("drop")) == []


@pytest.mark.parametrize(
    ("side", "calls", "words"),
    [
        ("no-such-program-here", None, "cannot start no-such-program-here"),
        ("sh -c 'echo Error: no key >&2'", None, "It said: Error: no key"),
        ("node 'open", None, "cannot be split"),
        ("", None, "needs a URL"),
        ("http://", None, "not a valid URL"),
        ("gone.json", None, "cannot read it"),
        ("calls.jsonl", FIND, "is not a snapshot"),
        (None, [{"tool": "find"}, {"time": 1}], 'line 2: it needs a "tool" or a "url"'),
        (None, [{"tool": "find", "arguments": {}}], 'calls "request"'),
        (None, [{"tool": "find", "request": "x"}], "not an object"),
        (None, [{"tool": "fnid"}], "No call could be compared"),
    ],
)
def test_bad_input_exits_2(shop, side, calls, words):
    server = shop.server("server", [tool("find")])
    assert shop.compare(server, server if side is None else side, calls)[0] == 2
    assert words in shop.output


def test_the_official_sdk_over_each_http_transport(shop):
    commands = [server_command("stream", shop.folder / "never"), server_command("sse", shop.folder)]
    old, new = (subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands)
    with old, new:
        try:
            urls = [
                f"http://127.0.0.1:{int(each.stdout.readline())}/{path}"
                for each, path in [(old, "mcp"), (new, "sse")]
            ]
            calls = [
                {"tool": "search", "request": {"query": "Brest"}},
                {"tool": "ports"},
                {"tool": "forecast"},
            ]
            changed = "`results[*].rank` changed from number to string (a number in a string)"
            assert shop.compare(*urls, calls) == (1, [("search", changed)])
            assert len(shop.report["findings"]) == 1
        finally:
            old.kill()
            new.kill()


def test_a_server_without_a_handshake_whose_answer_breaks_its_schema(shop):
    listed = tool("find", q={"x-mcp-header": "Query"}) | {"outputSchema": {"required": ["rank"]}}

    def serve(answer):
        def route(call):
            message = json.loads(call.body)
            if call.headers.get("Mcp-Method") != message["method"]:
                return call.reply(b"", 400)
            is_call = (
                call.headers.get("Mcp-Name") == "find" and call.headers.get("Mcp-Param-Query") == "tides"
            )
            return call.reply(
                reply({"structuredContent": answer} if is_call else {"tools": [listed]}, message["id"])
            )

        return route

    with Upstream({"/a": serve({"rank": 1}), "/b": serve({"n": "x"})}) as server:
        _, breaks = shop.compare(f"{server.url}/a", f"{server.url}/b", FIND)
    assert ("find", "`rank` breaks the server's outputSchema (required)") in breaks
