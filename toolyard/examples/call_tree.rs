//! Prints a tree of calls from an observer: which call made which, and how each one ended.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolyard::dispatch::{CallRecord, Observer};
use toolyard::protocol::{ToolResult, tool_result};
use toolyard::registry::{BoxError, CallContext, CallId, Entry, Schema};

/// Keeps the record of every call.
#[derive(Default)]
struct Recorder {
    calls: Mutex<Vec<CallRecord>>,
}

impl Observer for Recorder {
    fn call_ended(&self, call: &CallRecord) {
        if let Ok(mut calls) = self.calls.lock() {
            calls.push(call.clone());
        }
    }
}

/// The lines for the calls that `parent` made, each followed by the lines for its own calls.
fn tree(calls: &[CallRecord], parent: Option<CallId>) -> Vec<String> {
    let mut children: Vec<&CallRecord> = calls.iter().filter(|call| call.parent == parent).collect();
    children.sort_by_key(|call| call.id);
    let mut lines = Vec::new();
    for call in children {
        lines.push(describe(call));
        let below = tree(calls, Some(call.id));
        lines.extend(below.iter().map(|line| format!("  {line}")));
    }
    lines
}

fn describe(call: &CallRecord) -> String {
    let arguments = call.runs.last().unwrap_or(&call.requested_arguments);
    let line = format!("#{} {} {arguments}: {:?}", call.id, call.tool, call.outcome);
    match call.output.as_ref().and_then(|output| output.error_kind()) {
        Some(kind) => format!("{line} ({kind:?})"),
        None => line,
    }
}

/// A tool that makes three calls of its own. Dispatch repairs the first and refuses the other two.
async fn survey(_: Value, context: CallContext) -> ToolResult {
    context.invoke("terminal", json!({"command": "echo hello", "timeout": "30"})).await;
    context.invoke("read_file", json!({})).await;
    context.invoke("teleport", json!({})).await;
    Ok(tool_result("done"))
}

/// Runs the tool above, and returns the tree of calls.
async fn observe(builder: toolyard::RuntimeBuilder) -> Result<Vec<String>, BoxError> {
    let recorder = Arc::new(Recorder::default());
    let schema = Schema::new("Looks around.", json!({"type": "object"}));
    let tool = Entry::untyped("survey", "mine", schema, survey);
    let runtime = builder.tool(tool).observer(recorder.clone()).build().await?;
    runtime.call("survey", json!({})).await;
    runtime.shutdown().await;

    let calls = recorder.calls.lock().map_err(|_| "the recorder crashed")?;
    Ok(tree(&calls, None))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    for line in observe(toolyard::Runtime::builder()).await? {
        println!("{line}");
    }
    Ok(())
}

#[tokio::test]
async fn the_tree_shows_nested_and_refused_calls() -> Result<(), BoxError> {
    let home = tempfile::tempdir()?;
    let builder = toolyard::Runtime::builder().home(home.path()).settings(toolyard::Settings::default());
    let wanted = [
        "#1 survey {}: Succeeded",
        r#"  #2 terminal {"command":"echo hello","timeout":30}: Succeeded"#,
        "  #3 read_file {}: Refused (InvalidArguments)",
        "  #4 teleport {}: Refused (UnknownTool)",
    ];
    assert_eq!(observe(builder).await?, wanted);
    Ok(())
}
