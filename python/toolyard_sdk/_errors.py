"""The faults that the clients raise. A tool's own error is not one of them: it is a result."""

from __future__ import annotations


class ToolyardError(Exception):
    """The base of every exception of this package."""


class StartError(ToolyardError):
    """The program is missing, or ended before its first answer. The message quotes what it printed."""


class ConnectionLostError(ToolyardError, ConnectionError):
    """The server has ended or cannot be reached. A call that was under way may have run, and is never repeated."""


class AuthenticationError(ToolyardError):
    """The server refused the token, or the name under which it was reached."""


class ProtocolError(ToolyardError):
    """The server refused a request as malformed or too large, or its answer was not one of toolyard's."""


class ClosedError(ToolyardError):
    """The client or the workspace is not open in this process."""


class WorkspaceError(ToolyardError):
    """A workspace could not be opened or closed, or an exact command or a transfer in it failed."""

    kind: str = "failed"
    """The server's word for the cause, such as `no_space` or `conflict`. The common ones have a subclass."""


class BlockedError(WorkspaceError):
    """The guard, a hook or the approval callback refused an exact command, so it did not run."""


class UnsupportedError(WorkspaceError):
    """The backend cannot do what was asked, such as enforce a limit or run as another user."""

    kind = "unsupported"


class SandboxLostError(WorkspaceError):
    """The sandbox is gone, or could not be started."""


class TooLargeError(WorkspaceError):
    """A file is larger than `max_bytes`."""


class PathNotFoundError(WorkspaceError, FileNotFoundError):
    """A path does not exist in the sandbox."""


class PathPermissionError(WorkspaceError, PermissionError):
    """The sandbox's user may not read or write a path."""


class PathIsDirectoryError(WorkspaceError, IsADirectoryError):
    """A path names a folder where a file was expected."""

    kind = "is_directory"


class PathNotDirectoryError(WorkspaceError, NotADirectoryError):
    """A path names a file where a folder was expected."""

    kind = "not_directory"
