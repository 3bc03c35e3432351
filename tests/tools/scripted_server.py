"""An MCP server that lists whatever it is given, however wrong, and echoes a call's `content`."""

import json
import sys

PAGES = json.loads(sys.argv[1])

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "scripted", "version": "1"}, "capabilities": {}}
            reply = {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list":
            tools, cursor = PAGES[params.get("cursor", "first")]
            reply = {
                "result": {"tools": tools} | ({} if cursor is None else {"nextCursor": cursor})
            }
        case "tools/call":
            reply = {"result": {"content": params["arguments"]["content"]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
