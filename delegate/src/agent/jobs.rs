//! The background processes whose end an agent asked to hear of.

use serde_json::{Value, json};
use toolyard_protocol::ToolOutput;
use toolyard_registry::CallContext;

use crate::model::Call;

#[derive(Default)]
pub(super) struct AwaitedJobs(Vec<Value>);

impl AwaitedJobs {
    pub(super) fn note(&mut self, call: &Call, output: &ToolOutput) {
        if call.name == "terminal" && output.value["notify_on_complete"] == true {
            self.0.push(output.value["session_id"].clone());
        }
    }

    /// Asks `process`, because a job that the agent killed or waited for may send no event.
    pub(super) async fn any_running(&mut self, context: &CallContext) -> bool {
        if !self.0.is_empty() {
            let listing = context.invoke("process", json!({"action": "list"})).await.value;
            let jobs = listing["processes"].as_array().map_or(&[][..], Vec::as_slice);
            self.0.retain(|id| jobs.iter().any(|job| job["session_id"] == *id && job["status"] == "running"));
        }
        !self.0.is_empty()
    }
}
