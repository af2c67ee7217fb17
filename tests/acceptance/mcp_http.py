"""Starts `toolyard mcp serve --http` on loopback, and calls it as a stateless client from any number of threads."""

from __future__ import annotations

import http.client
import json
import os
import re
import resource
import secrets
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

PROTOCOL_VERSION = "2026-07-28"
REQUEST_META = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "acceptance", "version": "1"},
}
START_SECONDS = 60
CALL_SECONDS = 600
STOP_SECONDS = 300


def allow_many_connections() -> None:
    """Raise this process's limit on open files, since each call under way holds a connection."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class HttpClient:
    """The way to a server on a port of loopback."""

    def __init__(self, port: int, token: str):
        self.port = port
        self.token = token

    def request(self, method: str, params: dict[str, Any], route: str = "/mcp") -> dict[str, Any]:
        """Return the JSON-RPC reply, or raise ConnectionError if the server refuses the request."""
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": REQUEST_META}}
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL_VERSION,
            "Mcp-Method": method,
        }
        if "name" in params:
            headers["Mcp-Name"] = params["name"]
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=CALL_SECONDS)
        try:
            connection.request("POST", route, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status != 200:
            raise ConnectionError(f"HTTP {response.status}: {text[:200]}")
        # In a stream of events, progress comes first and the reply last.
        events = re.findall(r"^data: (\{.*)$", text, re.MULTILINE)
        reply: dict[str, Any] = json.loads(events[-1] if events else text)
        return reply

    def call(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        """Return the tool's JSON result; a protocol error comes back as {"error": ...}."""
        reply = self.request("tools/call", {"name": tool, "arguments": args})
        if "error" in reply:
            return {"error": reply["error"]["message"]}
        result: dict[str, Any] = json.loads(reply["result"]["content"][0]["text"])
        return result


class HttpServer(HttpClient):
    """One server process with a scratch folder, started on entry and stopped on exit."""

    def __init__(self, program: str, variables: dict[str, str] | None = None, open_files: int | None = None):
        # The port is known once the server has started.
        super().__init__(0, secrets.token_hex(16))
        self._scratch = tempfile.TemporaryDirectory(prefix="toolyard-http-")
        self.folder = Path(self._scratch.name)
        self._log = self.folder / "log"
        own_variables = {"TOOLYARD_HOME": str(self.folder / "home"), "TOOLYARD_MCP_TOKEN": self.token}
        command = [os.path.abspath(program), "mcp", "serve", "--http", "127.0.0.1:0"]
        if open_files:
            command = ["prlimit", f"--nofile={open_files}", *command]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **own_variables, **(variables or {})},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )

    def __enter__(self) -> Self:
        deadline = time.monotonic() + START_SECONDS
        while not (address := re.search(r"127\.0\.0\.1:(\d+)/", self._log.read_text())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                complaint = self._log.read_text()
                self.__exit__()
                raise RuntimeError(f"the server did not start: {complaint}")
            time.sleep(0.02)
        self.port = int(address[1])
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._scratch.cleanup()

    def stop(self) -> None:
        """End the server cleanly, and wait for it."""
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise

    def cpu_seconds(self) -> float:
        """The CPU time of the server itself."""
        return self._stat_seconds(11)

    def children_cpu_seconds(self) -> float:
        """The CPU time of the server's children that have ended."""
        return self._stat_seconds(13)

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def _stat_seconds(self, user_field: int) -> float:
        """Add a user time of /proc/PID/stat to the system time after it. Fields count from the one after the name."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks = int(fields[user_field]) + int(fields[user_field + 1])
        return ticks / os.sysconf("SC_CLK_TCK")
