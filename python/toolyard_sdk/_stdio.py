"""A server that is this process's child, reached through its standard input and output."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import socket
import subprocess
import threading
from collections import deque

from ._errors import ClosedError, ConnectionLostError, ProtocolError, StartError, ToolyardError
from ._outbox import Outbox
from ._program import Program
from ._transport import Deliver, Json, Withdraw, encode

logger = logging.getLogger("toolyard_sdk")

# The server skips a longer line without an answer, so the caller would wait for ever.
MAX_REQUEST_BYTES = 64 << 20
READ_BUFFER_BYTES = 256 << 10
QUOTED_LOG_LINES = 20
MAX_LOG_LINE_BYTES = 4096
LAST_WORDS_SECONDS = 2
# The server may have thousands of sandboxes to remove.
SHUTDOWN_SECONDS = 300


class StdioTransport:
    """Starts `toolyard mcp serve`, and runs one thread each for its input, its output and its log."""

    def __init__(self, program: Program) -> None:
        # Unlike a pipe, a socket can be shut down for every process that holds a copy of it.
        self._socket, servers_end = socket.socketpair()
        self._socket.settimeout(None)
        with servers_end:
            try:
                self._process = subprocess.Popen(
                    program.command(),
                    env=program.variables,
                    cwd=program.directory,
                    stdin=servers_end.fileno(),
                    stdout=servers_end.fileno(),
                    stderr=subprocess.PIPE,
                    # In a session of its own the server does not get the terminal's Ctrl-C.
                    start_new_session=True,
                )
            except OSError as cause:
                self._socket.close()
                raise StartError(f"Cannot start {program.path}: {cause}") from cause

        self._request_ids = itertools.count(1)
        self._outbox = Outbox()
        self._unanswered: dict[int, Deliver] = {}
        self._last_log_lines: deque[str] = deque(maxlen=QUOTED_LOG_LINES)
        self._has_answered = False
        self._fault: ToolyardError | None = None
        self._log_reader = threading.Thread(target=self._read_log, name="toolyard-log", daemon=True)
        self._log_reader.start()
        threading.Thread(target=self._write_requests, name="toolyard-writer", daemon=True).start()
        threading.Thread(target=self._read_replies, name="toolyard-reader", daemon=True).start()

    def send(self, method: str, params: Json, deliver: Deliver) -> Withdraw:
        request_id = next(self._request_ids)
        line = encode({"id": request_id, "method": method, "params": params})
        if len(line) > MAX_REQUEST_BYTES:
            raise ProtocolError(f"The request is over {MAX_REQUEST_BYTES >> 20} MiB. Send large data as a file.")
        # The request is noted before the check, so a fault at this very moment is seen either here or by `_fail`.
        self._unanswered[request_id] = deliver
        if self._fault is None:
            self._outbox.send(request_id, line)
        else:
            self._fail(self._fault)
        return lambda: self._withdraw(request_id)

    def hang_up(self) -> None:
        self._fail(ClosedError("The client was closed."))
        with contextlib.suppress(OSError):  # The server may have ended already.
            self._socket.shutdown(socket.SHUT_WR)

    def wait_until_ended(self) -> None:
        try:
            self._process.wait(SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            logger.warning("toolyard did not end within %d s, so it is killed", SHUTDOWN_SECONDS)
            self._process.kill()
            self._process.wait()

    def disown(self) -> None:
        self._unanswered.clear()
        if (descriptor := self._socket.detach()) >= 0:
            os.close(descriptor)
        # Polling shows `Popen` that the server is not this process's child, so it does not warn of a leak.
        self._process.poll()

    def _withdraw(self, request_id: int) -> None:
        if self._unanswered.pop(request_id, None) is not None:
            self._outbox.withdraw(request_id)

    def _fail(self, fault: ToolyardError) -> None:
        """Answer every request with a fault, from now on. The first fault stands."""
        if self._fault is None:
            self._fault = fault
            self._outbox.close()
        for request_id in self._unanswered.copy():
            if deliver := self._unanswered.pop(request_id, None):
                # Each caller gets an exception of its own, since raising one changes its traceback.
                deliver(type(self._fault)(*self._fault.args))

    def _write_requests(self) -> None:
        with contextlib.suppress(OSError):  # The reader finds the same fault, and reports it.
            for line in self._outbox.lines():
                self._socket.sendall(line)

    def _read_replies(self) -> None:
        with contextlib.suppress(OSError), self._socket.makefile("rb", READ_BUFFER_BYTES) as replies:
            for line in replies:
                self._take_reply(line)
        self._fail(self._explain_end())
        self._socket.close()
        self._process.wait()

    def _take_reply(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            logger.warning("toolyard printed a line that is not JSON: %r", line[:200])
            return
        self._has_answered = True
        if isinstance(message, dict) and (deliver := self._unanswered.pop(message.get("id", 0), None)):
            deliver(message)
            self._outbox.note_answer(message["id"])

    def _read_log(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as log:
            while line := log.readline(MAX_LOG_LINE_BYTES):
                text = line.decode(errors="replace").rstrip()
                self._last_log_lines.append(text)
                logger.warning("%s", text)

    def _explain_end(self) -> ToolyardError:
        """Make the fault for a server that closed its output, with its exit status and the end of its log."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(LAST_WORDS_SECONDS)
        self._log_reader.join(LAST_WORDS_SECONDS)
        ending = _describe_status(self._process.returncode)
        log = "".join(f"\n{line}" for line in self._last_log_lines.copy())
        if self._has_answered:
            return ConnectionLostError(f"toolyard {ending}. A call that was under way may have run.{log}")
        return StartError(f"toolyard {ending} as it started.{log}")


def _describe_status(status: int | None) -> str:
    if status is None:
        return "closed its output"
    if status < 0:
        return f"was ended by signal {-status}"
    return f"exited with code {status}"
