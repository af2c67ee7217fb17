"""What the two transports have in common.

A transport does its input and output on threads of its own. So it belongs to no event loop, a caller never blocks in
it, and Ctrl-C cannot leave half a message written.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Protocol

from ._errors import ToolyardError

Json = dict[str, Any]
Reply = Json | ToolyardError
"""The server's answer to a request, or the fault that came in its place."""
Deliver = Callable[[Reply], None]
"""Takes a reply. It may be called on any thread."""
Withdraw = Callable[[], None]
"""Tells the server to cancel a request, unless that has been answered."""

PROTOCOL_VERSION = "2026-07-28"


class UnsendableError(ValueError):
    """A request holds `NaN` or half of a surrogate pair. Python reads these from a model's JSON, and no server does."""


def encode(message: Json) -> bytes:
    """Write a JSON-RPC message as one line."""
    try:
        return json.dumps({"jsonrpc": "2.0", **message}, allow_nan=False, ensure_ascii=False).encode() + b"\n"
    except ValueError as cause:
        raise UnsendableError(f"Numbers have to be finite, and text has to be valid Unicode: {cause}.") from cause


def without_none(arguments: Json) -> Json:
    """Leave out the arguments that were not given."""
    return {name: value for name, value in arguments.items() if value is not None}


class Transport(Protocol):
    """A way to a server. Any thread may use it."""

    def send(self, method: str, params: Json, deliver: Deliver) -> Withdraw:
        """Queue a JSON-RPC request. `deliver` is called once, unless the request is withdrawn."""

    def hang_up(self) -> None:
        """Fail the requests under way, and let the server know that no more will come. This does not wait."""

    def wait_until_ended(self) -> None:
        """After `hang_up`, wait for whatever this transport started to end."""

    def disown(self) -> None:
        """In a forked child, let go of the parent's descriptors without disturbing the parent. This takes no lock."""
