"""A stdio server on no SDK, whose tools show its variables and take their time."""

import json
import os
import sys
import threading
import time

output_lock = threading.Lock()


def send(**message):
    with output_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(request):
    params = request["params"]
    arguments = params["arguments"]
    if params["name"] == "mute":
        return
    for step in range(arguments.get("steps", 0)):
        report = {"progressToken": params["_meta"]["progressToken"], "progress": step}
        send(method="notifications/progress", params=report)
        time.sleep(0.1)
    text = " ".join(os.environ.get(name, "unset") for name in arguments.get("variables", [])) or "finished"
    send(id=request["id"], result={"content": [{"type": "text", "text": text}]})


for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    if method == "initialize":
        about = {"name": "working", "version": "0"}
        greeting = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        send(id=request["id"], result=greeting)
    elif method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("work", "mute")]
        send(id=request["id"], result={"tools": tools})
    elif method == "tools/call":
        threading.Thread(target=call, args=[request], daemon=True).start()
    elif "id" in request:
        send(id=request["id"], result={})
