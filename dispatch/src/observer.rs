//! What a host can learn about every call.

use std::time::Duration;

use serde_json::Value;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{Agent, Approval, CallId};

/// Hears of every call, also those that are refused, cancelled or dropped, and those of scripts and sub-agents.
///
/// Unlike a [`Hook`](crate::Hook), an observer cannot change a call. Its methods run on the caller's thread, even
/// while a future is being dropped, so they must not block: send slow work to a channel. Secrets are masked in the
/// arguments, approvals and results that it is given.
pub trait Observer: Send + Sync {
    /// A call has begun, and nothing about it has been checked yet.
    fn call_started(&self, _call: &StartedCall) {}

    /// A call is over. This is heard exactly once for each call that started.
    fn call_ended(&self, call: &CallRecord);
}

/// A call as its caller made it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StartedCall {
    /// The call's id.
    pub id: CallId,
    /// The call that made this one, such as that of a script or of a delegation.
    pub parent: Option<CallId>,
    /// Who called.
    pub agent: Agent,
    /// The name that was called, which may be an alias or the name of no tool.
    pub tool: String,
    /// The arguments as they were sent. An object that came as JSON text is decoded.
    pub arguments: Value,
}

/// A call that is over.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallRecord {
    /// The call's id.
    pub id: CallId,
    /// The call that made this one, such as that of a script or of a delegation.
    pub parent: Option<CallId>,
    /// Who called.
    pub agent: Agent,
    /// The tool's real name, or the name that was called if the caller has no such tool.
    pub tool: String,
    /// The arguments as they were sent. An object that came as JSON text is decoded.
    pub requested_arguments: Value,
    /// The arguments that the handler got, after coercion and hooks. There are none if it never started, and several
    /// if a hook repeated the call.
    pub runs: Vec<Value>,
    /// The approvals that the call needed, granted or not, oldest first.
    pub approvals: Vec<Approval>,
    /// How the call ended.
    pub outcome: Outcome,
    /// The result that the caller got. A dropped call has none.
    pub output: Option<ToolOutput>,
    /// How long the call took, with any wait for an approval.
    pub duration: Duration,
}

/// How a call ended. For a failure or a refusal, [`ToolOutput::error_kind`] says why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The result is not an error. A command that exited non-zero counts as this.
    Succeeded,
    /// The handler ran, and the result is an error.
    Failed,
    /// The handler never started, and the result is an error.
    Refused,
    /// The call was cancelled before it returned. Its result holds what it had by then.
    Cancelled,
    /// The caller dropped the call's future, so there is no result.
    Dropped,
}
