"""Moves bytes, files and folders. A server on this machine opens our files itself, and one over HTTP gets streams."""

from __future__ import annotations

import base64
import functools
import io
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import _archive
from ._caller import Caller, unless_error
from ._errors import PathIsDirectoryError, TooLargeError
from ._http import HttpTransport
from ._options import StrPath
from ._results import bytes_in
from ._transport import Json

# More than this does not travel inside a message, where it would hold up the other calls.
MAX_INLINE_BYTES = 4 << 20


def transfer_of(caller: Caller, path: StrPath, user: str | int | None) -> LocalTransfer | HttpTransfer:
    """Return the way to move one path of a sandbox."""
    arguments = {"path": os.fspath(path), "user": user}
    transport = caller.connection.transport()
    if isinstance(transport, HttpTransport):
        return HttpTransfer(caller, transport, caller.addressed(arguments))
    return LocalTransfer(caller, arguments)


@dataclass(frozen=True, slots=True)
class LocalTransfer:
    caller: Caller
    arguments: Json

    async def write_bytes(self, data: bytes, mode: str | None) -> None:
        if len(data) <= MAX_INLINE_BYTES:
            await self._call("workspace_upload", content_base64=base64.b64encode(data).decode(), mode=mode)
            return
        with tempfile.TemporaryDirectory(prefix="toolyard-") as folder:
            spool = Path(folder, "content")
            await self.caller.waiter.work(lambda: spool.write_bytes(data))
            await self._call("workspace_upload", host_path=str(spool), mode=mode or "keep")

    async def read_bytes(self, max_bytes: int | None) -> bytes:
        inline_limit = MAX_INLINE_BYTES if max_bytes is None else min(max_bytes, MAX_INLINE_BYTES)
        try:
            return bytes_in(await self._call("workspace_download", max_bytes=inline_limit), "content")
        except TooLargeError:
            if inline_limit == max_bytes:
                raise
        with tempfile.TemporaryDirectory(prefix="toolyard-") as folder:
            spool = Path(folder, "content")
            await self._call("workspace_download", host_path=str(spool), max_bytes=max_bytes)
            # The copy has the original's mode, which may not let its owner read.
            spool.chmod(0o700)
            return await self.caller.waiter.work(spool.read_bytes)

    async def upload(self, source: Path) -> None:
        await self._call("workspace_upload", host_path=str(source))

    async def download(self, destination: Path, max_bytes: int | None) -> None:
        await self._call("workspace_download", host_path=str(destination), max_bytes=max_bytes)

    async def _call(self, tool: str, **arguments: object) -> Json:
        return await self.caller.call_workspace_tool(tool, self.arguments | arguments)


@dataclass(frozen=True, slots=True)
class HttpTransfer:
    caller: Caller
    transport: HttpTransport
    arguments: Json

    async def write_bytes(self, data: bytes, mode: str | None) -> None:
        await self._put(data, mode=mode)

    async def read_bytes(self, max_bytes: int | None) -> bytes:
        content = io.BytesIO()
        await self._get(content, max_bytes=max_bytes)
        return content.getvalue()

    async def upload(self, source: Path) -> None:
        if source.is_dir():
            with tempfile.TemporaryFile() as archive:
                await self.caller.waiter.work(lambda: _archive.pack(source, archive))
                await self._put(archive, archive="true")
        else:
            with source.open("rb") as file:
                await self._put(file, mode=f"{source.stat().st_mode & _archive.PERMISSION_BITS:o}")

    async def download(self, destination: Path, max_bytes: int | None) -> None:
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            await self._download_file(destination, max_bytes)
        except PathIsDirectoryError:
            await self._download_folder(destination, max_bytes)
        except IsADirectoryError as cause:
            # This one is not the server's: a file has arrived, and the destination is a folder.
            raise PathIsDirectoryError(f"{destination}: Is a directory") from cause

    async def _download_file(self, destination: Path, max_bytes: int | None) -> None:
        with _archive.replacing(destination) as temporary, open(temporary, "xb", opener=_open_privately) as file:
            result = await self._get(file, max_bytes=max_bytes)
            temporary.chmod(int(result["mode"] or "644", 8) & _archive.PERMISSION_BITS)

    async def _download_folder(self, destination: Path, max_bytes: int | None) -> None:
        with tempfile.TemporaryFile() as archive:
            await self._get(archive, archive="true", max_bytes=max_bytes)
            await self.caller.waiter.work(lambda: _archive.unpack(archive, destination))

    async def _put(self, content: bytes | IO[bytes], **arguments: object) -> None:
        start = functools.partial(self.transport.put_file, self.arguments | arguments, content)
        unless_error(await self.caller.waiter.reply(start))

    async def _get(self, sink: IO[bytes], **arguments: object) -> Json:
        start = functools.partial(self.transport.get_file, self.arguments | arguments, sink)
        return unless_error(await self.caller.waiter.reply(start))


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
