#!/usr/bin/env python3
"""Print what a client can rely on, one fact to a line: flags, routes, tools, arguments and result fields.

`cargo xtask released` checks that every fact of the last release is still among them.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from mcp_http import HttpServer
from mcp_stdio import Server
from run_cases import fill, text_of

CALLS = Path(__file__).parent.parent / "released/calls.json"
ROUTES = ["/", "/mcp", "/mcp/"]
# Variables of the developer's own that would change the facts, or lead to a real service.
FOREIGN_PREFIXES = ("TERMINAL_", "TOOLYARD_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "SEARXNG_", "BRAVE_")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}

SETTINGS = """
toolsets = ["hermes-cli", "conversations"]
[web]
searxng_url = "{url}"
allow_private_urls = true
[delegation]
model = "stand-in"
base_url = "{url}/v1"
background = false
"""


class Services(BaseHTTPRequestHandler):
    """Stands in for a search engine, a web page and a model, so that the tools which need them are offered."""

    def do_GET(self) -> None:
        if self.path.startswith("/search"):
            hit = {"title": "A page", "url": "https://example.com/", "content": "About it"}
            self.reply("application/json", json.dumps({"results": [hit]}))
        else:
            self.reply("text/html", "<title>A page</title><p>Its only sentence.</p>")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4}
        self.reply("application/json", json.dumps({"choices": [choice], "usage": usage}))

    def reply(self, media_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests out of the output."""


def command_facts(program: str, words: list[str]) -> Iterator[str]:
    """The flags of a command, with their variables and values, and the same of its subcommands."""
    name = " ".join(["toolyard", *words])
    text = subprocess.run([program, *words, "-h"], check=True, capture_output=True, text=True).stdout
    yield f"command {name}"
    # A flag's entry runs from its own line to the next flag's.
    for entry in re.split(r"\n(?= +(?:-\w, )?--)", text)[1:]:
        head = re.match(r" +(-\w, )?(--[\w-]+)( \[?<)?", entry)
        assert head, entry
        flag = f"flag {name} {head[2]}"
        yield f"{flag} {'takes a value' if head[3] else 'is a switch'}"
        if head[1]:
            yield f"{flag} is also {head[1].strip(', ')}"
        for variable in re.findall(r"\[env: (\w+)", entry):
            yield f"{flag} is also the variable {variable}"
        for default in re.findall(r"\[default: (.*?)\]", entry):
            yield f"{flag} defaults to {default}"
        for values in re.findall(r"\[possible values: (.*?)\]", entry):
            yield from (f"{flag} may be {value}" for value in values.split(", "))
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE)
    for subcommand in re.findall(r"^  (\S+)", listed[1] if listed else "", re.MULTILINE):
        if subcommand != "help":
            yield from command_facts(program, [*words, subcommand])


def schema_facts(subject: str, schema: dict[str, Any]) -> Iterator[str]:
    """What a JSON schema accepts. Required arguments are listed whole, so that a new one changes a fact."""
    types = schema.get("type", [])
    for accepted in [types] if isinstance(types, str) else types:
        yield f"{subject} may be of type {accepted}"
    for value in schema.get("enum", []):
        yield f"{subject} may be {json.dumps(value)}"
    if "default" in schema:
        yield f"{subject} defaults to {json.dumps(schema['default'])}"
    if "properties" in schema:
        yield f"{subject} requires {json.dumps(sorted(schema.get('required', [])))}"
    for name, inner in schema.get("properties", {}).items():
        yield f"{subject}.{name} exists"
        yield from schema_facts(f"{subject}.{name}", inner)
    if isinstance(schema.get("items"), dict):
        yield from schema_facts(f"{subject}[]", schema["items"])
    for alternative in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from schema_facts(subject, alternative)


def tool_facts(listing: dict[str, Any]) -> Iterator[str]:
    for tool in listing["result"]["tools"]:
        yield from schema_facts(f"tool {tool['name']}", tool["inputSchema"])


def field_facts(subject: str, value: Any) -> Iterator[str]:
    """The type of each field of a result, and the word in each `status`."""
    yield f"{subject} is {JSON_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from field_facts(f"{subject}.{name}", inner)
    elif isinstance(value, list):
        for item in value:
            yield from field_facts(f"{subject}[]", item)
    elif subject.endswith(".status"):
        yield f"{subject} says {value}"


def stdio_facts(program: str, settings: str, calls: list[dict[str, Any]], url: str) -> Iterator[str]:
    """The tools of a server with these settings, and the fields that these calls return."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as work:
        Path(home, "config.toml").write_text(settings)
        with Server(f"{shlex.quote(program)} mcp serve", {"TOOLYARD_HOME": home}, work) as server:
            yield from tool_facts(server.request("tools/list", {}))
            names = {"url": url}
            for call in calls:
                result = server.call(call["tool"], fill(call["args"], names))
                names |= {name: text_of(result, path) for name, path in call.get("save", {}).items()}
                for fact in field_facts(f"after '{call['name']}', {call['tool']}", result):
                    # Some results have paths as keys.
                    yield fact.replace(os.path.realpath(work), "WORK")


def http_facts(program: str) -> Iterator[str]:
    with HttpServer(program) as server:
        for route in ROUTES:
            yield from tool_facts(server.request("tools/list", {}, route))
            yield f"route POST {route}"
        for tool in ["workspace_open", "workspace_close"]:
            yield from field_facts(f"after 'a workspace', {tool}", server.call(tool, {"workspace": "task"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the toolyard program")
    program = os.path.abspath(parser.parse_args().program)
    for name in list(os.environ):
        if name.startswith(FOREIGN_PREFIXES):
            del os.environ[name]

    services = ThreadingHTTPServer(("127.0.0.1", 0), Services)
    threading.Thread(target=services.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{services.server_port}"
    settings = SETTINGS.format(url=url)
    folded_settings = settings + '[tools.tool_search]\nenabled = "on"\n'
    calls = json.loads(CALLS.read_text())

    facts = {
        *command_facts(program, []),
        *stdio_facts(program, settings, calls["unfolded"], url),
        *stdio_facts(program, folded_settings, calls["folded"], url),
        *http_facts(program),
    }
    print("\n".join(sorted(facts)))


if __name__ == "__main__":
    main()
