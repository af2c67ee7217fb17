"""Runs of the OpenAI Agents SDK, with a scripted model."""

import sys

from agents import Agent, ApplyPatchTool, Runner, ShellTool
from agents.testing import ScriptedModel, assistant_message

from toolyard_sdk import AsyncToolyard, Toolyard
from toolyard_sdk.openai_agents import ToolyardEditor, ToolyardExecutor

RUN_TESTS = f"{sys.executable} -B -m unittest"
TEST = """\
import unittest
from calculator import add

class Adding(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(add(2, 3), 5)
"""


def shell(*commands, **limits):
    return {"type": "shell_call", "action": {"commands": list(commands), **limits}}


def patch(kind, path, **rest):
    return {"type": "apply_patch_call", "operation": {"type": kind, "path": path, **rest}}


async def run(sandbox, *calls):
    """Let the model make these calls in turn, and return the answers that it was sent."""
    steps = [
        [{**call, "id": f"item-{number}", "call_id": f"call-{number}", "status": "completed"}]
        for number, call in enumerate(calls)
    ]
    model = ScriptedModel([*steps, [assistant_message("Done.")]])
    tools = [ShellTool(executor=ToolyardExecutor(sandbox)), ApplyPatchTool(editor=ToolyardEditor(sandbox))]
    result = await Runner.run(Agent(name="fixer", model=model, tools=tools), "Fix the test.")
    return [item for item in result.to_input_list() if item.get("type", "").endswith("_output")]


async def test_a_run_fixes_a_failing_test(folder):
    (folder / "calculator.py").write_text("def add(a, b):\n    return a - b\n")
    (folder / "test_calculator.py").write_text(TEST)
    fix = patch("update_file", "calculator.py", diff="@@ def add(a, b):\n-    return a - b\n+    return a + b\n")
    with Toolyard("local", toolsets=["openai"]) as yard:
        before, edit, after = await run(yard, shell(RUN_TESTS), fix, shell(RUN_TESTS))
    assert before["output"][0]["outcome"] == {"type": "exit", "exit_code": 1}
    assert "-1 != 5" in before["output"][0]["stderr"]
    assert edit["status"] == "completed"
    assert after["output"][0]["outcome"] == {"type": "exit", "exit_code": 0}
    assert (folder / "calculator.py").read_text() == "def add(a, b):\n    return a + b\n"


async def test_each_operation_and_each_failure_reaches_the_model(folder):
    (folder / "old.txt").write_text("old\n")
    async with AsyncToolyard("local", toolsets=["openai"]) as yard, yard.workspace() as box:
        *edits, late, refused = await run(
            box,
            patch("create_file", "new.txt", diff="+one\n"),
            patch("update_file", "new.txt", diff="@@\n-one\n+two\n", move_to="moved.txt"),
            patch("delete_file", "old.txt"),
            patch("update_file", "moved.txt", diff="@@\n-not there\n+three\n"),
            shell("sleep 3000", timeout_ms=200),
            shell("chmod -R 777 moved.txt"),
        )
    assert [edit["status"] for edit in edits] == ["completed", "completed", "completed", "failed"]
    assert {path.name: path.read_text().strip() for path in folder.iterdir()} == {"moved.txt": "two"}
    assert late["output"][0]["outcome"] == {"type": "timeout"}
    assert "approval" in refused["output"][-1]["stderr"]


async def test_a_missing_toolset_is_named():
    with Toolyard("local") as yard:
        [answer] = await run(yard, shell("true"))
    assert "`openai`" in str(answer["output"])
