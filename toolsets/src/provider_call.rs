//! A tool call as a model provider sends it, and the item that answers it.

use std::fmt;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{Attachment, ErrorKind, ToolOutput, tool_error};
use toolyard_registry::{CallContext, ProviderTool, ResultFormat};

/// The exit code that stands for a command that was never started, as in a shell.
const NOT_STARTED: i32 = 126;

/// One call out of a provider's reply.
///
/// | the call item | its answer item |
/// |---|---|
/// | Anthropic's `tool_use` block | A `tool_result` block |
/// | An element of `tool_calls` in a chat completion | A message with the role `tool`, which cannot hold a picture |
/// | The Responses API's `function_call`, `shell_call` or `apply_patch_call` | The item of that type with `_output` added |
///
/// ```
/// # use toolyard_toolsets::{NotACall, ProviderCall};
/// # async fn answer(context: &toolyard_registry::CallContext) -> Result<(), NotACall> {
/// let item = serde_json::json!({"type": "shell_call", "call_id": "call_1", "action": {"commands": ["ls"]}});
/// let answer = ProviderCall::parse(&item)?.run(context).await;
/// assert_eq!(answer["type"], "shell_call_output");
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct ProviderCall {
    kind: Kind,
    id: String,
    tool: String,
    /// The arguments, or the reason why the model's text for them is not JSON.
    arguments: Result<Value, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    ToolUse,
    ChatFunction,
    Function,
    Shell,
    ApplyPatch,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CallItem {
    ToolUse { id: String, name: String, input: Value },
    Function { id: String, function: ChatFunction },
    FunctionCall { call_id: String, name: String, arguments: String },
    ShellCall { call_id: String, action: Value },
    ApplyPatchCall { call_id: String, operation: Value },
}

#[derive(Deserialize)]
struct ChatFunction {
    name: String,
    arguments: String,
}

/// An item that is no tool call, such as a message, or a call that lacks a field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NotACall(String);

impl fmt::Display for NotACall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "The item is not a tool call: {}", self.0)
    }
}

impl std::error::Error for NotACall {}

impl ProviderCall {
    /// Reads a call item. Arguments that the model got wrong are no error here, since the model has to be told of them.
    pub fn parse(item: &Value) -> Result<Self, NotACall> {
        let item = CallItem::deserialize(item).map_err(|cause| NotACall(cause.to_string()))?;
        let (kind, id, tool, arguments) = match item {
            CallItem::ToolUse { id, name, input } => (Kind::ToolUse, id, name, Ok(input)),
            CallItem::Function { id, function } => {
                (Kind::ChatFunction, id, function.name, parse_arguments(&function.arguments))
            }
            CallItem::FunctionCall { call_id, name, arguments } => {
                (Kind::Function, call_id, name, parse_arguments(&arguments))
            }
            CallItem::ShellCall { call_id, action } => {
                (Kind::Shell, call_id, ProviderTool::OpenAiShell.name().into(), Ok(action))
            }
            CallItem::ApplyPatchCall { call_id, operation } => {
                (Kind::ApplyPatch, call_id, ProviderTool::OpenAiApplyPatch.name().into(), Ok(operation))
            }
        };
        Ok(Self { kind, id, tool, arguments })
    }

    /// The provider's id for the call.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of the tool that is called.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The tool's arguments. There are none if the model sent text that is not JSON.
    pub fn arguments(&self) -> Option<&Value> {
        self.arguments.as_ref().ok()
    }

    /// Makes the call, and returns the item that answers it. A failure is an answer too.
    pub async fn run(&self, context: &CallContext) -> Value {
        let output = match &self.arguments {
            Ok(arguments) => context.invoke(&self.tool, arguments.clone()).await,
            Err(cause) => {
                let message = format!("The arguments are not valid JSON: {cause}. Send the call again.");
                tool_error(message).with_kind(ErrorKind::InvalidArguments).into()
            }
        };
        self.answer(&output, context.results())
    }

    /// Returns the item that answers the call with this result. `results` is the form of an answer that is one text.
    pub fn answer(&self, output: &ToolOutput, results: ResultFormat) -> Value {
        match self.kind {
            Kind::ToolUse => self.tool_result_block(output, results),
            Kind::ChatFunction => {
                json!({"role": "tool", "tool_call_id": self.id, "content": results.render(&output.without_repetition())})
            }
            Kind::Function => self.function_call_output(output, results),
            Kind::Shell => self.shell_call_output(output),
            Kind::ApplyPatch => json!({
                "type": "apply_patch_call_output",
                "call_id": self.id,
                "status": if output.is_error() { "failed" } else { "completed" },
                "output": output.to_text(),
            }),
        }
    }

    fn tool_result_block(&self, output: &ToolOutput, results: ResultFormat) -> Value {
        let mut content = vec![json!({"type": "text", "text": results.render(&output.without_repetition())})];
        // Anthropic refuses a whole request in which an error holds anything but text.
        if !output.is_error() {
            for (media_type, data) in pictures_of(output) {
                let source = json!({"type": "base64", "media_type": media_type, "data": data});
                content.push(json!({"type": "image", "source": source}));
            }
        }
        json!({"type": "tool_result", "tool_use_id": self.id, "content": content, "is_error": output.is_error()})
    }

    fn function_call_output(&self, output: &ToolOutput, results: ResultFormat) -> Value {
        let text = results.render(&output.without_repetition());
        let mut parts = vec![json!({"type": "input_text", "text": text})];
        for (media_type, data) in pictures_of(output) {
            parts.push(json!({"type": "input_image", "image_url": format!("data:{media_type};base64,{data}")}));
        }
        let content = if parts.len() == 1 { Value::from(text) } else { Value::from(parts) };
        json!({"type": "function_call_output", "call_id": self.id, "output": content})
    }

    /// The item has room only for what commands printed, so a refusal or a remark is told as their stderr.
    fn shell_call_output(&self, output: &ToolOutput) -> Value {
        let mut commands = output.value["output"].as_array().cloned().unwrap_or_default();
        match commands.last_mut() {
            Some(last) => append_remarks(last, output),
            None => {
                let outcome = json!({"type": "exit", "exit_code": NOT_STARTED});
                commands.push(json!({"stdout": "", "stderr": output.to_text(), "outcome": outcome}));
            }
        }
        let mut answer = json!({"type": "shell_call_output", "call_id": self.id, "output": commands});
        if let Some(limit) = self.arguments().and_then(|action| action["max_output_length"].as_u64()) {
            answer["max_output_length"] = limit.into();
        }
        answer
    }
}

/// Adds to a command's stderr whatever the result says beside the output, such as that a change cannot be undone.
fn append_remarks(command: &mut Value, output: &ToolOutput) {
    let Some(fields) = output.value.as_object() else { return };
    let mut stderr = command["stderr"].as_str().unwrap_or_default().to_owned();
    for (name, value) in fields.iter().filter(|(name, _)| *name != "output") {
        let remark = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        stderr.push_str(&format!("\n[{name}: {remark}]"));
    }
    command["stderr"] = stderr.into();
}

/// Parses the text of a function's arguments. Some servers send no text for a function that takes none.
fn parse_arguments(text: &str) -> Result<Value, String> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_str(text).map_err(|cause| cause.to_string())
}

/// Returns the media type of each picture in a result, and its bytes in base64.
fn pictures_of(output: &ToolOutput) -> impl Iterator<Item = (&str, String)> {
    output.attachments.iter().filter_map(|attachment| match attachment {
        Attachment::Image { media_type, data } => Some((media_type.as_str(), BASE64_STANDARD.encode(data))),
        _ => None,
    })
}
