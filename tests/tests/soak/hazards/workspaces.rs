//! Workspaces that idle, that were closed, or that have a busy neighbour.

use std::time::Duration;

use serde_json::json;

use crate::site::{Site, open_workspace};

/// More finished jobs than one workspace's results are kept for.
const NEIGHBOURS_JOBS: usize = 80;

/// Leaves a throwaway sandbox unused for several times its idle lifetime.
pub(super) async fn idle(site: &Site) -> Option<String> {
    let variables = [("TERMINAL_LIFETIME_SECONDS", "1"), ("TERMINAL_CONTAINER_PERSISTENT", "false")];
    let runtime = site.start_with(&variables).await;
    let workspace = open_workspace(&runtime, "idle").await;
    workspace.invoke("terminal", json!({"command": "echo kept >~/solution"})).await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    let result = workspace.invoke("terminal", json!({"command": "cat ~/solution && rm ~/solution"})).await.value;
    runtime.shutdown().await;
    (result["output"] != "kept").then(|| result.to_string())
}

pub(super) async fn call_after_close(site: &Site) -> Option<String> {
    let runtime = site.start().await;
    let workspace = open_workspace(&runtime, "closed").await;
    runtime.host().close_workspace("closed").await;
    let result = workspace.invoke("terminal", json!({"command": "echo ran"})).await.value;
    runtime.shutdown().await;
    (!result["error"].is_string()).then(|| result.to_string())
}

/// Finishes many jobs in one workspace while another has not yet read its only result.
pub(super) async fn busy_neighbour(site: &Site) -> Option<String> {
    let runtime = site.start_with(&[("TERMINAL_CONTAINER_PERSISTENT", "false")]).await;
    let quiet = open_workspace(&runtime, "quiet").await;
    let busy = open_workspace(&runtime, "busy").await;
    let unread = quiet.invoke("terminal", json!({"command": "echo passed", "background": true})).await.value;
    for _ in 0..NEIGHBOURS_JOBS {
        let job = busy.invoke("terminal", json!({"command": "true", "background": true})).await.value;
        busy.invoke("process", json!({"action": "wait", "session_id": job["session_id"]})).await;
    }
    let result = quiet.invoke("process", json!({"action": "log", "session_id": unread["session_id"]})).await.value;
    runtime.shutdown().await;
    let is_kept = result["output"].as_str().is_some_and(|output| output.contains("passed"));
    (!is_kept).then(|| result.to_string())
}
