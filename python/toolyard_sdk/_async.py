"""The client for asyncio, and its workspaces."""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from ._caller import Caller
from ._connection import Connection, Lease
from ._errors import ClosedError, WorkspaceError
from ._http import HttpTransport
from ._options import ClientOptions, ServerOptions, WorkspaceOptions, check_names
from ._program import Program
from ._sandbox import AsyncSandbox
from ._stdio import StdioTransport
from ._transport import without_none
from ._waiting import TaskWaiter

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncToolyard(AsyncSandbox):
    """A client for asyncio. Its own calls run in the server's shared sandbox.

    Enter it with `async with`, or await it and call `close` later. Cancelling a task ends that task's command.
    """

    def __init__(self, backend: str | None = None, **options: Unpack[ServerOptions]) -> None:
        """Prepare to start a server of our own. Without `backend`, toolyard's settings choose one."""
        check_names(options, ServerOptions)
        program = Program.plan(backend, options)
        connection = Connection(lambda: StdioTransport(program), options, is_remote=False)
        super().__init__(Caller(connection, TaskWaiter(), workspace=None))

    @classmethod
    def connect(cls, url: str, token: str, **options: Unpack[ClientOptions]) -> Self:
        """Prepare to use a running `toolyard mcp serve --workspaces --http`."""
        check_names(options, ClientOptions)
        connection = Connection(lambda: HttpTransport(url, token), options, is_remote=True)
        client = cls.__new__(cls)
        AsyncSandbox.__init__(client, Caller(connection, TaskWaiter(), workspace=None))
        return client

    def workspace(self, name: str | None = None, **options: Unpack[WorkspaceOptions]) -> AsyncWorkspace:
        """Return a workspace with a sandbox of its own, to enter or to await. Without a name it gets a random one."""
        check_names(options, WorkspaceOptions)
        caller = dataclasses.replace(self._caller, workspace=uuid.uuid4().hex if name is None else name)
        return AsyncWorkspace(caller, options)

    async def workspaces(self) -> list[dict[str, Any]]:
        """List the workspaces of this client's token, each with its state."""
        listing = await self._caller.call_workspace_tool("workspace_list", {})
        return list(listing["workspaces"])

    async def close(self) -> None:
        """End the calls under way and close the workspaces. A server of our own ends, with all that it started."""
        await self._caller.waiter.work(self._caller.connection.close)

    async def __aenter__(self) -> Self:
        try:
            await self._caller.request("server/discover", {}, {})
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


class AsyncWorkspace(AsyncSandbox):
    """A shell, jobs and events, with a sandbox of their own. `AsyncToolyard.workspace` makes one."""

    def __init__(self, caller: Caller, options: WorkspaceOptions) -> None:
        super().__init__(caller)
        directory = options.get("directory")
        as_json = {"directory": directory and os.fspath(directory), "env": dict(options.get("env") or {}) or None}
        self._arguments = without_none({**options, **as_json})
        self._lease: Lease | None = None

    @property
    def name(self) -> str:
        return str(self._caller.workspace)

    def _ready(self) -> Caller:
        if self._lease is None:
            raise ClosedError(f"The workspace {self.name} is not open. Enter it with `async with`, or await it.")
        self._lease.check_usable()
        return dataclasses.replace(self._caller, handle=self._lease.handle)

    async def close(self) -> None:
        """End the workspace's calls, jobs and sandbox. In a forked child this leaves them to the parent."""
        if self._lease is None or self._lease.is_inherited:
            return
        try:
            await self._caller.finish(self._lease.close())
        except ClosedError:
            return  # The workspace ended with its client.
        except WorkspaceError as error:
            # One whose time to live has passed is no longer there.
            if error.kind != "not_found":
                raise

    async def __aenter__(self) -> Self:
        if self._lease is None:
            self._lease = Lease(self._caller.connection, self.name, self._arguments)
        self._lease.check_usable()
        try:
            await self._caller.finish(self._lease.opened)
        except BaseException:
            self._lease.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
