"""What calls return, and what an approval callback is given."""

from __future__ import annotations

import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._errors import ProtocolError
from ._transport import Json

ResultFormat = Literal["json", "text"]
DefinitionFormat = Literal["openai", "openai-responses", "anthropic", "mcp"]
Outcome = Literal["exited", "signaled", "not_found", "not_executable", "timed_out", "cancelled"]
Decision = Literal["once", "session", "always", "deny"]


@dataclass(frozen=True, slots=True)
class Image:
    """A picture that came with a result."""

    media_type: str
    data: bytes = field(repr=False)


class Result(dict[str, Any]):
    """A tool's JSON result as a dictionary, with what else the call returned as attributes."""

    text: str
    """The result as a model is to be shown it: JSON, or plain text with `results="text"`."""
    images: list[Image]
    """The pictures to show beside `text`."""
    error_kind: str | None
    """Why the call failed, such as `not_found` or `blocked`. A command that exited non-zero has not failed."""

    @property
    def is_error(self) -> bool:
        """Whether the call failed. `result["error"]` then has the message."""
        return self.error_kind is not None


def parse_result(answer: Json) -> Result:
    """Read the detailed form of an MCP tool result."""
    details = answer.get("_meta", {})
    if "toolyard/errorKind" not in details:
        raise ProtocolError("The server is not a toolyard, or is older than this package.")
    text_block, *other_blocks = answer["content"]
    value = answer["structuredContent"] if "structuredContent" in answer else json.loads(text_block["text"])
    # A host's own tool may return any JSON.
    result = Result(value if isinstance(value, dict) else {"result": value})
    result.text = text_block["text"]
    pictures = [block for block in other_blocks if block["type"] == "image"]
    result.images = [Image(block["mimeType"], base64.b64decode(block["data"])) for block in pictures]
    result.error_kind = details["toolyard/errorKind"]
    return result


def refusal(message: str) -> Result:
    """Make the result of a call whose arguments could not be sent."""
    result = Result(error=message)
    result.text = json.dumps(result)
    result.images = []
    result.error_kind = "invalid_arguments"
    return result


@dataclass(frozen=True, slots=True)
class ExecResult:
    """How an exact command ended, and what it printed until then."""

    outcome: Outcome
    exit_code: int | None
    """The exit code as a shell would report it. There is none if the command timed out or was cancelled."""
    stdout: bytes
    stderr: bytes
    signal: int | None = None
    """The signal that ended the command, if the outcome is `signaled`."""
    truncated: bool = False
    """Whether either stream passed `max_output_bytes`, so that only its start is here."""
    kill_failure: str | None = None
    """After a timeout or a cancellation, why some of the command's processes may still be running."""

    @property
    def timed_out(self) -> bool:
        """Whether the timeout ended the command. An exit code of 124 is not that."""
        return self.outcome == "timed_out"


def parse_exec_result(result: Json) -> ExecResult:
    return ExecResult(
        outcome=result["outcome"],
        exit_code=result.get("exit_code"),
        stdout=bytes_in(result, "stdout"),
        stderr=bytes_in(result, "stderr"),
        signal=result.get("signal"),
        truncated=bool(result.get("stdout_truncated") or result.get("stderr_truncated")),
        kill_failure=result.get("kill_failure"),
    )


def bytes_in(result: Json, name: str) -> bytes:
    """Read a field that the server sends as text if it can, and otherwise as `NAME_base64`."""
    if (encoded := result.get(f"{name}_base64")) is not None:
        return base64.b64decode(encoded)
    return str(result.get(name, "")).encode()


@dataclass(frozen=True, slots=True)
class Event:
    """News that came after its call had returned, such as the end of a background job."""

    type: str
    """`process_completed`, `watch_matched`, `watch_disabled` or `delegation_completed`."""
    message: str
    data: Any
    text: str
    """The message and the data as a model is to be shown them."""


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A question of the guard."""

    action: str
    """The command or the edit."""
    reason: str
    """Why it needs approval."""
    workspace: str | None


Approver = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
"""Answers a question. `True` means `once`, and `False` means `deny`."""
