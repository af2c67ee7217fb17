"""The blocking client and its workspaces. They run the asynchronous one's operations on the caller's thread."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from ._async import AsyncToolyard, AsyncWorkspace
from ._options import ClientOptions, ServerOptions, WorkspaceOptions
from ._sandbox import AsyncSandbox
from ._waiting import TaskWaiter, ThreadWaiter, Waiter, run_blocking

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")
Twin = TypeVar("Twin", bound=AsyncSandbox)


def _blocking(
    operation: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Blocking[Any], P], T]:
    """Make a blocking method of an asynchronous one, with the same parameters and documentation."""

    @functools.wraps(operation)
    def method(self: _Blocking[Any], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return run_blocking(operation(self._twin, *arguments, **keywords))

    return method


def _waiting_with(waiter: Waiter, sandbox: Twin) -> Twin:
    """Return another handle on the same client or workspace, which waits in the given way."""
    handle = copy.copy(sandbox)
    handle._caller = dataclasses.replace(sandbox._caller, waiter=waiter)
    return handle


class _Blocking(Generic[Twin]):
    """The calls that `Toolyard` and `Workspace` share. Any number of threads may make them at once."""

    _twin: Twin

    definitions = _blocking(AsyncSandbox.definitions)
    call = _blocking(AsyncSandbox.call)
    events = _blocking(AsyncSandbox.events)
    exec = _blocking(AsyncSandbox.exec)
    write_bytes = _blocking(AsyncSandbox.write_bytes)
    read_bytes = _blocking(AsyncSandbox.read_bytes)
    upload = _blocking(AsyncSandbox.upload)
    download = _blocking(AsyncSandbox.download)
    changes = _blocking(AsyncSandbox.changes)
    diff = _blocking(AsyncSandbox.diff)
    undo = _blocking(AsyncSandbox.undo)
    redo = _blocking(AsyncSandbox.redo)

    def as_async(self) -> Twin:
        """Return the same client or workspace with the methods for asyncio."""
        return _waiting_with(TaskWaiter(), self._twin)

    def __enter__(self) -> Self:
        return self


class Toolyard(_Blocking[AsyncToolyard]):
    """A blocking client. Its own calls run in the server's shared sandbox.

    Use it in a `with` block, or call `close`. Ctrl-C ends the command that is awaited, and the client goes on.
    """

    def __init__(self, backend: str | None = None, **options: Unpack[ServerOptions]) -> None:
        """Start a server of our own. Without `backend`, toolyard's settings choose one."""
        self._greet(AsyncToolyard(backend, **options))

    @classmethod
    def connect(cls, url: str, token: str, **options: Unpack[ClientOptions]) -> Self:
        """Use a running `toolyard mcp serve --workspaces --http`."""
        client = cls.__new__(cls)
        client._greet(AsyncToolyard.connect(url, token, **options))
        return client

    def _greet(self, twin: AsyncToolyard) -> None:
        self._twin = _waiting_with(ThreadWaiter(), twin)
        run_blocking(self._twin.__aenter__())

    def workspace(self, name: str | None = None, **options: Unpack[WorkspaceOptions]) -> Workspace:
        """Open a workspace with a sandbox of its own. Without a name it gets a random one."""
        return Workspace(run_blocking(self._twin.workspace(name, **options).__aenter__()))

    workspaces = _blocking(AsyncToolyard.workspaces)
    close = _blocking(AsyncToolyard.close)

    def __exit__(self, *_: object) -> None:
        self.close()


class Workspace(_Blocking[AsyncWorkspace]):
    """A shell, jobs and events, with a sandbox of their own. `Toolyard.workspace` opens one."""

    def __init__(self, twin: AsyncWorkspace) -> None:
        self._twin = twin

    @property
    def name(self) -> str:
        return self._twin.name

    close = _blocking(AsyncWorkspace.close)

    def __exit__(self, *_: object) -> None:
        self.close()
