"""A sandbox backend for deepagents.

with Toolyard("docker") as yard, yard.workspace(image="python:3.13") as box:
    agent = create_deep_agent(model, backend=ToolyardSandbox(box))
"""

from __future__ import annotations

import uuid

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import REFUSED_EXIT_CODE, merged_output, with_streams_merged
from ._blocking import Toolyard, Workspace
from ._errors import BlockedError, WorkspaceError
from ._results import ExecResult

__all__ = ["ToolyardSandbox"]

DEFAULT_TIMEOUT_SECONDS = 120
# What deepagents' own backends report for a timeout.
TIMEOUT_EXIT_CODE = 124

_FILE_ERRORS: dict[str, FileOperationError] = {
    "invalid_arguments": "invalid_path",
    "is_directory": "is_directory",
    "not_directory": "invalid_path",
    "not_found": "file_not_found",
    "permission_denied": "permission_denied",
}


class ToolyardSandbox(BaseSandbox):
    """Runs an agent's commands in a workspace, or in a client's shared sandbox. The caller closes that.

    The file methods are those of deepagents, which need `python3` in the sandbox.
    """

    def __init__(self, sandbox: Toolyard | Workspace, *, timeout: int = DEFAULT_TIMEOUT_SECONDS) -> None:
        """`timeout` is in seconds, for a command that names none. 0 means no limit."""
        self._sandbox = sandbox
        self._timeout = timeout
        self._id = sandbox.name if isinstance(sandbox, Workspace) else uuid.uuid4().hex

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            return _response(self._sandbox.exec(with_streams_merged(command), timeout=self._seconds(timeout)))
        except WorkspaceError as error:
            return _refusal(error)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited method, this ends the command when its task is cancelled."""
        sandbox = self._sandbox.as_async()
        try:
            return _response(await sandbox.exec(with_streams_merged(command), timeout=self._seconds(timeout)))
        except WorkspaceError as error:
            return _refusal(error)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _seconds(self, timeout: int | None) -> int | None:
        return (self._timeout if timeout is None else timeout) or None

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path=path, error="invalid_path")
        try:
            self._sandbox.write_bytes(path, content)
        except WorkspaceError as error:
            return FileUploadResponse(path=path, error=_FILE_ERRORS.get(error.kind, str(error)))
        return FileUploadResponse(path=path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path=path, error="invalid_path")
        try:
            return FileDownloadResponse(path=path, content=self._sandbox.read_bytes(path))
        except WorkspaceError as error:
            return FileDownloadResponse(path=path, error=_FILE_ERRORS.get(error.kind, str(error)))


def _response(result: ExecResult) -> ExecuteResponse:
    output = merged_output(result).decode(errors="replace")
    if result.timed_out:
        return ExecuteResponse(f"{output}\nThe command timed out, and was ended.", TIMEOUT_EXIT_CODE, result.truncated)
    return ExecuteResponse(output, result.exit_code, result.truncated)


def _refusal(error: WorkspaceError) -> ExecuteResponse:
    """Tell the model of a command that it can put right. Any other fault is raised, and ends the run."""
    if isinstance(error, BlockedError) or error.kind == "invalid_arguments":
        return ExecuteResponse(str(error), REFUSED_EXIT_CODE)
    raise error
