"""What becomes of a client's containers. These need `cargo xtask with-backend docker`."""

import json
import os
import subprocess

import pytest
from support import container_backend, interpreter, wait_for

from toolyard_sdk import SandboxLostError, Toolyard


@pytest.fixture
def containers():
    """Lists the containers, running or not, that have the fixture's label."""
    backend = container_backend()
    if backend != "docker":
        pytest.skip(f"needs Docker, not {backend}")
    _, label = json.loads(os.environ["TERMINAL_DOCKER_EXTRA_ARGS"])
    command = ["docker", "ps", "--all", "--quiet", "--filter", f"label={label}"]
    return lambda: subprocess.check_output(command, text=True).split()


def test_kill_9_leaves_no_container(containers):
    source = """
        yard.exec("true")
        yard.workspace("task-17").exec("true")
        print("ready")
        input()
    """
    with interpreter(source, "Toolyard('docker')") as process:
        assert process.stdout.readline() == "ready\n"
        assert len(containers()) == 2
        process.kill()
        wait_for(lambda: not containers())


def test_two_clients_may_give_their_workspaces_the_same_name(containers):
    with Toolyard("docker") as first, Toolyard("docker") as second:
        first.workspace("task-17").write_bytes("mine", b"")
        with pytest.raises(FileNotFoundError):
            second.workspace("task-17").read_bytes("mine")
    assert not containers()


def test_a_sandbox_that_is_removed_raises(containers):
    with Toolyard("docker") as yard, yard.workspace() as box:
        box.exec("true")
        [container] = containers()
        subprocess.check_output(["docker", "rm", "--force", container])
        with pytest.raises(SandboxLostError):
            box.exec("true")


def test_a_tasks_image_keeps_its_home_folder(containers):
    """SWE-bench's images, for one, choose their Python in `/root/.bashrc`."""
    image = os.environ["TERMINAL_DOCKER_IMAGE"]
    with Toolyard("docker") as yard, yard.workspace(image=image, user="nobody") as box:
        assert box.read_bytes("/root/.bashrc", user="root")
        box.write_bytes("/workspace/note", b"")


def test_a_timeout_ends_a_command_that_has_become_another_user(containers):
    with Toolyard("docker") as yard:
        yard.exec("true")
        result = yard.exec(["setpriv", "--reuid=nobody", "sleep", "3000"], timeout=2)
        assert (result.timed_out, result.kill_failure) == (True, None)
        wait_for(lambda: b"sleep" not in yard.exec("ps -u nobody -o comm=").stdout)
