from functools import partial

import pytest

from tests.support.exchanges import START, new_decoder
from tests.support.mcp_messages import call, post, reply, request, text
from toolpulse.calls import DAY, Breach
from toolpulse.decode.mcp import catalog
from toolpulse.decode.mcp.definitions import define

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def shape(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tool(name="search", **changes):
    schemas = {
        "inputSchema": shape(["q"], q=STRING, limit=INTEGER),
        "outputSchema": shape(["rank"], rank=INTEGER),
    }
    return {"name": name, "description": "Finds tides."} | schemas | changes


FULL, SHORT = [tool(), tool("fetch")], [tool()]


class Server:
    def __init__(self):
        self.decoder = new_decoder()

    def lists(self, tools, params=None, more=None, **meta):
        result = {"tools": tools} | (more or {})
        found = self.decoder.decode([post(request("tools/list", **params or {}), reply(result), **meta)])
        assert all(each.lapses for each in found)
        self.last = found
        return [(each.kind, each.field, each.severity if each.holds else "cleared") for each in found]

    def breaches(self, result, **meta):
        [found] = self.decoder.decode([post(call(), reply({"content": [text("x")]} | result), **meta)])
        return found.breaches

    def restart(self):
        self.decoder = new_decoder(self.decoder.dump())


@pytest.fixture
def server():
    return Server()


REMOVED, BACK = [("tool_removed", None, "page")], [("tool_removed", None, "cleared")]


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([], ("tool_removed", None, "page")),
        (FULL, ("tool_added", None, "notice")),
        ([tool(description="Finds ports.")], ("description", None, "warning")),
        (
            [tool(inputSchema=shape(["q", "limit"], q=STRING, limit=INTEGER))],
            ("required_argument", "limit", "page"),
        ),
        (
            [tool(inputSchema=shape(["q", "key"], q=STRING, limit=INTEGER, key=STRING))],
            ("required_argument", "key", "page"),
        ),
        ([tool(inputSchema=shape(["q"], q=STRING, limit=STRING))], ("input_schema", "limit", "page")),
        (
            [tool(inputSchema=shape(["q"], q=STRING, limit={"type": "number"}))],
            ("input_schema", "limit", "warning"),
        ),
        ([tool(inputSchema=shape(["q"], q=STRING))], ("input_schema", "limit", "warning")),
        ([tool(inputSchema=shape([], q=STRING, limit=INTEGER))], ("input_schema", "q", "warning")),
        (
            [tool(inputSchema=shape(["q"], q=STRING | {"enum": ["a"]}, limit=INTEGER))],
            ("input_schema", "q", "warning"),
        ),
        (
            [tool(inputSchema=shape(["q"], q=STRING, limit=INTEGER, near=shape(["lat"], lat=INTEGER)))],
            ("input_schema", "near", "warning"),
        ),
        ([tool(outputSchema=shape(["rank"], rank=STRING))], ("output_schema", "rank", "page")),
        ([tool(outputSchema=shape())], ("output_schema", "rank", "page")),
        (
            [tool(outputSchema=shape(["rank", "url"], rank=INTEGER, url=STRING))],
            ("output_schema", "url", "warning"),
        ),
        ([tool(outputSchema=None)], ("output_schema", None, "warning")),
    ],
)
def test_a_difference_is_raised_once_and_cleared_when_it_goes_back(server, tools, expected):
    assert server.lists(SHORT) == []
    server.restart()
    assert server.lists(tools) == [expected]
    assert server.lists(tools) == []
    server.restart()
    assert server.lists(SHORT) == [(*expected[:2], "cleared")]


def test_a_condition_says_what_changed(server):
    server.lists(SHORT, agent="scout")
    server.lists([tool(inputSchema=shape(["q"], q=STRING, limit=STRING))], agent="scout")
    [found] = server.last
    assert (found.tool, found.side, found.agents) == ("tides.example/search", "request", ("scout",))
    assert found.summary == "the declared argument `limit` changed from integer to string"


def test_another_spelling_of_the_same_schema_is_no_change(server):
    server.lists([tool(inputSchema=shape(["a", "b"], a={"type": ["string", "null"]}, b=shape(n=INTEGER)))])
    respelled = shape(
        ["b", "a"], b={"$ref": "#/$defs/B"}, a={"anyOf": [{"type": "null"}, STRING], "title": "A"}
    )
    assert server.lists([tool(inputSchema=respelled | {"$defs": {"B": shape(n=INTEGER)}})]) == []


NULL, BASIS = {"type": "null"}, STRING | {"enum": ["net", "gross"]}


@pytest.mark.parametrize(
    "spellings",
    [
        [STRING | {"nullable": True}, {"type": ["null", "string"]}, STRING | {"x-nullable": True}],
        [
            BASIS | {"nullable": True},
            {"type": ["string", "null"], "enum": ["net", "gross", None]},
            {"enum": [None, "gross", "net"]},
            {"anyOf": [BASIS, NULL], "default": None},
            {"oneOf": [{"const": "net"}, {"const": "gross"}, {"const": None}]},
            {"allOf": [BASIS], "nullable": True},
        ],
        [shape(["n"], n=INTEGER) | {"nullable": True}, {"anyOf": [shape(["n"], n=INTEGER), NULL]}],
        [STRING, STRING | {"nullable": False, "minLength": 0}, {"type": ["string"]}],
        [{"type": "number"}, {"type": ["integer", "number"]}],
        [{"type": "boolean"}, {"enum": [True, False]}],
        [
            INTEGER | {"minimum": 1},
            INTEGER | {"minimum": 1.0, "exclusiveMinimum": False},
            INTEGER | {"exclusiveMinimum": 0},
            INTEGER | {"minimum": 0, "exclusiveMinimum": True},
        ],
    ],
)
def test_equivalent_spellings_raise_nothing(server, spellings):
    for field in spellings:
        assert server.lists([tool(inputSchema=shape(a=field), outputSchema=shape(a=field))]) == [], field


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (STRING | {"nullable": True}, STRING),
        (BASIS | {"nullable": True}, {"enum": ["net", None]}),
        ({"type": "number", "minimum": 1}, {"type": "number", "exclusiveMinimum": 0}),
    ],
)
def test_a_real_change_is_not_taken_for_a_respelling(server, old, new):
    server.lists([tool(inputSchema=shape(a=old))])
    assert server.lists([tool(inputSchema=shape(a=new))]) == [("input_schema", "a", "warning")]


def test_a_nullable_field_may_be_null(server):
    server.lists(
        [tool(outputSchema=shape(a=BASIS | {"nullable": True}, b={"allOf": [BASIS], "nullable": True}))]
    )
    assert server.breaches({"structuredContent": {"a": None, "b": None}}) == ()
    assert server.breaches({"structuredContent": {"a": 1}}) != ()


def test_a_listing_saved_before_spellings_were_unified_raises_nothing(server, monkeypatch):
    tools = [tool(inputSchema=shape(a=BASIS | {"nullable": True}))]
    with monkeypatch.context() as format_1:
        format_1.setattr(catalog, "define", partial(define, respell=False))
        server.lists(tools)
    server.restart()
    assert server.lists(tools) == []


def test_only_complete_listings_are_compared(server):
    server.lists(FULL)
    assert server.lists(FULL[:1], more={"nextCursor": ""}) == []
    assert server.lists(FULL[1:], {"cursor": ""}) == []
    assert server.lists(FULL[1:], {"cursor": "unseen"}) == []
    assert server.lists(FULL[:1], more={"nextCursor": "2"}) == []
    assert server.lists([], {"cursor": "2"}) == REMOVED


NO_MORE = {"nextCursor": ""}


def test_an_empty_cursor_that_no_client_follows_ends_a_listing(server):
    server.lists(FULL, more=NO_MORE)
    server.restart()
    assert server.lists(SHORT, more=NO_MORE) == REMOVED


@pytest.mark.parametrize("lists_again", [True, False])
def test_a_server_that_begins_to_end_with_one_is_compared_once_nobody_asks_for_more(server, lists_again):
    server.lists(FULL)
    assert server.lists(SHORT, more=NO_MORE) == server.decoder.expire(START + 10) == []
    if lists_again:
        assert server.lists(SHORT, more=NO_MORE, time=START + 60) == REMOVED
    else:
        assert [each.kind for each in server.decoder.expire(START + 60)] == ["tool_removed"]


def test_an_empty_cursor_that_is_followed_is_no_end(server):
    for _ in range(2):
        assert server.lists(FULL[:1], more=NO_MORE) == server.lists(FULL[1:], {"cursor": ""}) == []
    assert server.lists(FULL[:1], more=NO_MORE) == server.decoder.expire(START + 60) == []
    assert server.lists([], {"cursor": ""}, NO_MORE) == REMOVED


@pytest.mark.parametrize(
    "other",
    [
        {"agent": "intern"},
        {"environment": "staging"},
        {"url": "https://tides.example/mcp?team=2"},
        {"params": {"_meta": {"io.modelcontextprotocol/clientInfo": {"name": "other"}}}},
    ],
)
def test_clients_that_can_be_told_apart_may_see_different_lists(server, other):
    for _ in range(3):
        assert server.lists(FULL) + server.lists(SHORT, **other) == []


def test_clients_that_cannot_be_told_apart_do_not_flap(server):
    found = [
        each for n in range(20) for each in server.lists(SHORT if n % 2 else FULL, time=START + n * DAY / 3)
    ]
    assert found == REMOVED + BACK


def test_a_difference_that_came_and_went_counts_once_it_stays(server):
    for tools in (FULL, SHORT, FULL):
        server.lists(tools)
    assert server.lists(SHORT) == []
    server.restart()
    assert server.lists(SHORT, time=START + DAY + 1) == REMOVED


def test_a_field_that_has_flapped_can_still_break_in_a_new_way(server):
    for limit in (INTEGER, INTEGER | {"maximum": 9}, INTEGER):
        server.lists([tool(inputSchema=shape(limit=limit))])
    assert server.lists([tool(inputSchema=shape(limit=STRING))]) == [("input_schema", "limit", "page")]


def test_a_change_within_one_session_always_counts(server):
    found = [each for tools in (FULL, SHORT, FULL, SHORT) for each in server.lists(tools, mcp_session="s")]
    assert found == REMOVED + BACK + REMOVED


def test_a_removal_that_several_agents_see_is_one_condition(server):
    steps = [(tools, agent) for tools in (FULL, SHORT, FULL) for agent in "ab"]
    assert [server.lists(tools, agent=agent) for tools, agent in steps] == [[], [], REMOVED, [], [], BACK]


def test_a_rare_agent_does_not_raise_an_old_removal_again(server):
    for tools, agent in ((FULL, "a"), (FULL, "rare"), (SHORT, "a")):
        server.lists(tools, agent=agent)
    assert server.lists(SHORT, agent="rare", time=START + 10 * DAY) == []


def test_a_tool_that_has_been_there_for_days_is_missed(server):
    server.lists(SHORT)
    server.lists(FULL)
    assert server.lists(SHORT, time=START + 4 * DAY) == REMOVED


def test_answers_are_checked_against_the_output_schema(server):
    server.lists(SHORT)
    server.restart()
    assert server.breaches({"structuredContent": {"rank": 1}}) == ()
    assert server.breaches({"structuredContent": {"rank": "1"}}) == (Breach("rank", "type integer"),)
    assert server.breaches({}) == (Breach(None, "required structuredContent"),)
    assert server.breaches({"isError": True}) == ()


def test_each_session_is_held_to_the_schema_that_it_was_given(server):
    server.lists(SHORT, mcp_session="old")
    server.lists([tool(outputSchema=shape(rank=STRING))], mcp_session="new")
    assert server.breaches({"structuredContent": {"rank": 1}}, mcp_session="old") == ()
    assert server.breaches({"structuredContent": {"rank": 1}}, mcp_session="new") != ()


def test_a_client_from_before_structured_content_is_owed_none(server):
    hello = request("initialize", protocolVersion="2025-03-26", clientInfo={"name": "c"})
    server.decoder.decode([post(hello, reply({}), response_headers={"mcp-session-id": "s"})])
    server.lists(SHORT, mcp_session="s")
    assert server.breaches({}, mcp_session="s") == ()


def test_notes_in_a_schema_bind_nothing_but_fields_of_their_names_do(server):
    server.lists([tool(outputSchema=shape(description=INTEGER, day=STRING | {"format": "date"}))])
    found = server.breaches({"structuredContent": {"description": "x", "day": "soon"}})
    assert found == (Breach("description", "type integer"),)


@pytest.mark.parametrize("schema", [{"type": "tide"}, {"$ref": "other.json"}, {"$ref": "#"}])
def test_a_schema_that_cannot_be_used_is_counted(server, schema):
    server.lists([tool(outputSchema=schema)])
    assert server.breaches({"structuredContent": {}}) == ()
    assert server.decoder.take_counts() == {("dropped", "mcp_schema_unusable"): 1}


def test_a_purged_tool_is_forgotten(server):
    server.lists(FULL)
    server.decoder.forget("tides.example/fetch")
    assert b"fetch" not in server.decoder.dump()
