//! The handles that own a workspace or an agent.

use serde_json::json;
use toolyard::AgentHandle;
use toolyard::protocol::ErrorKind;
use toolyard::registry::WorkspaceSpec;
use toolyard_tests::{Scratch, eventually, in_time, is_running};

async fn output_of(agent: &AgentHandle, command: &str) -> String {
    let result = agent.call("terminal", json!({ "command": command })).await;
    result.value["output"].as_str().unwrap_or_else(|| panic!("{result:?}")).to_owned()
}

async fn start_a_job(agent: &AgentHandle) -> u64 {
    let started = agent.call("terminal", json!({"command": "sleep 600", "background": true})).await;
    started.value["pid"].as_u64().unwrap_or_else(|| panic!("{started:?}"))
}

#[tokio::test]
async fn agents_of_one_name_share_neither_state_nor_events() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let first = runtime.agent("worker");
    let second = runtime.agent("worker");
    output_of(&first, "export SHADE=teal").await;
    assert_eq!(output_of(&second, "echo ${SHADE-unset}").await, "unset");

    second.call("terminal", json!({"command": "exit 3", "background": true, "notify_on_complete": true})).await;
    let event = in_time("the job's event", second.next_event()).await;
    assert_eq!((event.agent.as_str(), &event.data["exit_code"]), ("worker#2", &json!(3)));
    runtime.shutdown().await;
}

#[tokio::test]
async fn dropping_a_handle_ends_what_ran_under_it() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let agent = runtime.agent("worker");
    let agents_job = start_a_job(&agent).await;
    let workspace = runtime.open_workspace("task-1", &WorkspaceSpec::default()).await.unwrap();
    let inside = workspace.agent("worker");
    let workspaces_job = start_a_job(&inside).await;

    drop(agent);
    eventually("the agent's job ends", async || !is_running(agents_job)).await;
    assert!(is_running(workspaces_job));
    drop(workspace);
    eventually("the workspace's job ends", async || !is_running(workspaces_job)).await;
    assert_eq!(inside.call("terminal", json!({"command": "true"})).await.error_kind(), Some(ErrorKind::Cancelled));
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_name_has_one_owner_and_is_free_again_after_a_drop_or_a_refusal() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let home = runtime.scratch.home().display().to_string();
    let spec = WorkspaceSpec::default().with_directory(&home);
    runtime.open_workspace("task-1", &spec.clone().with_directory(format!("{home}/absent"))).await.unwrap_err();

    let first = runtime.open_workspace("task-1", &spec).await.unwrap();
    assert_eq!(runtime.open_workspace("task-1", &spec).await.unwrap_err().kind(), ErrorKind::Conflict);
    drop(first);
    let second = runtime.open_workspace("task-1", &spec).await.unwrap();
    assert_eq!(output_of(&second.agent("worker"), "pwd").await, home);
    second.close().await;
    runtime.shutdown().await;
}
