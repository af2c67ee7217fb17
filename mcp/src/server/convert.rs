//! Definitions and results in their MCP form.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};
use serde_json::{Value, json};
use toolyard_protocol::{Attachment, CompletionEvent, ToolOutput};
use toolyard_registry::{CallContext, Definition, ResultFormat};

pub(super) fn tool(definition: &Definition) -> Tool {
    let hints = definition.effect.annotations();
    let annotations =
        ToolAnnotations::new().read_only(hints.read_only).destructive(hints.destructive).open_world(hints.open_world);
    let parameters = definition.schema.parameters.as_object().cloned().unwrap_or_default();
    Tool::new(definition.name.clone(), definition.schema.description.clone(), parameters).with_annotations(annotations)
}

/// Makes the content of a result: one block of JSON or plain text, and then any pictures.
pub(super) fn result(output: &ToolOutput, format: ResultFormat) -> CallToolResult {
    let mut content = vec![ContentBlock::text(format.render(output))];
    for attachment in &output.attachments {
        if let Attachment::Image { media_type, data } = attachment {
            content.push(ContentBlock::image(BASE64_STANDARD.encode(data), media_type));
        }
    }
    if output.is_error() { CallToolResult::error(content) } else { CallToolResult::success(content) }
}

/// Takes the events that wait for the context's agent. Those of a job that the result only now announces stay, so
/// that they come with a later result however quick the job was.
pub(super) fn pending_events(context: &CallContext, new_job: Option<&Value>) -> Option<ContentBlock> {
    let queue = context.host().events();
    let is_early = |event: &CompletionEvent| new_job.is_some_and(|id| event.data["session_id"] == *id);
    let (early, events): (Vec<_>, Vec<_>) = queue.take(context.agent().id()).into_iter().partition(is_early);
    for event in early {
        queue.push(event);
    }
    if events.is_empty() {
        return None;
    }
    // The queue has masked the secrets in each event.
    let text = match context.results() {
        ResultFormat::Text => {
            let notices: Vec<String> = events.iter().map(|event| format!("[event] {}", event.to_text())).collect();
            notices.join("\n")
        }
        _ => json!({"events": events}).to_string(),
    };
    Some(ContentBlock::text(text))
}
