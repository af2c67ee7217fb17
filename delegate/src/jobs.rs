//! An agent's background processes, as its own `process` tool shows them.

use serde_json::{Value, json};
use toolyard_protocol::ToolOutput;
use toolyard_registry::CallContext;

use crate::model::Call;

/// The processes whose end an agent asked to hear of.
#[derive(Default)]
pub(crate) struct AwaitedJobs(Vec<Value>);

impl AwaitedJobs {
    pub(crate) fn note(&mut self, call: &Call, output: &ToolOutput) {
        if call.name == "terminal" && output.value["notify_on_complete"] == true {
            self.0.push(output.value["session_id"].clone());
        }
    }

    /// Asks `process`, because a job that the agent killed or waited for may send no event.
    pub(crate) async fn any_running(&mut self, context: &CallContext) -> bool {
        if !self.0.is_empty() {
            let running = running(context).await;
            self.0.retain(|id| running.contains(id));
        }
        !self.0.is_empty()
    }
}

/// Their session ids; none for an agent that lacks the tool.
async fn running(context: &CallContext) -> Vec<Value> {
    let listing = context.invoke("process", json!({"action": "list"})).await.value;
    let jobs = listing["processes"].as_array().into_iter().flatten();
    jobs.filter(|job| job["status"] == "running").map(|job| job["session_id"].clone()).collect()
}
