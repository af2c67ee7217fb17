"""The keyword arguments of clients and workspaces. None means the same as leaving one out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from ._results import Approver, ResultFormat

StrPath = str | os.PathLike[str]
ApprovalMode = Literal["ask", "deny", "off"]


class ClientOptions(TypedDict, total=False):
    """What any client takes."""

    approve: Approver | None
    """Answers the guard's questions. Without it, a command that needs approval is refused."""
    results: ResultFormat | None
    """The form of `Result.text`. The default is the server's."""


class ServerOptions(ClientOptions, total=False):
    """What a client takes that starts a server of its own."""

    project: StrPath | None
    """The folder to work on. It turns the record and undo on."""
    toolsets: Sequence[str] | None
    approvals: ApprovalMode | None
    persistent: bool | None
    """Whether the settings decide how long sandboxes last. By default they are removed with the client."""
    config: StrPath | None
    """A settings file to read in place of `config.toml`."""
    cwd: StrPath | None
    """The directory of this machine in which the server starts."""
    env: Mapping[str, str] | None
    """Variables of the server, such as `TERMINAL_DOCKER_IMAGE`, over those of this process."""
    args: Sequence[str] | None
    """Further flags of the program."""
    program: StrPath | None
    """The `toolyard` program, in place of the one that came with this package."""


class WorkspaceOptions(TypedDict, total=False):
    """What a workspace is opened with. A backend refuses what it cannot enforce."""

    image: str | None
    directory: StrPath | None
    """Where commands start, and where relative paths do."""
    cpus: float | None
    memory_mb: int | None
    user: str | int | None
    network: bool | None
    env: Mapping[str, str] | None
    ttl_seconds: float | None
    """The server closes the workspace after this long, whatever has become of the client."""


def check_names(options: Mapping[str, object], allowed: type) -> None:
    """Refuse an unknown keyword, as Python does for a function that spells its parameters out."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"{min(unknown)!r} is not an option. The options are {', '.join(allowed.__annotations__)}.")
