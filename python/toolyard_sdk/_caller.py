"""Makes requests for one workspace, and sees a tool call through its approvals."""

from __future__ import annotations

import functools
from concurrent.futures import Future
from dataclasses import dataclass
from typing import get_args

from ._connection import Connection
from ._errors import (
    BlockedError,
    PathIsDirectoryError,
    PathNotDirectoryError,
    PathNotFoundError,
    PathPermissionError,
    ProtocolError,
    SandboxLostError,
    TooLargeError,
    UnsupportedError,
    WorkspaceError,
)
from ._results import ApprovalRequest, Approver, Decision, Result, parse_result
from ._transport import Deliver, Json, Reply, Withdraw, without_none
from ._waiting import Waiter

MISSING_TOOL = ("unknown_tool", "out_of_scope")
"""The kinds of error which say that the server does not offer a tool."""

_FAULTS: dict[str, type[WorkspaceError]] = {
    "blocked": BlockedError,
    "is_directory": PathIsDirectoryError,
    "lost": SandboxLostError,
    "not_directory": PathNotDirectoryError,
    "not_found": PathNotFoundError,
    "permission_denied": PathPermissionError,
    "too_large": TooLargeError,
    "unavailable": SandboxLostError,
    "unsupported": UnsupportedError,
}


@dataclass(frozen=True, slots=True)
class Caller:
    connection: Connection
    waiter: Waiter
    workspace: str | None
    handle: str | None = None

    @property
    def address(self) -> str | None:
        """What a request calls the workspace: its handle once it is open, and its name until then."""
        return self.handle or self.workspace

    async def request(self, method: str, params: Json, meta: Json) -> Json:
        reply = await self.waiter.reply(functools.partial(self.connection.send, method, params, meta))
        return result_in(reply)

    async def call(self, tool: str, arguments: Json, meta: Json) -> Result:
        """Call a tool. While the server has a question it parks the call, and the answer resumes it."""
        call: Json = {"name": tool, "arguments": arguments}
        answer = await self.request("tools/call", call, meta)
        while answer.get("resultType") == "input_required" and (approver := self.connection.approver):
            try:
                decision = await self._decide(approver, answer)
            except BaseException:
                # The parked call would otherwise hold on to its workspace until the question expires.
                self.connection.send("tools/call", call | _responding("deny", answer), meta, lambda _: None)
                raise
            answer = await self.request("tools/call", call | _responding(decision, answer), meta)
        return parse_result(answer)

    async def call_workspace_tool(self, tool: str, arguments: Json) -> Json:
        """Call one of the tools that are meant for programs, and raise its error."""
        result = await self.call(tool, self.addressed(arguments), {"toolyard/results": "json"})
        if result.error_kind in MISSING_TOOL:
            raise UnsupportedError(f"The server has no tool `{tool}`. Start it with --workspaces.")
        return unless_error(result)

    def call_without_waiting(self, tool: str, arguments: Json) -> None:
        """Call a workspace tool in order to tidy up, and ignore what becomes of that."""
        self.connection.send("tools/call", {"name": tool, "arguments": self.addressed(arguments)}, {}, lambda _: None)

    def addressed(self, arguments: Json) -> Json:
        return without_none({"workspace": self.address, **arguments})

    async def finish(self, pending: Future[Reply]) -> Json:
        """Wait for the result of an opening or a closing. It is not withdrawn if the wait is interrupted."""

        def start(deliver: Deliver) -> Withdraw:
            pending.add_done_callback(lambda done: deliver(done.result()))
            return lambda: None

        return unless_error(parse_result(result_in(await self.waiter.reply(start))))

    async def _decide(self, approver: Approver, answer: Json) -> str:
        about = answer["inputRequests"]["approval"]["params"]["_meta"]["toolyard/approval"]
        decision = await self.waiter.answer(approver, ApprovalRequest(about["action"], about["reason"], self.workspace))
        if isinstance(decision, bool):
            return "once" if decision else "deny"
        if decision not in get_args(Decision):
            raise ValueError(f"An approval callback returns a bool or one of {get_args(Decision)}, not {decision!r}.")
        return str(decision)


def _responding(decision: str, question: Json) -> Json:
    response = {"action": "accept", "content": {"decision": decision}}
    return {"requestState": question["requestState"], "inputResponses": {"approval": response}}


def result_in(reply: Json) -> Json:
    """Return the result of a JSON-RPC reply, or raise its error."""
    if "error" in reply:
        raise ProtocolError(f"The server refused the request: {reply['error']['message']}")
    result: Json = reply["result"]
    return result


def unless_error(result: Json) -> Json:
    """Return the result of a workspace tool, or raise its error as the exception of its kind."""
    if not result.get("error"):
        return result
    kind = result.get("kind") or getattr(result, "error_kind", None) or "failed"
    # Without a path, these two are about the workspace or the backend.
    is_misleading = kind in ("not_found", "permission_denied") and "path" not in result
    fault = WorkspaceError if is_misleading else _FAULTS.get(kind, WorkspaceError)
    error = fault(result["error"])
    error.kind = kind
    raise error
