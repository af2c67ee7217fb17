//! Saves what can be saved of a malformed answer. Left alone, one odd tool would cost a server all its tools, and one
//! odd block a call its whole result.

use rmcp::model::{ContentBlock, ServerResult, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) fn result(result: &mut ServerResult) {
    let ServerResult::CustomResult(answer) = result else { return };
    let answer = &answer.0;
    let repaired = if let Some(tools) = answer["tools"].as_array() {
        let page = json!({"tools": Vec::from_iter(tools.iter().filter_map(tool)), "nextCursor": answer["nextCursor"]});
        serde_json::from_value(page).map(ServerResult::ListToolsResult)
    } else if let Some(content) = answer.get("content") {
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let mut call = json!({"content": Vec::from_iter(blocks.iter().map(block))});
        call["isError"] = (answer["isError"] == true || answer["isError"] == "true").into();
        if let Some(structured) = answer.get("structuredContent") {
            call["structuredContent"] = structured.clone();
        }
        serde_json::from_value(call).map(ServerResult::CallToolResult)
    } else {
        return;
    };
    if let Ok(repaired) = repaired {
        *result = repaired;
    }
}

fn tool(listed: &Value) -> Option<Tool> {
    Tool::deserialize(listed).ok().or_else(|| {
        let Some(name) = listed["name"].as_str() else {
            tracing::warn!("an MCP server lists a tool that has no name, which is left out");
            return None;
        };
        let description = listed["description"].as_str().unwrap_or_default();
        let schema = listed["inputSchema"].as_object().cloned().unwrap_or_default();
        Some(Tool::new(name.to_owned(), description.to_owned(), schema))
    })
}

/// A block that is not understood is passed on as text.
fn block(sent: &Value) -> ContentBlock {
    ContentBlock::deserialize(sent).unwrap_or_else(|_| {
        let text = sent.as_str().or(sent["text"].as_str());
        ContentBlock::text(text.map_or_else(|| sent.to_string(), str::to_owned))
    })
}
