"""Modal's control service and command router, over gRPC with the SDK's own message types."""

import base64
import json
import shutil
import sysconfig
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from google.protobuf.empty_pb2 import Empty  # type: ignore[import-untyped]
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server, Stream
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_pb2 as router

from .machine import STDERR, STDOUT, Process, copy_disk, on_terminal
from .service import Refusal, Sandbox, Service, loopback

CREDENTIALS = {"x-modal-token-id": "ak-stand-in", "x-modal-token-secret": "as-stand-in-secret"}
STATUSES = {401: Status.UNAUTHENTICATED, 404: Status.NOT_FOUND, 409: Status.ALREADY_EXISTS}
STATUSES |= {400: Status.FAILED_PRECONDITION, 429: Status.RESOURCE_EXHAUSTED, 500: Status.INTERNAL}
PAGE_SIZE = 2
ARGUMENT_LIMIT = 65_536
RESOURCES = ("milli_cpu", "milli_cpu_max", "memory_mb", "memory_mb_max")
Call = Stream[Any, Any]


def jwt(expiry: float) -> str:
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(expiry)}).encode()).decode().rstrip("=")
    return f"e30.{claims}.{uuid.uuid4().hex}"


class StandIn(Service):
    """Each method named as an RPC serves it; one that streams is an async generator."""

    async def open(self, app: web.Application) -> dict[str, str]:
        self._replies: dict[str, Any] = {}
        self._written: dict[str, int] = {}
        listener, self._grpc_url = loopback()
        self._server = Server([self])
        await self._server.start(sock=listener)
        return {
            "MODAL_SERVER_URL": self._grpc_url,
            "MODAL_TOKEN_ID": CREDENTIALS["x-modal-token-id"],
            "MODAL_TOKEN_SECRET": CREDENTIALS["x-modal-token-secret"],
            "MODAL_CONFIG_PATH": str(self.folder / "no-config.toml"),
            "TERMINAL_MODAL_MODE": "direct",
            "TOOLYARD_MODAL_PACKAGES": sysconfig.get_path("purelib"),
        }

    async def close(self) -> None:
        await super().close()
        self._server.close()

    def __mapping__(self) -> dict[str, Handler]:
        handlers = {}
        for module in (api, router):
            for service in module.DESCRIPTOR.services_by_name.values():
                for method in (method for method in service.methods if hasattr(self, method.name)):
                    types = (getattr(module, kind.name, Empty) for kind in (method.input_type, method.output_type))
                    kind = Cardinality.UNARY_STREAM if method.server_streaming else Cardinality.UNARY_UNARY
                    serve = self._handler(method.name, kind)
                    handlers[f"/{service.full_name}/{method.name}"] = Handler(serve, kind, *types)
        return handlers

    def _handler(self, name: str, kind: Cardinality) -> Callable[[Call], Awaitable[None]]:
        async def serve(call: Call) -> None:
            request = await call.recv_message()
            metadata: dict[str, Any] = dict(call.metadata or {})
            try:
                lost = self.admit(name)
                self._authorize(name, request, metadata)
                if name == "TaskSnapshotFilesystem" and call.deadline is not None:
                    self._task(request).request["snapshot_seconds"] = call.deadline.time_remaining()
                if kind is Cardinality.UNARY_STREAM:
                    async for reply in getattr(self, name)(request):
                        await call.send_message(reply)
                        if lost:
                            raise Refusal(503, "STREAM_CUT")
                    return
                key = name + metadata.get("x-idempotency-key", uuid.uuid4().hex)
                reply = self._replies.pop(key, None) or await getattr(self, name)(request)
                if lost:
                    self._replies[key] = reply
                    raise Refusal(503, "REPLY_LOST")
                await call.send_message(reply)
            except Refusal as refusal:
                raise GRPCError(STATUSES.get(refusal.status, Status.UNAVAILABLE), str(refusal)) from None

        return serve

    def _authorize(self, name: str, request: Any, metadata: dict[str, Any]) -> None:
        if name.startswith("Task"):
            allowed = self.tokens.get(metadata["authorization"].removeprefix("Bearer ")) == request.task_id
        else:
            allowed = CREDENTIALS.items() <= metadata.items()
        if not allowed:
            raise Refusal(401, "UNAUTHENTICATED", "the token is not valid")

    async def apply_limits(self, sandbox: Sandbox) -> None:
        idle, age = self.now() - sandbox.active, self.now() - sandbox.started
        if idle > (sandbox.request["idle_timeout_secs"] or float("inf")) or age > sandbox.request["timeout_secs"]:
            await self._end(sandbox)

    async def _end(self, sandbox: Sandbox) -> None:
        sandbox.status = "terminated"
        await sandbox.machine.erase()

    async def AppGetOrCreate(self, request: Any) -> Any:
        return api.AppGetOrCreateResponse(app_id=f"ap-{request.app_name}")

    async def EnvironmentGetOrCreate(self, request: Any) -> Any:
        metadata = api.EnvironmentMetadata(
            name="main", settings=api.EnvironmentSettings(image_builder_version="2025.06")
        )
        return api.EnvironmentGetOrCreateResponse(environment_id="en-main", metadata=metadata)

    async def AuthTokenGet(self, request: Any) -> Any:
        return api.AuthTokenGetResponse(token=jwt(self.now() + 3600))

    async def ImageGetOrCreate(self, request: Any) -> Any:
        missing = any("missing" in line for line in request.image.dockerfile_commands)
        return api.ImageGetOrCreateResponse(image_id="im-missing" if missing else "im-base")

    async def ImageJoinStreaming(self, request: Any) -> Any:
        result = api.GenericResult(status=api.GenericResult.GENERIC_STATUS_SUCCESS)
        if request.image_id == "im-missing":
            result = api.GenericResult(status=api.GenericResult.GENERIC_STATUS_FAILURE, exception="manifest unknown")
        yield api.ImageJoinStreamingResponse(result=result)

    def _snapshot(self, name: str) -> Any:
        if name not in self.images:
            raise Refusal(404, "NOT_FOUND", f"no image {name}")
        return self.images[name]["disk"]

    async def ImageFromId(self, request: Any) -> Any:
        self._snapshot(request.image_id)
        return api.ImageFromIdResponse(image_id=request.image_id)

    async def ImageDelete(self, request: Any) -> Any:
        shutil.rmtree(self._snapshot(request.image_id), ignore_errors=True)
        del self.images[request.image_id]
        return Empty()

    def _access(self, sandbox: Sandbox) -> dict[str, str]:
        # The SDK renews only a token whose own claim says that it is about to expire.
        token = jwt(0)
        self.tokens[token] = f"ta-{sandbox.id}"
        return {"jwt": token, "url": self._grpc_url}

    async def SandboxCreateV2(self, request: Any) -> Any:
        definition = request.definition
        disk = None if definition.image_id == "im-base" else self._snapshot(definition.image_id)
        asked = {name: getattr(definition, name) for name in ("image_id", "timeout_secs", "idle_timeout_secs")}
        asked |= {name: getattr(definition.resources, name) for name in RESOURCES}
        sandbox = self.add_sandbox("sb-", asked | {"tags": {tag.tag_name: tag.tag_value for tag in request.tags}})
        if disk is not None:
            await copy_disk(disk, sandbox.machine.disk)
        await sandbox.machine.start()
        if definition.entrypoint_args:
            entrypoint = await sandbox.machine.run("entrypoint", definition.entrypoint_args, "/", {})
            self.later(self._end_with(entrypoint, sandbox))
        access = api.CommandRouterAccess(**self._access(sandbox))
        return api.SandboxCreateV2Response(
            sandbox_id=sandbox.id, task_id=f"ta-{sandbox.id}", command_router_access=access
        )

    async def _end_with(self, entrypoint: Process, sandbox: Sandbox) -> None:
        await entrypoint.exited.wait()
        await self._end(sandbox)

    async def SandboxGetCommandRouterAccess(self, request: Any) -> Any:
        return api.SandboxGetCommandRouterAccessResponse(**self._access(self.sandbox(request.sandbox_id)))

    def _result(self, name: str) -> Any:
        ended = self.sandbox(name).status != "running"
        return api.GenericResult(status=api.GenericResult.GENERIC_STATUS_TERMINATED) if ended else None

    async def SandboxGetTaskIdV2(self, request: Any) -> Any:
        return api.SandboxGetTaskIdResponse(
            task_id=f"ta-{request.sandbox_id}", task_result=self._result(request.sandbox_id)
        )

    async def SandboxWaitV2(self, request: Any) -> Any:
        return api.SandboxWaitResponse(result=self._result(request.sandbox_id))

    async def SandboxTerminateV2(self, request: Any) -> Any:
        await self._end(self.sandbox(request.sandbox_id))
        return api.SandboxTerminateResponse()

    async def SandboxTagsGetV2(self, request: Any) -> Any:
        tags = self.sandbox(request.sandbox_id).request["tags"].items()
        return api.SandboxTagsGetResponse(tags=[api.SandboxTag(tag_name=name, tag_value=value) for name, value in tags])

    async def SandboxListPage(self, request: Any) -> Any:
        wanted = {tag.tag_name: tag.tag_value for tag in request.tags}.items()
        live = (sandbox for sandbox in self.sandboxes.values() if sandbox.status == "running")
        rest = sorted(s.id for s in live if wanted <= s.request["tags"].items() and s.id > request.page_token)
        entries = [api.SandboxEntry(sandbox=api.SandboxInfo(id=name)) for name in rest[:PAGE_SIZE]]
        token = rest[PAGE_SIZE - 1] if len(rest) > PAGE_SIZE else ""
        return api.SandboxListPageResponse(sandboxes=entries, next_page_token=token)

    def _task(self, request: Any) -> Sandbox:
        sandbox = self.sandbox(request.task_id.removeprefix("ta-"))
        if sandbox.status != "running":
            raise Refusal(404, "NOT_FOUND", "the task has finished")
        sandbox.active = self.now()
        return sandbox

    def _process(self, request: Any) -> Process:
        process = self._task(request).machine.processes.get(request.exec_id)
        if process is None:
            raise Refusal(404, "NOT_FOUND", "no such exec")
        return process

    async def TaskExecStart(self, request: Any) -> Any:
        machine = self._task(request).machine
        if sum(len(argument.encode()) for argument in request.command_args) > ARGUMENT_LIMIT:
            raise Refusal(400, "TOO_LONG", "the arguments are too long")
        if request.exec_id not in machine.processes:
            argv = on_terminal(request.command_args, 80, 24) if request.HasField("pty_info") else request.command_args
            await machine.run(request.exec_id, argv, request.workdir or "/", {})
        return router.TaskExecStartResponse()

    async def TaskExecStdinWrite(self, request: Any) -> Any:
        process, written = self._process(request), self._written.get(request.exec_id, 0)
        if request.offset > written or not (process.takes_input or request.eof):
            raise Refusal(400, "STDIN_CLOSED", "stdin is closed, or the offset leaves a gap")
        fresh = request.data[written - request.offset :]
        self._written[request.exec_id] = written + len(fresh)
        if process.takes_input:
            await process.write(fresh, eof=request.eof)
        return router.TaskExecStdinWriteResponse()

    async def TaskExecStdioRead(self, request: Any) -> Any:
        wanted = STDOUT if request.file_descriptor == router.TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT else STDERR
        skip = request.offset
        async for _, descriptor, data in self._process(request).follow():
            if descriptor == wanted:
                fresh, skip = data[skip:], max(0, skip - len(data))
                if fresh:
                    yield router.TaskExecStdioReadResponse(data=fresh)

    async def TaskExecWait(self, request: Any) -> Any:
        process = self._process(request)
        await process.exited.wait()
        code = process.returncode or 0
        return router.TaskExecWaitResponse(signal=-code) if code < 0 else router.TaskExecWaitResponse(code=code)

    async def TaskSnapshotFilesystem(self, request: Any) -> Any:
        name = f"im-{request.snapshot_id}"
        if name not in self.images:
            await copy_disk(self._task(request).machine.disk, self.folder / name)
            self.images[name] = {"disk": self.folder / name}
        return router.TaskSnapshotFilesystemResponse(image_id=name)
