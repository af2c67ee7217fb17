//! Command approval: the last step before the handler of a tool that runs commands.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::approval::{Approval, ApprovalRequest, Approver, CommandCheck, Decision};
use crate::types::{CallContext, RunsCommand};

/// How many hosts one call may ask about. Any further ones are refused, so that a crawler cannot flood a person.
const MAX_HOSTS_PER_CALL: usize = 16;

/// A guard's note if an approval was needed and given, or its refusal.
type Verdict = Result<Option<String>, ToolError>;

/// Decides whether a command may run. The host's guard is the service `Arc<dyn CommandGuard>`. It is asked before
/// every call of a tool that [declares a command](crate::Entry::with_command). A host without one runs every command.
#[async_trait]
pub trait CommandGuard: Send + Sync {
    /// Returns a note if an approval was needed and given, and an error if the command must not run.
    async fn check(&self, command: &CommandCheck, context: &CallContext) -> Result<Option<String>, ToolError>;

    /// Decides in the same way about a connection to `HOST:PORT`, which is not on a sandbox's list. Unless a guard
    /// overrides this, the connection is refused.
    async fn check_host(&self, host: &str, _context: &CallContext) -> Result<Option<String>, ToolError> {
        Err(unlisted(host))
    }
}

impl CallContext {
    /// Asks whether the call that this context serves may connect to a host that is not on its sandbox's list, given
    /// as `HOST:PORT`. The verdict stands for the rest of the call. A host without a [`CommandGuard`] refuses.
    pub async fn ask_to_reach(&self, host: &str) -> Result<(), ToolError> {
        let Some(call) = &self.call else { return self.ask_guard_about(host).await };
        let mut verdicts = call.asked_hosts.lock().await;
        if let Some(verdict) = verdicts.get(host) {
            return verdict.clone();
        }
        if verdicts.len() >= MAX_HOSTS_PER_CALL {
            return Err(unlisted(host));
        }
        let verdict = self.ask_guard_about(host).await;
        verdicts.insert(host.to_owned(), verdict.clone());
        verdict
    }

    async fn ask_guard_about(&self, host: &str) -> Result<(), ToolError> {
        let Some(guard) = self.host.service::<Arc<dyn CommandGuard>>() else { return Err(unlisted(host)) };
        let check = |context| async move { guard.check_host(host, &context).await };
        witnessed(self, Approval::of_host, host, check).await.map(drop)
    }
}

fn unlisted(host: &str) -> ToolError {
    tool_error(format!("{host} was not reached: it is not among the allowed hosts.")).with_kind(ErrorKind::Blocked)
}

/// Asks the host's guard about the command of a call, and records the outcome on the call.
/// Returns the guard's note if an approval was needed and given.
pub(crate) async fn approve(tool: &dyn RunsCommand, arguments: &Value, context: &CallContext) -> Verdict {
    let Some(guard) = context.host.service::<Arc<dyn CommandGuard>>() else { return Ok(None) };
    let Some(command) = &tool.command(arguments, context).await? else { return Ok(None) };
    let check = |context| async move { guard.check(command, &context).await };
    witnessed(context, Approval::of_command, &command.command, check).await
}

/// Runs one of a guard's checks, and records on the call how it ended and what a person answered.
async fn witnessed<F: Future<Output = Verdict>>(
    context: &CallContext,
    approval_of: fn(&str) -> Approval,
    action: &str,
    check: impl FnOnce(CallContext) -> F,
) -> Verdict {
    let witness = context.approver.clone().map(Witness::new);
    let mut guard_context = context.clone();
    guard_context.approver = witness.clone().map(|witness| witness as Arc<dyn Approver>);
    let verdict = check(guard_context).await;
    let answer = witness.and_then(|witness| *witness.answer.lock());

    let secrets = context.host.secrets();
    let approval = || approval_of(&secrets.masked(action)).with_answer(answer);
    match &verdict {
        Ok(None) if answer.is_none() => {}
        Ok(note) => context.record_approval(approval().granted(&secrets.masked(note.as_deref().unwrap_or_default()))),
        Err(refusal) => context.record_approval(approval().refused(&secrets.masked(&refusal.to_string()))),
    }
    verdict.map_err(|refusal| refusal.or_kind(ErrorKind::Blocked))
}

/// Passes a guard's question on to the real approver and remembers the answer, which a guard does not report.
struct Witness {
    approver: Arc<dyn Approver>,
    answer: Mutex<Option<Decision>>,
}

impl Witness {
    fn new(approver: Arc<dyn Approver>) -> Arc<Self> {
        Arc::new(Self { approver, answer: Mutex::new(None) })
    }
}

#[async_trait]
impl Approver for Witness {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        // This stands if the guard gives up waiting and drops the future.
        *self.answer.lock() = Some(Decision::Unanswered);
        let decision = self.approver.approve(request).await;
        *self.answer.lock() = Some(decision);
        decision
    }
}
