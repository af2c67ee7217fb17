//! Tasks that run in throwaway containers of their own, beside the agents.

use futures_util::future::join_all;
use serde_json::json;
use toolyard::Runtime;
use toolyard::registry::{Agent, WorkspaceSpec};

use crate::ledger::Ledger;
use crate::site::{SLEEP, Site};

pub(crate) async fn run(site: &Site, ledger: &Ledger, count: usize) {
    if site.backend != "docker" {
        return;
    }
    let runtime = site.start_with(&[("TERMINAL_CONTAINER_PERSISTENT", "false")]).await;
    join_all((0..count).map(|number| task(&runtime, ledger, number))).await;
    runtime.shutdown().await;
}

/// Runs one task. Every second task is left open, with its job, for the shutdown to end.
async fn task(runtime: &Runtime, ledger: &Ledger, number: usize) {
    let name = format!("task-{number}");
    let mut spec = WorkspaceSpec::default();
    spec.directory = Some("/workspace".into());
    runtime.host().open_workspace(&name, &spec).await.unwrap();
    let context = runtime.context().with_agent(Agent::new(&name).in_task(&name));
    let calls = [
        ("write_file", json!({"path": name, "content": "draft\n"}), "bytes_written", json!(6)),
        ("patch", json!({"path": name, "old_string": "draft", "new_string": "final"}), "success", json!(true)),
        ("terminal", json!({"command": SLEEP, "background": true}), "exit_code", json!(0)),
        ("terminal", json!({"command": "grep -H . *"}), "output", json!(format!("{name}:final"))),
    ];
    for (tool, arguments, field, wanted) in calls {
        let result = context.invoke(tool, arguments).await.value;
        if result[field] != wanted {
            ledger.wrong_answer(format!("{tool} in {name} gave {result}"));
        }
    }
    if number.is_multiple_of(2) {
        runtime.host().close_workspace(&name).await;
    }
    ledger.note("tasks in their own containers");
}
