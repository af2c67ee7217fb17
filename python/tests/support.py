"""What the tests share: waiting, watching processes, and a server over HTTP."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from toolyard_sdk import find_program

TOKEN = "a-token-for-tests"
# This only guards against a hang.
DEADLINE_SECONDS = 120
CONTAINER_BACKENDS = {"docker", "kubernetes", "apptainer", "singularity"}


def wait_for(condition):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def servers_of(parent):
    """Return the ids of a process's children that are toolyard servers."""
    found = subprocess.run(["pgrep", "-P", str(parent), "-f", "mcp serve"], capture_output=True, text=True)
    return [int(pid) for pid in found.stdout.split()]


class Sleeper:
    """A command that notes its process id, and then runs until it is ended."""

    def __init__(self, folder):
        self._note = Path(folder, "sleeper.pid")
        self.command = f"echo $BASHPID > {self._note}; exec sleep 3000"

    def wait_until_started(self):
        return int(wait_for(lambda: self._note.exists() and self._note.read_text()))

    def wait_until_ended(self):
        pid = self.wait_until_started()
        wait_for(lambda: not is_running(pid))


@contextlib.contextmanager
def serve_http(folder):
    """Run a server on loopback, and give its process and its address."""
    log = Path(folder, "http.log")
    command = [find_program(), "--backend=local", "mcp", "serve", "--workspaces", "--http", "127.0.0.1:0"]
    with log.open("w") as output:
        process = subprocess.Popen(command, env=os.environ | {"TOOLYARD_MCP_TOKEN": TOKEN}, stderr=output)
    try:
        wait_for(lambda: process.poll() is not None or "/mcp" in log.read_text())
        address = re.search(r"http://\S+/mcp", log.read_text())
        assert address, log.read_text()
        yield process, address[0]
    finally:
        process.terminate()
        process.wait(DEADLINE_SECONDS)


@contextlib.contextmanager
def interpreter(source, client_source="Toolyard('local')"):
    """Run a program that has a client named `yard`, as the leader of a process group like a terminal's."""
    prelude = (
        "import ctypes, os, signal, sys, threading\n"
        "from toolyard_sdk import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"yard = {client_source}\n"
    )
    command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def container_backend():
    """Return the backend of `cargo xtask with-backend`, or skip a test that may only run in a container."""
    backend = os.environ.get("TERMINAL_ENV")
    if backend in CONTAINER_BACKENDS:
        return backend
    reason = "needs a container: run it under `cargo xtask with-backend docker`"
    if os.environ.get("TOOLYARD_TEST_STRICT") == "1":
        pytest.fail(reason)
    pytest.skip(reason)
