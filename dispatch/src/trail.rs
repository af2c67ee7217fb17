//! Follows one call on behalf of the observers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{CallContext, panic_message};

use crate::observer::{CallRecord, Observer, Outcome, StartedCall};

/// Tells the observers of a call's start, and of its end. If it is dropped first, it reports a dropped call.
pub(crate) struct Trail<'a> {
    observers: &'a [Arc<dyn Observer>],
    context: CallContext,
    /// Taken when the end is reported.
    call: Option<StartedCall>,
    started: Instant,
}

impl<'a> Trail<'a> {
    /// Reports the start of the call that `context` serves. With no observers there is no trail, and so no cost.
    pub(crate) fn start(
        observers: &'a [Arc<dyn Observer>],
        tool: &str,
        arguments: &Value,
        context: &CallContext,
    ) -> Option<Self> {
        if observers.is_empty() {
            return None;
        }
        context.record_runs();
        let secrets = context.host().secrets();
        let mut call = StartedCall {
            id: context.call_id()?,
            parent: context.parent_call_id(),
            agent: context.agent().clone(),
            tool: secrets.masked(tool).into_owned(),
            arguments: decoded(arguments),
        };
        secrets.mask(&mut call.arguments);
        tell(observers, |observer| observer.call_started(&call));
        Some(Self { observers, context: context.clone(), call: Some(call), started: Instant::now() })
    }

    /// Notes the real name of the tool, in case it was called by an alias.
    pub(crate) fn found_tool(&mut self, name: &str) {
        if let Some(call) = &mut self.call {
            name.clone_into(&mut call.tool);
        }
    }

    /// Reports the end of the call, with the result that its caller gets.
    pub(crate) fn end(mut self, output: &ToolOutput) {
        self.report(Some(output));
    }

    fn report(&mut self, output: Option<&ToolOutput>) {
        let Some(call) = self.call.take() else { return };
        let secrets = self.context.host().secrets();
        let mut runs = self.context.runs();
        runs.iter_mut().for_each(|arguments| secrets.mask(arguments));
        let outcome = match output {
            None => Outcome::Dropped,
            Some(_) if self.context.cancellation().is_cancelled() => Outcome::Cancelled,
            Some(output) if !output.is_error() => Outcome::Succeeded,
            Some(_) if runs.is_empty() => Outcome::Refused,
            Some(_) => Outcome::Failed,
        };
        let record = CallRecord {
            id: call.id,
            parent: call.parent,
            agent: call.agent,
            tool: call.tool,
            requested_arguments: call.arguments,
            runs,
            approvals: self.context.approvals(),
            outcome,
            // The caller of a tool with exact results gets them unmasked, and an observer must not.
            output: output.map(|output| output.clone().masked(&secrets)),
            duration: self.started.elapsed(),
        };
        tell(self.observers, |observer| observer.call_ended(&record));
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        self.report(None);
    }
}

/// Tells each observer in turn. One that panics costs neither the others their news nor the caller its result.
fn tell(observers: &[Arc<dyn Observer>], news: impl Fn(&dyn Observer)) {
    for observer in observers {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| news(observer.as_ref()))) {
            tracing::error!("an observer crashed: {}", panic_message(&*panic));
        }
    }
}

/// Returns the object that arguments hold if they came as JSON text, as a model's do, and else a copy of them.
fn decoded(arguments: &Value) -> Value {
    match arguments.as_str().map(serde_json::from_str) {
        Some(Ok(fields)) => Value::Object(fields),
        Some(Err(_)) | None => arguments.clone(),
    }
}
