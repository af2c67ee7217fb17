//! The host's side of a script's tool calls: the allow list and the count.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Deserialize;
use serde_json::{Map, Value};
use toolyard_protocol::{ToolError, ToolOutput, tool_error};
use toolyard_registry::{CallContext, Restriction};

use crate::channel::Request;

#[derive(Deserialize)]
struct Call {
    tool: String,
    arguments: Map<String, Value>,
}

pub(crate) struct Calls {
    context: CallContext,
    tools: Vec<String>,
    limit: usize,
    made: AtomicUsize,
}

impl Calls {
    pub(crate) fn new(caller: &CallContext, tools: Vec<String>, limit: usize) -> Self {
        let context = caller.clone().narrowed(Restriction::OnlyTools(tools.clone()));
        let context = context.with_cancellation(caller.cancellation().child_token());
        Self { context, tools, limit, made: AtomicUsize::new(0) }
    }

    /// Makes the call and delivers its result. The error is a result that could not be delivered.
    pub(crate) async fn serve(&self, request: Request) -> Result<(), ToolError> {
        let output = match self.admit(request.json) {
            Ok(call) => self.context.invoke(&call.tool, call.arguments.into()).await,
            Err(refusal) => ToolOutput::from(refusal),
        };
        let delivery = (request.reply)(output.to_json());
        self.context.cancellation().run_until_cancelled(delivery).await.unwrap_or(Ok(()))
    }

    /// Cancels the calls that are still running.
    pub(crate) fn cancel(&self) {
        self.context.cancellation().cancel();
    }

    pub(crate) fn made(&self) -> usize {
        self.made.load(Ordering::Relaxed)
    }

    fn admit(&self, json: Vec<u8>) -> Result<Call, ToolError> {
        let call: Call = serde_json::from_slice(&json).map_err(|cause| {
            tool_error(format!("The arguments are not valid JSON ({cause}). NaN and lone surrogates cannot be sent."))
        })?;
        if !self.tools.contains(&call.tool) {
            let tools = if self.tools.is_empty() { "none".to_owned() } else { self.tools.join(", ") };
            return Err(tool_error(format!("A script cannot call `{}`. Its tools are: {tools}.", call.tool)));
        }
        if call.arguments.get("background").is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false))) {
            return Err(tool_error("A script cannot start a background job. Call terminal directly for that."));
        }
        let count = |made| (made < self.limit).then_some(made + 1);
        self.made.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).map_err(|limit| {
            tool_error(format!(
                "The script has reached its limit of {limit} tool calls. Do the rest in another script."
            ))
        })?;
        Ok(call)
    }
}
