//! Definitions and results in their MCP form.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};
use serde_json::{Value, json};
use toolyard_protocol::{Attachment, CompletionEvent, ToolOutput};
use toolyard_registry::{CallContext, Definition, Effect};

pub(super) fn tool(definition: &Definition) -> Tool {
    let (read_only, open_world) = match definition.effect {
        Effect::Reads => (true, false),
        Effect::Fetches => (true, true),
        Effect::Edits => (false, false),
        _ => (false, true),
    };
    let annotations = ToolAnnotations::new().read_only(read_only).destructive(!read_only).open_world(open_world);
    let parameters = definition.schema.parameters.as_object().cloned().unwrap_or_default();
    Tool::new(definition.name.clone(), definition.schema.description.clone(), parameters).with_annotations(annotations)
}

/// The JSON comes first, and then any pictures.
pub(super) fn result(output: &ToolOutput) -> CallToolResult {
    let mut content = vec![ContentBlock::text(output.to_json())];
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
    early.into_iter().for_each(|event| queue.push(event));
    (!events.is_empty()).then(|| {
        let mut block = json!({"events": events});
        context.host().secrets().mask(&mut block);
        ContentBlock::text(block.to_string())
    })
}
