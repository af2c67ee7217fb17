#!/usr/bin/env python3
"""Measure what a call from Python costs over the same call on bare stdio, in one run.

The bare client writes a line and reads a line, with no thread. The clients take turns, so that load hits all alike.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from toolyard_sdk import Toolyard, find_program

TARGET_MS = 0.5
CALLS: dict[str, dict[str, Any]] = {"read_file": {"path": "note.txt"}, "terminal": {"command": "echo hello"}}


class BareClient:
    """The least that an MCP client can do."""

    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        self._requests, self._replies = server.stdin, server.stdout
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        self._send({"id": 0, "method": "initialize", "params": hello})
        self._replies.readline()
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        self._send({"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
        return json.loads(json.loads(self._replies.readline())["result"]["content"][0]["text"])

    def _send(self, message: dict[str, Any]) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._requests.flush()


async def median_times(bare: BareClient, yard: Toolyard, tool: str, rounds: int) -> dict[str, float]:
    """Return each client's median for one tool, in milliseconds."""
    twin = yard.as_async()
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for name, client in (("bare", bare), ("Toolyard", yard), ("AsyncToolyard", twin)):
            started = time.perf_counter()
            result = client.call(tool, CALLS[tool])
            if asyncio.iscoroutine(result):
                result = await result
            times[name].append((time.perf_counter() - started) * 1000)
            assert "hello" in str(result), result
    return {name: statistics.median(measured) for name, measured in times.items()}


def measure(program: str, rounds: int) -> float:
    """Print a row for each tool and client, and return the largest extra cost."""
    Path("note.txt").write_text("hello\n" * 100)
    command = [program, "--backend=local", "mcp", "serve"]
    extras = []
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        Toolyard("local", program=program) as yard,
    ):
        bare = BareClient(server)
        for tool in CALLS:
            medians = asyncio.run(median_times(bare, yard, tool, rounds))
            floor = medians.pop("bare")
            for name, median in medians.items():
                extras.append(median - floor)
                print(f"{tool:10} {name:14} {median:6.3f} ms, bare {floor:6.3f} ms, extra {median - floor:6.3f} ms")
    return max(extras)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=os.path.abspath, help="the toolyard program; by default the package's")
    parser.add_argument("--rounds", type=int, default=2000)
    args = parser.parse_args()
    program = args.program or find_program()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TOOLYARD_HOME"] = os.path.join(folder, "home")
        largest = measure(program, args.rounds)
    print(f"The largest extra cost is {largest:.3f} ms, and the target at most {TARGET_MS} ms.")
    return int(largest > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
