"""The sandbox suite of langchain-tests, and an agent's run. The suite writes to fixed paths, so only in a container."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from support import container_backend

from toolyard_sdk import Toolyard
from toolyard_sdk.deepagents import ToolyardSandbox

# These contradict deepagents' protocol, and fail on its own backend too.
OUT_OF_DATE = {
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
    "test_write_existing_file_fails",
}


@pytest.fixture(autouse=True)
def expect_failure_if_out_of_date(request):
    if request.node.originalname in OUT_OF_DATE:
        request.applymarker(pytest.mark.xfail(reason="contradicts the protocol", strict=True))


class TestStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        # One test expects a file to be unreadable, which none is for root.
        with Toolyard(container_backend()) as yard, yard.workspace(user="nobody", directory="/tmp") as box:
            assert box.exec(["ln", "-sf", "python3", "/usr/bin/python"], user="root").exit_code == 0
            yield ToolyardSandbox(box)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def calling(tool, **arguments):
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": tool}])


def test_an_agent_writes_a_script_and_runs_it(folder):
    script = [
        calling("write_file", file_path=f"{folder}/answer.sh", content="echo $((6 * 7)); echo careful >&2; echo end"),
        calling("execute", command="sh answer.sh"),
        AIMessage("Done."),
    ]
    with Toolyard("local", approvals="off") as yard:
        agent = create_deep_agent(ScriptedModel(messages=iter(script)), backend=ToolyardSandbox(yard))
        messages = agent.invoke({"messages": [("user", "Work it out.")]})["messages"]
    assert messages[-2].content.startswith("42\ncareful\nend\n")


async def test_a_timeout_or_a_cancellation_ends_the_command(sleeper):
    with Toolyard("local") as yard:
        sandbox = ToolyardSandbox(yard)
        assert sandbox.execute("sleep 3000", timeout=1).exit_code == 124
        task = asyncio.create_task(sandbox.aexecute(sleeper.command, timeout=0))
        await asyncio.to_thread(sleeper.wait_until_started)
        task.cancel()
        await asyncio.to_thread(sleeper.wait_until_ended)
