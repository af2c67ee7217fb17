#!/usr/bin/env python3
"""Move a large file and a folder that holds it into a sandbox and back, and report the memory that this adds.

Each route gets a server of its own, whose peak is taken after a small transfer and again after the large ones. The
backend is the one that TERMINAL_ENV names. With Docker, `workspace_exec` is also timed beside `docker exec`.
"""

from __future__ import annotations

import argparse
import filecmp
import http.client
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from mcp_http import HttpServer
from mcp_stdio import Server

MAX_ADDED_MB = 32
TRANSFER_SECONDS = 3600
BLOCK_BYTES = 1 << 20
EXEC_ROUNDS = 50
WITH_TOOLS = {"TOOLYARD_TOOLSETS": "workspaces", "TOOLYARD_APPROVALS": "off"}

# Copies a file or folder of this machine to a path in the sandbox, and from there to another path here.
RoundTrip = Callable[[Path, str, Path], None]


def succeeded(result: dict[str, Any]) -> dict[str, Any]:
    if result.get("error") or result.get("exit_code"):
        raise RuntimeError(json.dumps(result)[:300])
    return result


def by_host_path(server: Server) -> RoundTrip:
    def round_trip(source: Path, path: str, copy: Path) -> None:
        succeeded(server.call("workspace_upload", {"path": path, "host_path": str(source)}, TRANSFER_SECONDS))
        succeeded(server.call("workspace_download", {"path": path, "host_path": str(copy)}, TRANSFER_SECONDS))

    return round_trip


def by_files_route(server: HttpServer) -> RoundTrip:
    def exchange(method: str, query: dict[str, str], sent: Path | None, received: Path) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, TRANSFER_SECONDS, blocksize=BLOCK_BYTES)
        with open(sent or os.devnull, "rb") as body, received.open("wb") as output:
            headers = {"Authorization": f"Bearer {server.token}"}
            connection.request(method, f"/files?{urlencode(query)}", body if sent else None, headers)
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(response.read(300).decode())
            shutil.copyfileobj(response, output, BLOCK_BYTES)
        connection.close()

    def round_trip(source: Path, path: str, copy: Path) -> None:
        if source.is_file():
            exchange("PUT", {"path": path}, source, Path(os.devnull))
            exchange("GET", {"path": path}, None, copy)
            return
        archive = copy.with_suffix(".tar")
        with tarfile.open(archive, "w") as packing:
            packing.add(source, ".")
        exchange("PUT", {"path": path, "archive": "true"}, archive, Path(os.devnull))
        exchange("GET", {"path": path, "archive": "true"}, None, archive)
        copy.mkdir()
        subprocess.run(["tar", "-xf", archive, "-C", copy], check=True)
        archive.unlink()

    return round_trip


def measure(route: str, server: Server | HttpServer, round_trip: RoundTrip, scratch: Path) -> dict[str, Any]:
    # The home folder of a container is on disk, where its /tmp is in memory.
    made = succeeded(server.call("workspace_exec", {"script": 'mktemp -d "$HOME/transfer.XXXXXX"'}))
    folder = made["stdout"].strip()
    round_trip(scratch / "small", f"{folder}/small", scratch / "small-copy")
    before = server.peak_memory_mb()
    started = time.monotonic()
    large = scratch / "folder/large"
    round_trip(large, f"{folder}/file", scratch / "file-copy")
    round_trip(large.parent, f"{folder}/folder", scratch / "folder-copy")
    seconds = time.monotonic() - started
    added = server.peak_memory_mb() - before

    copies = [scratch / "file-copy", scratch / "folder-copy/large"]
    is_exact = all(filecmp.cmp(large, copy, shallow=False) for copy in copies)
    copies[0].unlink()
    shutil.rmtree(copies[1].parent)
    succeeded(server.call("workspace_exec", {"argv": ["find", folder, "-delete"]}))
    return {"route": route, "added_mb": round(added, 1), "seconds": round(seconds, 1), "exact": is_exact}


def median_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(EXEC_ROUNDS):
        started = time.perf_counter()
        action()
        times.append((time.perf_counter() - started) * 1000)
    return round(statistics.median(times), 2)


def time_exec(server: Server) -> dict[str, float]:
    times = {"workspace_exec_ms": median_ms(lambda: succeeded(server.call("workspace_exec", {"argv": ["true"]})))}
    if os.environ.get("TERMINAL_ENV") == "docker":
        container = succeeded(server.call("workspace_exec", {"script": "echo $HOSTNAME"}))["stdout"].strip()
        times["docker_exec_ms"] = median_ms(lambda: subprocess.run(["docker", "exec", container, "true"], check=True))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the toolyard binary")
    parser.add_argument("--mib", type=int, default=1024, help="the size of the large file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="toolyard-transfer-") as name:
        scratch = Path(name)
        (scratch / "small").write_bytes(b"small")
        (scratch / "folder").mkdir()
        with (scratch / "folder/large").open("wb") as large:
            for _ in range(args.mib):
                large.write(os.urandom(BLOCK_BYTES))
        variables = {**WITH_TOOLS, "TOOLYARD_HOME": str(scratch / "home")}
        with Server(f"{shlex.quote(os.path.abspath(args.program))} mcp serve", variables, name) as server:
            rows = [measure("stdio", server, by_host_path(server), scratch)]
            times = time_exec(server)
        with HttpServer(args.program, WITH_TOOLS) as http_server:
            rows.append(measure("http", http_server, by_files_route(http_server), scratch))
    print(json.dumps({"mib": args.mib, "transfers": rows, **times}, indent=2))
    return 0 if all(row["exact"] and row["added_mb"] <= MAX_ADDED_MB for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
