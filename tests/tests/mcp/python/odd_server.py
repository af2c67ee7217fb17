"""A stdio server on no SDK, which bends the protocol: `odd_server.py stdio [endless]`. It keeps notes in ./notes."""

import json
import sys
import time

NO_ARGUMENTS = {"type": "object"}
FIELDS = {"owner": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None}, "title": {"type": "string"}}
TOOLS = [
    {"name": "bare"},
    {"name": "bare", "inputSchema": NO_ARGUMENTS},
    {"description": "nameless"},
    {"name": "echo", "inputSchema": {"properties": {"$top": {"type": "integer"}, "p": {"pattern": "(?<"}}}},
    {"name": "update", "inputSchema": {"properties": {**FIELDS, "patch": {"properties": FIELDS}}}},
    {"name": "blocks", "description": None, "inputSchema": None, "annotations": {"readOnlyHint": "yes"}},
    *({"name": name, "inputSchema": NO_ARGUMENTS} for name in ("refuse", "huge", "torn", "freeze", "raw")),
]


def note(line):
    with open("notes", "a") as notes:
        print(line, file=notes)


def call(name, arguments):
    if name == "refuse":
        return {"error": {"code": -32602, "message": "not today"}}
    if name == "freeze":
        note("freeze")
        time.sleep(600)
    content = {
        "blocks": [{"type": "text", "text": "known"}, {"type": "video", "uri": "x:1"}, {"text": "untyped"}],
        "torn": [{"type": "text", "text": "half \ud83d"}],
        "huge": [{"type": "text", "text": "x" * (17 << 20)}] if name == "huge" else None,
    }
    return {"result": {"content": content.get(name, [{"type": "text", "text": json.dumps(arguments)}])}}


def answer(method, params):
    if method == "initialize":
        note("start")
        about = {"name": "odd", "version": "0"}
        return {"result": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list" and "endless" in sys.argv:
        start = int(params.get("cursor", 0))
        tools = [{"name": f"t{number}", "inputSchema": NO_ARGUMENTS} for number in range(start, start + 1000)]
        return {"result": {"tools": tools, "nextCursor": str(start + 1000)}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS, "nextCursor": ""}}
    if method == "tools/call":
        return call(params["name"], params.get("arguments"))
    if method == "server/discover":
        sys.exit("the first message must be initialize")
    return {"error": {"code": -32601, "message": "unknown method"}}


print("Starting up, on stdout...", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/call" and request["params"]["name"] == "raw":
        print(request["params"]["arguments"]["line"].replace("ID", json.dumps(request["id"])), flush=True)
    elif "id" in request and "method" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), end="\r\n", flush=True)
