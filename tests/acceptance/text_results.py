"""Compares the length of plain-text results with the bare output of the commands that give the same facts.

It replays `recorded_task.json`, in which a model gives the errors of Python's own `tomllib` a line and a column, on a
copy of that package. After each call it runs the call's `bare` command in the same folder. Git's index holds the
files as they were before the call, so that `git diff` shows what an edit changed.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_stdio import Server

TASK = Path(__file__).with_name("recorded_task.json")
# A text result may exceed the bare output by the larger of these two.
ALLOWED_SHARE = 0.05
ALLOWED_CHARACTERS = 120


@dataclass
class Measurement:
    tool: str
    text: str
    bare: str

    def is_within_target(self) -> bool:
        allowance = max(ALLOWED_SHARE * len(self.bare), ALLOWED_CHARACTERS)
        return len(self.text) <= len(self.bare) + allowance


def run_bare(command: str, project: Path) -> str:
    finished = subprocess.run(
        ["bash", "-c", command], cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    return finished.stdout


def create_project(project: Path) -> None:
    """Copies `tomllib` under another name, so that the copy is the one that the task's tests import."""
    package = Path(tomllib.__file__).parent
    shutil.copytree(package, project / "tomlcopy", ignore=shutil.ignore_patterns("__pycache__"))
    (project / ".gitignore").write_text("__pycache__/\n")
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)


def measure(server: Server, step: dict[str, Any], project: Path) -> Measurement:
    subprocess.run(["git", "add", "--all"], cwd=project, check=True)
    reply = server.request("tools/call", {"name": step["tool"], "arguments": step["args"]})
    text = reply["result"]["content"][0]["text"]
    # A result that is short because the call went wrong must not pass.
    if step["shows"] not in text:
        sys.exit(f"The result of {step['tool']} lacks {step['shows']!r}:\n{text}")
    return Measurement(tool=step["tool"], text=text, bare=run_bare(step["bare"], project))


def replay(program: Path) -> list[Measurement]:
    steps = json.loads(TASK.read_text())
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        create_project(project)
        command = f"'{program}' mcp serve --results text"
        with Server(command, env={"TOOLYARD_HOME": home}, cwd=folder) as server:
            return [measure(server, step, project) for step in steps]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the toolyard program")
    parser.add_argument("--show", action="store_true", help="print each result")
    options = parser.parse_args()

    measurements = replay(options.program.resolve())
    print(f"{'tool':14}{'text':>8}{'bare':>8}")
    for measurement in measurements:
        verdict = "" if measurement.is_within_target() else "  too long"
        print(f"{measurement.tool:14}{len(measurement.text):8}{len(measurement.bare):8}{verdict}")
        if options.show:
            print(measurement.text, end="\n\n")
    text_total = sum(len(measurement.text) for measurement in measurements)
    bare_total = sum(len(measurement.bare) for measurement in measurements)
    print(f"{'all':14}{text_total:8}{bare_total:8}  {text_total / bare_total - 1:+.1%}")
    return 0 if all(measurement.is_within_target() for measurement in measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
