"""Daytona's toolbox: the processes of one sandbox."""

import asyncio
import base64
import contextlib
import json
import signal
import uuid

from aiohttp import web

from .machine import STDOUT, Process, on_terminal
from .service import Json, Refusal, Sandbox, Service, bearer

RECORD = {"createdAt": "2026-01-01T00:00:00Z", "cwd": "/root", "keepLogs": "on_exit_ttl", "kind": "exec"}


def outcome(process: Process) -> Json:
    if process.returncode is None:
        return {}
    if process.returncode < 0:
        return {"reason": "signaled", "signal": signal.Signals(-process.returncode).name}
    return {"reason": "exited", "exitCode": process.returncode}


def record(name: str, process: Process) -> Json:
    state = "running" if process.returncode is None else "terminal"
    stdin = "open" if process.takes_input else "closed"
    return {**RECORD, "id": name, "state": state, "stdin": stdin, "truncatedHead": False, **outcome(process)}


def frame(number: int, descriptor: int, data: bytes, encoding: str | None) -> Json:
    text = base64.b64encode(data).decode() if encoding == "base64" else data.decode(errors="replace")
    channel = "stdout" if descriptor == STDOUT else "stderr"
    return {"channel": channel, "cursor": str(number + 1), "data": text, "timestamp": 0}


def page(process: Process, start: int, encoding: str | None) -> Json:
    frames = [frame(number, *item, encoding) for number, item in enumerate(process.frames[start:], start)]
    return {"frames": frames, "nextCursor": str(len(process.frames)), "eof": process.drained, "truncatedHead": False}


async def settle(process: Process, milliseconds: str) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(int(milliseconds) / 1000):
            async for _ in process.follow():
                pass


class Toolbox:
    def __init__(self, service: Service) -> None:
        self._service = service

    def add_routes(self, app: web.Application) -> None:
        base = "/toolbox/{id}/processes"
        self._service.route(app, "POST", base, self.spawn)
        self._service.route(app, "GET", base + "/{process}", self.inspect)
        self._service.route(app, "POST", base + "/{process}/stdin", self.stdin)
        self._service.route(app, "GET", base + "/{process}/logs", self.logs)
        self._service.route(app, "GET", base + "/{process}/wait", self.wait)
        self._service.route(app, "POST", base + "/{process}/signals", self.signals)

    def _sandbox(self, request: web.Request) -> Sandbox:
        sandbox = self._service.sandbox(request.match_info["id"])
        if self._service.tokens.get(bearer(request)) != sandbox.id:
            raise Refusal(401, "UNAUTHORIZED", "the sandbox token has expired")
        if sandbox.status != "running":
            raise Refusal(409, "SANDBOX_NOT_RUNNING")
        sandbox.active = self._service.now()
        return sandbox

    def _process(self, request: web.Request) -> Process:
        process = self._sandbox(request).machine.processes.get(request.match_info["process"])
        if process is None:
            raise Refusal(404, "PROCESS_NOT_FOUND")
        return process

    async def spawn(self, request: web.Request) -> web.Response:
        sandbox, body, name = self._sandbox(request), await request.json(), uuid.uuid4().hex
        argv = body.get("argv") or ["bash", "-c", body["shellCommand"]]
        if body.get("kind") == "pty":
            argv = on_terminal(argv, body["terminal"]["cols"], body["terminal"]["rows"])
        variables = sandbox.request.get("env", {}) | body.get("env", {})
        process = await sandbox.machine.run(name, argv, body.get("cwd", "/root"), variables)
        if body.get("stdin") != "open":
            await process.write(b"", eof=True)
        if "waitMs" in request.query:
            await settle(process, request.query["waitMs"])
        logs = {"logs": page(process, 0, request.query["logs"])} if "logs" in request.query else {}
        return web.json_response(record(name, process) | logs, status=201)

    async def inspect(self, request: web.Request) -> web.Response:
        return web.json_response(record(request.match_info["process"], self._process(request)))

    async def stdin(self, request: web.Request) -> web.Response:
        process, body = self._process(request), await request.json()
        if not process.takes_input:
            raise Refusal(409, "STDIN_CLOSED")
        text = body.get("data", "")
        data = base64.b64decode(text) if body.get("encoding") == "base64" else text.encode()
        await process.write(data, eof=body.get("eof", False))
        return web.Response(status=204)

    async def logs(self, request: web.Request) -> web.StreamResponse:
        process, encoding = self._process(request), request.query.get("encoding")
        start = int(request.query.get("cursor") or 0)
        if request.query.get("follow") != "true":
            return web.json_response(page(process, start, encoding))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def send(event: str, body: Json) -> None:
            await response.write(f"event: {event}\nid: {body['cursor']}\ndata: {json.dumps(body)}\n\n".encode())

        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for item in process.follow(start):
                await send("log", frame(*item, encoding))
                if request["lost"]:
                    return response
            end = {"cursor": str(len(process.frames))}
            await send("state", record(request.match_info["process"], process) | end)
            await send("eof", end)
        return response

    async def wait(self, request: web.Request) -> web.Response:
        process = self._process(request)
        await settle(process, request.query.get("timeoutMs", "60000"))
        return web.json_response(outcome(process) or {"reason": "timed_out"})

    async def signals(self, request: web.Request) -> web.Response:
        process, body = self._process(request), await request.json()
        if process.returncode is not None:
            raise Refusal(409, "PROCESS_TERMINAL")
        process.signal(signal.Signals["SIG" + body.get("signal", "TERM").removeprefix("SIG")])
        if "escalateAfterMs" in body:
            asyncio.get_running_loop().call_later(body["escalateAfterMs"] / 1000, process.signal, signal.SIGKILL)
        return web.Response(status=204)
