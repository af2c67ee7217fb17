"""The executor of `ShellTool` and the editor of `ApplyPatchTool`, for the OpenAI Agents SDK.

    with Toolyard(project=".", toolsets=["openai"]) as yard:
        tools = [ShellTool(executor=ToolyardExecutor(yard)), ApplyPatchTool(editor=ToolyardEditor(yard))]

Both call toolyard's `openai` toolset, so they get its matcher, guard, record and undo.
"""

from __future__ import annotations

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
)

from ._adapters import REFUSED_EXIT_CODE
from ._async import AsyncToolyard, AsyncWorkspace
from ._blocking import Toolyard, Workspace
from ._caller import MISSING_TOOL
from ._errors import UnsupportedError
from ._results import Result
from ._transport import Json, without_none

__all__ = ["ToolyardEditor", "ToolyardExecutor"]

Sandbox = Toolyard | Workspace | AsyncToolyard | AsyncWorkspace


class _ProviderTool:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox.as_async() if isinstance(sandbox, Toolyard | Workspace) else sandbox

    async def _call(self, tool: str, arguments: Json) -> Result:
        result = await self._sandbox.call(tool, without_none(arguments), results="text")
        if result.error_kind in MISSING_TOOL:
            raise UnsupportedError(f"The server has no tool `{tool}`. Name `openai` among its toolsets.")
        return result


class ToolyardExecutor(_ProviderTool):
    """Runs the commands of `ShellTool` in a client's shared sandbox, or in a workspace."""

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        limits = {"timeout_ms": action.timeout_ms, "max_output_length": action.max_output_length}
        result = await self._call("shell", {"commands": action.commands, **limits})
        outputs = [
            ShellCommandOutput(
                stdout=output["stdout"],
                stderr=output["stderr"],
                outcome=ShellCallOutcome(output["outcome"]["type"], output["outcome"].get("exit_code")),
                command=command,
            )
            for command, output in zip(action.commands, result.get("output") or [])
        ]
        if result.is_error:
            refused = ShellCallOutcome("exit", REFUSED_EXIT_CODE)
            outputs.append(ShellCommandOutput(stderr=result["error"], outcome=refused))
        return ShellResult(output=outputs, max_output_length=action.max_output_length)


class ToolyardEditor(_ProviderTool):
    """Applies the operations of `ApplyPatchTool` in a client's shared sandbox, or in a workspace."""

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._apply(operation)

    async def update_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._apply(operation)

    async def delete_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._apply(operation)

    async def _apply(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        arguments = {
            "type": operation.type,
            "path": operation.path,
            "diff": operation.diff,
            "move_to": operation.move_to,
        }
        result = await self._call("apply_patch", arguments)
        return ApplyPatchResult(status="failed" if result.is_error else "completed", output=result.text)
