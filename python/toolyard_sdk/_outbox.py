"""Decides what is written to a server's standard input, and when.

A server reads nothing more while 1,024 requests are unanswered: not a cancellation, and not the end of its input. So
requests past a lower limit wait here, where cancellations can overtake them.
"""

from __future__ import annotations

import queue
from collections.abc import Iterator
from typing import Literal

from ._transport import encode

MAX_REQUESTS_UNDER_WAY = 1020

_Step = tuple[Literal["send", "withdraw", "answered"], int, bytes]


class Outbox:
    """Any thread may call the methods but `lines`. They only queue a step, so Ctrl-C cannot leave one half done."""

    def __init__(self) -> None:
        self._steps: queue.SimpleQueue[_Step | None] = queue.SimpleQueue()

    def send(self, request_id: int, line: bytes) -> None:
        self._steps.put(("send", request_id, line))

    def withdraw(self, request_id: int) -> None:
        self._steps.put(("withdraw", request_id, b""))

    def note_answer(self, request_id: int) -> None:
        self._steps.put(("answered", request_id, b""))

    def close(self) -> None:
        self._steps.put(None)

    def lines(self) -> Iterator[bytes]:
        """Yield each line when it is due, until the outbox is closed."""
        waiting: dict[int, bytes] = {}
        under_way: set[int] = set()
        while step := self._steps.get():
            action, request_id, line = step
            if action == "send":
                waiting[request_id] = line
            elif request_id in under_way:
                under_way.remove(request_id)
                if action == "withdraw":
                    yield encode({"method": "notifications/cancelled", "params": {"requestId": request_id}})
            else:
                waiting.pop(request_id, None)
            if waiting and len(under_way) < MAX_REQUESTS_UNDER_WAY:
                oldest = next(iter(waiting))
                under_way.add(oldest)
                yield waiting.pop(oldest)
