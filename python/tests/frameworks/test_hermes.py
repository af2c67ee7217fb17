"""The plugin, inside a real Hermes. Hermes keeps its state in modules, so each test starts one in a new process."""

import json
import os
import shlex
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import DEADLINE_SECONDS

ACCEPTANCE = Path(__file__).parents[3] / "tests" / "acceptance"
SETTINGS = """\
security: {tirith_enabled: false, allow_lazy_installs: false}
lsp: {enabled: false}
plugins: {enabled: [toolyard], entries: {toolyard: {allow_tool_override: true}}}
"""
PRELUDE = """
import json, threading, time
import model_tools

def call(tool, **arguments):
    return json.loads(model_tools.handle_function_call(tool, arguments, task_id="task"))
"""


@pytest.fixture
def in_hermes(tmp_path):
    """Runs a program in Hermes, and returns the value that it leaves in `report`."""

    def run(source, settings=SETTINGS):
        (tmp_path / "config.yaml").write_text(settings)
        program = PRELUDE + textwrap.dedent(source) + "\nprint(json.dumps(report))"
        variables = os.environ | {"HERMES_HOME": str(tmp_path), "HERMES_DISABLE_LAZY_INSTALLS": "1"}
        printed = subprocess.check_output([sys.executable, "-c", program], env=variables, timeout=DEADLINE_SECONDS)
        return json.loads(printed.splitlines()[-1])

    return run


def test_no_edit_is_wrong():
    server = shlex.join([sys.executable, str(ACCEPTANCE / "hermes_peer.py"), "--plugin", "toolyard"])
    cases = os.environ.get("EDIT_CASES", "300")
    command = [sys.executable, ACCEPTANCE / "edit_accuracy.py", "--server", server, "--cases", cases, "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    assert report["wrong"] == 0
    assert report["recovered"] >= 98


def test_the_tools_share_one_shell_and_hermes_settings_apply(in_hermes, folder):
    (folder / "start").mkdir()
    source = """
        call("terminal", command="mkdir sub && cd sub && greet() { echo hello; }")
        call("write_file", path="note.txt", content="needle\\n")
        script = "from hermes_tools import terminal; print(terminal('cat note.txt')['output'])"
        job = call("terminal", command="true", background=True, notify_on_complete=True)
        results = [job]
        while "events" not in results[-1]:
            results.append(call("process", action="list"))
        definitions = model_tools.get_tool_definitions(["terminal", "file", "code_execution"], quiet_mode=True)
        report = {
            "function": call("terminal", command="greet")["output"],
            "read": call("read_file", path="note.txt")["content"],
            "found": call("search_files", pattern="needle")["total_count"],
            "script": call("execute_code", code=script)["output"].strip(),
            "told": job["session_id"] in results[-1]["events"][0],
            "tools": sorted(tool["function"]["name"] for tool in definitions),
        }
    """
    report = in_hermes(source, SETTINGS + f"terminal: {{cwd: {folder}/start}}\n")
    assert "needle" in report.pop("read")
    tools = {"terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code"}
    assert tools <= set(report.pop("tools"))
    assert report == {"function": "hello", "found": 1, "script": "needle", "told": True}
    assert (folder / "start" / "sub" / "note.txt").exists()


def test_questions_go_to_hermes_prompt_and_an_interrupt_ends_the_command(in_hermes, folder):
    for name in ("unasked", "denied", "allowed"):
        (folder / name).mkdir(mode=0o700)
    source = """
        import os
        from tools.interrupt import set_interrupt
        from tools.terminal_tool import set_approval_callback

        call("terminal", command="chmod -R 777 unasked")
        os.environ["HERMES_INTERACTIVE"] = "1"
        set_approval_callback(lambda _, question, **options: "once" if "allowed" in question else "deny")
        call("terminal", command="chmod -R 777 denied")
        call("terminal", command="chmod -R 777 allowed")

        def interrupt():
            while not os.path.exists("started"):
                time.sleep(0.02)
            set_interrupt(True, threading.main_thread().ident)

        threading.Thread(target=interrupt).start()
        report = call("terminal", command="echo $BASHPID > pid; mv pid started; exec sleep 3000")
        while os.path.exists(f"/proc/{open('started').read().strip()}"):
            time.sleep(0.02)
    """
    assert in_hermes(source)["exit_code"] == 130
    changed = [path.name for path in folder.iterdir() if stat.S_IMODE(path.stat().st_mode) == 0o777]
    assert changed == ["allowed"]


def test_a_server_that_cannot_start_runs_nothing(in_hermes, folder):
    settings = SETTINGS.replace("override: true", "override: true, backend: dokker")
    assert "dokker" in in_hermes('report = call("terminal", command="touch ran")', settings)["error"]
    assert not (folder / "ran").exists()
