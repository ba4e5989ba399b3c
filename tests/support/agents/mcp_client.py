"""An MCP client on the official SDK. Usage: mcp_client.py MODE FLAG_FILE COUNT (URL | COMMAND...)

It calls each tool once, makes FLAG_FILE, searches COUNT more times, and prints the ranks that it got.
"""

import asyncio
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client


async def main(mode, broken, count, target, *arguments):
    if not target.startswith("http"):
        server = StdioServerParameters(command=target, args=list(arguments))
    else:
        server = sse_client(target) if target.endswith("/sse") else target
    async with Client(server, mode=mode) as client:
        await client.list_tools()
        await client.call_tool("ports")
        assert (await client.call_tool("forecast")).is_error
        results = [await client.call_tool("search", {"query": "first"})]
        Path(broken).touch()
        results += [await client.call_tool("search", {"query": f"port {n}"}) for n in range(int(count))]
    print(json.dumps([result.structured_content["results"][0]["rank"] for result in results]))


asyncio.run(main(*sys.argv[1:]))
