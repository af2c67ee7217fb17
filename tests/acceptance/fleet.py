#!/usr/bin/env python3
"""Run an evaluation through one server, with a workspace for each task and all of them open at once.

Each task fixes a small program and leaves a job running. When all have done so, each is graded and closed.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mcp_http import HttpClient, HttpServer, allow_many_connections

BROKEN_PROGRAM = "area() { echo $(($1 + $2)); }\n"
# One task in this many has a background job while it waits for the others.
JOB_EVERY = 10


class Task:
    def __init__(self, server: HttpClient, number: int):
        self.server = server
        self.number = number
        self.workspace = f"task-{number}"
        self.job: str | None = None
        self.failure: str | None = None

    def call(self, tool: str, args: dict[str, Any], wanted: str = "") -> dict[str, Any]:
        """Make a call that has to succeed, with `wanted` somewhere in its result."""
        result = self.server.call(tool, {**args, "workspace": self.workspace})
        if result.get("error") or result.get("exit_code") or wanted not in json.dumps(result):
            raise RuntimeError(f"{tool} gave {json.dumps(result)[:200]}")
        return result

    def solve(self) -> None:
        if os.environ.get("TERMINAL_ENV", "local") not in ("local", "ssh"):
            self.call("workspace_open", {})
        self.call("terminal", {"command": f'export TASK={self.number} FOLDER="$(mktemp -d)" && cd "$FOLDER"'})
        self.call("write_file", {"path": "shapes.sh", "content": BROKEN_PROGRAM})
        self.call("search_files", {"pattern": "area"}, wanted="shapes.sh")
        self.call("read_file", {"path": "shapes.sh"}, wanted="$1 + $2")
        self.call("patch", {"path": "shapes.sh", "old_string": "$1 + $2", "new_string": "$1 * $2"})
        if self.number % JOB_EVERY == 0:
            self.job = self.call("terminal", {"command": "sleep 3600", "background": True})["session_id"]

    def grade(self) -> None:
        if self.job:
            self.call("process", {"action": "poll", "session_id": self.job}, wanted='"running"')
        self.call("terminal", {"command": '. ./shapes.sh; echo "=$(area "$TASK" 3)="'}, wanted=f"={self.number * 3}=")
        self.call("terminal", {"command": 'cd / && rm "$FOLDER/shapes.sh" && rmdir "$FOLDER"'})
        self.call("workspace_close", {})

    def attempt(self, phase: Callable[[Task], None]) -> None:
        """Run a phase unless an earlier one failed, and note a failure."""
        if self.failure:
            return
        try:
            phase(self)
        except (RuntimeError, OSError) as failure:
            self.failure = str(failure)


def run_phase(tasks: list[Task], phase: Callable[[Task], None]) -> None:
    with ThreadPoolExecutor(len(tasks)) as pool:
        list(pool.map(lambda task: task.attempt(phase), tasks))


def evaluate(server: HttpClient, count: int) -> tuple[Counter[str], dict[str, float]]:
    """Run the tasks, and return their failures and the figures."""
    tasks = [Task(server, number) for number in range(count)]
    started = time.monotonic()
    run_phase(tasks, Task.solve)
    run_phase(tasks, Task.grade)
    failures = Counter(task.failure for task in tasks if task.failure)
    return failures, {"passed": count - failures.total(), "seconds": round(time.monotonic() - started, 1)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("program", nargs="?", help="the toolyard program")
    which.add_argument("--port", type=int, help="the loopback port of a running server that takes TOOLYARD_MCP_TOKEN")
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--open-files", type=int, help="the server's hard limit on open files")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON, and exit 0 whatever they are")
    options = parser.parse_args()

    allow_many_connections()
    threading.stack_size(512 << 10)
    if options.port:
        failures, figures = evaluate(HttpClient(options.port, os.environ["TOOLYARD_MCP_TOKEN"]), options.tasks)
    else:
        with HttpServer(options.program, {"TERMINAL_CONTAINER_PERSISTENT": "false"}, options.open_files) as server:
            failures, figures = evaluate(server, options.tasks)
            figures |= {"cpu_seconds": server.cpu_seconds(), "peak_memory_mb": round(server.peak_memory_mb(), 1)}
    if options.json:
        print(json.dumps(figures))
        return 0
    for failure, count in failures.most_common(5):
        print(f"FAILED {count} times: {failure}")
    print(f"a fleet of {options.tasks}:", ", ".join(f"{name} {figure}" for name, figure in figures.items()))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
