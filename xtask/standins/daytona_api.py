"""Daytona's API v2: images and the life of sandboxes."""

import asyncio
import json
import uuid
from datetime import UTC, datetime

from aiohttp import web

from .daytona_toolbox import Toolbox
from .service import Handler, Json, Refusal, Sandbox, Service, bearer

API_KEY = "stand-in-daytona-key"
PAGE_SIZE = 2
DEFAULT_LIFETIME = 300
POLICY_FIELDS = {"timeout_seconds", "on_timeout", "idle_expiry_seconds", "on_idle_timeout", "wake_on_request"}
IMAGE = {"anonymous": False, "class": "linux", "default": False, "deprecated": False, "format_outdated": False}
IMAGE |= {"format_version": 2, "origin": "registry", "platform": False, "retention": "permanent"}
IMAGE |= {"region_id": "earth", "region_ids": ["earth"]}


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def check_policy(policy: Json, *, persistent: bool) -> None:
    actions = {policy.get("on_timeout", "delete"), policy.get("on_idle_timeout", "delete")}
    unpaired = "idle_expiry_seconds" in policy and "on_idle_timeout" not in policy
    if set(policy) - POLICY_FIELDS or unpaired or (actions != {"delete"} and not persistent):
        raise Refusal(400, "BAD_REQUEST", f"unusable lifecycle policy {policy}")


class StandIn(Service):
    async def open(self, app: web.Application) -> dict[str, str]:
        self._creates: dict[str, tuple[Json, Sandbox]] = {}
        routes: list[tuple[str, str, Handler]] = [
            ("POST", "/images", self.create_image),
            ("GET", "/images", self.list_images),
            ("GET", "/images/search", self.list_images),
            ("GET", "/images/{id}", self.get_image),
            ("DELETE", "/images/{id}", self.delete_image),
            ("POST", "/sandboxes", self.create),
            ("GET", "/sandboxes", self.list_all),
            ("GET", "/sandboxes/search", self.search),
            ("GET", "/sandboxes/batch-wait", self.batch_wait),
            ("GET", "/sandboxes/{id}", self.get),
            ("DELETE", "/sandboxes/{id}", self.delete),
            ("POST", "/sandboxes/{id}/start", self.start),
            ("POST", "/sandboxes/{id}/stop", self.stop),
            ("POST", "/sandboxes/{id}/access-token", self.access_token),
            ("PATCH", "/sandboxes/{id}/lifecycle-policy", self.set_policy),
        ]
        for method, path, handler in routes:
            self.route(app, method, path, self._keyed(handler))
        Toolbox(self).add_routes(app)
        # Every URL that the SDK knows points here, since it falls back on the cloud for any that is unset.
        urls = dict.fromkeys(("DAYTONA_V2_API_URL", "DAYTONA_V0_API_URL"), self.url)
        return {**urls, "DAYTONA_API_KEY": API_KEY}

    def _keyed(self, handler: Handler) -> Handler:
        async def checked(request: web.Request) -> web.StreamResponse:
            if bearer(request) != API_KEY:
                raise Refusal(401, "UNAUTHORIZED", "the API key is not valid")
            return await handler(request)

        checked.__name__ = handler.__name__
        return checked

    async def apply_limits(self, sandbox: Sandbox) -> None:
        policy = sandbox.request.get("lifecycle_policy", {})
        if self.now() - sandbox.started > policy.get("timeout_seconds", DEFAULT_LIFETIME):
            await self._end(
                sandbox, policy.get("on_timeout", "stop" if sandbox.request.get("persistent") else "delete")
            )
        elif self.now() - sandbox.active > max(60, policy.get("idle_expiry_seconds", float("inf"))):
            await self._end(sandbox, policy["on_idle_timeout"])

    async def _end(self, sandbox: Sandbox, action: str) -> None:
        await (sandbox.machine.erase() if action == "delete" else sandbox.machine.stop())
        sandbox.status = "deleted" if action == "delete" else "stopped"

    async def _boot(self, sandbox: Sandbox) -> None:
        await sandbox.machine.start()
        sandbox.status, sandbox.started, sandbox.active = "running", self.now(), self.now()

    def _image(self, name: str) -> Json:
        for image in self.images.values():
            if name in (image["id"], image["name"]):
                return image
        raise Refusal(404, "IMAGE_NOT_FOUND")

    async def create_image(self, request: web.Request) -> web.Response:
        body = await request.json()
        if any(image["name"] == body["name"] for image in self.images.values()):
            raise Refusal(409, "IMAGE_NAME_TAKEN")
        image = {**IMAGE, "id": f"img_{uuid.uuid4().hex}", "name": body["name"], "source": body["source"]}
        image |= {"status": "building", "created_at": stamp(self.now()), "updated_at": stamp(self.now())}
        self.images[image["id"]] = image
        missing = "missing" in body["source"]["ref"]
        outcome = {"status": "failed", "error": "manifest unknown"} if missing else {"status": "ready"}
        asyncio.get_running_loop().call_later(0.05, image.update, outcome)
        return web.json_response(image, status=201)

    async def list_images(self, request: web.Request) -> web.Response:
        rest = [image | {"cursor": name} for name, image in sorted(self.images.items())]
        rest = [image for image in rest if image["cursor"] > request.query.get("cursor", "")]
        cursor = rest[PAGE_SIZE - 1]["cursor"] if len(rest) > PAGE_SIZE else None
        return web.json_response({"images": rest[:PAGE_SIZE], "next_cursor": cursor})

    async def get_image(self, request: web.Request) -> web.Response:
        return web.json_response(self._image(request.match_info["id"]))

    async def delete_image(self, request: web.Request) -> web.Response:
        image = self._image(request.match_info["id"])
        kept = (sandbox for sandbox in self.sandboxes.values() if sandbox.status != "deleted")
        if any(sandbox.request["image"] in (image["id"], image["name"]) for sandbox in kept):
            raise Refusal(409, "CONFLICT", "a sandbox uses the image")
        del self.images[image["id"]]
        return web.Response(status=204)

    async def create(self, request: web.Request) -> web.Response:
        body, key = await request.json(), request.headers.get("Idempotency-Key")
        if key is None:
            raise Refusal(400, "IDEMPOTENCY_KEY_REQUIRED")
        if key in self._creates:
            first, sandbox = self._creates[key]
            if first != body:
                raise Refusal(409, "IDEMPOTENCY_KEY_REUSED")
            token = None
        else:
            if self._image(body["image"])["status"] != "ready":
                raise Refusal(409, "IMAGE_NOT_READY")
            if body.get("cores_max", 0) % 0.5:
                raise Refusal(400, "BAD_REQUEST", "cores_max must be a multiple of 0.5")
            check_policy(body.get("lifecycle_policy", {}), persistent=body.get("persistent", False))
            sandbox = self.add_sandbox("sbx_", body)
            self._creates[key], token = (body, sandbox), self.mint(sandbox.id)
            sandbox.status = "pending"
            booted = self._boot(sandbox)
            if body.get("wait_seconds", 3) > 0:
                await booted
            else:
                self.later(booted)
        access = {"access_token": token, "access_token_expires_at": token and stamp(self.now() + 3600)}
        return web.json_response({**self._describe(sandbox), **access, "wait_cap_seconds": 60}, status=201)

    def _describe(self, sandbox: Sandbox) -> Json:
        defaults = {"name": sandbox.id, "labels": {}, "cpu": 1, "memory_mib": 1024, "disk_mib": 1024}
        asked = {key: sandbox.request.get(key, default) for key, default in {**defaults, "persistent": False}.items()}
        fixed = {"class": "linux", "cores_max": 16, "port_map": [], "region_id": "earth"}
        state = {"id": sandbox.id, "status": sandbox.status, "created_at": stamp(sandbox.started)}
        return {**asked, **fixed, **state, "toolbox_proxy_url": f"{self.url}/toolbox"}

    def _page(self, request: web.Request, labels: Json) -> Json:
        found: list[Json] = [
            self._describe(one) | {"cursor": str(n)} for n, one in enumerate(self.sandboxes.values(), 1)
        ]
        found = [item for item in found if item["status"] != "deleted" and labels.items() <= item["labels"].items()]
        rest = [item for item in found if int(item["cursor"]) > int(request.query.get("cursor", 0))]
        cursor = rest[PAGE_SIZE - 1]["cursor"] if len(rest) > PAGE_SIZE else None
        return {"sandboxes": rest[:PAGE_SIZE], "next_cursor": cursor, "total": len(found), "total_relation": "eq"}

    async def search(self, request: web.Request) -> web.Response:
        return web.json_response(self._page(request, json.loads(request.query.get("labels", "{}"))))

    async def list_all(self, request: web.Request) -> web.Response:
        return web.json_response(self._page(request, {}))

    async def batch_wait(self, request: web.Request) -> web.Response:
        sandboxes = [self.sandbox(name) for name in request.query["ids"].split(",")]
        return web.json_response({"sandboxes": [self._describe(sandbox) for sandbox in sandboxes]})

    async def get(self, request: web.Request) -> web.Response:
        return web.json_response(self._describe(self.sandbox(request.match_info["id"])))

    def _persistent(self, request: web.Request, status: str) -> Sandbox:
        sandbox = self.sandbox(request.match_info["id"])
        if not sandbox.request.get("persistent") or sandbox.status != status:
            raise Refusal(409, "CONFLICT", f"this needs a persistent sandbox that is {status}")
        return sandbox

    async def start(self, request: web.Request) -> web.Response:
        sandbox = self._persistent(request, "stopped")
        sandbox.status = "booting"
        self.later(self._boot(sandbox))
        return web.json_response(self._describe(sandbox), status=202)

    async def stop(self, request: web.Request) -> web.Response:
        sandbox = self._persistent(request, "running")
        sandbox.status = "stopping"
        self.later(self._end(sandbox, "stop"))
        return web.json_response(self._describe(sandbox), status=202)

    async def delete(self, request: web.Request) -> web.Response:
        sandbox = self.sandbox(request.match_info["id"])
        await self._end(sandbox, "delete")
        return web.json_response(self._describe(sandbox), status=202)

    async def access_token(self, request: web.Request) -> web.Response:
        token = self.mint(self.sandbox(request.match_info["id"]).id)
        expiry = stamp(self.now() + 3600)
        body = {"access_token": token, "expires_at": expiry, "operations": ["toolbox"], "token_type": "Bearer"}
        return web.json_response(body)

    async def set_policy(self, request: web.Request) -> web.Response:
        sandbox, change = self.sandbox(request.match_info["id"]), await request.json()
        policy = sandbox.request.get("lifecycle_policy", {}) | change
        check_policy(policy, persistent=sandbox.request.get("persistent", False))
        sandbox.request = sandbox.request | {"lifecycle_policy": policy}
        if "timeout_seconds" in change:
            sandbox.started = self.now()
        return web.json_response({"id": sandbox.id, "lifecycle_policy": {"wake_on_request": False, **policy}})
