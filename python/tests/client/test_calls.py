"""A model's calls: definitions, results, events, workspaces and undo."""

import base64
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import DEADLINE_SECONDS, TOKEN, wait_for

from toolyard_sdk import ClosedError, ProtocolError, Toolyard, ToolyardError, UnsupportedError, WorkspaceError

ONE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_definitions_are_in_the_providers_format_and_hide_workspaces(yard):
    by_name = {tool["function"]["name"]: tool["function"] for tool in yard.definitions("openai")}
    assert "command" in by_name["terminal"]["parameters"]["properties"]
    assert "workspace" not in by_name["terminal"]["parameters"]["properties"]
    assert not [name for name in by_name if name.startswith("workspace_")]
    for format, schema in [("anthropic", "input_schema"), ("mcp", "inputSchema"), ("openai-responses", "parameters")]:
        assert {tool["name"] for tool in yard.definitions(format) if schema in tool} == by_name.keys()
    with pytest.raises(ProtocolError, match="openai-responses"):
        yard.definitions("gemini")


def test_a_result_is_a_dictionary_with_its_text(yard):
    result = yard.call("terminal", {"command": "echo héllo; (exit 3)"})
    assert (result["output"], result["exit_code"], result.is_error) == ("héllo", 3, False)
    assert json.loads(result.text) == result


def test_text_results_keep_the_data(make_client):
    with make_client(results="text") as yard:
        result = yard.call("terminal", '{"command": "echo hello"}')
        assert (result.text, result["output"]) == ("hello", "hello")
        assert json.loads(yard.call("terminal", {"command": "true"}, results="json").text)["exit_code"] == 0


def test_a_picture_comes_as_bytes(yard, folder):
    (folder / "dot.png").write_bytes(base64.b64decode(ONE_PIXEL))
    [image] = yard.call("read_file", {"path": "dot.png"}).images
    assert (image.media_type, image.data) == ("image/png", base64.b64decode(ONE_PIXEL))


@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [
        ("read_file", {"path": "missing.txt"}, "not_found"),
        ("no such tööl\n", None, "unknown_tool"),
        ("terminal", {}, "invalid_arguments"),
        ("terminal", '{"command": ', "invalid_arguments"),
        ("terminal", "[]", "invalid_arguments"),
        ("terminal", '{"command": "true", "timeout": NaN}', "invalid_arguments"),
        ("write_file", r'{"path": "half.txt", "content": "\ud83d"}', "invalid_arguments"),
    ],
)
def test_a_tools_error_is_a_result(yard, tool, arguments, kind):
    result = yard.call(tool, arguments)
    assert (result.is_error, result.error_kind) == (True, kind)
    assert json.loads(result.text)["error"] == result["error"]


def test_a_model_reaches_neither_the_workspace_tools_nor_another_workspace(yard, folder):
    with yard.workspace("mine") as mine, yard.workspace("theirs"):
        assert mine.call("workspace_exec", {"script": "touch ran"}).error_kind == "unknown_tool"
        assert yard.call("workspace_close", {"workspace": "theirs"}).is_error
        assert mine.call("terminal", {"command": "touch ran", "workspace": "theirs"}).error_kind == "invalid_arguments"
        assert sorted(listed["workspace"] for listed in yard.workspaces()) == ["mine", "theirs"]
    assert not (folder / "ran").exists()


def test_workspaces_have_their_own_shell_and_events(yard):
    with yard.workspace(env={"WHO": "first"}) as first, yard.workspace() as second:
        job = first.call("terminal", {"command": "echo $WHO", "background": True, "notify_on_complete": True})
        assert second.call("terminal", {"command": "echo [$WHO]"})["output"] == "[]"
        [event] = first.events(timeout=DEADLINE_SECONDS)
        assert (event.type, event.data["session_id"]) == ("process_completed", job["session_id"])
        assert "first" in event.text
        assert first.events() == second.events() == yard.events(timeout=0.01) == []


def test_a_closed_workspace_runs_nothing_even_once_its_name_is_reused(yard):
    with yard.workspace("task") as old:
        pass
    with yard.workspace("task") as new:
        with pytest.raises(ClosedError):
            old.exec("true")
        old.close()
        assert new.exec("true").exit_code == 0


def test_a_workspace_whose_time_is_up_is_gone_at_once_and_its_block_ends_quietly(yard, folder):
    with yard.workspace(directory=folder, ttl_seconds=1) as box:
        # On a slow machine the time may be up before the command is sent.
        with contextlib.suppress(WorkspaceError):
            box.exec(["sleep", "3000"])
        with pytest.raises(WorkspaceError, match="time to live"):
            box.exec("true")


def wait_until_none_is_open(yard):
    wait_for(lambda: not yard.workspaces())


def test_a_workspace_whose_time_is_up_cannot_reach_a_newer_one_of_its_name(yard, folder):
    old = yard.workspace("task", directory=folder, ttl_seconds=0.1)
    wait_until_none_is_open(yard)
    with yard.workspace("task", directory=folder) as new:
        with pytest.raises(WorkspaceError, match="time to live"):
            old.exec("touch from-exec")
        with pytest.raises(WorkspaceError, match="time to live"):
            old.write_bytes("from-write", b"")
        with pytest.raises(ToolyardError, match="time to live"):
            old.events()
        assert old.call("terminal", {"command": "touch from-call"}).error_kind == "not_found"
        old.close()
        assert new.exec(["ls"]).stdout == b""


def test_closing_a_client_spares_the_workspace_that_took_an_expired_name(url):
    with Toolyard.connect(url, TOKEN) as first, Toolyard.connect(url, TOKEN) as second:
        first.workspace("task", ttl_seconds=0.1)
        wait_until_none_is_open(first)
        with second.workspace("task") as new:
            first.close()
            assert new.exec("true").exit_code == 0


def test_a_refused_opening_raises_and_leaves_the_names_holder_alone(yard):
    with pytest.raises(UnsupportedError):
        yard.workspace(memory_mb=100)
    with pytest.raises(TypeError, match="memory_mb"):
        yard.workspace(memory=100)
    with yard.workspace("task") as holder:
        with pytest.raises(WorkspaceError) as refusal:
            yard.workspace("task", env={"OTHER": "1"})
        assert refusal.value.kind == "conflict"
        assert holder.exec("true").exit_code == 0


def test_threads_call_at_once(yard):
    count = 16

    def meet_the_others(number):
        script = f"touch arrived-{number}; until set -- arrived-*; [ $# = {count} ]; do sleep 0.05; done; echo {number}"
        return int(yard.exec(script, timeout=DEADLINE_SECONDS).stdout)

    with ThreadPoolExecutor(count) as threads:
        assert list(threads.map(meet_the_others, range(count))) == list(range(count))


def test_undo_takes_a_command_back_and_redo_restores_it(folder):
    note = folder / "note.txt"
    note.write_text("before\n")
    with Toolyard("local", project=folder) as yard:
        yard.call("terminal", {"command": "sed -i s/before/after/ note.txt"})
        [change] = yard.changes()["calls"]
        assert "+after" in yard.diff(change["id"])["diff"]
        assert not yard.undo(dry_run=True).is_error
        assert note.read_text() == "after\n"
        assert not yard.undo().is_error
        assert note.read_text() == "before\n"
        assert not yard.redo().is_error
        assert note.read_text() == "after\n"


def test_undo_says_how_to_turn_it_on(yard):
    with pytest.raises(UnsupportedError, match="project"):
        yard.undo()
