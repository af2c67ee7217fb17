"""Modal's SDK behind a Unix socket. It prints one line when it listens, and ends when its stdin does.

A connection carries one request and one reply, each a line of JSON. After the reply to `exec` it
carries the command's input one way, and frames the other: a kind, a 4-byte length and the bytes.
"""

import asyncio
import contextlib
import json
import os
import struct
import sys
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any

import modal
from modal.exception import ConflictError, NotFoundError

APP = "toolyard"
STDOUT, STDERR, EXIT, FAILURE = range(1, 5)
CHUNK = 1 << 20
# A handle is one HTTP/2 connection, which a server may hold to 100 streams, and a command needs up to three.
COMMANDS_PER_HANDLE = 24


class Missing(Exception):
    """The sandbox has ended, or the snapshot is gone."""


class Operations:
    """Each public method is a request."""

    def __init__(self) -> None:
        self._handles: dict[str, list[tuple[modal.Sandbox, set[object]]]] = {}

    def _handle(self, sandbox: str) -> modal.Sandbox:
        """A handle with room for this request, which keeps its place until its connection ends."""
        handles, request = self._handles.setdefault(sandbox, []), asyncio.current_task()
        if all(len(users) >= COMMANDS_PER_HANDLE for _, users in handles):
            handles.append((modal.Sandbox.from_id(sandbox), set()))
        handle, users = min(handles, key=lambda entry: len(entry[1]))
        if request is not None:
            users.add(request)
            request.add_done_callback(users.discard)
        return handle

    async def create(self, image: str, snapshot: str | None, command: list[str], options: dict[str, Any]) -> str:
        app = await modal.App.lookup.aio(APP, create_if_missing=True)
        # The SDK takes a reservation and a cap only as a tuple, and ignores a list.
        options = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
        if snapshot is None:
            source = modal.Image.from_registry(image, setup_dockerfile_commands=["ENTRYPOINT []"])
        else:
            source = modal.Image.from_id(snapshot)
        try:
            handle = await modal.Sandbox.create.aio(*command, app=app, image=source, **options)
        except NotFoundError as error:
            raise (error if snapshot is None else Missing()) from None
        self._handles[handle.object_id] = [(handle, set())]
        return str(handle.object_id)

    async def check(self, sandbox: str) -> None:
        with contextlib.suppress(NotFoundError):
            if await self._handle(sandbox).poll.aio() is None:
                return
        raise Missing

    async def exec(self, sandbox: str, command: list[str], pty: bool = False) -> Any:
        try:
            return await self._handle(sandbox).exec.aio(*command, text=False, pty=pty)
        except Exception:
            await self.check(sandbox)
            raise

    async def run(self, sandbox: str, command: list[str]) -> int:
        return int(await (await self.exec(sandbox, command)).wait.aio())

    async def snapshot(self, sandbox: str, seconds: int) -> str:
        try:
            return str((await self._handle(sandbox).snapshot_filesystem.aio(seconds, ttl=None)).object_id)
        except Exception:
            await self.check(sandbox)
            raise

    async def terminate(self, sandbox: str) -> None:
        with contextlib.suppress(NotFoundError, ConflictError):
            await self._handle(sandbox).terminate.aio()
        for handle, _ in self._handles.pop(sandbox, []):
            await handle.detach.aio()  # type: ignore[no-untyped-call]

    async def delete_snapshot(self, snapshot: str) -> None:
        with contextlib.suppress(NotFoundError):
            await modal.Image.objects.delete.aio(snapshot)

    async def survey(self, label: str, key_label: str) -> Any:
        app = await modal.App.lookup.aio(APP, create_if_missing=True)
        return [
            {"id": handle.object_id, "key": (await handle.get_tags.aio()).get(key_label, ""), "state": "running"}
            async for handle in modal.Sandbox.list.aio(app_id=app.app_id, tags={label: "1"})
        ]


def describe(error: BaseException) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


class Relay:
    """Joins a connection to a running command."""

    def __init__(self, process: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._process, self._reader, self._writer = process, reader, writer

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                feeding = group.create_task(self._feed())
                outputs = ((STDOUT, self._process.stdout), (STDERR, self._process.stderr))
                await asyncio.wait([group.create_task(self._copy(*output)) for output in outputs])
                await self._send(EXIT, str(await self._process.wait.aio()).encode())
                feeding.cancel()
        except Exception as error:
            await self._send(FAILURE, describe(error).encode())
            # The end of its input is the only way to tell a command that nobody listens.
            with contextlib.suppress(Exception):
                await self._end_input()

    async def _send(self, kind: int, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(struct.pack(">BI", kind, len(data)) + data)
            with contextlib.suppress(ConnectionError):
                await self._writer.drain()

    async def _copy(self, kind: int, stream: AsyncIterable[bytes]) -> None:
        async for data in stream:
            for start in range(0, len(data), CHUNK):
                await self._send(kind, data[start : start + CHUNK])
            if self._writer.is_closing():
                raise ConnectionError("the host hung up")

    async def _end_input(self) -> None:
        self._process.stdin.write_eof()
        await self._process.stdin.drain.aio()

    async def _feed(self) -> None:
        try:
            while data := await self._reader.read(CHUNK):
                self._process.stdin.write(data)
                await self._process.stdin.drain.aio()
            await self._end_input()
        except ConflictError:
            # The command reads no more, and its output is still wanted.
            while await self._reader.read(CHUNK):
                pass


async def answer(operations: Operations, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer):
        try:
            name, arguments = json.loads(await reader.readline())
            result = await getattr(operations, name)(**arguments)
        except Missing:
            writer.write(b'"missing"\n')
        except Exception as error:
            writer.write(json.dumps({"failed": describe(error)}).encode() + b"\n")
        else:
            writer.write(json.dumps({"done": None if name == "exec" else result}).encode() + b"\n")
            if name == "exec":
                await Relay(result, reader, writer).run()


async def serve(socket: Path) -> None:
    operations, orphaned = Operations(), asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, orphaned.set)
    await asyncio.start_unix_server(lambda *ends: answer(operations, *ends), socket, limit=CHUNK, backlog=1024)
    print("ready", flush=True)
    await orphaned.wait()
    # The host has crashed. Its connections are closed, so the relays get a moment to end their commands' input.
    asyncio.get_running_loop().remove_reader(sys.stdin)
    await asyncio.sleep(1)
    with contextlib.suppress(OSError):
        socket.unlink()
        socket.parent.rmdir()
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
