"""Connections to one HTTP server. Each request under way has a connection and a thread."""

from __future__ import annotations

import contextlib
import os
import queue
import resource
import select
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from ._errors import ClosedError, ConnectionLostError, ToolyardError
from ._transport import Deliver, Reply, Withdraw

# A thread and its connection end after this long without a request.
IDLE_SECONDS = 20
MAX_CONNECTIONS = 4096

Converse = Callable[[HTTPConnection], Reply]
"""Sends one request on an open connection, and reads its answer."""


@dataclass(slots=True, eq=False)
class _Exchange:
    """A request that has no answer yet, and its socket once it is being sent."""

    converse: Converse
    deliver: Deliver
    socket: socket.socket | None = None


class ConnectionPool:
    """Runs requests side by side, and cancels one by closing its connection. No request is ever sent twice."""

    def __init__(self, url: str, make_connection: Callable[[], HTTPConnection]) -> None:
        self._url = url
        self._make_connection = make_connection
        self._max_connections = _connection_limit()
        self._unsent: queue.SimpleQueue[_Exchange | None] = queue.SimpleQueue()
        # The lock guards the fields below it. It is re-entrant because a delivery may send the next request.
        self._lock = threading.RLock()
        self._unanswered: set[_Exchange] = set()
        self._connections: set[HTTPConnection] = set()
        self._is_closed = False

    def submit(self, converse: Converse, deliver: Deliver) -> Withdraw:
        exchange = _Exchange(converse, deliver)
        with self._lock:
            if self._is_closed:
                deliver(ClosedError("The client was closed."))
            else:
                if len(self._connections) < min(len(self._unanswered) + 1, self._max_connections):
                    self._start_worker()
                self._unanswered.add(exchange)
                self._unsent.put(exchange)
        return lambda: self._withdraw(exchange)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for exchange in self._unanswered.copy():
                self._withdraw(exchange)
                exchange.deliver(ClosedError("The client was closed."))
            for _ in self._connections:
                self._unsent.put(None)

    def disown(self) -> None:
        """In a forked child, close its copies of the sockets. The threads that used them are gone."""
        self._lock = threading.RLock()
        self._unanswered.clear()
        for connection in self._connections:
            if connection.sock is not None and (descriptor := connection.sock.detach()) >= 0:
                os.close(descriptor)

    def _withdraw(self, exchange: _Exchange) -> None:
        with self._lock:
            if self._take(exchange) and exchange.socket is not None:
                with contextlib.suppress(OSError):  # The server may have closed the connection first.
                    # A TLS socket's own method would pull its state away from under the thread that reads it.
                    socket.socket.shutdown(exchange.socket, socket.SHUT_RDWR)

    def _take(self, exchange: _Exchange) -> bool:
        """Stop counting a request as unanswered, and return whether it still was."""
        with self._lock:
            was_unanswered = exchange in self._unanswered
            self._unanswered.discard(exchange)
            return was_unanswered

    def _start_worker(self) -> None:
        """Add a thread. A `ThreadPoolExecutor` would keep the interpreter from exiting while a command runs."""
        connection = self._make_connection()
        threading.Thread(target=self._work, args=(connection,), name="toolyard-http", daemon=True).start()
        self._connections.add(connection)

    def _work(self, connection: HTTPConnection) -> None:
        with contextlib.closing(connection):
            while exchange := self._next_exchange(connection):
                reply = self._run(exchange, connection)
                is_wanted = self._take(exchange)
                if not is_wanted or isinstance(reply, ToolyardError):
                    connection.close()
                if is_wanted:
                    exchange.deliver(reply)
                # An idle thread must not keep a large request or reply in memory.
                del exchange, reply

    def _next_exchange(self, connection: HTTPConnection) -> _Exchange | None:
        """Wait for work. Return nothing once this connection is no longer needed."""
        while True:
            try:
                return self._unsent.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._unsent.empty():
                        self._connections.discard(connection)
                        return None

    def _run(self, exchange: _Exchange, connection: HTTPConnection) -> Reply:
        try:
            _ensure_open(connection)
        except (OSError, ValueError) as cause:
            return ConnectionLostError(f"Cannot reach {self._url}, so the call was not made: {cause}")
        with self._lock:
            if exchange not in self._unanswered:
                return ClosedError("The request was withdrawn.")
            exchange.socket = connection.sock
        try:
            return exchange.converse(connection)
        except (OSError, ValueError, HTTPException) as cause:
            return ConnectionLostError(f"The exchange with {self._url} broke off, and the call may have run: {cause!r}")


def _connection_limit() -> int:
    """Connections get half of the limit on open files. Further requests wait their turn."""
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(open_files // 2, MAX_CONNECTIONS)


def _ensure_open(connection: HTTPConnection) -> None:
    """Connect, unless the connection is open and the server has not closed its side in the meantime."""
    if connection.sock is not None:
        closed_by_server = select.poll()
        closed_by_server.register(connection.sock, select.POLLIN)
        if not closed_by_server.poll(0):
            return
        connection.close()
    connection.connect()
    # A command may take any time. Keepalives notice a server that has vanished.
    connection.sock.settimeout(None)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
