"""The sandbox `toolyard` of Inspect AI. Each sample gets a workspace.

inspect eval task.py --sandbox toolyard:docker
Task(..., sandbox=SandboxEnvironmentSpec("toolyard", ToolyardConfig(backend="docker", image="python:3.13")))
"""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, overload

import anyio
import yaml
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from ._adapters import REFUSED_EXIT_CODE, client_for
from ._async import AsyncToolyard, AsyncWorkspace
from ._errors import (
    BlockedError,
    ClosedError,
    ConnectionLostError,
    SandboxLostError,
    TooLargeError,
    UnsupportedError,
    WorkspaceError,
)
from ._options import ApprovalMode

__all__ = ["ToolyardConfig", "ToolyardSandbox"]

# The most that the server keeps of one stream.
MAX_OUTPUT_BYTES = 128 << 20
# Other users must be able to enter the folder, since a command of theirs starts there too.
MAKE_SAMPLE_FOLDER = 'folder=$(mktemp -d) && chmod 755 "$folder" && printf %s "$folder"'


class ToolyardConfig(BaseModel, frozen=True, extra="forbid"):
    """Where samples run. What is left out comes from toolyard's own settings."""

    backend: str | None = None
    url: str | None = None
    """A running server to use in place of one of our own. Its token is read from `TOOLYARD_MCP_TOKEN`."""
    approvals: ApprovalMode = "off"
    """Inspect has approvals of its own, and a refused command would change a score."""
    image: str | None = None
    directory: str | None = None
    """Where a sample starts. Without this and without `image`, each gets a new temporary folder."""
    cpus: float | None = None
    memory_mb: int | None = None
    user: str | int | None = None
    network: bool | None = None
    env: dict[str, str] | None = None
    ttl_seconds: float | None = None

    def __hash__(self) -> int:
        # Inspect keeps configurations in sets, and `env` cannot be hashed.
        return hash((self.backend, self.url, self.image, self.directory))


# The samples of one configuration share a client, which lasts until their tasks have ended.
_clients: dict[ToolyardConfig, AsyncToolyard] = {}
_open_samples: Counter[ToolyardConfig] = Counter()


class ToolyardSandbox(SandboxEnvironment):
    """One sample's workspace. It is also there as `workspace`, for a solver that wants toolyard's own tools."""

    def __init__(self, workspace: AsyncWorkspace, config: ToolyardConfig) -> None:
        super().__init__()
        self.workspace = workspace
        self._config = config
        self._temporary_folder: str | None = None

    @classmethod
    def config_files(cls) -> list[str]:
        return ["toolyard.yaml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return ToolyardConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Start the server, so that a wrong setting fails the task once and not each sample."""
        settings = _read_config(config)
        try:
            await _client(settings)
        except Exception:
            _clients.pop(settings, None)
            raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _read_config(config)
        options = settings.model_dump(exclude={"backend", "url", "approvals"})
        sandbox = cls(_client(settings).workspace(**options), settings)
        _open_samples[settings] += 1
        try:
            await sandbox._open()
        except BaseException:
            await sandbox._close()
            raise
        return {"default": sandbox}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._close()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        settings = _read_config(config)
        if not _open_samples[settings] and (client := _clients.pop(settings, None)):
            await client.close()

    async def _open(self) -> None:
        """Open the workspace and start its sandbox. On a backend that has no images, samples share one machine."""
        await self.workspace
        if self._config.image or self._config.directory:
            await self.workspace.exec("true")
            return
        made = await self.workspace.exec(MAKE_SAMPLE_FOLDER)
        if made.exit_code != 0:
            raise SandboxUnavailableError(f"Cannot make the sample's folder: {made.stderr.decode(errors='replace')}")
        self._temporary_folder = made.stdout.decode()

    async def _close(self) -> None:
        with anyio.CancelScope(shield=True):
            try:
                if self._temporary_folder is not None:
                    with contextlib.suppress(WorkspaceError):  # A sandbox that is gone took the folder with it.
                        await self.workspace.exec(["rm", "-rf", "--", self._temporary_folder])
                await self.workspace.close()
            finally:
                _open_samples[self._config] -= 1

    def _path(self, path: str) -> str:
        return posixpath.join(self._temporary_folder or "", path)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        if any("\0" in word for word in cmd):
            # Inspect knows these words of `subprocess`, and passes them on to the model.
            raise ValueError("embedded null byte")
        try:
            with _inspect_errors(user):
                result = await self.workspace.exec(
                    cmd,
                    stdin=input,
                    cwd=self._path(cwd or "") or None,
                    env=env,
                    user=user,
                    timeout=timeout,
                    max_output_bytes=min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, MAX_OUTPUT_BYTES),
                )
        except BlockedError as refusal:
            return ExecResult(success=False, returncode=REFUSED_EXIT_CODE, stdout="", stderr=str(refusal))

        stdout = result.stdout.decode(errors="replace")
        stderr = result.stderr.decode(errors="replace")
        if result.timed_out:
            raise SandboxTimeoutError(f"The command timed out after {timeout} s.", stdout + stderr, reason="command")
        if result.exit_code is None:
            raise SandboxUnavailableError("The sandbox was closed while the command ran.")
        if result.outcome == "not_executable":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if result.truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
        return ExecResult(success=result.exit_code == 0, returncode=result.exit_code, stdout=stdout, stderr=stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        with _inspect_errors(user):
            await self.workspace.write_bytes(self._path(file), data, user=user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            with _inspect_errors(user):
                data = await self.workspace.read_bytes(self._path(file), max_bytes=limit, user=user)
        except TooLargeError as cause:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from cause
        return data.decode() if text else data


# As a decorator, this would hide the class's own attributes from type checkers.
sandboxenv(name="toolyard")(ToolyardSandbox)


def _read_config(config: SandboxEnvironmentConfigType | None) -> ToolyardConfig:
    """Read a task's configuration. As text, it is a YAML file or the name of a backend."""
    if config is None:
        return ToolyardConfig()
    if isinstance(config, ToolyardConfig):
        return config
    if not isinstance(config, str):
        raise ValueError(f"The sandbox toolyard takes a ToolyardConfig, not a {type(config).__name__}.")
    if config.endswith((".yaml", ".yml", ".json")):
        return ToolyardConfig.model_validate(yaml.safe_load(Path(config).read_bytes()) or {})
    # Inspect makes the text an absolute path if the task's folder has a file or folder of that name.
    return ToolyardConfig(backend=Path(config).name)


def _client(settings: ToolyardConfig) -> AsyncToolyard:
    if settings not in _clients:
        _clients[settings] = client_for(AsyncToolyard, settings.backend, settings.url, settings.approvals)
    return _clients[settings]


@contextlib.contextmanager
def _inspect_errors(user: str | None) -> Iterator[None]:
    """Raise faults as Inspect names them. Those about a path are already the built-in exceptions that it expects."""
    try:
        yield
    except (SandboxLostError, ConnectionLostError, ClosedError) as cause:
        raise SandboxUnavailableError(str(cause)) from cause
    except UnsupportedError as cause:
        if user is None:
            raise
        raise SandboxUserUnsupportedError(str(cause)) from cause
