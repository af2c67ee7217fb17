//! Asking before files change, as an editor that hosts an agent wants to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{ApprovalRequest, Approver, Decision, Effect};

use crate::Call;

pub(crate) struct EditApproval {
    approver: Arc<dyn Approver>,
    deadline: Duration,
    all_allowed: AtomicBool,
}

impl EditApproval {
    pub(crate) fn new(approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        Self { approver, deadline, all_allowed: AtomicBool::new(false) }
    }

    pub(crate) async fn check(&self, call: &Call) -> Result<(), ToolError> {
        if call.entry.effect() != Effect::Edits || self.all_allowed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut shown = call.arguments.clone();
        call.context.host().secrets().mask(&mut shown);
        let action = format!("{} {shown}", call.name());
        let request = ApprovalRequest::new(call.context.agent().id(), &action, "it changes files", "edit");
        let answer = tokio::time::timeout(self.deadline, self.approver.approve(&request)).await;
        let refusal = match answer.unwrap_or(Decision::Unanswered) {
            Decision::Once => return Ok(()),
            Decision::Session | Decision::Always => {
                self.all_allowed.store(true, Ordering::Relaxed);
                return Ok(());
            }
            Decision::Deny => "The user declined this edit, so no file changed. Ask what they want instead.",
            _ => "This edit needs approval and nobody answered, so no file changed. Tell the user.",
        };
        Err(tool_error(refusal).with("status", "blocked"))
    }
}
