"""A plugin that replaces the terminal, file and script tools of Hermes 0.19.0.

They are replaced together, since they have to see the same files, shell and jobs. In Hermes's `config.yaml`:

    plugins:
      enabled: [toolyard]
      entries:
        toolyard: {allow_tool_override: true}
"""

from __future__ import annotations

import asyncio
import base64
import functools
import json
import os
import threading
from typing import Any

from hermes_cli.config import apply_terminal_config_to_env, load_config
from tools.approval import is_approval_bypass_active, request_tool_approval
from tools.interrupt import is_interrupted
from tools.registry import discover_builtin_tools, registry
from tools.terminal_tool import resolve_task_overrides

from ._async import AsyncToolyard
from ._errors import ConnectionLostError, StartError
from ._results import ApprovalRequest, Event, Result

__all__ = ["register"]

PLUGIN = "toolyard"
TOOLS = ("terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code")
INTERRUPT_CHECK_SECONDS = 0.1
INTERRUPTED_EXIT_CODE = 130


def register(context: Any) -> None:
    """Take the tools over. They keep Hermes's names, toolsets and schemas, which toolyard's tools accept.

    No server starts until the first call. If it cannot, that call fails, and never falls back to Hermes's own tool.
    """
    # Importing a built-in tool later would register it over ours.
    discover_builtin_tools()
    built_ins = [registry.get_entry(name) for name in TOOLS]
    server = _Server()
    for tool in built_ins:
        handler = functools.partial(server.handle, tool.name)
        context.register_tool(
            tool.name, tool.toolset, tool.schema, handler, is_async=True, emoji=tool.emoji, override=True
        )


class _Server:
    """The one toolyard of a Hermes process. Sub-agents share its sandbox, as they do in Hermes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._client: AsyncToolyard | None = None

    async def handle(self, tool: str, arguments: dict[str, Any], task_id: str | None = None, **_: Any) -> Any:
        if _wants_own_image(task_id):
            return json.dumps({"error": "The toolyard plugin has no image for each task, so nothing was run."})
        client = self._connected()
        try:
            result = await _call_until_interrupted(client, tool, arguments)
            if result is None:
                return json.dumps({"error": "The user interrupted the call.", "exit_code": INTERRUPTED_EXIT_CODE})
            return _as_hermes_result(result, await client.events())
        except (StartError, ConnectionLostError):
            # Hermes shows the fault to the model, and the next call gets a new server.
            self._forget(client)
            raise

    def _connected(self) -> AsyncToolyard:
        with self._lock:
            if self._client is None:
                entries = (load_config().get("plugins") or {}).get("entries") or {}
                settings = entries.get(PLUGIN) or {}
                self._client = AsyncToolyard(
                    settings.get("backend"),
                    project=settings.get("project"),
                    env=apply_terminal_config_to_env(env=dict(os.environ)),
                    persistent=True,
                    results="json",
                    approve=_ask_hermes,
                )
            return self._client

    def _forget(self, client: AsyncToolyard) -> None:
        with self._lock:
            if self._client is client:
                self._client = None


def _wants_own_image(task_id: str | None) -> bool:
    """Whether a benchmark has asked Hermes to keep this task apart, which the shared sandbox would not do."""
    return any(key.endswith("_image") or key == "env_type" for key in resolve_task_overrides(task_id))


async def _call_until_interrupted(client: AsyncToolyard, tool: str, arguments: dict[str, Any]) -> Result | None:
    """Make a call, and cancel it if the user interrupts. Hermes tells of that only through a flag."""
    call = asyncio.ensure_future(client.call(tool, arguments))
    try:
        while not is_interrupted():
            await asyncio.wait([call], timeout=INTERRUPT_CHECK_SECONDS)
            if call.done():
                return call.result()
        return None
    finally:
        if call.cancel():
            await asyncio.wait([call])


async def _ask_hermes(request: ApprovalRequest) -> bool:
    """Put the guard's question to Hermes's user. This is async so that it stays on the thread that has the prompt."""
    if is_approval_bypass_active():
        return True
    return bool(request_tool_approval(PLUGIN, f"{request.reason}: {request.action}")["approved"])


def _as_hermes_result(result: Result, events: list[Event]) -> str | dict[str, Any]:
    """Return JSON text with any events added, or Hermes's envelope for a result with pictures."""
    text = json.dumps(result | {"events": [event.text for event in events]}) if events else result.text
    if not result.images:
        return text
    content: list[dict[str, Any]] = [{"type": "text", "text": text}]
    for image in result.images:
        url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
        content.append({"type": "image_url", "image_url": {"url": url}})
    return {"_multimodal": True, "content": content, "text_summary": text}
