//! The host's side of a script's tool calls: which are allowed, and how many.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Deserialize;
use serde_json::{Map, Value};
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, tool_error};
use toolyard_registry::{CallContext, Restriction, ResultFormat};

use crate::channel::Request;
use crate::stubs::Stubs;

#[derive(Deserialize)]
struct Call {
    tool: String,
    arguments: Map<String, Value>,
}

/// Answers the calls of one script.
pub(crate) struct Calls {
    context: CallContext,
    stubs: Stubs,
    limit: usize,
    made: AtomicUsize,
}

impl Calls {
    /// Derives the script's context from that of its `execute_code` call, which is thereby the parent of its calls.
    pub(crate) fn new(caller: &CallContext, stubs: Stubs, limit: usize) -> Self {
        let context = caller
            .clone()
            .narrowed(Restriction::OnlyTools(stubs.names()))
            .with_cancellation(caller.cancellation().child_token())
            .foreground_only()
            // A script reads the fields of a result, whichever format its agent is shown.
            .with_results(ResultFormat::Json);
        Self { context, stubs, limit, made: AtomicUsize::new(0) }
    }

    /// Makes a call and delivers its result to the script. Fails only if the result could not be delivered.
    pub(crate) async fn serve(&self, request: Request) -> Result<(), ToolError> {
        let output = match self.admit(&request.json) {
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

    /// Reads a request, checks that the script may make it, and counts it.
    fn admit(&self, json: &[u8]) -> Result<Call, ToolError> {
        let call: Call = serde_json::from_slice(json).map_err(|cause| {
            let message =
                format!("The arguments are not valid JSON ({cause}). NaN and lone surrogates cannot be sent.");
            tool_error(message).with_kind(ErrorKind::InvalidArguments)
        })?;
        let Some(stub) = self.stubs.get(&call.tool) else {
            let names = self.stubs.names();
            let tools = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let message = format!("A script cannot call `{}`. Its tools are: {tools}.", call.tool);
            return Err(tool_error(message).with_kind(ErrorKind::OutOfScope));
        };
        if stub.would_start_job(&call.arguments) {
            let message = format!("A script cannot start a background job. Call {} directly for that.", call.tool);
            return Err(tool_error(message).with_kind(ErrorKind::Unsupported));
        }
        let one_more = |made| (made < self.limit).then_some(made + 1);
        if self.made.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_err() {
            let limit = self.limit;
            let message =
                format!("The script has reached its limit of {limit} tool calls. Do the rest in another script.");
            return Err(tool_error(message).with_kind(ErrorKind::LimitReached));
        }
        Ok(call)
    }
}
