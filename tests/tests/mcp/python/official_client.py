"""The official client against toolyard, in both eras: `official_client.py SCENARIO stdio|http TOOLYARD`."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

SCENARIO, TRANSPORT, TOOLYARD = sys.argv[1:]
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000b49444154789c6360000200000500017a5eab3f0000000049454e44ae426082"
)


@contextlib.contextmanager
def http_server(*flags):
    server = subprocess.Popen([TOOLYARD, "mcp", "serve", "--http", "0", *flags], stderr=subprocess.PIPE, text=True)
    try:
        url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
        assert url.startswith("http://127.0.0.1:"), url
        yield server, url
    finally:
        server.terminate()
        server.wait(30)


@contextlib.asynccontextmanager
async def session(mode, transport, **options):
    async with Client(transport, mode=mode, **options) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto"), client.protocol_version
        yield client


def over_http(mode, url, token, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    http = httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False)
    return session(mode, streamable_http_client(url, http_client=http), **options)


@contextlib.asynccontextmanager
async def connect(mode, **options):
    if TRANSPORT == "stdio":
        program = StdioServerParameters(command=TOOLYARD, args=["mcp", "serve"], env=dict(os.environ))
        async with session(mode, program, **options) as client:
            yield client
    else:
        with http_server() as (server, url):
            async with over_http(mode, url, server.stderr.readline().split()[-1], **options) as client:
                yield client


async def call(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    result = json.loads(reply.content[0].text)
    assert reply.is_error == bool(result.get("error")), reply
    return result


async def shell(client, command, **arguments):
    result = await call(client, "terminal", command=command, **arguments)
    assert result.get("exit_code") == 0, result
    return result["output"]


async def until(condition):
    while not condition():
        await anyio.sleep(0.05)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


async def start_sleeper(client, group, name):
    path = Path(name)
    group.start_soon(client.call_tool, "terminal", {"command": f"sleep 120 & echo $! > {path.resolve()}; wait"})
    await until(lambda: path.exists() and path.read_text().strip())
    return int(path.read_text())


async def git(mode):
    async with connect(mode) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert hints["read_file"].read_only_hint and hints["terminal"].destructive_hint, hints
        await shell(client, f"git init -q {mode} && cd {mode}")
        await call(client, "write_file", path="a.txt", content="a\n")
        await shell(client, "git add . && git -c user.name=t -c user.email=t@example.com commit -qm first")
        assert await shell(client, "git log --format=%s") == "first"
        assert "terminal" in (await call(client, "terminl"))["error"]


async def calls(mode):
    async with connect(mode) as client:
        async with anyio.create_task_group() as group:
            sleeper = await start_sleeper(client, group, f"{mode}.pid")
            assert await shell(client, "echo meanwhile") == "meanwhile"
            group.cancel_scope.cancel()
        await until(lambda: has_ended(sleeper))

        Path("dot.png").write_bytes(PNG)
        reply = await client.call_tool("read_file", {"path": "dot.png"})
        assert [block.type for block in reply.content] == ["text", "image"], reply

        reply = await client.call_tool("terminal", {"command": "true", "background": True, "notify_on_complete": True})
        assert len(reply.content) == 1, "a job's events never come with its start"
        while len(reply.content) == 1:
            reply = await client.call_tool("terminal", {"command": "sleep 0.1"})
        assert json.loads(reply.content[1].text)["events"][0]["type"] == "process_completed", reply


async def approvals(mode):
    asked = []

    async def answer(_, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"decision": "deny" if len(asked) == 1 else "once"})

    # This needs approval, and is harmless: the file is ours, in a folder that only we can enter.
    target = Path(f"{mode}.txt")
    target.touch(0o600)
    command = f"echo ran >> {target}; chmod 777 {target}"
    async with connect(mode) as client:
        assert "--approvals" in (await call(client, "terminal", command=command))["error"]
    async with connect(mode, elicitation_callback=answer) as client:
        assert (await call(client, "terminal", command=command))["error"]
        assert target.read_text() == ""
        await shell(client, command)
    assert target.read_text() == "ran\n" and len(asked) == 2 and command in asked[0], asked


async def approvals_apart(mode):
    asked = []

    def answering(decision):
        async def answer(_, _params):
            asked.append(decision)
            return types.ElicitResult(action="accept", content={"decision": decision})

        return {"elicitation_callback": answer}

    # These need approval, and are harmless: the file is ours, and the variable is empty.
    Path("ours").touch()
    loosen, unresolved = "chmod 777 ours", 'eval "$NEVER_SET"'
    Path("tokens").write_text(f"first-{mode}\nsecond-{mode}\n")
    with http_server("--token-file", "tokens") as (_, url):
        async with (
            over_http(mode, url, f"first-{mode}", **answering("session")) as first,
            over_http(mode, url, f"first-{mode}", **answering("always")) as lasting,
            over_http(mode, url, f"second-{mode}") as second,
        ):
            # Clients of the stateless era that share a token are told apart by their workspaces.
            for _ in range(2):
                await shell(first, loosen, workspace="first")
            await shell(lasting, loosen, workspace="lasting")
            assert asked == ["session", "always"], asked
            assert (await call(second, "terminal", command=loosen))["status"] == "blocked"

            refusal = await call(second, "terminal", command=unresolved, workspace="asker")
            subprocess.run([TOOLYARD, "approve", refusal["approval_id"]], check=True, capture_output=True)
            assert (await call(second, "terminal", command=unresolved, workspace="other"))["status"] == "blocked"
            await shell(second, unresolved, workspace="asker")


async def relay(mode):
    changed, heard = anyio.Event(), anyio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def on_progress(_progress, _total, message):
        assert message == "lingering"
        heard.set()

    async with connect(mode, message_handler=on_message, cache=None) as client, contextlib.AsyncExitStack() as stack:
        await call(client, "mcp__peer__older", person={"name": "A", "age": 1})
        changes = await stack.enter_async_context(client.listen(tools_list_changed=True)) if mode == "auto" else None
        await call(client, "mcp__peer__grow")
        while True:
            await (anext(changes) if changes else changed.wait())
            changed = anyio.Event()
            if "mcp__peer__sprout" in [tool.name for tool in (await client.list_tools()).tools]:
                break
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: client.call_tool("mcp__peer__linger", {}, progress_callback=on_progress))
            await heard.wait()
            group.cancel_scope.cancel()


async def gate(mode):
    with http_server() as (server, url):
        token = server.stderr.readline().split()[-1]
        async with over_http(mode, url, token) as client:
            assert token not in await shell(client, f"echo {token}")
        for wrong in (None, token[:-1]):
            admitted = False
            with contextlib.suppress(Exception):
                async with over_http(mode, url, wrong):
                    admitted = True
            assert not admitted

        def status(content=b"{}", **headers):
            usual = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
            headers = {**usual, "Content-Type": "application/json", **headers}
            return httpx2.post(url, content=content, headers=headers, trust_env=False).status_code

        assert status(Authorization="Bearer wrong") == 401
        assert status(Host="elsewhere.example") == 403
        assert status(Origin="https://elsewhere.example") == 403
        assert status(b" " * 20_000) == 413


async def workspaces(mode):
    Path("tokens").write_bytes(b"\xef\xbb\xbffirst-token\r\nsecond-token\r\n")
    with http_server("--token-file", "tokens") as (_, url):
        async with over_http(mode, url, "first-token") as one, over_http(mode, url, "second-token") as two:
            tools = {tool.name: tool for tool in (await one.list_tools()).tools}
            assert "workspace" in tools["terminal"].input_schema["properties"] and "workspace_open" in tools
            await shell(one, "export WHO=one")
            await shell(one, "export WHO=named", workspace="w")
            assert await shell(one, "echo $WHO") == "one"
            assert await shell(two, "echo $WHO") == await shell(two, "echo $WHO", workspace="w") == ""
            async with over_http(mode, url, "first-token") as again:
                assert await shell(again, "echo $WHO", workspace="w") == "named"
                assert await shell(again, "echo $WHO") == ("one" if mode == "auto" else "")
            assert "letters" in (await call(one, "terminal", command="true", workspace="../w"))["error"]

            for slip in ("workspce", "Workspace", "workspace_id"):
                refused = await call(one, "terminal", command="touch slipped", **{slip: "w"})
                assert "did you mean `workspace`" in refused["error"] and not Path("slipped").exists(), refused

            refused = await call(one, "workspace_open", workspace="task", image="python:3.12")
            assert "image" in refused["error"], "the local backend has no sandbox to give"
            folder = Path(mode).resolve()
            refused = await call(one, "workspace_open", workspace="task", directory=str(folder))
            assert "does not exist" in refused["error"], refused
            folder.mkdir()
            assert (await call(one, "workspace_open", workspace="task", directory=str(folder)))["status"] == "open"
            assert await shell(one, "pwd", workspace="task") == str(folder)
            job = await call(one, "terminal", command="sleep 120", background=True, workspace="task")
            assert (await call(one, "process", action="list"))["processes"] == []
            await call(one, "workspace_close", workspace="task")
            await until(lambda: has_ended(job["pid"]))
            assert "workspace_open" in (await call(one, "terminal", command="true", workspace="task"))["error"]

            crowd = [await call(two, "terminal", command="true", workspace=f"crowd{number}") for number in range(8)]
            assert crowd[0]["exit_code"] == 0 and "limit of 8 workspaces" in crowd[-1]["error"], crowd
            assert await shell(one, "echo $WHO", workspace="w") == "named"


async def sessions(_mode):
    Path("tokens").write_text("first-token\nsecond-token\n")
    with http_server("--token-file", "tokens") as (_, url):
        headers = {"Accept": "application/json, text/event-stream"}

        def send(token, verb, **message):
            signed, body = {**headers, "Authorization": f"Bearer {token}"}, {"jsonrpc": "2.0", **message}
            return httpx2.request(verb, url, json=body, headers=signed, timeout=60, trust_env=False)

        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        opened = send("first-token", "POST", id=0, method="initialize", params=hello)
        headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        send("first-token", "POST", method="notifications/initialized")
        assert send("second-token", "POST", id=1, method="ping").status_code == 404
        assert send("second-token", "GET").status_code == 404
        send("second-token", "DELETE")
        assert send("first-token", "POST", id=2, method="ping").status_code == 200


async def main():
    for mode in ("legacy", "auto"):
        with anyio.fail_after(120):
            await globals()[SCENARIO](mode)


anyio.run(main)
