#!/usr/bin/env python3
"""Time `terminal` beside a bare fresh bash over a channel that is already open, turn by turn in one run."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import time

from bench import milliseconds, terminal
from mcp_stdio import Server

# A model thinks between calls, so each side starts from rest.
PAUSE_SECONDS = 0.03


def bare_bash(channel: subprocess.Popen[bytes], number: int) -> None:
    assert channel.stdin and channel.stdout
    channel.stdin.write(f"bash --norc -c 'echo {number}' </dev/null\n".encode())
    channel.stdin.flush()
    if channel.stdout.readline() != f"{number}\n".encode():
        raise SystemExit("the channel gave a wrong answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True, help="command that serves the tools over MCP stdio")
    parser.add_argument("--channel", required=True, help="shell command that runs a bash at the far end")
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()

    ours, floor = [], []
    pipe = subprocess.PIPE
    with (
        Server(options.server) as server,
        subprocess.Popen(options.channel, shell=True, stdin=pipe, stdout=pipe) as channel,
    ):
        for number in range(options.rounds + 1):
            ours.append(milliseconds(terminal, server, number))
            time.sleep(PAUSE_SECONDS)
            floor.append(milliseconds(bare_bash, channel, number))
            time.sleep(PAUSE_SECONDS)
    print(json.dumps({"terminal_ms": statistics.median(ours[1:]), "floor_ms": statistics.median(floor[1:])}))


if __name__ == "__main__":
    main()
