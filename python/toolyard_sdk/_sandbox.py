"""What can be done in a sandbox: the shared one of a client, or that of a workspace."""

from __future__ import annotations

import base64
import json
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._caller import MISSING_TOOL, Caller
from ._errors import UnsupportedError
from ._options import StrPath
from ._results import DefinitionFormat, Event, ExecResult, Result, ResultFormat, parse_exec_result, refusal
from ._transfer import MAX_INLINE_BYTES, transfer_of
from ._transport import Json, UnsendableError, without_none


class AsyncSandbox:
    """The calls that `AsyncToolyard` and `AsyncWorkspace` share. Any number of tasks may make them at once."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def _ready(self) -> Caller:
        """Return the caller, or raise if this sandbox cannot be used now."""
        return self._caller

    async def definitions(self, format: DefinitionFormat) -> list[dict[str, Any]]:
        """Return the tools to show a model, as its provider's API wants them."""
        answer = await self._caller.request("toolyard/definitions", {"format": format}, {})
        return list(answer["definitions"])

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | str | None = None, *, results: ResultFormat | None = None
    ) -> Result:
        """Make a model's tool call. A tool's error is a result, and so are a wrong name and wrong arguments.

        The arguments may be JSON text, as a provider sends them. Nothing in them can reach another workspace.
        """
        caller = self._ready()
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments.strip() or "{}")
            except ValueError as cause:
                return refusal(f"The arguments of {tool} are not JSON: {cause}.")
        if arguments is not None and not isinstance(arguments, Mapping):
            return refusal(f"The arguments of {tool} must be a JSON object.")
        meta = {"toolyard/workspace": caller.address, "toolyard/results": results or caller.connection.results}
        try:
            return await caller.call(tool, dict(arguments or {}), meta)
        except UnsendableError as cause:
            return refusal(f"{tool!a} was not called. {cause}")

    async def events(self, timeout: float | None = 0) -> list[Event]:
        """Take the events that wait, oldest first. With none, wait up to `timeout` seconds, or for ever if None."""
        caller = self._ready()
        answer = await caller.request("toolyard/events", {"timeout": timeout}, {"toolyard/workspace": caller.address})
        return [Event(event["type"], event["message"], event["data"], event["text"]) for event in answer["events"]]

    async def exec(
        self,
        command: Sequence[StrPath] | str,
        *,
        stdin: bytes | str | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | int | None = None,
        timeout: float | None = None,
        max_output_bytes: int | None = None,
    ) -> ExecResult:
        """Run a list of arguments, which no shell reads, or a string as a bash script.

        The command keeps no shell state, and its output is not altered. A timeout is an outcome, not an exception.
        """
        caller = self._ready()
        arguments: Json = {
            "cwd": None if cwd is None else os.fspath(cwd),
            "env": dict(env) if env else None,
            "user": user,
            "timeout": timeout,
            "max_output_bytes": max_output_bytes,
        }
        if isinstance(command, str):
            arguments["script"] = command
        else:
            arguments["argv"] = [os.fspath(word) for word in command]
        data = stdin.encode() if isinstance(stdin, str) else stdin or b""
        if len(data) > MAX_INLINE_BYTES:
            return await _exec_with_large_input(caller, arguments, data)
        if data:
            arguments["stdin_base64"] = base64.b64encode(data).decode()
        return parse_exec_result(await caller.call_workspace_tool("workspace_exec", arguments))

    async def write_bytes(
        self, path: StrPath, data: bytes, *, mode: int | None = None, user: str | int | None = None
    ) -> None:
        """Write a file, and make its parents. Without `mode`, a file that is replaced keeps its permissions."""
        if isinstance(data, str):
            raise TypeError("`data` is bytes, so encode text first.")
        octal_mode = None if mode is None else f"{mode:o}"
        await transfer_of(self._ready(), path, user).write_bytes(data, octal_mode)

    async def read_bytes(self, path: StrPath, *, max_bytes: int | None = None, user: str | int | None = None) -> bytes:
        """Read a file. One that is larger than `max_bytes` raises `TooLargeError`."""
        return await transfer_of(self._ready(), path, user).read_bytes(max_bytes)

    async def upload(self, source: StrPath, path: StrPath, *, user: str | int | None = None) -> None:
        """Copy a file or a folder of this machine to `path`. A folder is merged into one that exists."""
        await transfer_of(self._ready(), path, user).upload(Path(source).resolve(strict=True))

    async def download(
        self, path: StrPath, destination: StrPath, *, max_bytes: int | None = None, user: str | int | None = None
    ) -> None:
        """Copy a file or a folder to `destination` on this machine. A folder is merged into one that exists."""
        await transfer_of(self._ready(), path, user).download(Path(destination).resolve(), max_bytes)

    async def changes(self) -> Result:
        """List the calls that changed the project's files, under `calls`."""
        return await self._call_undo("list")

    async def diff(self, id: str | None = None) -> Result:
        """Show what a call changed, under `diff`. The default is the latest call that changed files."""
        return await self._call_undo("diff", id=id)

    async def undo(self, id: str | None = None, *, since: str | None = None, dry_run: bool = False) -> Result:
        """Take back the changes of a call, of all from `since` on, or of the latest. A conflict is an error result."""
        return await self._call_undo("undo", id=id, since=since, dry_run=dry_run)

    async def redo(self) -> Result:
        """Bring back what was last undone."""
        return await self._call_undo("redo")

    async def _call_undo(self, action: str, **arguments: object) -> Result:
        result = await self.call("undo", {"action": action, **without_none(arguments)})
        if result.error_kind in MISSING_TOOL:
            raise UnsupportedError("Undo is off. Pass `project`, and name `undo` among any `toolsets`.")
        return result


async def _exec_with_large_input(caller: Caller, arguments: Json, data: bytes) -> ExecResult:
    """Send the input ahead as a file, which the server removes as the command starts."""
    path = f"/tmp/.toolyard-stdin-{uuid.uuid4().hex}"
    await transfer_of(caller, path, arguments["user"]).write_bytes(data, "600")
    try:
        from_file = {"stdin_file": path, "remove_stdin_file": True}
        return parse_exec_result(await caller.call_workspace_tool("workspace_exec", arguments | from_file))
    except BaseException:
        # The command may never have started.
        caller.call_without_waiting("workspace_exec", {"argv": ["unlink", path], "user": arguments["user"]})
        raise
