"""What only MCP can show reaches a page: a lost carrier, a broken outputSchema and a removed tool."""

import json
from datetime import UTC, datetime

from tests.support.exchanges import START
from tests.support.mcp_messages import call, reply, request, text
from tests.support.paging import command

HEALTHY, BROKEN = 300, 30
RANKED = {"type": "object", "properties": {"rank": {"type": "integer", "maximum": 10}}}


def entry(number, server, message, result):
    headers = [{"name": "Mcp-Session-Id", "value": f"s{number}"}]
    return {
        "startedDateTime": datetime.fromtimestamp(START + 600 * number, UTC).isoformat(),
        "time": 20,
        "request": {
            "method": "POST",
            "url": f"https://{server}.example/mcp",
            "headers": headers,
            "postData": {"mimeType": "application/json", "text": json.dumps(message)},
        },
        "response": {
            "status": 200,
            "content": {"mimeType": "application/json", "text": json.dumps(reply(result))},
        },
    }


def entries(number):
    broken, hit = number >= HEALTHY, {"rank": number % 5}
    both = {"content": [text(hit)], "structuredContent": hit}
    prose = {"content": [text("High tide is at six.")]}
    high = {"content": [text({"rank": 11})], "structuredContent": {"rank": 11}}
    tools = [
        {"name": "search", "inputSchema": {}, "outputSchema": RANKED},
        {"name": "fetch", "inputSchema": {}},
    ]
    results = {
        "steady": both,
        "stubbed": both | {"content": [text("Done.")]} if broken else both,
        "moved": both | {"content": []} if broken else {"content": both["content"]},
        "upgraded": both if broken else {"content": both["content"]},
        "enriched": prose | {"structuredContent": hit} if broken else prose,
        "breaching": high if broken else both,
        "shrunk": both,
    }
    for server, result in results.items():
        if server in ("steady", "breaching", "shrunk"):
            listed = tools[:1] if broken and server == "shrunk" else tools
            yield entry(number, server, request("tools/list"), {"tools": listed})
        yield entry(number + 0.01, server, call(q=f"port {number}"), result)
    if not broken:  # the removal of a tool that nobody calls does not page
        yield entry(number + 0.02, "shrunk", call(name="fetch", q=f"port {number}"), both)


def test_breaks_page_and_additions_do_not(tmp_path):
    file = tmp_path / "mcp.har"
    file.write_text(
        json.dumps({"log": {"entries": [e for n in range(HEALTHY + BROKEN) for e in entries(n)]}})
    )
    command(tmp_path / "data", "replay", str(file))
    incidents = json.loads(command(tmp_path / "data", "incidents", "--all", "--json"))
    pages = {
        incident["tool"]: {each["kind"] for each in incident["findings"] if each["severity"] == "page"}
        for incident in incidents
        if incident["paged_at"]
    }
    assert pages == {
        "stubbed.example/search": {"carrier"},
        "moved.example/search": {"carrier"},
        "breaching.example/search": {"contract"},
        "shrunk.example/fetch": {"tool_removed"},
    }
