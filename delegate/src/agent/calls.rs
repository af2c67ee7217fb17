//! Runs the calls of one reply: together where they cannot conflict, otherwise in order.

use futures_util::{StreamExt, stream};
use serde_json::{Map, Value};
use toolyard_protocol::{ToolOutput, tool_error};
use toolyard_registry::{CallContext, Definition, Effect};

use crate::TracedCall;
use crate::model::{Call, CallResult, Reply, Stop};
use crate::text::one_line;

const MAX_PARALLEL_CALLS: usize = 8;

/// One result for each call, in their order.
pub(super) async fn run(reply: &Reply, tools: &[Definition], context: &CallContext) -> Vec<CallResult> {
    let changes_nothing = |call: &Call| {
        tools.iter().any(|tool| tool.name == call.name && matches!(tool.effect, Effect::Reads | Effect::Fetches))
    };
    // The call that a length limit cut can look whole, with half a file as its content.
    let whole = reply.calls.len().saturating_sub(usize::from(reply.stop == Stop::Length));
    let (whole, cut) = reply.calls.split_at(whole);
    let groups: Vec<&[Call]> = whole.chunk_by(|a, b| changes_nothing(a) && changes_nothing(b)).collect();
    let mut results = Vec::new();
    for group in groups {
        let calls: Vec<_> = group.iter().map(|call| run_one(call, context)).collect();
        results.extend(stream::iter(calls).buffered(MAX_PARALLEL_CALLS).collect::<Vec<_>>().await);
    }
    let refusal = "This call was cut off by the output limit, so it did not run. Send it again, in smaller parts.";
    results.extend(cut.iter().map(|call| CallResult::new(&call.id, tool_error(refusal).into())));
    results
}

async fn run_one(call: &Call, context: &CallContext) -> CallResult {
    let name = one_line(&call.name, 64);
    let output = match &call.arguments {
        _ if context.cancellation().is_cancelled() => tool_error("Cancelled before the call started.").into(),
        Ok(arguments) => {
            report(context, format!("{name} {}", gist(arguments)));
            context.invoke(&call.name, arguments.clone().into()).await
        }
        Err(fault) => {
            tool_error(format!("{name} did not run. Send its arguments again as one JSON object; {fault}")).into()
        }
    };
    if let Some(error) = output.error() {
        report(context, format!("{name} failed: {error}"));
    }
    CallResult::new(&call.id, output)
}

fn report(context: &CallContext, mut line: String) {
    context.host().secrets().mask_text(&mut line);
    context.report_progress(&one_line(&line, 240));
}

/// The argument that tells a person most about a call.
fn gist(arguments: &Map<String, Value>) -> String {
    let telling =
        ["command", "pattern", "path", "query", "goal"].iter().find_map(|name| arguments.get(*name)?.as_str());
    telling.map_or_else(|| Value::from(arguments.clone()).to_string(), Into::into)
}

pub(super) fn trace(call: &Call, output: &ToolOutput) -> TracedCall {
    TracedCall {
        tool: one_line(&call.name, 64),
        args_bytes: call.arguments.as_ref().map_or(0, |fields| serde_json::to_vec(fields).map_or(0, |json| json.len())),
        result_bytes: output.to_json().len(),
        status: if output.is_error() { "error" } else { "ok" }.into(),
    }
}
