//! What a script may call, and how its calls are answered.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use toolyard::dispatch::{Call, CallRecord, Hook, Observer};
use toolyard::protocol::{ToolError, tool_error, tool_result};
use toolyard::registry::{ApprovalRequest, Approver, Decision, Entry, Fact, Restriction, Schema};
use toolyard_tests::Scratch;

use crate::{Bench, Channel, assert_holds, on_every_channel};

on_every_channel!(
    threads_and_child_processes_get_their_own_answers,
    large_and_awkward_text_crosses_unchanged,
    the_host_enforces_the_allow_list_and_the_count,
    each_channel_is_the_one_that_the_capabilities_call_for,
);

async fn each_channel_is_the_one_that_the_capabilities_call_for(channel: Channel) {
    let bench = Bench::new(channel).await;
    let code = "import os, sys\nprint(oct(os.stat(sys.path[0]).st_mode), os.path.exists(sys.path[0] + '/socket'))";
    assert_eq!(bench.output(code).await, if channel == Channel::Files { "0o40700 False" } else { "0o40700 True" });
    bench.finish().await;
}

async fn threads_and_child_processes_get_their_own_answers(channel: Channel) {
    let bench = Bench::new(channel).await;
    // Each command waits for the next one's file, so they finish only if they overlap, and in reverse order.
    let code = r"
import subprocess, sys
from concurrent.futures import ThreadPoolExecutor, ProcessPoolExecutor
from hermes_tools import terminal

def chained(n):
    return terminal(f'until [ -e {n + 1} ]; do sleep 0.02; done; touch {n}; echo {n}')['output']

if __name__ == '__main__':
    open('6', 'w').close()
    print(*ThreadPoolExecutor(6).map(chained, range(6)))
    with ProcessPoolExecutor(2) as pool:
        print(*pool.map(chained, range(3)))
    subprocess.run([sys.executable, '-c', 'import hermes_tools as t; print(t.terminal(\'echo child\')[\'output\'])'])
";
    assert_eq!(bench.output(code).await, "0 1 2 3 4 5\n0 1 2\nchild");
    bench.finish().await;
}

async fn large_and_awkward_text_crosses_unchanged(channel: Channel) {
    let bench = Bench::new(channel).await;
    let code = r#"
import pathlib, socket
from hermes_tools import read_file, terminal, write_file
socket.setdefaulttimeout(0.0001)
text = "海 'a' \"b\" \\n $(c) `d` %s 😀\tEND_OF_LAUNCH\n"
print(write_file(pathlib.Path('big'), text * 30000)['bytes_written'] == len(text.encode()) * 30000)
print(open('big').read() == text * 30000)
print(read_file('big', limit=1500, line_numbers=False)['content'].splitlines() == text.splitlines() * 1500)
print(read_file('big', limit=1)['content'][:3])
print(terminal('\ud800')['error'][:32], terminal('echo still here')['output'])
"#;
    assert_eq!(bench.output(code).await, "True\nTrue\nTrue\n1|海\nThe arguments are not valid JSON still here");
    bench.finish().await;
}

async fn the_host_enforces_the_allow_list_and_the_count(channel: Channel) {
    let bench = Bench::configured(channel, "code_execution.max_tool_calls = 3").await;
    let code = r"
from concurrent.futures import ThreadPoolExecutor
from hermes_tools import _call
for tool in 'process', 'execute_code', 'tool_call':
    print(_call(tool, {})['error'].split('.')[0])
print(_call('terminal', {'command': 'echo x >>tally', 'background': 'true'})['error'].split('.')[0])
results = list(ThreadPoolExecutor(8).map(lambda _: _call('terminal', {'command': 'echo x >>tally'}), range(8)))
print(sum('limit of 3' in (result['error'] or '') for result in results))
";
    let result = bench.run(code).await;
    let refusals = "A script cannot call `process`\nA script cannot call `execute_code`\n\
                    A script cannot call `tool_call`\nA script cannot start a background job\n5\n";
    assert_eq!((&result["output"], &result["tool_calls_made"]), (&json!(refusals), &json!(3)));
    assert_eq!(bench.shell("cat tally").await, "x\nx\nx");
    bench.finish().await;
}

#[tokio::test]
async fn the_stubs_and_the_description_are_the_tools_that_the_caller_has() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    let code = "import hermes_tools as t\nprint(*t.__all__[3:])\nprint(t._call('patch', {})['error'])";
    // `web_search` has no provider here.
    for (granted, stubs) in [("terminal process web_search web_extract", "terminal web_extract"), ("", "")] {
        let tools = granted.split(' ').chain(["execute_code"]).map(str::to_owned).collect();
        let context = bench.runtime.context().narrowed(Restriction::OnlyTools(tools));
        let result = context.invoke("execute_code", json!({ "code": code })).await.value;
        assert!(result["output"].as_str().unwrap().starts_with(&format!("{stubs}\nA script cannot call")), "{result}");

        let definitions = context.tools().await;
        let description = &definitions.iter().find(|tool| tool.name == "execute_code").unwrap().schema.description;
        let listed = description.lines().filter_map(|line| line.strip_prefix("- ")?.split('(').next());
        assert_eq!(listed.collect::<Vec<_>>().join(" "), stubs);
    }
    bench.finish().await;
}

#[tokio::test]
async fn every_stub_parameter_is_one_that_its_tool_takes() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    // The address only makes `web_search` visible; nothing is searched for.
    let bench = Bench::configured(Channel::Socket, "web.searxng_url = 'http://search.invalid'").await;
    let code = "import hermes_tools as t, inspect\nfor name in t.__all__[3:]:\n  \
                print(name, *inspect.signature(getattr(t, name)).parameters)";
    let stubs = bench.output(code).await;
    let tools = bench.runtime.context().tools().await;
    assert_eq!(stubs.lines().count(), 7);
    for (name, parameters) in stubs.lines().map(|line| line.split_once(' ').unwrap()) {
        let known = &tools.iter().find(|tool| tool.name == name).unwrap().schema.parameters["properties"];
        for parameter in parameters.split(' ').filter(|parameter| *parameter != "cross_profile") {
            assert!(known.get(parameter).is_some(), "{name} has no {parameter}");
        }
    }
    bench.finish().await;
}

#[tokio::test]
async fn a_call_imports_only_native_modules_and_can_do_without_the_json_one() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    let call = "from hermes_tools import terminal\nresult = terminal('echo 海😀', timeout=60)\n\
                print(result['output'], result['exit_code'] + 1, result['error'])\n";
    let added = "print(*set(sys.modules) - before - {'_json', '_socket', 'time'})";
    let counted = format!("import sys\nbefore = set(sys.modules)\n{call}{added}");
    assert_eq!(bench.output(&counted).await, "海😀 1 None\nhermes_tools");
    assert_eq!(bench.output(&format!("import sys\nsys.modules['_json'] = None\n{call}")).await, "海😀 1 None");
    bench.finish().await;
}

struct NoSearching;

#[async_trait]
impl Hook for NoSearching {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        if call.name() == "search_files" { Err(tool_error("Not today.")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn hooks_approval_and_the_stale_write_guard_apply() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let scratch = Scratch::new().unwrap().with_config("approvals.deny = ['echo forbidden*']").unwrap();
    let bench = Bench::built(Channel::Socket, scratch, |builder| builder.hook(NoSearching)).await;
    std::fs::write(bench.path("notes"), "first\n").unwrap();
    assert!(!bench.runtime.call("read_file", json!({"path": "notes"})).await.is_error());
    std::fs::write(bench.path("notes"), "someone else's\n").unwrap();
    let code = "from hermes_tools import *\nprint(search_files('a')['error'])\n\
                print(terminal('echo forbidden')['status'])\nprint(bool(write_file('notes', 'mine').get('error')))";
    assert_eq!(bench.output(code).await, "Not today.\nblocked\nTrue");
    assert_eq!(bench.shell("cat notes").await, "someone else's");
    bench.finish().await;
}

#[tokio::test]
async fn the_helpers_do_as_documented() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    let code = r#"
import pathlib, time
from hermes_tools import *
print(json_parse('\ufeff["a\tb"]'), shell_quote(pathlib.Path("x y")), shell_quote(5))
time.sleep = print
retry(lambda: 1 / 0, max_attempts=4)
"#;
    let result = bench.run(code).await;
    assert_holds(&result["output"], "['a\\tb'] 'x y' 5\n2\n4\n8\n--- stderr");
    assert_holds(&result["error"], "ZeroDivisionError");
    bench.finish().await;
}

#[tokio::test]
async fn a_tool_gets_a_stub_from_its_entry() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let echo = |name| {
        let parameters = json!({"type": "object", "properties": {"loud": {}, "word": {}}, "required": ["word"]});
        Entry::untyped(name, "host", Schema::new("Echoes.", parameters), async |given, _| Ok(tool_result(given)))
    };
    let bench = Bench::built(Channel::Socket, Scratch::new().unwrap(), |builder| {
        builder.tool(echo("say-it").with_fact(Fact::CallableFromScripts)).tool(echo("undeclared"))
    })
    .await;
    let code = "import hermes_tools as t\nprint(t.say_it('a'), t.say_it('b', loud=True), hasattr(t, 'undeclared'))";
    assert_eq!(bench.output(code).await, "{'word': 'a'} {'word': 'b', 'loud': True} False");
    bench.finish().await;
}

#[derive(Default)]
struct Witness {
    calls: Mutex<Vec<CallRecord>>,
}

impl Observer for Witness {
    fn call_ended(&self, call: &CallRecord) {
        self.calls.lock().unwrap().push(call.clone());
    }
}

#[async_trait]
impl Approver for Witness {
    async fn approve(&self, _: &ApprovalRequest) -> Decision {
        Decision::Deny
    }
}

#[tokio::test]
async fn a_scripts_command_needs_approval_and_names_the_script_as_its_parent() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let witness = Arc::new(Witness::default());
    let bench = Bench::built(Channel::Socket, Scratch::new().unwrap(), |builder| {
        builder.observer(witness.clone()).approver(witness.clone())
    })
    .await;
    // The command would be harmless in a scratch folder, even if it ran.
    let code = "from hermes_tools import _call\n_call('terminal', {'command': 'touch marker && chmod -R 777 marker'})";
    bench.output(code).await;
    assert!(!bench.path("marker").exists());
    let [command, script] = <[CallRecord; 2]>::try_from(witness.calls.lock().unwrap().clone()).unwrap();
    assert_eq!((command.parent, script.parent), (Some(script.id), None));
    assert_eq!((command.approvals[0].granted, command.approvals[0].answer), (false, Some(Decision::Deny)));
    bench.finish().await;
}

#[tokio::test]
async fn as_text_a_result_is_what_was_printed_and_the_script_still_reads_fields() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::configured(Channel::Socket, "results = 'text'").await;
    let text = async |code: &str| bench.runtime.call("execute_code", json!({ "code": code })).await.to_text();
    assert_eq!(text("from hermes_tools import *\nprint(terminal('exit 3')['exit_code'])").await, "3\n");
    assert_eq!(text("print('a')\nraise SystemExit('b')").await, "a\n--- stderr ---\nb\n[exit code 1]");
    bench.finish().await;
}

#[tokio::test]
async fn a_script_can_get_a_commands_exact_output() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    let code = r#"
from hermes_tools import terminal
command = r"printf '1%%\r\033[1m100%%'"
print(terminal(command)['output'], terminal(command, raw_output=True)['output'] == '1%\r\033[1m100%')
"#;
    assert_eq!(bench.output(code).await, "100% True");
    bench.finish().await;
}
