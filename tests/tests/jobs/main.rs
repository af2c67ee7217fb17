//! Background jobs, their events and their recovery, and the secrets that commands must not see.
#![cfg(test)]

mod lifecycle;
mod recovery;
mod secrets;

use std::time::Duration;

use serde_json::{Value, json};
use toolyard::registry::CallContext;

async fn start(context: &CallContext, command: &str, mut options: Value) -> Value {
    (options["command"], options["background"]) = (command.into(), true.into());
    let started = context.invoke("terminal", options).await.value;
    assert!(started["session_id"].is_string(), "{started}");
    started
}

async fn act(context: &CallContext, action: &str, job: &Value) -> Value {
    context.invoke("process", json!({"action": action, "session_id": job["session_id"], "timeout": 60})).await.value
}

async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..1_500 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("gave up waiting for {what}");
}

fn is_running(pid: &Value) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_u64().unwrap())).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}
