//! The events of a run. `--json` prints them as they are, and otherwise they are worded for a person.

use serde::Serialize;
use serde_json::Value;
use toolyard_delegate::model::Tokens;
use toolyard_delegate::{AgentEvent, ExitReason};
use toolyard_registry::CallId;

use super::changes::Changes;
use crate::cli::visible::visible_json;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Event {
    RunStarted {
        model: String,
        backend: String,
        project: String,
        instructions: Vec<String>,
        continued: bool,
    },
    CallStarted {
        call: CallId,
        parent: Option<CallId>,
        tool: String,
        arguments: Value,
    },
    /// A call has changed files with one of the file tools.
    Edit {
        call: Option<CallId>,
        diff: String,
    },
    CallEnded {
        call: CallId,
        tool: String,
        is_error: bool,
        result: Value,
        duration_seconds: f64,
    },
    /// A call says that it is still at work, or what it waits for.
    Progress {
        message: String,
    },
    RunEnded(Ending),
    #[serde(untagged)]
    Agent(AgentEvent),
}

/// How a run ended. The requests and tokens include those of sub-agents.
#[derive(Serialize)]
pub(super) struct Ending {
    pub(super) exit_reason: ExitReason,
    pub(super) answer: String,
    pub(super) error: Option<String>,
    #[serde(flatten)]
    pub(super) changes: Changes,
    pub(super) requests: u32,
    pub(super) tokens: Tokens,
    pub(super) sub_agent_tokens: Tokens,
}

impl Event {
    /// The event as one line of JSON, with the id of the agent that it is about.
    pub(super) fn to_json(&self, agent: &str) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            event: &'a Event,
            agent: &'a str,
        }
        visible_json(&Line { event: self, agent }).unwrap_or_default()
    }
}
