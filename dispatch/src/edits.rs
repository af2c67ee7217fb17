//! Asking before files change, as an editor that hosts an agent wants to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{Approval, ApprovalRequest, Approver, CallContext, Decision, Effect, Entry};

const DECLINED: &str = "The user declined this edit, so no file changed. Ask what they want instead.";
const UNANSWERED: &str = "This edit needs approval and nobody answered, so no file changed. Tell the user.";

/// Asks a person about each call of a tool that edits files, until they allow all edits.
pub(crate) struct EditApproval {
    approver: Arc<dyn Approver>,
    deadline: Duration,
    all_allowed: AtomicBool,
}

impl EditApproval {
    pub(crate) fn new(approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        Self { approver, deadline, all_allowed: AtomicBool::new(false) }
    }

    /// Refuses an edit that is not approved, and records the answer on the call.
    pub(crate) async fn check(&self, entry: &Entry, arguments: &Value, context: &CallContext) -> Result<(), ToolError> {
        if entry.effect() != Effect::Edits || self.all_allowed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut shown = arguments.clone();
        context.host().secrets().mask(&mut shown);
        let action = format!("{} {shown}", entry.name());
        let request = ApprovalRequest::new(context.agent().id(), &action, "it changes files", "edit");
        let answer = tokio::time::timeout(self.deadline, self.approver.approve(&request)).await;
        let answer = answer.unwrap_or(Decision::Unanswered);

        let approval = Approval::of_edit(&action).with_answer(Some(answer));
        let refusal = match answer {
            Decision::Once => {
                context.record_approval(approval.granted("This edit was approved."));
                return Ok(());
            }
            Decision::Session | Decision::Always => {
                self.all_allowed.store(true, Ordering::Relaxed);
                context.record_approval(approval.granted("All edits were approved for this run."));
                return Ok(());
            }
            Decision::Deny => DECLINED,
            _ => UNANSWERED,
        };
        context.record_approval(approval.refused(refusal));
        Err(tool_error(refusal).with_kind(ErrorKind::Blocked).with("status", "blocked"))
    }
}
