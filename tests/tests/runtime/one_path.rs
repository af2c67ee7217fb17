//! What holds for every call of a built-in tool, whoever makes it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolyard::dispatch::{CallRecord, Observer, Outcome};
use toolyard::protocol::estimate_tokens;
use toolyard::toolsets::Format;
use toolyard_tests::{Scratch, program};

use crate::names;

#[derive(Default)]
struct Audit {
    calls: Mutex<Vec<CallRecord>>,
}

impl Observer for Audit {
    fn call_ended(&self, call: &CallRecord) {
        self.calls.lock().unwrap().push(call.clone());
    }
}

#[tokio::test]
async fn an_observer_hears_a_scripts_calls_with_their_parent_and_approvals() {
    let Some(_) = program("python3") else { return };
    let scratch = Scratch::new().unwrap().with_config("[approvals]\ndeny = ['echo forbidden']").unwrap();
    let audit = Arc::new(Audit::default());
    let runtime = scratch.builder().observer(audit.clone()).build().await.unwrap();
    let code = "from hermes_tools import terminal\nterminal('echo fine')\nterminal('echo forbidden')";
    runtime.call("execute_code", json!({ "code": code })).await;
    runtime.shutdown().await;

    let calls = audit.calls.lock().unwrap();
    let [fine, forbidden, script] = calls.as_slice() else { panic!("{calls:#?}") };
    assert_eq!((script.tool.as_str(), script.parent), ("execute_code", None));
    assert_eq!((fine.parent, fine.outcome), (Some(script.id), Outcome::Succeeded));
    assert_eq!((&fine.runs[0]["command"], fine.approvals.len()), (&json!("echo fine"), 0));
    assert_eq!((forbidden.parent, forbidden.outcome), (Some(script.id), Outcome::Refused));
    let approval = &forbidden.approvals[0];
    assert_eq!((approval.action.as_str(), approval.granted), ("echo forbidden", false));
}

#[tokio::test]
async fn the_spellings_of_newer_hermes_work_in_calls_and_in_toolsets() {
    let config = "toolsets = ['mine']\n[custom_toolsets.mine]\ntools = ['process_manage', 'todo_list']";
    let runtime = Scratch::new().unwrap().with_config(config).unwrap().start().await.unwrap();
    assert_eq!(names(&runtime).await, ["process", "todo"]);
    assert_eq!(runtime.call("process_manage", json!({"action": "list"})).await.value["processes"], json!([]));
    assert_eq!(runtime.call("todo_list", json!({})).await.value["todos"], json!([]));
    runtime.shutdown().await;
}

#[tokio::test]
async fn annotations_say_what_each_tool_can_do() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let definitions = runtime.definitions(Format::Mcp).await;
    let hints = |name: &str| {
        let hints = &definitions.iter().find(|tool| tool["name"] == name).unwrap()["annotations"];
        let set = ["readOnlyHint", "destructiveHint", "openWorldHint"].into_iter().filter(|hint| hints[hint] == true);
        set.collect::<Vec<_>>().join(" ")
    };
    for (tool, wanted) in [
        ("todo", ""),
        ("read_file", "readOnlyHint"),
        ("search_files", "readOnlyHint"),
        ("web_extract", "readOnlyHint openWorldHint"),
        ("write_file", "destructiveHint"),
        ("patch", "destructiveHint"),
        ("terminal", "destructiveHint openWorldHint"),
        ("process", "destructiveHint openWorldHint"),
        ("execute_code", "destructiveHint openWorldHint"),
    ] {
        assert_eq!(hints(tool), wanted, "{tool}");
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn the_results_setting_chooses_what_a_model_is_shown() {
    let echo = json!({"command": "echo hello"});
    let by_default = Scratch::new().unwrap().start().await.unwrap();
    let shown: Value = by_default.render(&by_default.call("terminal", echo.clone()).await).parse().unwrap();
    assert_eq!(shown["output"], "hello");
    by_default.shutdown().await;

    let as_text = Scratch::new().unwrap().with_config("results = 'text'").unwrap().start().await.unwrap();
    assert_eq!(as_text.render(&as_text.call("terminal", echo).await), "hello");
    let unknown = as_text.call("teleport", json!({})).await;
    assert_eq!(as_text.render(&unknown), "Error: There is no tool named `teleport`.");
    as_text.shutdown().await;
}

#[tokio::test]
async fn a_default_page_of_chinese_text_stays_under_the_limit_of_tokens() {
    let runtime = Scratch::new().unwrap().with_config("results = 'text'").unwrap().start().await.unwrap();
    std::fs::write(runtime.scratch.work().join("dense.txt"), format!("{}\n", "汉字".repeat(200)).repeat(300)).unwrap();
    for (tool, arguments) in [
        ("terminal", json!({"command": "cat dense.txt"})),
        ("read_file", json!({"path": "dense.txt"})),
        ("search_files", json!({"pattern": "汉", "limit": 300})),
    ] {
        let tokens = estimate_tokens(&runtime.render(&runtime.call(tool, arguments).await));
        assert!((10_000..=25_000).contains(&tokens), "{tool}: {tokens}");
    }
    runtime.shutdown().await;
}
