"""A typed client of toolyard, the tool layer of an LLM agent.

    from toolyard_sdk import Toolyard

    with Toolyard(backend="docker") as yard:
        tools = yard.definitions("openai")
        print(yard.call("terminal", {"command": "ls"})["output"])
        with yard.workspace("task-17", image="python:3.13") as box:
            print(box.exec(["python", "-V"], timeout=60).stdout)

The client starts the `toolyard` program that came with it, or reaches a server over HTTP. A fault raises a
`ToolyardError`, while a tool's error is a result. Nothing that the client starts outlives the interpreter.

The modules without a leading underscore are adapters for frameworks. Each needs the extra of its name.
"""

from ._async import AsyncToolyard, AsyncWorkspace
from ._blocking import Toolyard, Workspace
from ._errors import (
    AuthenticationError,
    BlockedError,
    ClosedError,
    ConnectionLostError,
    PathIsDirectoryError,
    PathNotDirectoryError,
    PathNotFoundError,
    PathPermissionError,
    ProtocolError,
    SandboxLostError,
    StartError,
    TooLargeError,
    ToolyardError,
    UnsupportedError,
    WorkspaceError,
)
from ._program import find_program
from ._results import ApprovalRequest, Decision, Event, ExecResult, Image, Result

__all__ = [
    "ApprovalRequest",
    "AsyncToolyard",
    "AsyncWorkspace",
    "AuthenticationError",
    "BlockedError",
    "ClosedError",
    "ConnectionLostError",
    "Decision",
    "Event",
    "ExecResult",
    "Image",
    "PathIsDirectoryError",
    "PathNotDirectoryError",
    "PathNotFoundError",
    "PathPermissionError",
    "ProtocolError",
    "Result",
    "SandboxLostError",
    "StartError",
    "TooLargeError",
    "Toolyard",
    "ToolyardError",
    "UnsupportedError",
    "Workspace",
    "WorkspaceError",
    "find_program",
]
