"""A whole evaluation, on the backend of `cargo xtask with-backend` or else on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai import Task
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.solver import solver
from inspect_ai.tool import text_editor
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, SandboxUnavailableError, sandbox
from inspect_ai.util._sandbox.limits import override_max_exec_output_size
from support import container_backend

from toolyard_sdk.inspect_ai import ToolyardConfig, ToolyardSandbox


def test_inspect_eval_scores_twenty_samples(folder):
    shutil.copy(Path(__file__).with_name("inspect_task.py"), folder)
    choice = f"toolyard:{os.environ.get('TERMINAL_ENV', 'local')}"
    inspect = Path(sys.executable).with_name("inspect")
    flags = ["--sandbox", choice, "--display", "plain", "--log-dir", "logs"]
    subprocess.run([inspect, "eval", "inspect_task.py", *flags], check=True)

    [log] = map(read_eval_log, list_eval_logs("logs"))
    assert log.status == "success", log.error
    assert [sample.scores["answer_file"].value for sample in log.samples] == ["C"] * 20


def test_inspects_helper_program_runs_in_the_sandbox():
    @solver
    def use_helper():
        async def solve(state, _):
            await text_editor()(command="create", path="/tmp/note.txt", file_text="hello")
            state.store.set("printed", (await sandbox().exec_remote(["cat", "/tmp/note.txt"], stream=False)).stdout)
            return state

        return solve

    task = Task(solver=use_helper(), sandbox=("toolyard", container_backend()))
    [log] = inspect_ai.eval(task, model="mockllm/model", display="none", log_dir="logs")
    assert log.status == "success", log.error
    assert log.samples[0].store["printed"] == "hello"


def test_a_configuration_survives_the_log():
    spec = SandboxEnvironmentSpec("toolyard", ToolyardConfig(image="python:3.13", env={"SEED": "7"}))
    assert {SandboxEnvironmentSpec.model_validate_json(spec.model_dump_json())} == {spec}


async def test_a_sample_reads_its_yaml_names_its_faults_and_leaves_no_folder(folder):
    (folder / "toolyard.yaml").write_text("backend: local\nenv: {SEED: '7'}\n")
    config = str(folder / "toolyard.yaml")
    sandboxes = await ToolyardSandbox.sample_init("task", config, {})
    sample = sandboxes["default"]
    try:
        seed, own_folder = (await sample.exec(["sh", "-c", "echo $SEED; pwd"])).stdout.split()
        assert seed == "7"
        with override_max_exec_output_size(4), pytest.raises(OutputLimitExceededError):
            await sample.exec(["echo", "too long"])
    finally:
        await ToolyardSandbox.sample_cleanup("task", config, sandboxes, interrupted=False)
        await ToolyardSandbox.task_cleanup("task", config, cleanup=True)
    assert not Path(own_folder).exists()
    with pytest.raises(SandboxUnavailableError):
        await sample.exec(["true"])
