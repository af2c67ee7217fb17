"""Runs of mini-swe-agent, with a scripted model."""

import os
import subprocess

import yaml
from minisweagent import environments
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import builtin_config_dir
from minisweagent.models.test_models import DeterministicModel, make_output
from minisweagent.run.benchmarks.swebench import get_sb_environment
from support import container_backend, servers_of, wait_for

from toolyard_sdk.mini_swe_agent import ToolyardEnvironment, use_in_place_of_docker

CLASS_PATH = "toolyard_sdk.mini_swe_agent.ToolyardEnvironment"


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True).stdout


def test_the_submitted_patch_arrives_byte_for_byte(folder):
    # Line endings, trailing blanks, escape codes, bytes that are not UTF-8 and sheer length all tempt a tidy-up.
    awkward = b"crlf\r\ntrailing  \n\x1b[31mred\x1b[0m\nlatin \xe9\n\x0c\n" + b"a long file\n" * 20_000 + b"\n\n"
    (folder / "file.txt").write_bytes(awkward)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    commands = ["sed -i 's/^/> /' file.txt", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"]
    model = DeterministicModel(outputs=[make_output("Next.", [{"command": command}], cost=0) for command in commands])
    prompts = yaml.safe_load((builtin_config_dir / "default.yaml").read_text())["agent"]
    environment = environments.get_environment({"environment_class": CLASS_PATH, "backend": "local"})

    agent = DefaultAgent(model, environment, **prompts)
    ending = agent.run("Quote every line.")
    environment.cleanup()

    assert ending["exit_status"] == "Submitted"
    assert len(ending["submission"]) > 400_000
    assert ending["submission"].encode(errors="surrogateescape") == git("diff")
    assert agent.serialize()["info"]["config"]["environment_type"] == CLASS_PATH


def test_an_action_is_a_fresh_shell_whose_faults_are_returned(monkeypatch):
    monkeypatch.setenv("FORWARDED_API_KEY", "passed")
    environment = ToolyardEnvironment(backend="local", interpreter=["sh", "-c"], forward_env=["FORWARDED_API_KEY"])

    def execute(command, **options):
        result = environment.execute({"command": command}, **options)
        return result["output"], result["returncode"], bool(result["exception_info"])

    assert execute("export A=1; echo $0; echo $FORWARDED_API_KEY >&2; echo 3; exit 7") == ("sh\npassed\n3\n", 7, False)
    assert execute("echo [$A]") == ("[]\n", 0, False)
    assert execute("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; false")[1] == 1
    assert execute("sleep 3000", timeout=1) == ("", -1, True)
    assert execute("true", cwd="missing") == ("", -1, True)
    environment.cleanup()


def test_a_dropped_environment_ends():
    environment = ToolyardEnvironment(backend="local")
    assert servers_of(os.getpid())
    del environment
    wait_for(lambda: not servers_of(os.getpid()))


def test_the_swebench_runner_gives_each_task_its_image(monkeypatch):
    backend = container_backend()
    image = os.environ["TERMINAL_DOCKER_IMAGE"]
    monkeypatch.setenv("TERMINAL_DOCKER_IMAGE", "Not An Image")
    monkeypatch.setattr(environments, "_ENVIRONMENT_MAPPING", dict(environments._ENVIRONMENT_MAPPING))
    config = yaml.safe_load((builtin_config_dir / "benchmarks" / "swebench.yaml").read_text())
    config["environment"]["backend"] = backend

    use_in_place_of_docker()
    environment = get_sb_environment(config, {"instance_id": "task-17", "image_name": image})

    assert isinstance(environment, ToolyardEnvironment)
    assert environment.execute({"command": "pwd"})["output"] == "/testbed\n"
    environment.cleanup()
