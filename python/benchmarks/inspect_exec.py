#!/usr/bin/env python3
"""Measure Inspect's `exec` on toolyard's Docker backend and on Inspect's own Docker sandbox, in one run.

Run it under `cargo xtask with-backend docker`. Inspect's sandbox needs `docker compose` and a recent engine. Where it
cannot start, a bare `docker exec` stands in.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from inspect_ai._util.error import PrerequisiteError
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment

from toolyard_sdk.inspect_ai import ToolyardConfig, ToolyardSandbox

TARGET_RATIO = 10
COMMAND = ["echo", "hello"]
TASK = "toolyard-benchmark"

Run = Callable[[], Awaitable[str]]


@contextlib.asynccontextmanager
async def sandbox(kind: type[SandboxEnvironment], config: SandboxEnvironmentConfigType) -> AsyncIterator[Run]:
    """Take a sandbox through the life that Inspect gives it."""
    await kind.task_init(TASK, config)
    sandboxes = await kind.sample_init(TASK, config, {})

    async def run() -> str:
        return (await sandboxes["default"].exec(COMMAND)).stdout

    try:
        yield run
    finally:
        await kind.sample_cleanup(TASK, config, sandboxes, False)
        await kind.task_cleanup(TASK, config, True)


@contextlib.asynccontextmanager
async def docker_exec(image: str) -> AsyncIterator[Run]:
    container = subprocess.check_output(["docker", "run", "--detach", image, "sleep", "infinity"], text=True).strip()

    async def run() -> str:
        return subprocess.check_output(["docker", "exec", container, *COMMAND], text=True)

    try:
        yield run
    finally:
        subprocess.check_output(["docker", "rm", "--force", container])


async def measure(image: str, compose_file: Path, rounds: int) -> float:
    service = {"image": image, "x-local": True, "command": "sleep infinity", "init": True, "network_mode": "none"}
    compose_file.write_text(json.dumps({"services": {"default": service}}))
    async with contextlib.AsyncExitStack() as stack:
        config = ToolyardConfig(backend="docker", image=image)
        runs = {"toolyard": await stack.enter_async_context(sandbox(ToolyardSandbox, config))}
        try:
            inspects_own = sandbox(DockerSandboxEnvironment, str(compose_file))
            runs["Inspect's docker"] = await stack.enter_async_context(inspects_own)
        except PrerequisiteError as cause:
            print(f"Inspect's Docker sandbox cannot run here: {cause}")
            runs["docker exec"] = await stack.enter_async_context(docker_exec(image))
        times: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(rounds):
            for name, run in runs.items():
                started = time.perf_counter()
                assert await run() == "hello\n"
                times[name].append((time.perf_counter() - started) * 1000)
    medians = {name: statistics.median(measured) for name, measured in times.items()}
    for name, median in medians.items():
        print(f"{name:18}{median:8.1f} ms")
    ours, theirs = medians.values()
    return theirs / ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=os.path.abspath, help="the toolyard program; by default the package's")
    parser.add_argument("--image", default=os.environ.get("TERMINAL_DOCKER_IMAGE", "python:3.13"))
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    if args.program:
        os.environ["TOOLYARD_PROGRAM"] = args.program
    with tempfile.TemporaryDirectory() as folder:
        ratio = asyncio.run(measure(args.image, Path(folder, "compose.yaml"), args.rounds))
    print(f"toolyard is {ratio:.1f} times as fast, and the target at least {TARGET_RATIO}.")
    return int(ratio < TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
