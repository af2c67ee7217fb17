"""The guard's questions, as a callback. The command in question changes only the modes of the test's own folder."""

import stat

import pytest

from toolyard_sdk import AsyncToolyard, BlockedError

COMMAND = "chmod -R 777 private"


@pytest.fixture
def has_run(folder):
    private = folder / "private"
    private.mkdir(mode=0o700)
    return lambda: stat.S_IMODE(private.stat().st_mode) == 0o777


async def approve_later(request):
    return "once"


def test_the_callback_sees_the_question_and_its_answer_counts(make_client, has_run):
    asked = []
    answers = iter([False, "deny", True])

    def approve(request):
        asked.append(request)
        return next(answers)

    with make_client(approve=approve) as yard, yard.workspace("task") as box:
        assert box.call("terminal", {"command": COMMAND}).error_kind == "blocked"
        with pytest.raises(BlockedError):
            box.exec(COMMAND)
        assert not has_run()
        assert box.call("terminal", {"command": COMMAND})["exit_code"] == 0
    assert has_run()
    assert [(request.action, request.workspace) for request in asked] == [(COMMAND, "task")] * 3
    assert all(request.reason for request in asked)


def test_without_a_callback_the_command_is_refused(yard, has_run):
    assert yard.call("terminal", {"command": COMMAND}).error_kind == "blocked"
    assert not has_run()


@pytest.mark.parametrize(("approve", "fault"), [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: "yes", ValueError)])
def test_a_faulty_callback_denies_and_its_exception_reaches_the_caller(make_client, has_run, approve, fault):
    with make_client(approve=approve) as yard:
        with pytest.raises(fault):
            yard.call("terminal", {"command": COMMAND})
        assert yard.call("terminal", {"command": "echo on"})["output"] == "on"
    assert not has_run()


def test_the_blocking_client_takes_an_async_callback(make_client, has_run):
    with make_client(approve=approve_later) as yard:
        assert yard.exec(COMMAND).exit_code == 0
    assert has_run()


@pytest.mark.parametrize("approve", [approve_later, lambda _: True])
async def test_the_async_client_takes_either_kind(make_client, has_run, approve):
    async with make_client(AsyncToolyard, approve=approve) as yard:
        assert (await yard.call("terminal", {"command": COMMAND}))["exit_code"] == 0
    assert has_run()
