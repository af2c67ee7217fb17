//! What a host can do around every call.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use toolyard_protocol::{ToolError, ToolOutput};
use toolyard_registry::{CallContext, Entry};

/// A call whose arguments have been coerced and checked.
#[derive(Debug, Clone)]
pub struct Call {
    pub(crate) entry: Arc<Entry>,
    pub(crate) arguments: Value,
    pub(crate) context: CallContext,
}

impl Call {
    /// The tool's name. For a call made through `tool_call`, it is that of the real tool.
    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// The tool.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The arguments.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Who is calling.
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// The same call with other arguments, which are not checked again.
    #[must_use]
    pub fn with_arguments(self, arguments: Value) -> Self {
        Self { arguments, ..self }
    }
}

/// Takes part in every call, also those made by scripts and sub-agents. Hooks run in the order they were added.
#[async_trait]
pub trait Hook: Send + Sync {
    /// Blocks the call by returning an error, which becomes its result. A panic blocks it too.
    async fn before(&self, _call: &Call) -> Result<(), ToolError> {
        Ok(())
    }

    /// Wraps the handler, as middleware: it may change the call, repeat it or answer in its place.
    /// The first hook is the outermost.
    async fn around(&self, call: Call, next: Next<'_>) -> ToolOutput {
        next.run(call).await
    }

    /// Sees the result of a call that was not blocked, with secrets masked, and how long it took.
    async fn after(&self, _call: &Call, _output: &ToolOutput, _duration_ms: u64) {}

    /// Replaces the result. The first hook to answer wins.
    async fn transform(&self, _call: &Call, _output: &ToolOutput) -> Option<ToolOutput> {
        None
    }
}

/// The remaining hooks, and then the handler.
#[derive(Clone, Copy)]
pub struct Next<'a>(pub(crate) &'a [Arc<dyn Hook>]);

impl Next<'_> {
    /// Carries on with the call.
    pub async fn run(self, call: Call) -> ToolOutput {
        match self.0.split_first() {
            Some((hook, rest)) => hook.around(call, Next(rest)).await,
            None => call.entry.run(call.arguments, call.context).await,
        }
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Next").field("hooks", &self.0.len()).finish()
    }
}
