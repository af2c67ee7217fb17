"""A model on loopback that speaks OpenAI's Responses API, and makes the tool calls of a script."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

LAST_WORDS = "Done."
USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


class ScriptedModel:
    """The script is a generator. It yields a tool's name and arguments, and is sent the text of that call's result."""

    def __init__(self, script):
        self._script = script
        self.requests = []
        self.results = []

    def answer(self, request):
        self.requests.append(request)
        if len(self.requests) > 1:
            self.results.append(latest_result(request))
        number = len(self.requests)
        item = {"id": f"item_{number}", "status": "completed"} | self._next_item(request, f"call_{number}")
        about = {"id": f"response_{number}", "object": "response", "created_at": 0, "model": request["model"]}
        return about | {"status": "completed", "output": [item], "usage": USAGE}

    def _next_item(self, request, call_id):
        try:
            tool, arguments = self._script.send(self.results[-1] if self.results else None)
        except StopIteration:
            text = {"type": "output_text", "text": LAST_WORDS, "annotations": []}
            return {"type": "message", "role": "assistant", "content": [text]}
        # Codex puts the server's name before that of each tool.
        [name] = {offered.get("name") for offered in request["tools"]} & {tool, f"mcp__toolyard__{tool}"}
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}


def latest_result(request):
    *_, output = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    return text_of(output)


def text_of(output):
    """Return the text of a result, which a client passes on as it is, as blocks, or as the JSON of MCP's blocks."""
    if isinstance(output, str):
        if not output.startswith("[{"):
            return output
        output = json.loads(output)
    return "\n".join(block["text"] for block in output)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.model.answer(request)
        if not request.get("stream"):
            self.send("application/json", json.dumps(response))
            return
        events = [
            {"type": "response.created", "response": {"id": response["id"]}},
            {"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]},
            {"type": "response.completed", "response": response},
        ]
        self.send("text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))

    def send(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


@contextlib.contextmanager
def serve(model):
    """Serve a model, and give its base address."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model = model
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
