"""Tasks at once, and their cancellation."""

import asyncio
import inspect

import pytest
from support import TOKEN

from toolyard_sdk import AsyncToolyard, AsyncWorkspace, ClosedError, Toolyard, Workspace


@pytest.mark.parametrize(("blocking", "twin"), [(Toolyard, AsyncToolyard), (Workspace, AsyncWorkspace)])
def test_the_clients_are_twins(blocking, twin):
    def methods(kind):
        public = [name for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")]
        return {name: inspect.signature(getattr(kind, name)).parameters for name in public if name != "as_async"}

    assert methods(blocking) == methods(twin)


async def test_many_workspaces_keep_their_own_state(make_client):
    async def work(number):
        async with yard.workspace(env={"NUMBER": str(number)}) as box:
            await box.write_bytes(f"{number}.txt", b"%d" % number)
            return int((await box.exec("cat $NUMBER.txt")).stdout)

    async with make_client(AsyncToolyard) as yard:
        assert await asyncio.gather(*map(work, range(50))) == list(range(50))
        assert await yard.workspaces() == []


@pytest.mark.parametrize("way", ["call", "exec"])
async def test_cancelling_a_task_ends_its_command(make_client, sleeper, way):
    async with make_client(AsyncToolyard) as yard:
        running = yard.exec(sleeper.command) if way == "exec" else yard.call("terminal", {"command": sleeper.command})
        task = asyncio.create_task(running)
        await asyncio.to_thread(sleeper.wait_until_started)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(sleeper.wait_until_ended)
        assert (await yard.exec("echo on")).stdout == b"on\n"


async def test_a_cancellation_gets_past_more_calls_than_the_server_will_read(sleeper):
    async with AsyncToolyard("local") as yard:
        command = asyncio.create_task(yard.exec(sleeper.command))
        await asyncio.to_thread(sleeper.wait_until_started)
        waits = [asyncio.create_task(yard.events(timeout=None)) for _ in range(1100)]
        await asyncio.sleep(0)
        command.cancel()
        await asyncio.to_thread(sleeper.wait_until_ended)
        for wait in waits:
            wait.cancel()
        assert (await yard.exec("echo on")).stdout == b"on\n"


async def test_cancelled_openings_leave_no_workspace(url):
    with Toolyard.connect(url, TOKEN) as observer:
        async with AsyncToolyard.connect(url, TOKEN) as yard:
            openings = [asyncio.ensure_future(yard.workspace()) for _ in range(20)]
            await asyncio.sleep(0)
            for opening in openings:
                opening.cancel()
            await asyncio.wait(openings)
        assert observer.workspaces() == []


async def test_closing_a_client_ends_its_calls_and_its_workspaces(make_client, sleeper):
    yard = await make_client(AsyncToolyard)
    box = await yard.workspace()
    await box.call("terminal", {"command": sleeper.command, "background": True})
    waiting = asyncio.create_task(yard.events(timeout=None))
    await asyncio.to_thread(sleeper.wait_until_started)
    await yard.close()
    sleeper.wait_until_ended()
    for late in (waiting, yard.call("terminal", {"command": "true"}), box.exec("true")):
        with pytest.raises(ClosedError):
            await late
    await box.close()


async def test_a_workspace_that_was_not_opened_says_so(make_client):
    async with make_client(AsyncToolyard) as yard:
        with pytest.raises(ClosedError, match="async with"):
            await yard.workspace().exec("true")


def test_one_client_serves_several_event_loops(yard):
    twin = yard.as_async()
    assert [asyncio.run(twin.exec("echo on")).stdout for _ in range(2)] == [b"on\n"] * 2
