"""The managed Modal gateway. A command's answer is text, with stderr mixed in, and comes only at its end."""

import asyncio
import shutil
import signal

from aiohttp import web

from .machine import Process, copy_disk
from .service import Json, Refusal, Sandbox, Service, bearer

TOKEN = "stand-in-gateway-token"
CREATE_FIELDS = {"image", "cwd", "cpu", "memoryMiB", "timeoutMs", "idleTimeoutMs", "persistentFilesystem", "logicalKey"}
EXEC_FIELDS = {"execId", "command", "cwd", "timeoutMs"}


def require(body: Json, fields: set[str], optional: str) -> None:
    if set(body) - {optional} != fields:
        raise Refusal(400, "BAD_REQUEST", f"expected the fields {sorted(fields)}, got {sorted(body)}")


class StandIn(Service):
    async def open(self, app: web.Application) -> dict[str, str]:
        self._creates: dict[str, Sandbox] = {}
        self._execs: dict[str, Json] = {}
        self.tokens[TOKEN] = "user"
        base = "/v1/sandboxes"
        self.route(app, "POST", base, self.create)
        self.route(app, "POST", base + "/{id}/execs", self.execute)
        self.route(app, "GET", base + "/{id}/execs/{exec}", self.poll)
        self.route(app, "POST", base + "/{id}/execs/{exec}/cancel", self.cancel)
        self.route(app, "POST", base + "/{id}/terminate", self.terminate)
        return {"MODAL_GATEWAY_URL": self.url, "TOOL_GATEWAY_USER_TOKEN": TOKEN, "TERMINAL_MODAL_MODE": "managed"}

    async def apply_limits(self, sandbox: Sandbox) -> None:
        idle, age = self.now() - sandbox.active, self.now() - sandbox.started
        if idle * 1000 > sandbox.request["idleTimeoutMs"] or age * 1000 > sandbox.request["timeoutMs"]:
            await self._end(sandbox)

    async def _end(self, sandbox: Sandbox) -> None:
        sandbox.status = "terminated"
        await sandbox.machine.erase()

    def _authorize(self, request: web.Request) -> None:
        # A token with this prefix stands for one that the user's sign-in has just renewed.
        if bearer(request) not in self.tokens and not bearer(request).startswith("renewed-"):
            raise Refusal(401, "UNAUTHORIZED", "the token has expired")

    def _running(self, request: web.Request) -> Sandbox:
        self._authorize(request)
        sandbox = self.sandbox(request.match_info["id"])
        if sandbox.status != "running":
            raise Refusal(404, "NOT_FOUND", f"no sandbox {sandbox.id}")
        sandbox.active = self.now()
        return sandbox

    async def create(self, request: web.Request) -> web.Response:
        self._authorize(request)
        body, key = await request.json(), request.headers.get("x-idempotency-key")
        require(body, CREATE_FIELDS, "diskMiB")
        if key is None or body["idleTimeoutMs"] < 300_000:
            raise Refusal(400, "BAD_REQUEST", "needs an idempotency key, and an idle limit of 300000 ms or more")
        if key not in self._creates:
            sandbox = self._creates[key] = self.add_sandbox("sb-", body)
            if body["persistentFilesystem"] and body["logicalKey"] in self.images:
                await copy_disk(self.images[body["logicalKey"]]["disk"], sandbox.machine.disk)
            await sandbox.machine.start()
        return web.json_response({"id": self._creates[key].id}, status=201)

    async def execute(self, request: web.Request) -> web.Response:
        sandbox, body = self._running(request), await request.json()
        require(body, EXEC_FIELDS, "stdinData")
        name = body["execId"]
        if name in self._execs:
            raise Refusal(409, "CONFLICT", "that execId was used")
        answer = self._execs[name] = {"execId": name, "status": "running"}
        process = await sandbox.machine.run(name, ["bash", "-c", body["command"]], body["cwd"], {})
        await process.write(body.get("stdinData", "").encode(), eof=True)
        self.later(self._finish(process, answer, body["timeoutMs"] / 1000))
        return web.json_response(answer, status=202)

    async def _finish(self, process: Process, answer: Json, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                async for _ in process.follow():
                    pass
            status = "completed" if process.returncode == 0 else "failed"
        except TimeoutError:
            process.signal(signal.SIGKILL)
            status = "timeout"
        output = b"".join(data for _, data in process.frames).decode(errors="replace")
        process.frames.clear()
        if answer["status"] == "running":
            answer.update(status=status, output=output, returncode=process.returncode)

    def _exec(self, request: web.Request) -> Json:
        if request.match_info["exec"] not in self._execs:
            raise Refusal(404, "NOT_FOUND", "no such exec")
        return self._execs[request.match_info["exec"]]

    async def poll(self, request: web.Request) -> web.Response:
        self._running(request)
        return web.json_response(self._exec(request))

    async def cancel(self, request: web.Request) -> web.Response:
        sandbox, answer = self._running(request), self._exec(request)
        if answer["status"] == "running":
            answer.update(status="cancelled", output="", returncode=130)
            sandbox.machine.processes[answer["execId"]].signal(signal.SIGKILL)
        return web.json_response({})

    async def terminate(self, request: web.Request) -> web.Response:
        sandbox, body = self._running(request), await request.json()
        sandbox.status = "terminated"
        await sandbox.machine.stop()
        if body["snapshotBeforeTerminate"]:
            earlier = self.images.get(sandbox.request["logicalKey"])
            self.images[sandbox.request["logicalKey"]] = {"disk": sandbox.machine.disk}
            if earlier is not None:
                shutil.rmtree(earlier["disk"], ignore_errors=True)
        else:
            await self._end(sandbox)
        return web.json_response({})
