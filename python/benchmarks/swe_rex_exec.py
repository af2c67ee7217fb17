#!/usr/bin/env python3
"""Measure one command on toolyard's Docker backend and in SWE-ReX's own sandbox, in one run.

Run it under `cargo xtask with-backend docker`, from a virtual environment that has `swe-rex` and `aiohttp`. SWE-ReX's
server runs in a container of the same image, as its Docker deployment runs it, and is called with its own client. The
server comes from that environment's packages, which are mounted, so the image needs the same version of Python.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import importlib.metadata
import os
import secrets
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from swerex.runtime.abstract import BashAction, Command, CreateBashSessionRequest
from swerex.runtime.remote import RemoteRuntime

from toolyard_sdk import AsyncToolyard

COMMAND = ["echo", "hello"]
# An exact command keeps no state. A command in a shell keeps its directory and variables, as an agent's does.
KINDS = ("exact command", "in a shell")
SERVER_PORT = "8000"
START_SECONDS = 120

# For each kind, a function that runs the command and returns its output.
Runs = dict[str, Callable[[], Awaitable[str]]]


def docker(*arguments: str) -> str:
    return subprocess.check_output(["docker", *arguments], text=True).strip()


@contextlib.asynccontextmanager
async def toolyard(image: str, program: str | None) -> AsyncIterator[Runs]:
    async with AsyncToolyard("docker", program=program) as yard, yard.workspace(image=image) as box:

        async def exactly() -> str:
            return (await box.exec(COMMAND)).stdout.decode()

        async def in_a_shell() -> str:
            return str((await box.call("terminal", {"command": " ".join(COMMAND)}))["output"])

        yield dict(zip(KINDS, [exactly, in_a_shell]))


@contextlib.asynccontextmanager
async def swe_rex(image: str) -> AsyncIterator[Runs]:
    token = secrets.token_hex()
    packages = [f"--volume={sysconfig.get_path('purelib')}:/packages:ro", "--env=PYTHONPATH=/packages"]
    server = ["python3", "-c", "from swerex.server import main; main()", "--port", SERVER_PORT, "--auth-token", token]
    container = docker("run", "--detach", f"--publish=127.0.0.1::{SERVER_PORT}", *packages, image, *server)
    try:
        port = int(docker("port", container, SERVER_PORT).rpartition(":")[2])
        runtime = RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token)
        await runtime.wait_until_alive(timeout=START_SECONDS)
        await runtime.create_session(CreateBashSessionRequest(startup_timeout=START_SECONDS))

        async def exactly() -> str:
            return str((await runtime.execute(Command(command=COMMAND))).stdout)

        async def in_a_shell() -> str:
            return str((await runtime.run_in_session(BashAction(command=" ".join(COMMAND)))).output)

        yield dict(zip(KINDS, [exactly, in_a_shell]))
    except Exception:
        # The server's log says why it failed, such as for a Python of another version.
        subprocess.run(["docker", "logs", "--tail=20", container])
        raise
    finally:
        docker("rm", "--force", container)


async def milliseconds(run: Callable[[], Awaitable[str]]) -> float:
    started = time.perf_counter()
    output = await run()
    elapsed = time.perf_counter() - started
    assert output.strip() == "hello", output
    return elapsed * 1000


async def compare(image: str, program: str | None, rounds: int) -> None:
    async with toolyard(image, program) as ours, swe_rex(image) as theirs:
        print(f"Medians of {rounds} rounds. SWE-ReX {importlib.metadata.version('swe-rex')} runs inside a container.")
        print(f"{'':15}{'toolyard':>12}{'SWE-ReX':>12}{'ratio':>8}")
        for kind in KINDS:
            # The two take turns, so a change in the machine's load affects both.
            pairs = [(await milliseconds(ours[kind]), await milliseconds(theirs[kind])) for _ in range(rounds)]
            our_median, their_median = (statistics.median(times) for times in zip(*pairs))
            print(f"{kind:15}{our_median:9.1f} ms{their_median:9.1f} ms{their_median / our_median:8.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=os.path.abspath, help="the toolyard program; by default the package's")
    parser.add_argument("--image", default=os.environ.get("TERMINAL_DOCKER_IMAGE", "python:3.11"))
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    asyncio.run(compare(args.image, args.program, args.rounds))
    return 0


if __name__ == "__main__":
    sys.exit(main())
