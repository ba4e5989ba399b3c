"""An MCP server over stdio that does as a JSON file says. Usage: scripted_server.py FILE

The file has `tools`, the listing, and `results`, by tool. The result "exit" ends the server, and "silence" is
never answered. "$NAME" stands for that variable. Each call's tool is added to FILE.calls.
"""

import json
import os
import sys
from pathlib import Path

script = json.loads(os.path.expandvars(Path(sys.argv[1]).read_text()))
print("Listening. This line is no message.", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if not (method and "id" in message):
        continue
    if method == "initialize":
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "method": "roots/list"}))
        result = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "scripted", "version": "1"}}
    elif method == "tools/list":  # a page for each tool
        page = int(params.get("cursor", 0))
        result = {"tools": script["tools"][page : page + 1]}
        result |= {"nextCursor": str(page + 1)} if script["tools"][page + 1 :] else {}
    else:
        with Path(f"{sys.argv[1]}.calls").open("a") as calls:
            print(params["name"], file=calls)
        result = script["results"].get(params["name"], {"content": [{"type": "text", "text": "Done"}]})
    if result == "exit":
        sys.exit("Error: out of memory")
    if result != "silence":
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
