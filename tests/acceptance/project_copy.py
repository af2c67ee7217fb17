#!/usr/bin/env python3
"""Time what a project adds to a command on a backend that gets a copy, beside one `find` there, in one run."""

from __future__ import annotations

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from mcp_stdio import Server

FILES_PER_FOLDER = 25
# A model thinks between calls, so each command starts from rest.
PAUSE_SECONDS = 0.03
# Files that changed in the last seconds are listed again, so the copy is given time to come to rest.
SETTLING_SECONDS = 2.5
FIRST_COPY_DEADLINE_SECONDS = 900
# The first reads every file's status, as any search for changes has to. The second reads only the names.
FINDS = {"find_newer": "find . -newer . >/dev/null", "find_names": "find . >/dev/null"}


def make_project(folder: Path, files: int) -> None:
    for number in range(files):
        group = number // FILES_PER_FOLDER
        path = folder / f"part{group // 40}" / f"module{group}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)


def milliseconds(server: Server, command: str) -> float:
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    result = server.call("terminal", {"command": command}, FIRST_COPY_DEADLINE_SECONDS)
    elapsed = (time.perf_counter() - started) * 1000
    if result.get("exit_code") != 0:
        raise SystemExit(f"`{command}` gave {result}")
    return elapsed


def measure(plain: Server, tracked: Server, project: Path, rounds: int) -> dict[str, float]:
    milliseconds(plain, "true")
    first_copy = milliseconds(tracked, "true")
    if tracked.shell("pwd") == str(project):
        raise SystemExit("this backend sees the project itself; choose one that gets a copy, such as ssh")
    time.sleep(SETTLING_SECONDS)
    milliseconds(tracked, "true")

    times: dict[str, list[float]] = {name: [] for name in ["untracked", "tracked", *FINDS]}
    for _ in range(rounds):
        times["untracked"].append(milliseconds(plain, "true"))
        times["tracked"].append(milliseconds(tracked, "true"))
        for name, command in FINDS.items():
            times[name].append(milliseconds(tracked, command))
    median = {name: statistics.median(values) for name, values in times.items()}
    added = median["tracked"] - median["untracked"]
    figures = {"first_copy_ms": first_copy, "untracked_ms": median["untracked"], "added_ms": added}
    for name in FINDS:
        find = median[name] - median["tracked"]
        figures |= {f"{name}_ms": find, f"added_per_{name}": added / find}

    figures["one_changed_file_ms"] = milliseconds(tracked, "echo changed >part0/module0/file0.py")
    if (project / "part0/module0/file0.py").read_text() != "changed\n":
        raise SystemExit("the change did not come back")
    figures["peak_memory_mb"] = tracked.peak_memory_mb()
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the toolyard program; the TERMINAL_* variables choose its backend")
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()

    serve = f"{shlex.quote(str(Path(options.program).resolve()))} mcp serve"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        project = scratch / "project"
        make_project(project, options.files)
        subprocess.run(["git", "init", "-q", str(project)], check=True)
        with (
            Server(serve, {"TOOLYARD_HOME": str(scratch / "plain")}, name) as plain,
            Server(serve, {"TOOLYARD_HOME": str(scratch / "tracked"), "TOOLYARD_PROJECT": str(project)}) as tracked,
        ):
            print(json.dumps({"files": options.files, **measure(plain, tracked, project, options.rounds)}))


if __name__ == "__main__":
    main()
