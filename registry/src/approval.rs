//! Asking a person before something risky happens.

use std::collections::BTreeMap;

use async_trait::async_trait;
use toolyard_protocol::ToolError;

use crate::CallContext;

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The id of the agent that asks.
    pub agent: String,
    /// The command, or the edit, as it should be shown.
    pub action: String,
    /// Why it needs approval.
    pub reason: String,
    /// The class of action that a lasting answer covers.
    pub key: String,
}

impl ApprovalRequest {
    /// Makes a request.
    pub fn new(agent: &str, action: &str, reason: &str, key: &str) -> Self {
        Self { agent: agent.into(), action: action.into(), reason: reason.into(), key: key.into() }
    }
}

/// A person's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Allow this one action.
    Once,
    /// Allow this class of action until the runtime ends.
    Session,
    /// Allow this class of action from now on.
    Always,
    /// Refuse.
    Deny,
    /// Nobody could be asked. The action is refused.
    Unanswered,
}

/// A way to reach a person. The caller sets the deadline, and drops the future when it passes.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Asks, and waits for the answer.
    async fn approve(&self, request: &ApprovalRequest) -> Decision;
}

/// A shell command that is about to run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandCheck {
    /// The bash source.
    pub command: String,
    /// The absolute directory it starts in.
    pub directory: String,
    /// The home directory where it runs.
    pub home: String,
    /// The temporary directory where it runs.
    pub temp_dir: String,
    /// Exported variables that it starts with. Any that is left out counts as unknown.
    pub variables: BTreeMap<String, String>,
    /// Whether it runs in a sandbox that has no host folder mounted.
    pub isolated: bool,
}

/// Decides whether a command may run. The `terminal` tool asks the service `Arc<dyn CommandGuard>`, if there is one.
#[async_trait]
pub trait CommandGuard: Send + Sync {
    /// Returns a note if an approval was needed and given, and an error if the command must not run.
    async fn check(&self, command: &CommandCheck, context: &CallContext) -> Result<Option<String>, ToolError>;
}
