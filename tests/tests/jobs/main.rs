//! Commands and background jobs: their output, their events, their recovery, and the secrets that they must not show.
#![cfg(test)]

mod foreground;
mod interactive;
mod lifecycle;
mod login;
mod recovery;
mod secrets;
mod shares;
mod text;

use serde_json::{Value, json};
use toolyard::protocol::CompletionEvent;
use toolyard::registry::CallContext;
use toolyard_tests::{PATIENCE, Scratch, in_time, process_variables};

/// Starts a background job with these further arguments.
async fn start(context: &CallContext, command: &str, mut options: Value) -> Value {
    options["command"] = command.into();
    options["background"] = true.into();
    let started = context.invoke("terminal", options).await.value;
    assert!(started["session_id"].is_string(), "{started}");
    started
}

async fn act(context: &CallContext, action: &str, job: &Value) -> Value {
    act_with(context, action, job, json!({})).await
}

/// Calls `process` on a job with these further arguments.
async fn act_with(context: &CallContext, action: &str, job: &Value, mut options: Value) -> Value {
    options["action"] = action.into();
    options["session_id"] = job["session_id"].clone();
    if options["timeout"].is_null() {
        options["timeout"] = PATIENCE.as_secs().into();
    }
    context.invoke("process", options).await.value
}

async fn next_event(context: &CallContext) -> CompletionEvent {
    in_time("an event", context.host().events().next_for(context.agent().id())).await
}

/// A scratch on the backend that the matrix has chosen with its `TERMINAL_*` variables, or else on the local one.
fn on_chosen_backend() -> Scratch {
    let mut scratch = Scratch::new().unwrap();
    let variables = process_variables();
    if variables.get("TOOLYARD_TEST_BACKEND").is_none_or(|backend| backend == "local") {
        return scratch;
    }
    scratch = scratch.with_variable("TERMINAL_CWD", "/tmp");
    for (name, value) in variables {
        scratch = scratch.with_variable(&name, value);
    }
    scratch
}

/// The text of a result's field.
#[track_caller]
fn text_of<'a>(result: &'a Value, field: &str) -> &'a str {
    result[field].as_str().unwrap_or_else(|| panic!("no text in `{field}` of {result}"))
}
