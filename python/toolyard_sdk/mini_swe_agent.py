"""An environment for mini-swe-agent.

mini --environment-class toolyard_sdk.mini_swe_agent.ToolyardEnvironment
python -m toolyard_sdk.mini_swe_agent --subset lite     # the SWE-bench runner, with each task's image
"""

from __future__ import annotations

import os
import shlex
import threading
import weakref
from typing import Any

from minisweagent import environments
from minisweagent.exceptions import Submitted
from pydantic import BaseModel

from ._adapters import client_for, merged_output, with_streams_merged
from ._blocking import Toolyard
from ._errors import ToolyardError
from ._options import ApprovalMode

__all__ = ["ToolyardEnvironment", "ToolyardEnvironmentConfig", "use_in_place_of_docker"]

CLASS_PATH = "toolyard_sdk.mini_swe_agent.ToolyardEnvironment"
SUBMISSION_MARK = b"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# The fields of `platform.uname` that prompts use, and the flags of `uname` that print them.
UNAME_FLAGS = {"system": "-s", "node": "-n", "release": "-r", "version": "-v", "machine": "-m"}


class ToolyardEnvironmentConfig(BaseModel):
    """The settings under `environment`. What is left out comes from toolyard's own settings."""

    backend: str | None = None
    url: str | None = None
    """A running server to use in place of one of our own. Its token is read from `TOOLYARD_MCP_TOKEN`."""
    approvals: ApprovalMode = "off"
    """mini-swe-agent asks for confirmation itself."""
    image: str | None = None
    cwd: str = ""
    env: dict[str, str] = {}
    forward_env: list[str] = []
    """Variables of this process to pass on, if they are set. Those in `env` win."""
    timeout: int = 30
    interpreter: list[str] | None = None
    """A program and its flags that take each command as a last argument. The default is bash."""
    cpus: float | None = None
    memory_mb: int | None = None
    user: str | int | None = None
    network: bool | None = None
    ttl_seconds: float | None = None


class ToolyardEnvironment:
    """A workspace in which each action is a fresh shell. It ends with `cleanup`, or when it is dropped."""

    def __init__(self, **settings: Any) -> None:
        self.config = ToolyardEnvironmentConfig(**settings)
        self._client = client_for(Toolyard, self.config.backend, self.config.url, self.config.approvals)
        # mini-swe-agent's runners drop an environment without calling `cleanup`.
        weakref.finalize(self, _close_in_background, self._client).atexit = False
        options = self.config.model_dump(include={"image", "cpus", "memory_mb", "user", "network", "ttl_seconds"})
        try:
            self._workspace = self._client.workspace(directory=self.config.cwd or None, **options)
            # This also starts the sandbox, so a wrong image is reported before a model is paid for.
            uname = self._workspace.exec("; ".join(f"uname {flag}" for flag in UNAME_FLAGS.values()))
        except BaseException:
            self._client.close()
            raise
        self._uname = dict(zip(UNAME_FLAGS, uname.stdout.decode(errors="replace").splitlines()))

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        """Run an action's command. Raise `Submitted` if that hands in the agent's answer."""
        command = action.get("command", "")
        if self.config.interpreter:
            command = shlex.join([*self.config.interpreter, command])
        forwarded = {name: os.environ[name] for name in self.config.forward_env if name in os.environ}
        seconds = timeout or self.config.timeout
        try:
            result = self._workspace.exec(
                with_streams_merged(command), cwd=cwd or None, env=forwarded | self.config.env, timeout=seconds
            )
        except ToolyardError as error:
            return _failure(b"", type(error).__name__, str(error))

        output = merged_output(result)
        if result.timed_out:
            return _failure(output, "TimeoutExpired", f"The command timed out after {seconds} seconds.")
        if result.exit_code is None:
            return _failure(output, "ClosedError", "The workspace was closed while the command ran.")
        if result.truncated:
            return _failure(output, "TooLargeError", "The output is too long, and only its start was kept.")
        if result.exit_code == 0:
            _raise_if_submitted(output)
        return {"output": output.decode(errors="replace"), "returncode": result.exit_code, "exception_info": ""}

    def get_template_vars(self, **variables: Any) -> dict[str, Any]:
        """Return what prompts may use. The system that they name is the sandbox's."""
        return self.config.model_dump() | self._uname | variables

    def serialize(self) -> dict[str, Any]:
        return {
            "info": {"config": {"environment": self.config.model_dump(mode="json"), "environment_type": CLASS_PATH}}
        }

    def cleanup(self) -> None:
        self._client.close()


def _close_in_background(client: Toolyard) -> None:
    """Close a client from the garbage collector, which may have interrupted one of the client's own threads."""
    threading.Thread(target=client.close, name="toolyard-cleanup", daemon=True).start()


def _failure(output: bytes, kind: str, message: str) -> dict[str, Any]:
    return {
        "output": output.decode(errors="replace"),
        "returncode": -1,
        "exception_info": message,
        "extra": {"exception_type": kind, "exception": message},
    }


def _raise_if_submitted(output: bytes) -> None:
    """End the run if the first line is the mark. The rest is often a patch, so not a byte of it may change."""
    first_line, _, rest = output.lstrip().partition(b"\n")
    if first_line.strip() != SUBMISSION_MARK:
        return
    extra = {"exit_status": "Submitted", "submission": rest.decode(errors="surrogateescape")}
    raise Submitted({"role": "exit", "content": rest.decode(errors="replace"), "extra": extra})


def use_in_place_of_docker() -> None:
    """Make the environment `docker` mean ours. The SWE-bench runner names a task's image only to built-in ones."""
    environments._ENVIRONMENT_MAPPING["docker"] = CLASS_PATH


if __name__ == "__main__":
    from minisweagent.run.benchmarks.swebench import app

    use_in_place_of_docker()
    app()
