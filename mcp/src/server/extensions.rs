//! What this server adds to MCP for a program that runs its own agent loop, such as the Python package.
//!
//! Such a program stands between the server and a model. It wants definitions in a provider's format, each result both
//! as data and as the model is to read it, and events when it asks for them. A client that sends none of these keys
//! and methods sees plain MCP.

use std::borrow::Cow;
use std::time::Duration;

use rmcp::model::{CallToolResult, CustomResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use toolyard_protocol::{CompletionEvent, ErrorKind, ToolError, ToolOutput, tool_error};
use toolyard_registry::{CallContext, CancellationToken, ResultFormat};
use toolyard_toolsets::Format;

use super::convert;

/// The method that returns the definitions for a model.
pub(super) const DEFINITIONS: &str = "toolyard/definitions";
/// The method that takes a workspace's events, and can wait for one.
pub(super) const EVENTS: &str = "toolyard/events";
/// The key of a request's `_meta` that asks for a detailed result: `json`, `text`, or null for the server's form.
const RESULTS: &str = "toolyard/results";
/// The key of a request's `_meta` that names its workspace, or is null for the unnamed one. It marks a call whose
/// name and arguments a model wrote, so neither may reach another workspace or the workspace tools.
const WORKSPACE: &str = "toolyard/workspace";
/// The key of a detailed result's `_meta` that has the kind of its error, or null.
const ERROR_KIND: &str = "toolyard/errorKind";

type Request = RequestContext<RoleServer>;

/// Whether the request names its workspace itself, apart from any arguments.
pub(super) fn pins_workspace(request: &Request) -> bool {
    request.meta.contains_key(WORKSPACE)
}

/// Returns the workspace that a request names apart from its arguments, if it names one.
pub(super) fn workspace(request: &Request) -> Result<Option<String>, ToolError> {
    let Some(pinned) = request.meta.get(WORKSPACE) else { return Ok(None) };
    let not_text = |_| tool_error("A workspace's name must be text.").with_kind(ErrorKind::InvalidArguments);
    Option::deserialize(pinned).map_err(not_text)
}

/// Makes a detailed result, if the request asked for one. It has the JSON even when the content is plain text, and
/// the kind of an error. It never carries events, which wait for [`EVENTS`].
pub(super) fn detailed_result(request: &Request, output: &ToolOutput, usual: ResultFormat) -> Option<CallToolResult> {
    let format = ResultFormat::deserialize(request.meta.get(RESULTS)?).unwrap_or(usual);
    let shown = output.without_repetition();
    let mut result = convert::result(&shown, format);
    if format != ResultFormat::Json || matches!(shown, Cow::Owned(_)) {
        result.structured_content = Some(output.value.clone());
    }
    result.meta = Some(Map::from_iter([(ERROR_KIND.to_owned(), json!(output.error_kind()))]).into());
    Some(result)
}

/// Answers [`DEFINITIONS`]. Unlike `tools/list`, it has neither the workspace tools nor their argument.
pub(super) async fn definitions(context: &CallContext, params: Option<Value>) -> Result<CustomResult, ErrorData> {
    #[derive(Deserialize)]
    struct Params {
        format: String,
    }

    let Params { format } = parse(params)?;
    let format = match format.as_str() {
        "openai" => Format::OpenAi,
        "openai-responses" => Format::OpenAiResponses,
        "anthropic" => Format::Anthropic,
        "mcp" => Format::Mcp,
        _ => {
            let refusal = format!("`{format}` is not a format. Use openai, openai-responses, anthropic or mcp.");
            return Err(ErrorData::invalid_params(refusal, None));
        }
    };
    Ok(CustomResult::new(json!({"definitions": format.render_all(&context.definitions().await)})))
}

/// Answers [`EVENTS`] for the context's agent. It waits up to `timeout` seconds for a first event, or without a limit
/// if that is null.
pub(super) async fn events(
    context: &CallContext,
    params: Option<Value>,
    withdrawn: &CancellationToken,
) -> Result<CustomResult, ErrorData> {
    #[derive(Deserialize)]
    struct Params {
        timeout: Option<f64>,
    }

    let Params { timeout } = parse(params)?;
    let patience = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
    let queue = context.host().events();
    let agent = context.agent().id();
    let first = tokio::select! {
        biased;
        () = withdrawn.cancelled() => None,
        event = queue.next_for(agent) => Some(event),
        () = context.cancellation().cancelled() => None,
        () = tokio::time::sleep(patience.unwrap_or(Duration::MAX)) => None,
    };
    let mut events = Vec::new();
    if let Some(first) = first {
        events.push(with_text(&first));
        events.extend(queue.take(agent).iter().map(with_text));
    }
    Ok(CustomResult::new(json!({"events": events})))
}

fn with_text(event: &CompletionEvent) -> Value {
    json!({"type": event.kind, "message": event.message, "data": event.data, "text": event.to_text()})
}

fn parse<T: DeserializeOwned>(params: Option<Value>) -> Result<T, ErrorData> {
    serde_json::from_value(params.unwrap_or_else(|| json!({})))
        .map_err(|cause| ErrorData::invalid_params(cause.to_string(), None))
}
