#!/usr/bin/env python3
"""Time the Kubernetes backend beside what Kubernetes itself offers, turn by turn in one run, and weigh one sandbox.

Run it under `cargo xtask with-backend kubernetes`. It prints JSON.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import random
import ssl
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench import expect, milliseconds, terminal
from mcp_stdio import Server

PODS = "/api/v1/namespaces/default/pods"
# A model thinks between calls, so each side starts from rest.
PAUSE_SECONDS = 0.03
# Each sandbox's pulse has begun by then, and the connections that opening it took are at rest.
SETTLE_SECONDS = 30
IDLE_SECONDS = 30


def kubectl(*arguments: str) -> str:
    return subprocess.check_output(["kubectl", *arguments], text=True)


class ApiServer:
    """Plain requests to the fixture's API server, so that a bare pod's start does not include kubectl's."""

    def __init__(self) -> None:
        config = json.loads(kubectl("config", "view", "--raw", "--output", "json"))
        cluster = config["clusters"][0]["cluster"]
        self.address = cluster["server"].removeprefix("https://")
        self.tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        token = config["users"][0]["user"]["token"]
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def request(self, method: str, path: str, body: dict[str, Any] | None = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPSConnection(self.address, context=self.tls, timeout=120)
        connection.request(method, path, None if body is None else json.dumps(body), self.headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise SystemExit(f"{method} {path}: {response.read().decode()}")
        return response


def start_bare_pod(api: ApiServer, name: str) -> None:
    """Create the least pod of the same image, and return when a watch says that it runs."""
    container = {"name": "bare", "image": os.environ["TERMINAL_KUBERNETES_IMAGE"]}
    api.request("POST", PODS, {"metadata": {"name": name}, "spec": {"containers": [container]}}).read()
    with api.request("GET", f"{PODS}?watch=true&fieldSelector=metadata.name={name}") as events:
        if not any(json.loads(event)["object"]["status"]["phase"] == "Running" for event in events):
            raise SystemExit("the bare pod did not start")


def open_workspace(server: Server, name: str) -> None:
    """Open a workspace, and return with the result of its first command."""
    expect(server.call("workspace_open", {"workspace": name}), name)
    expect(server.call("terminal", {"workspace": name, "command": "echo $((6 * 7))"}, timeout=300), "42")


def kubectl_exec(pod: str, number: int) -> None:
    if kubectl("exec", pod, "--", "bash", "-c", f"echo $(({number} + 1000))") != f"{number + 1000}\n":
        raise SystemExit("kubectl exec gave a wrong answer")


def time_commands(server: Server, rounds: int) -> dict[str, float]:
    terminal(server, 0)
    pod = kubectl("get", "pods", "--selector", "toolyard.format", "--output", "name").strip()
    ours, floor = [], []
    for number in range(rounds):
        time.sleep(PAUSE_SECONDS)
        ours.append(milliseconds(terminal, server, number))
        time.sleep(PAUSE_SECONDS)
        floor.append(milliseconds(kubectl_exec, pod, number))
    return {"terminal_ms": statistics.median(ours), "kubectl_exec_ms": statistics.median(floor)}


def pause_at_random() -> None:
    """A kubelet looks at its containers once a second, so a start's time depends on when in that second it begins."""
    time.sleep(2 + random.random())


def time_starts(server: Server, rounds: int) -> dict[str, float]:
    api = ApiServer()
    ours, floor = [], []
    for number in range(rounds):
        name = f"start-{number}"
        pause_at_random()
        ours.append(milliseconds(open_workspace, server, name))
        server.call("workspace_close", {"workspace": name})
        pause_at_random()
        floor.append(milliseconds(start_bare_pod, api, name))
        api.request("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0").read()
    return {"open_ms": statistics.median(ours), "bare_pod_ms": statistics.median(floor)}


def cluster_processes() -> list[Path]:
    """Return the folders in /proc of the cluster's daemons and of its pods' processes."""
    pending = [(Path(os.environ["TOOLYARD_TEST_FIXTURE"]) / "cluster/init.pid").read_text().strip()]
    found = []
    while pending:
        found.append(Path("/proc") / pending.pop())
        for children in found[-1].glob("task/*/children"):
            pending += children.read_text().split()
    return found


def usage(server: Server) -> Counter[str]:
    """Add up the memory and the CPU time of each kind of process, and count toolyard's connections."""
    own = Path(f"/proc/{server.process.pid}")
    totals: Counter[str] = Counter()
    for process in [own, *cluster_processes()]:
        name = "toolyard" if process == own else (process / "comm").read_text().strip()
        memory = (process / "smaps_rollup").read_text()
        totals[f"{name} kB"] += int(memory.partition("Pss:")[2].split()[0]) if memory else 0
        nanoseconds = sum(int(thread.read_text().split()[0]) for thread in process.glob("task/*/schedstat"))
        totals[f"{name} cpu_us"] += nanoseconds // 1000
    totals["toolyard descriptors"] = len(list((own / "fd").iterdir()))
    return totals


def idle_usage(server: Server) -> Counter[str]:
    """Return the usage at rest, with the CPU time as that of one second."""
    time.sleep(SETTLE_SECONDS)
    first = usage(server)
    time.sleep(IDLE_SECONDS)
    last = usage(server)
    for key in last:
        if key.endswith("cpu_us"):
            last[key] = (last[key] - first[key]) // IDLE_SECONDS
    return last


def weigh(server: Server, sandboxes: int) -> dict[str, float]:
    """Return what one more idle sandbox costs each kind of process."""
    before = idle_usage(server)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: open_workspace(server, f"idle-{number}"), range(sandboxes)))
    after = idle_usage(server)
    return {key: round((after[key] - before[key]) / sandboxes, 1) for key in sorted(after)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True, help="command that serves the tools over MCP stdio")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--weigh", type=int, metavar="N", help="in place of the times, the cost of each of N sandboxes")
    options = parser.parse_args()

    with Server(options.server + " --workspaces") as server:
        if options.weigh:
            terminal(server, 0)
            figures = weigh(server, options.weigh)
        else:
            figures = time_commands(server, options.rounds) | time_starts(server, options.rounds)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
