"""An MCP server on the official SDK. Usage: mcp_server.py TRANSPORT FLAG_FILE

While FLAG_FILE exists, the search tool's `rank` is a string. Over HTTP, it prints its port.
"""

import socket
import sys
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field

transport, broken = sys.argv[1], Path(sys.argv[2])
server = MCPServer("tides", log_level="CRITICAL")


@server.tool()
def search(query: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Query"})]) -> dict[str, Any]:
    """Finds tide tables."""
    return {"results": [{"rank": "1" if broken.exists() else 1}]}


@server.tool()
def ports() -> list[str]:
    """Lists the ports."""
    return ["Brest", "Cork"]


@server.tool()
def forecast() -> str:
    """Always fails."""
    raise RuntimeError("no forecast")


if transport == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = (
        server.sse_app()
        if transport == "sse"
        else server.streamable_http_app(json_response=transport == "json")
    )
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
