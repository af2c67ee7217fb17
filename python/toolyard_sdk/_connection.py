"""The life of a client's connection and of its workspaces: through `close`, `fork` and the interpreter's exit."""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import Callable

from ._errors import ClosedError, ProtocolError, ToolyardError
from ._options import ClientOptions
from ._results import parse_result
from ._transport import PROTOCOL_VERSION, Deliver, Json, Reply, Transport, Withdraw

# How long `close` waits for a remote server to close the workspaces that are still open.
CLOSING_SECONDS = 120

_live_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


class Connection:
    """What a client and its workspaces share. The transport is made on first use, once in each process."""

    def __init__(
        self,
        make_transport: Callable[[], Transport],
        options: ClientOptions,
        *,
        is_remote: bool,
    ) -> None:
        self.is_remote = is_remote
        self.approver = options.get("approve")
        self.results = options.get("results")
        if self.results not in (None, "json", "text"):
            raise ValueError(f"`results` is 'json' or 'text', not {self.results!r}.")
        self.leases: set[Lease] = set()
        self._make_transport = make_transport
        self._transport: Transport | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self._meta = {
            "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}} if self.approver else {},
        }
        _live_connections.add(self)

    def transport(self) -> Transport:
        with self._lock:
            if self._transport is None:
                if self._is_closed:
                    raise ClosedError("The client was closed.")
                self._transport = self._make_transport()
                # This ends the server of a client that is dropped without being closed.
                weakref.finalize(self, self._transport.hang_up).atexit = False
            return self._transport

    def send(self, method: str, params: Json, meta: Json, deliver: Deliver) -> Withdraw:
        return self.transport().send(method, {**params, "_meta": self._meta | meta}, deliver)

    def close(self) -> None:
        """End the server and wait for it. A server that is not ours is only told to close our workspaces."""
        with self._lock:
            self._is_closed = True
            transport = self._transport
        if transport is None:
            return
        try:
            if self.is_remote:
                concurrent.futures.wait([lease.close() for lease in self.leases.copy()], CLOSING_SECONDS)
        finally:
            transport.hang_up()
        transport.wait_until_ended()

    def start_afresh(self) -> None:
        """In a forked child, leave the transport and the workspaces to the parent."""
        if self._transport is not None:
            self._transport.disown()
        self._transport = None
        self._lock = threading.Lock()
        self.leases = set()


class Lease:
    """One opening of a workspace. Opening and closing run to their end, even if nobody waits for them any more."""

    def __init__(self, connection: Connection, name: str, arguments: Json) -> None:
        self._connection = connection
        self._name = name
        # Once this workspace has ended, its name may be another's. The server's handle never leads to that one.
        self.handle: str | None = None
        self._owner = os.getpid()
        self._first_close = threading.Lock()
        self._closed: concurrent.futures.Future[Reply] = concurrent.futures.Future()
        self.opened: concurrent.futures.Future[Reply] = concurrent.futures.Future()
        self._call("workspace_open", {"workspace": name, **arguments}, self._finish_opening)
        connection.leases.add(self)

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that opened the workspace."""
        return self._owner != os.getpid()

    def check_usable(self) -> None:
        if self._first_close.locked():
            raise ClosedError(f"The workspace {self._name} was closed.")
        if self.is_inherited and not self._connection.is_remote:
            raise ClosedError(f"The workspace {self._name} belongs to the parent process. Open one after the fork.")

    def close(self) -> concurrent.futures.Future[Reply]:
        """Close the workspace as soon as it is open, and return the reply to come."""
        if self._first_close.acquire(blocking=False):
            self.opened.add_done_callback(self._close_if_opened)
        return self._closed

    def _finish_opening(self, reply: Reply) -> None:
        if not (isinstance(reply, ToolyardError) or "error" in reply or reply["result"].get("isError")):
            # An older server gives no handle. A reply that cannot be read is reported to whoever awaits the opening.
            self.handle = self._name
            with contextlib.suppress(ProtocolError):
                self.handle = parse_result(reply["result"]).get("handle", self._name)
        self.opened.set_result(reply)

    def _close_if_opened(self, _: concurrent.futures.Future[Reply]) -> None:
        # After a refusal the name may be that of somebody else's workspace.
        if self.handle is None:
            self._finish_closing(ClosedError(f"The workspace {self._name} was never opened."))
        else:
            self._call("workspace_close", {"workspace": self.handle}, self._finish_closing)

    def _finish_closing(self, reply: Reply) -> None:
        self._connection.leases.discard(self)
        self._closed.set_result(reply)

    def _call(self, tool: str, arguments: Json, deliver: Deliver) -> None:
        params = {"name": tool, "arguments": arguments}
        self._connection.send("tools/call", params, {"toolyard/results": "json"}, deliver)


def _close_all() -> None:
    for connection in list(_live_connections):
        connection.close()


def _start_all_afresh() -> None:
    for connection in _live_connections:
        connection.start_afresh()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_start_all_afresh)
