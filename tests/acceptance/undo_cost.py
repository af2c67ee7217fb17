#!/usr/bin/env python3
"""Measure what undo costs in a large project, beside Git and beside a server without undo. Prints JSON.

A snapshot's time is that from starting a server to the result of its first command, less the same without undo.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mcp_stdio import Server

FILES_PER_FOLDER = 20
COMMAND_ROUNDS = 300
START_ROUNDS = 5
WITHOUT_UNDO = "[history]\nundo = false\nrecord = false\n"


def make_project(folder: Path, files: int) -> None:
    """Write files that differ from each other and compress as source code does, of 3 KB on average."""
    generator = random.Random(1)
    words = [f"name_{generator.getrandbits(24):x}" for _ in range(2_000)]
    lines = [f"    let {' = '.join(generator.choices(words, k=3))};\n" for _ in range(5_000)]
    for number in range(files):
        group = number // FILES_PER_FOLDER
        path = folder / f"package{group // 50}" / f"module{group}" / f"file{number}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"// {number}\n" + "".join(generator.choices(lines, k=generator.randint(5, 120))))
    (folder / ".gitignore").write_text("target/\n*.log\n.env\n")
    # Git reads again any file that is as new as its index, and the disk is still busy with the writes.
    os.sync()
    time.sleep(2)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Site:
    """A project, with a Git repository and two homes of toolyard beside it."""

    def __init__(self, program: str, folder: Path):
        self.program = program
        self.folder = folder
        self.project = folder / "project"
        (folder / "untracked").mkdir()
        (folder / "untracked/config.toml").write_text(WITHOUT_UNDO)

    def git(self, *arguments: str) -> None:
        places = [f"--git-dir={self.folder / 'git'}", f"--work-tree={self.project}"]
        # Git would otherwise pack its objects in the background, during the next measurement.
        settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
        subprocess.run(["git", *places, *settings, *arguments], cwd=self.project, check=True, capture_output=True)

    def server(self, home: str) -> Server:
        command = shlex.join([self.program, "mcp", "serve", "--project", str(self.project)])
        return Server(command, {"TOOLYARD_HOME": str(self.folder / home)})

    def start_seconds(self, home: str) -> float:
        started = time.perf_counter()
        with self.server(home) as server:
            result = server.call("terminal", {"command": "true"}, timeout=600)
            elapsed = time.perf_counter() - started
        if result.get("exit_code") != 0 or "_warning" in result:
            raise RuntimeError(f"the first command gave {result}")
        return elapsed

    def store_mb(self) -> float:
        return sum(path.stat().st_size for path in (self.folder / "tracked/undo").glob("store.db*")) / 2**20


def measure_starts(site: Site) -> dict[str, float]:
    def median(measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(START_ROUNDS))

    site.git("init")
    git_add = seconds(lambda: site.git("add", "-A"))
    site.git("commit", "-m", "Add all")
    os.sync()
    plain_start = median(lambda: site.start_seconds("untracked"))
    first_start = site.start_seconds("tracked")
    return {
        "git_add_seconds": git_add,
        "first_snapshot_seconds": first_start - plain_start,
        "git_status_seconds": median(lambda: seconds(lambda: site.git("status"))),
        "later_start_seconds": median(lambda: site.start_seconds("tracked")) - plain_start,
        "store_mb": site.store_mb(),
    }


def measure_commands(site: Site) -> dict[str, float]:
    """The two servers take turns, so that a change in the machine's load meets both."""
    with site.server("tracked") as tracked, site.server("untracked") as untracked:
        tracked_times = []
        untracked_times = []
        for _ in range(COMMAND_ROUNDS):
            tracked_times.append(seconds(lambda: tracked.shell("true")))
            untracked_times.append(seconds(lambda: untracked.shell("true")))
        tracked.shell("echo changed > package0/module0/file0.rs")
        undone = tracked.call("undo", {"action": "undo"})
        if len(undone.get("files", [])) != 1:
            raise RuntimeError(f"the project was not being tracked: {undone}")
        return {
            "tracked_ms": 1_000 * statistics.median(tracked_times),
            "untracked_ms": 1_000 * statistics.median(untracked_times),
            "tracked_mb": tracked.peak_memory_mb(),
            "untracked_mb": untracked.peak_memory_mb(),
        }


def measure_first_memory(site: Site) -> dict[str, float]:
    with site.server("another") as server:
        server.call("terminal", {"command": "true"}, timeout=600)
        return {"first_snapshot_mb": server.peak_memory_mb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the toolyard program")
    parser.add_argument("--files", type=int, default=50_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(os.path.abspath(arguments.program), Path(folder))
        make_project(site.project, arguments.files)
        print(json.dumps(measure_starts(site) | measure_commands(site) | measure_first_memory(site)))


if __name__ == "__main__":
    main()
