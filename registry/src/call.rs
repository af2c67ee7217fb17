//! What belongs to one call: its id, its approvals, and the form in which its result is wanted.

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolyard_protocol::{ToolError, ToolOutput};

use crate::approval::Approval;

/// Names one call among those of a runtime. Calls are numbered from 1 in the order in which they begin.
/// Where the record or undo is on, all the runtimes of one home folder share the numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct CallId(pub(crate) u64);

impl CallId {
    /// The call's number, which is what a person types to name it.
    pub fn number(self) -> u64 {
        self.0
    }
}

/// Gives out the numbers of calls, for runtimes that share them.
#[doc(hidden)]
pub trait CallNumbers: Send + Sync {
    /// Returns a number that is higher than any that it has returned before.
    fn next(&self) -> u64;
}

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// For each host that a call has asked to reach, whether it may.
type HostVerdicts = BTreeMap<String, Result<(), ToolError>>;

/// The state that all the contexts of one call share.
#[derive(Debug)]
pub(crate) struct CallState {
    pub(crate) id: CallId,
    pub(crate) parent: Option<CallId>,
    pub(crate) approvals: Mutex<Vec<Approval>>,
    /// Held while a person is asked about a host, so that many connections at once make one question.
    pub(crate) asked_hosts: tokio::sync::Mutex<HostVerdicts>,
    /// The arguments of each run of the handler. They can be large, so they are kept only on request.
    pub(crate) runs: Mutex<Option<Vec<Value>>>,
}

impl CallState {
    pub(crate) fn new(id: CallId, parent: Option<CallId>) -> Self {
        let asked_hosts = tokio::sync::Mutex::default();
        Self { id, parent, approvals: Mutex::default(), asked_hosts, runs: Mutex::default() }
    }

    /// Notes that the handler starts with these arguments.
    pub(crate) fn handler_starts(&self, arguments: &Value) {
        if let Some(runs) = self.runs.lock().as_mut() {
            runs.push(arguments.clone());
        }
    }
}

/// The form in which a model is shown results.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResultFormat {
    /// The JSON of Hermes.
    #[default]
    Json,
    /// Plain text, which costs fewer tokens.
    Text,
}

impl ResultFormat {
    /// A result in this form.
    pub fn render(self, output: &ToolOutput) -> String {
        match self {
            Self::Json => output.to_json(),
            Self::Text => output.to_text(),
        }
    }
}
