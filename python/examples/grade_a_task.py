"""Makes a model's tool call, and then grades a task in a container of its own. It needs a Docker engine."""

import os

from toolyard_sdk import Toolyard

IMAGE = os.environ.get("TERMINAL_DOCKER_IMAGE", "python:3.13")
GRADER = b"""
from pathlib import Path
Path("out.bin").write_bytes(Path("in.bin").read_bytes()[::-1])
print("graded")
"""

data = bytes(range(256))

with Toolyard(backend="docker", env={"TERMINAL_DOCKER_IMAGE": IMAGE}) as yard:
    print([tool["function"]["name"] for tool in yard.definitions("openai")])
    print(yard.call("terminal", {"command": "ls /"})["output"])
    with yard.workspace("task-17", image=IMAGE) as box:
        box.write_bytes("grade.py", GRADER)
        box.write_bytes("in.bin", data)
        assert box.exec(["python3", "grade.py"], stdin=b"", timeout=60).stdout == b"graded\n"
        assert box.read_bytes("out.bin") == data[::-1]
        print("The task was graded.")
