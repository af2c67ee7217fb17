//! Definitions as each kind of client wants them.

use serde_json::{Value, json};
use toolyard_registry::{Definition, Effect, ProviderTool};

/// A wire format for tool definitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An element of `tools` in an OpenAI chat completion request.
    OpenAi,
    /// An element of `tools` in an Anthropic messages request.
    Anthropic,
    /// An element of an MCP `tools/list` result, with annotations.
    Mcp,
    /// An element of `tools` in a request to OpenAI's Responses API.
    OpenAiResponses,
}

impl Format {
    /// One definition in this format. A [provider's own tool](ProviderTool) is declared to that provider by its type.
    pub fn render(self, definition: &Definition) -> Value {
        let by_type = definition.provider_tool().and_then(|tool| self.declare_by_type(tool));
        by_type.unwrap_or_else(|| self.declare_with_schema(definition))
    }

    fn declare_by_type(self, tool: ProviderTool) -> Option<Value> {
        let name = tool.name();
        match (self, tool) {
            (Self::Anthropic, ProviderTool::AnthropicBash) => Some(json!({"type": "bash_20250124", "name": name})),
            (Self::Anthropic, ProviderTool::AnthropicEditor) => {
                Some(json!({"type": "text_editor_20250728", "name": name}))
            }
            (Self::OpenAiResponses, ProviderTool::OpenAiShell) => {
                Some(json!({"type": "shell", "environment": {"type": "local"}}))
            }
            (Self::OpenAiResponses, ProviderTool::OpenAiApplyPatch) => Some(json!({"type": "apply_patch"})),
            _ => None,
        }
    }

    fn declare_with_schema(self, definition: &Definition) -> Value {
        let name = &definition.name;
        let description = &definition.schema.description;
        let parameters = &definition.schema.parameters;
        match self {
            Self::OpenAi => json!({
                "type": "function",
                "function": {"name": name, "description": description, "parameters": parameters},
            }),
            // This API holds a schema to its strict rules unless told otherwise, and those allow no optional argument.
            Self::OpenAiResponses => json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": parameters,
                "strict": false,
            }),
            Self::Anthropic => json!({"name": name, "description": description, "input_schema": parameters}),
            Self::Mcp => json!({
                "name": name,
                "description": description,
                "inputSchema": parameters,
                "annotations": annotations(definition.effect),
            }),
        }
    }

    /// Several definitions in this format, in the same order.
    pub fn render_all(self, definitions: &[Definition]) -> Vec<Value> {
        definitions.iter().map(|definition| self.render(definition)).collect()
    }
}

fn annotations(effect: Effect) -> Value {
    let hints = effect.annotations();
    json!({"readOnlyHint": hints.read_only, "destructiveHint": hints.destructive, "openWorldHint": hints.open_world})
}
