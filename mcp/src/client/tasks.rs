//! Finds the tools that can only be called as tasks, which toolyard does not offer.
//!
//! Revision 2025-11-25 says so in a tool's `execution`. The SDK drops that field, so it is copied into `_meta` before
//! the SDK reads the list.

use rmcp::model::Tool;
use serde_json::{Value, json};

use crate::lines;

const NEEDS_TASK: &str = "toolyard/needsTask";

pub(super) fn is_needed_by(tool: &Tool) -> bool {
    tool.meta.as_ref().is_some_and(|meta| meta.0.contains_key(NEEDS_TASK))
}

/// What to read in place of a server's message, if it has to be mended or lists a tool that needs a task.
pub(super) fn replacement(message: &[u8]) -> Option<String> {
    let mended = lines::replacement(message);
    let readable = mended.as_deref().or_else(|| str::from_utf8(message).ok())?;
    marked(readable).or(mended)
}

fn marked(message: &str) -> Option<String> {
    // Most messages are results, and may be large, so they are not parsed for nothing.
    if !message.contains(r#""taskSupport""#) {
        return None;
    }
    let mut message: Value = serde_json::from_str(message).ok()?;
    for tool in message.pointer_mut("/result/tools")?.as_array_mut()? {
        if tool["execution"]["taskSupport"] == "required" {
            tool["_meta"] = json!({NEEDS_TASK: true});
        }
    }
    Some(format!("{message}\n"))
}
