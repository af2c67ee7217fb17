"""The one difference between the two clients: how they wait.

Every operation is written once, as a coroutine that waits only through a `Waiter`. `AsyncToolyard` runs it with
`TaskWaiter`. `Toolyard` runs it with `ThreadWaiter`, which blocks where the other would suspend, so that `run_blocking`
can take the coroutine to its end with no event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import queue
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from ._errors import ToolyardError
from ._results import ApprovalRequest, Approver
from ._transport import Deliver, Json, Reply, Withdraw

T = TypeVar("T")
Start = Callable[[Deliver], Withdraw]
"""Sends a request whose reply is to go to the given function."""


class Waiter(Protocol):
    async def reply(self, start: Start) -> Json:
        """Send a request, and wait for its reply. If the wait is interrupted, the request is withdrawn."""

    async def work(self, function: Callable[[], T]) -> T:
        """Run a function that may block."""

    async def answer(self, approver: Approver, request: ApprovalRequest) -> object:
        """Call an approval callback of either kind."""


class ThreadWaiter:
    """Waits by blocking the caller's thread."""

    async def reply(self, start: Start) -> Json:
        # Ctrl-C cannot leave this queue locked, as it can a condition variable.
        replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        withdraw = start(replies.put)
        try:
            reply = replies.get()
        except BaseException:
            withdraw()
            raise
        return _unless_fault(reply)

    async def work(self, function: Callable[[], T]) -> T:
        return function()

    async def answer(self, approver: Approver, request: ApprovalRequest) -> object:
        answer = approver(request)
        return asyncio.run(_awaited(answer)) if inspect.isawaitable(answer) else answer


class TaskWaiter:
    """Waits by suspending the caller's task, in whichever event loop that runs."""

    async def reply(self, start: Start) -> Json:
        loop = asyncio.get_running_loop()
        pending: asyncio.Future[Reply] = loop.create_future()

        def settle(reply: Reply) -> None:
            if not pending.cancelled():
                pending.set_result(reply)

        def deliver(reply: Reply) -> None:
            with contextlib.suppress(RuntimeError):  # The loop was closed, so nobody waits.
                loop.call_soon_threadsafe(settle, reply)

        withdraw = start(deliver)
        try:
            reply = await pending
        except BaseException:
            withdraw()
            raise
        return _unless_fault(reply)

    async def work(self, function: Callable[[], T]) -> T:
        # The shield makes the function run even if the task is cancelled before a thread is free.
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, function))

    async def answer(self, approver: Approver, request: ApprovalRequest) -> object:
        # A plain function may wait for a person, which must not hold up the other tasks.
        is_async = inspect.iscoroutinefunction(approver)
        answer = approver(request) if is_async else await asyncio.to_thread(approver, request)
        return await answer if inspect.isawaitable(answer) else answer


def run_blocking(operation: Coroutine[Any, Any, T]) -> T:
    """Run an operation that waits through a `ThreadWaiter`, and so never suspends."""
    try:
        operation.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    operation.close()
    raise RuntimeError("An operation of the blocking client waited for an event loop.")


def _unless_fault(reply: Reply) -> Json:
    if isinstance(reply, ToolyardError):
        raise reply
    return reply


async def _awaited(answer: Awaitable[T]) -> T:
    return await answer
