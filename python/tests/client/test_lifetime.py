"""Ctrl-C, `fork`, and every way in which an interpreter ends. Each test runs an interpreter of its own."""

import os
import signal

import pytest
from support import DEADLINE_SECONDS, TOKEN, interpreter, is_running, servers_of, wait_for

from toolyard_sdk import Toolyard


@pytest.fixture(params=["stdio", "http"])
def client_source(request):
    if request.param == "stdio":
        return "Toolyard('local')"
    return f"Toolyard.connect({request.getfixturevalue('url')!r}, {TOKEN!r})"


def output_of(process):
    printed, _ = process.communicate(timeout=DEADLINE_SECONDS)
    assert process.returncode == 0
    return printed.splitlines()


def test_ctrl_c_ends_the_command_and_not_the_client(client_source, sleeper):
    source = f"""
        yard.call("terminal", {{"command": "export KEPT=yes"}})
        try:
            yard.exec({sleeper.command!r})
        except KeyboardInterrupt:
            input()
        print(yard.call("terminal", {{"command": "echo $KEPT"}})["output"])
    """
    with interpreter(source, client_source) as process:
        sleeper.wait_until_started()
        os.killpg(process.pid, signal.SIGINT)
        sleeper.wait_until_ended()
        process.stdin.write("\n")
        assert output_of(process) == ["yes"]


# A fork from C runs none of Python's handlers, so that child keeps the server's input open.
@pytest.mark.parametrize("fork", ["1", "os.fork()", "ctypes.PyDLL(None).fork()"])
def test_nothing_outlives_kill_9(sleeper, fork):
    source = f"""
        yard.call("terminal", {{"command": {sleeper.command!r}, "background": True}})
        if {fork}:
            print("ready")
        os.read(0, 1)
        os._exit(0)
    """
    with interpreter(source) as process:
        assert process.stdout.readline() == "ready\n"
        sleeper.wait_until_started()
        [server] = servers_of(process.pid)
        process.kill()
        wait_for(lambda: not is_running(server))
        sleeper.wait_until_ended()


def test_kill_9_ends_a_remote_command_while_a_forked_child_lives(url, sleeper):
    source = f"""
        threading.Thread(target=yard.exec, args=[{sleeper.command!r}]).start()
        os.read(0, 1)
        if os.fork():
            print("ready")
        os.read(0, 1)
        os._exit(0)
    """
    with interpreter(source, f"Toolyard.connect({url!r}, {TOKEN!r})") as process:
        sleeper.wait_until_started()
        os.write(process.stdin.fileno(), b"x")
        assert process.stdout.readline() == "ready\n"
        process.kill()
        sleeper.wait_until_ended()


def test_an_interpreter_that_exits_closes_what_it_left_open(client_source, sleeper):
    source = f"""
        box = yard.workspace()
        box.call("terminal", {{"command": {sleeper.command!r}, "background": True}})
        input()
    """
    with interpreter(source, client_source) as process:
        pid = sleeper.wait_until_started()
        process.stdin.write("\n")
        output_of(process)
    assert not is_running(pid)


def test_a_dropped_client_ends_its_server():
    yard = Toolyard("local")
    [server] = servers_of(os.getpid())
    del yard
    wait_for(lambda: not is_running(server))


def test_a_forked_child_can_call_and_leave_without_disturbing_its_parent(client_source):
    source = """
        with yard, yard.workspace() as box:
            box.call("terminal", {"command": "export KEPT=yes"})
            child = os.fork()
            for number in range(20):
                word = f"{os.getpid()}-{number}"
                assert yard.exec(["printf", word]).stdout.decode() == word
            if child == 0:
                try:
                    print(box.exec("printf usable").stdout.decode())
                except ClosedError:
                    print("refused")
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            print(box.call("terminal", {"command": "echo $KEPT"})["output"])
    """
    with interpreter(source, client_source) as process:
        assert output_of(process) == ["usable" if "connect" in client_source else "refused", "yes"]
