#!/usr/bin/env python3
"""Measure the CPU time of ending few processes and ten times as many, on this machine. Prints JSON."""

from __future__ import annotations

import argparse
import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mcp_http import HttpServer, allow_many_connections

# The kernel counts CPU time in steps of this length, so nothing shorter can be told from nothing.
CLOCK_TICK_SECONDS = 0.01


def reaped_cpu_seconds() -> float:
    """The CPU time of the servers that have ended, with all of their children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def shutdown_cost(program: str, jobs: int) -> float:
    """The CPU time from SIGTERM to the end, with this many jobs running."""
    with HttpServer(program) as server:
        for number in range(jobs):
            job = server.call("terminal", {"command": "sleep 600", "background": True, "workspace": f"w{number}"})
            if not job.get("session_id"):
                raise RuntimeError(f"a job did not start: {job}")
        # The jobs' own start-up is not part of the shutdown.
        time.sleep(1)
        before = reaped_cpu_seconds() + server.cpu_seconds() + server.children_cpu_seconds()
        server.stop()
        return reaped_cpu_seconds() - before


def timeouts_cost(program: str, commands: int) -> float:
    """The CPU time of this many commands that time out together."""
    with HttpServer(program) as server, ThreadPoolExecutor(commands) as pool:

        def time_out(number: int) -> None:
            result = server.call("terminal", {"command": "sleep 600; :", "timeout": 3, "workspace": f"w{number}"})
            if result.get("exit_code") != 124:
                raise RuntimeError(f"a command did not time out: {result}")

        server.call("terminal", {"command": "true"})
        before = server.cpu_seconds() + server.children_cpu_seconds()
        list(pool.map(time_out, range(commands)))
        return server.cpu_seconds() + server.children_cpu_seconds() - before


def growth(what: str, cost: Callable[[str, int], float], program: str, few: int) -> dict[str, object]:
    many = 10 * few
    return {
        "what": what,
        "few": few,
        "few_cpu_seconds": max(cost(program, few), CLOCK_TICK_SECONDS),
        "many": many,
        "many_cpu_seconds": cost(program, many),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the toolyard program")
    program = parser.parse_args().program
    allow_many_connections()
    rows = [growth("shutdown with jobs", shutdown_cost, program, 12), growth("timeouts", timeouts_cost, program, 20)]
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
