#!/usr/bin/env python3
"""Hold many async workspaces open at once on the local backend, and check that each keeps its own state.

It runs over stdio and then over HTTP, with the usual limit of 1,024 open files.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import resource
import secrets
import subprocess
import tempfile
import time

from toolyard_sdk import AsyncToolyard, AsyncWorkspace, find_program

USUAL_OPEN_FILES = 1024


async def work(box: AsyncWorkspace, number: int) -> None:
    """Use a workspace's shell, files and exact command."""
    data = number.to_bytes(4, "big")
    await box.call("terminal", {"command": f"export MINE={number}"})
    await box.write_bytes(f"{box.name}.in", data)
    copied = await box.exec(f'cp {box.name}.in {box.name}.out && printf %s "$NUMBER"')
    assert copied.stdout == str(number).encode(), copied
    assert await box.read_bytes(f"{box.name}.out") == data
    remembered = await box.call("terminal", {"command": "echo $MINE"})
    assert remembered["output"] == str(number), remembered


async def run(title: str, client: AsyncToolyard, count: int) -> None:
    started = time.monotonic()
    async with client as yard:
        boxes = await asyncio.gather(*(yard.workspace(env={"NUMBER": str(number)}) for number in range(count)))
        assert len(await yard.workspaces()) == count
        await asyncio.gather(*(work(box, number) for number, box in enumerate(boxes)))
        await asyncio.gather(*(box.close() for box in boxes))
        assert await yard.workspaces() == []
    print(f"{count} workspaces over {title} passed in {time.monotonic() - started:.1f} s.")


def run_over_http(program: str, count: int) -> None:
    token = secrets.token_hex(16)
    command = [program, "--backend=local", "mcp", "serve", "--workspaces", "--exit-with-parent", "--http", "0"]
    variables = os.environ | {"TOOLYARD_MCP_TOKEN": token}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = server.stderr.readline().split()[-1]
            asyncio.run(run("HTTP", AsyncToolyard.connect(url, token), count))
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=os.path.abspath, help="the toolyard program; by default the package's")
    parser.add_argument("--workspaces", type=int, default=1000)
    args = parser.parse_args()
    program = args.program or find_program()
    _, most_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_OPEN_FILES, most_open_files))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # An empty home keeps the user's settings and login files out of the figure.
        os.environ.update(HOME=folder, TOOLYARD_HOME=os.path.join(folder, "home"))
        asyncio.run(run("stdio", AsyncToolyard("local", program=program), args.workspaces))
        run_over_http(program, args.workspaces)


if __name__ == "__main__":
    main()
