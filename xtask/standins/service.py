"""What the stand-ins share: a clock, tokens, a log of calls, and the routes that inject faults.

Each takes JSON at `/_control/NAME`, and answers with the calls so far, the unmet faults and the sandboxes.

- `fault` takes the fields of `Fault`.
- `expire` expires every short-lived token, or with `saved` every snapshot and stopped sandbox.
- `advance` moves the clock by `seconds`, and applies the idle and lifetime limits.
- `rename_image` gives the image `id` another `name`.
- `state` changes nothing.
"""

import asyncio
import base64
import socket
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web

from .machine import Machine

Json = dict[str, Any]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
BODY_LIMIT = 32 << 20


@dataclass
class Fault:
    """Lets `after` calls of that name pass, and refuses the next `times`.

    If `lost`, they take effect and only the reply is dropped.
    """

    call: str
    status: int = 503
    code: str = "INJECTED"
    after: int = 0
    times: int = 1
    lost: bool = False
    containing: str = ""


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str = "") -> None:
        super().__init__(message or code.lower().replace("_", " "))
        self.status, self.code = status, code


@dataclass
class Sandbox:
    id: str
    request: Json
    machine: Machine
    started: float
    active: float
    status: str = "running"


def loopback() -> tuple[socket.socket, str]:
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


class Service(ABC):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sandboxes: dict[str, Sandbox] = {}
        self.tokens: dict[str, str] = {}
        self.images: dict[str, Json] = {}
        self.calls: list[str] = []
        self._faults: list[Fault] = []
        self._skew = 0.0
        self._tasks: set[asyncio.Future[None]] = set()
        self._socket, self.url = loopback()

    @abstractmethod
    async def open(self, app: web.Application) -> dict[str, str]:
        """Adds the service's routes, and returns the variables that point a client at it."""

    @abstractmethod
    async def apply_limits(self, sandbox: Sandbox) -> None:
        """Ends a running sandbox that is past its idle or lifetime limit."""

    def now(self) -> float:
        return time.time() + self._skew

    def later(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def add_sandbox(self, prefix: str, request: Json) -> Sandbox:
        name = prefix + uuid.uuid4().hex
        self.sandboxes[name] = Sandbox(name, request, Machine(self.folder / name), self.now(), self.now())
        return self.sandboxes[name]

    def sandbox(self, name: str) -> Sandbox:
        if name not in self.sandboxes:
            raise Refusal(404, "NOT_FOUND", f"no sandbox {name}")
        return self.sandboxes[name]

    def mint(self, subject: str) -> str:
        token = uuid.uuid4().hex
        self.tokens[token] = subject
        return token

    def admit(self, call: str, stdin: bytes = b"") -> bool:
        """Logs a call and raises the fault set for it. Returns whether its reply is to be lost."""
        self.calls.append(call)
        for fault in self._faults:
            if fault.call == call and fault.times > 0 and fault.containing.encode() in stdin:
                if fault.after > 0:
                    fault.after -= 1
                    continue
                fault.times -= 1
                if not fault.lost:
                    raise Refusal(fault.status, fault.code)
                return True
        return False

    def route(self, app: web.Application, method: str, path: str, handler: Handler) -> None:
        """Adds a route that faults can name by its handler."""

        async def serve(request: web.Request) -> web.StreamResponse:
            try:
                request["lost"] = self.admit(handler.__name__, await stdin_of(request))
                response = await handler(request)
            except Refusal as refusal:
                body = {"code": refusal.code, "message": str(refusal), "source": "DAYTONA_API"}
                return web.json_response(body, status=refusal.status)
            if request["lost"] and request.transport is not None:
                request.transport.close()
            return response

        app.router.add_route(method, path, serve)

    async def listen(self) -> dict[str, str]:
        app = web.Application(client_max_size=BODY_LIMIT)
        app.router.add_route("*", "/_control/{action}", self._control)
        variables = await self.open(app)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()
        self.later(self._keep_time())
        return {**variables, "TOOLYARD_STANDIN_CONTROL": f"{self.url}/_control"}

    async def close(self) -> None:
        await asyncio.gather(*(sandbox.machine.stop() for sandbox in self.sandboxes.values()))
        await self._runner.cleanup()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(5)
            await self._sweep()

    async def _sweep(self) -> None:
        for sandbox in list(self.sandboxes.values()):
            if sandbox.machine.running:
                # The services count a running command as activity.
                if sandbox.machine.busy:
                    sandbox.active = self.now()
                await self.apply_limits(sandbox)

    async def _control(self, request: web.Request) -> web.Response:
        body = await request.json() if request.can_read_body else {}
        match request.match_info["action"]:
            case "fault":
                self._faults.append(Fault(**body))
            case "expire" if body.get("saved"):
                self.images.clear()
                self.sandboxes = {name: kept for name, kept in self.sandboxes.items() if kept.status != "stopped"}
            case "expire":
                self.tokens.clear()
            case "advance":
                self._skew += body["seconds"]
                await self._sweep()
            case "rename_image":
                self.images[body["id"]]["name"] = body["name"]
            case "state":
                pass
            case _:
                raise web.HTTPNotFound
        sandboxes = [
            {"id": sandbox.id, "status": sandbox.status, "request": sandbox.request, "disk": str(sandbox.machine.disk)}
            for sandbox in self.sandboxes.values()
        ]
        faults = [fault.call for fault in self._faults if fault.times > 0]
        return web.json_response(
            {"calls": self.calls, "faults": faults, "sandboxes": sandboxes, "images": list(self.images)}
        )


async def stdin_of(request: web.Request) -> bytes:
    body = await request.json() if request.path.endswith("/stdin") else {}
    return base64.b64decode(body["data"]) if body.get("encoding") == "base64" else b""


def bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")
