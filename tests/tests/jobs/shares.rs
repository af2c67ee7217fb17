//! One workspace or top-level agent cannot spend another's share of job results or of saved output.

use std::path::Path;

use serde_json::json;
use toolyard::registry::{Agent, CallContext, WorkspaceSpec};
use toolyard_tests::{Scratch, TestRuntime, eventually};

use crate::{act, start, text_of};

async fn workspace(runtime: &TestRuntime, name: &str) -> CallContext {
    runtime.host().open_workspace(name, &WorkspaceSpec::default()).await.unwrap();
    runtime.context().with_agent(Agent::new(name).in_task(name))
}

/// Another top-level agent in the same sandbox, as an HTTP client's workspace is until it is opened.
fn in_sandbox_of(other: &CallContext) -> CallContext {
    other.clone().with_agent(Agent::new("neighbour").in_task(other.agent().task()))
}

#[tokio::test]
async fn an_unread_result_outlasts_the_jobs_of_another_workspace_and_read_ones_of_its_own() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let quiet = workspace(&runtime, "quiet").await;
    let noisy = workspace(&runtime, "noisy").await;
    let neighbour = in_sandbox_of(&noisy);
    let of_quiet = start(&quiet, "echo 42 passed", json!({})).await;
    let of_neighbour = start(&neighbour, "echo 9 passed", json!({})).await;
    let of_noisy = start(&noisy, "echo 7 failed", json!({})).await;
    for context in [&quiet, &neighbour, &noisy] {
        eventually("the end", async || act(context, "list", &json!({})).await["processes"][0]["exit_code"] == 0).await;
    }
    // This result has been read, so it would be the first to go if the neighbour had no share of its own.
    act(&neighbour, "wait", &of_neighbour).await;
    for _ in 0..65 {
        let job = start(&noisy, "true", json!({"pty": true})).await;
        act(&noisy, "wait", &job).await;
    }
    assert_eq!(act(&quiet, "wait", &of_quiet).await["new_output"], "42 passed");
    assert_eq!(act(&neighbour, "wait", &of_neighbour).await["exit_code"], 0);
    assert_eq!(act(&noisy, "wait", &of_noisy).await["new_output"], "7 failed");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_workspace_pushes_out_only_its_own_saved_output() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let save = async |context: &CallContext| {
        let result = context.invoke("terminal", json!({"command": "seq 20000"})).await.value;
        text_of(&result, "full_output_path").to_owned()
    };
    let noisy = workspace(&runtime, "noisy").await;
    let of_others = [
        save(&workspace(&runtime, "quiet").await).await,
        save(&runtime.context()).await,
        save(&in_sandbox_of(&noisy)).await,
    ];
    let of_noisy = save(&noisy).await;
    let folder = Path::new(&of_noisy).parent().unwrap();
    for number in 0..60 {
        std::fs::write(folder.join(format!("output-{number}.txt")), "").unwrap();
    }
    let newest = save(&noisy).await;
    assert_eq!(folder.read_dir().unwrap().count(), 50);
    assert!(of_others.iter().chain([&newest]).all(|path| Path::new(path).exists()));
    runtime.shutdown().await;
}
