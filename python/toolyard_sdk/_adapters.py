"""What several adapters share."""

from __future__ import annotations

import os
from typing import TypeVar

from ._async import AsyncToolyard
from ._blocking import Toolyard
from ._options import ApprovalMode
from ._results import ExecResult

Client = TypeVar("Client", Toolyard, AsyncToolyard)

TOKEN_VARIABLE = "TOOLYARD_MCP_TOKEN"
# What a shell reports for a command that it may not run.
REFUSED_EXIT_CODE = 126


def client_for(kind: type[Client], backend: str | None, url: str | None, approvals: ApprovalMode) -> Client:
    """Make the client that a framework's settings describe. The token is a variable, since settings are logged."""
    if url is None:
        return kind(backend, approvals=approvals)
    if backend is not None:
        raise ValueError("Give `backend` or `url`, not both: a running server has chosen its backend.")
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        raise ValueError(f"Set {TOKEN_VARIABLE} to the token of {url}.")
    return kind.connect(url, token)


def with_streams_merged(script: str) -> str:
    """Make a script write both streams to stdout, in their true order. Its line numbers stay as they are."""
    return f"exec 2>&1; {script}"


def merged_output(result: ExecResult) -> bytes:
    """Return the output of such a script. A syntax error in its first line still goes to stderr."""
    return result.stdout + result.stderr
