"""Follows each set-up of the guide to clients with the real client, and a scripted model."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from pages import CHECKOUT, GUIDES, file_of, section_of
from scripted_model import ScriptedModel, serve

PAGE = (GUIDES / "clients.md").read_text()
CODEX = CHECKOUT / "target/codex/bin/codex"
ENTER_PROJECT = "```console\n$ cd app\n```\n"
# This outlasts any `yield_after`, since it ends only when the model has made a further call.
SLOW_COMMAND = "echo started; until [ -e go ]; do sleep 0.1; done; echo finished"


def work():
    """The model's script: an edit, two failures of one tool, two commands that are stopped, and a slow one."""
    yield "patch", {"path": "app.toml", "old_string": "port = 80", "new_string": "port = 8080"}
    yield "read_file", {"path": "missing.txt"}
    yield "read_file", {"path": "missing.txt"}
    yield "terminal", {"command": "touch ../outside"}
    # The guard wants an approval for this. The wrong flag makes it harmless if it does run.
    yield "terminal", {"command": "git reset --hard --no-such-flag"}
    slow = yield "terminal", {"command": SLOW_COMMAND}
    yield "write_file", {"path": "go", "content": ""}
    if job := re.search(r"proc_\w+", slow):
        yield "process", {"action": "wait", "session_id": job[0]}


@pytest.fixture
def model(reader):
    """The scripted model, which the reader's clients reach in place of OpenAI."""
    project = reader.home / "app"
    subprocess.run(["git", "init", "--quiet", project], check=True)
    (project / "app.toml").write_text("port = 80\n")
    reader.install("python", f'exec {shlex.quote(sys.executable)} "$@"')
    scripted = ScriptedModel(work())
    with serve(scripted) as url:
        reader.variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        yield scripted


def check_work(reader, model):
    edit, _, second_failure, outside, unapproved, slow, *later = model.results
    assert "\n-port = 80\n+port = 8080\n" in edit, "the result is not plain text"
    assert (reader.home / "app/app.toml").read_text() == "port = 8080\n"
    assert "missing.txt" in second_failure
    assert "Read-only file system" in outside
    assert not (reader.home / "outside").exists()
    assert "toolyard approve" in unapproved
    assert re.match(r"started\n.*proc_\w+", slow, re.DOTALL), "the slow command did not come back as a job"
    assert "finished" in later[-1]
    reader.follow(ENTER_PROJECT + "```console\n$ toolyard undo 1\nUndid call 1:\n  modified app.toml\n```\n")
    assert (reader.home / "app/app.toml").read_text() == "port = 80\n"


def test_codex(reader, model, require):
    require(CODEX.exists(), "needs Codex: run .ci/install")
    # These only lead Codex to the scripted model, and keep it from contacting anything else.
    overrides = [
        "model=gpt-5.3-codex",
        "model_provider=scripted",
        "model_providers.scripted.name=scripted",
        f"model_providers.scripted.base_url={reader.variables['OPENAI_BASE_URL']}",
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
        "feedback.enabled=false",
        "otel.metrics_exporter=none",
    ]
    reader.install("codex", f'exec {shlex.quote(str(CODEX))} "$@" {shlex.join(f"--config={o}" for o in overrides)}')
    (reader.home / ".codex").mkdir()
    reader.variables["CODEX_HOME"] = str(reader.home / ".codex")

    reader.follow(ENTER_PROJECT + section_of(PAGE, "Codex"))
    check_work(reader, model)
    offered = {tool.get("name") for tool in model.requests[0]["tools"]}
    assert not offered & {"exec_command", "shell", "shell_command"}
    assert "apply_patch" in offered, "the page warns of a tool that Codex no longer has"


@pytest.mark.parametrize("heading", ["OpenAI Agents SDK", "pydantic-ai"])
def test_python_library(reader, model, heading):
    reader.follow(ENTER_PROJECT + section_of(PAGE, heading))
    check_work(reader, model)


def test_the_server_in_the_set_up_for_claude_code_is_the_one_that_is_tested_with_codex():
    server = json.loads(file_of(PAGE, ".mcp.json"))["mcpServers"]["toolyard"]
    tested = tomllib.loads(file_of(PAGE, "~/.codex/config.toml"))["mcp_servers"]["toolyard"]
    assert server.pop("timeout") == tested.pop("tool_timeout_sec") * 1000
    assert server == tested
