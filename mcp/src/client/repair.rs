//! Saves what can be saved of a malformed answer. Left alone, one odd tool would cost a server all its tools, and one
//! odd block a call its whole result.

use rmcp::model::{ContentBlock, CustomResult, ServerResult, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

/// Repairs a result that the SDK could not recognise, if it looks like a list of tools or the result of a call.
pub(super) fn result(result: &mut ServerResult) {
    let ServerResult::CustomResult(CustomResult(answer)) = result else { return };
    if let Some(repaired) = as_tool_list(answer).or_else(|| as_call_result(answer)) {
        *result = repaired;
    }
}

fn as_tool_list(answer: &Value) -> Option<ServerResult> {
    let tools: Vec<Tool> = answer["tools"].as_array()?.iter().filter_map(tool).collect();
    let page = json!({"tools": tools, "nextCursor": answer["nextCursor"]});
    serde_json::from_value(page).ok().map(ServerResult::ListToolsResult)
}

fn as_call_result(answer: &Value) -> Option<ServerResult> {
    let blocks: Vec<ContentBlock> = match answer.get("content")? {
        Value::Array(blocks) => blocks.iter().map(block).collect(),
        only => vec![block(only)],
    };
    let is_error = answer["isError"] == true || answer["isError"] == "true";
    let mut call = json!({"content": blocks, "isError": is_error});
    if let Some(structured) = answer.get("structuredContent") {
        call["structuredContent"] = structured.clone();
    }
    serde_json::from_value(call).ok().map(ServerResult::CallToolResult)
}

/// Reads a tool. Of a malformed one it keeps the name, the description, the schema and `_meta`.
fn tool(listed: &Value) -> Option<Tool> {
    Tool::deserialize(listed).ok().or_else(|| {
        let Some(name) = listed["name"].as_str() else {
            tracing::warn!("an MCP server lists a tool that has no name, which is left out");
            return None;
        };
        let description = listed["description"].as_str().unwrap_or_default();
        let schema = listed["inputSchema"].as_object().cloned().unwrap_or_default();
        let mut tool = Tool::new(name.to_owned(), description.to_owned(), schema);
        tool.meta = listed["_meta"].as_object().cloned().map(Into::into);
        Some(tool)
    })
}

/// Reads a block of content. One that is not understood is passed on as text.
fn block(sent: &Value) -> ContentBlock {
    ContentBlock::deserialize(sent).unwrap_or_else(|_| {
        let text = sent.as_str().or(sent["text"].as_str());
        ContentBlock::text(text.map_or_else(|| sent.to_string(), str::to_owned))
    })
}
