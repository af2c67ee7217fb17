//! Runs the calls of one reply: together where they cannot conflict, otherwise in order.

use futures_util::{StreamExt, stream};
use serde_json::{Map, Value};
use toolyard_protocol::{ErrorKind, ToolOutput, tool_error};
use toolyard_registry::{CallContext, Definition, Effect};

use crate::events::{announce_notice, supervisor};
use crate::model::{Call, CallResult, Reply, Stop};
use crate::runner::TracedCall;
use crate::text::{one_line, report_progress};

const MAX_PARALLEL_CALLS: usize = 8;
const MAX_NAME_CHARS: usize = 64;
const CUT_OFF: &str = "This call was cut off by the output limit, so it did not run. Send it again, in smaller parts.";

/// Runs a reply's calls, and returns one result for each, in their order.
pub(super) async fn run(reply: &Reply, tools: &[Definition], context: &CallContext) -> Vec<CallResult> {
    // The last call before a length limit can look whole, with half a file as its content.
    let (whole_calls, cut_call) = match reply.calls.split_last() {
        Some((last, earlier)) if reply.stop == Stop::Length => (earlier, Some(last)),
        _ => (reply.calls.as_slice(), None),
    };
    let changes_nothing = |call: &Call| {
        let tool = tools.iter().find(|tool| tool.name == call.name);
        tool.is_some_and(|tool| matches!(tool.effect, Effect::Reads | Effect::Fetches))
    };
    let groups: Vec<&[Call]> = whole_calls.chunk_by(|a, b| changes_nothing(a) && changes_nothing(b)).collect();

    let mut results = Vec::new();
    for group in groups {
        let calls: Vec<_> = group.iter().map(|call| run_one(call, context)).collect();
        let group_results: Vec<_> = stream::iter(calls).buffered(MAX_PARALLEL_CALLS).collect().await;
        results.extend(group_results);
    }
    if let Some(call) = cut_call {
        let name = one_line(&call.name, MAX_NAME_CHARS);
        announce_notice(context, format!("{name} did not run, since the output limit cut the call off"));
        let refusal = tool_error(CUT_OFF).with_kind(ErrorKind::InvalidArguments);
        results.push(CallResult::new(&call.id, refusal.into()));
    }
    results
}

async fn run_one(call: &Call, context: &CallContext) -> CallResult {
    let name = one_line(&call.name, MAX_NAME_CHARS);
    let output: ToolOutput = match &call.arguments {
        _ if context.cancellation().is_cancelled() => {
            tool_error("Cancelled before the call started.").with_kind(ErrorKind::Cancelled).into()
        }
        // A supervisor hears of calls through an observer.
        Ok(arguments) if supervisor(context).is_some() => context.invoke(&call.name, arguments.clone().into()).await,
        Ok(arguments) => {
            report_progress(context, &format!("{name} {}", gist(arguments)));
            let output = context.invoke(&call.name, arguments.clone().into()).await;
            if let Some(error) = output.error() {
                report_progress(context, &format!("{name} failed: {error}"));
            }
            output
        }
        Err(fault) => {
            announce_notice(context, format!("{name} did not run for its arguments: {fault}"));
            let message = format!("{name} did not run. Send its arguments again as one JSON object; {fault}");
            tool_error(message).with_kind(ErrorKind::InvalidArguments).into()
        }
    };
    CallResult::new(&call.id, output)
}

/// The argument that tells a person most about a call.
fn gist(arguments: &Map<String, Value>) -> String {
    let telling =
        ["command", "pattern", "path", "query", "goal"].iter().find_map(|name| arguments.get(*name)?.as_str());
    telling.map_or_else(|| Value::from(arguments.clone()).to_string(), Into::into)
}

/// Describes a call for the agent's parent, without its content.
pub(super) fn trace(call: &Call, output: &ToolOutput) -> TracedCall {
    let args_bytes = match &call.arguments {
        Ok(fields) => serde_json::to_vec(fields).map_or(0, |json| json.len()),
        Err(_) => 0,
    };
    TracedCall::new(one_line(&call.name, MAX_NAME_CHARS), args_bytes, output)
}
