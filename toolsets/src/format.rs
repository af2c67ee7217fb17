//! Definitions as each kind of client wants them.

use serde_json::{Value, json};
use toolyard_registry::{Definition, Effect};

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
}

impl Format {
    /// One definition in this format.
    pub fn render(self, definition: &Definition) -> Value {
        let (name, schema) = (&definition.name, &definition.schema);
        let (description, parameters) = (&schema.description, &schema.parameters);
        match self {
            Self::OpenAi => json!({
                "type": "function",
                "function": {"name": name, "description": description, "parameters": parameters},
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
    let read_only = matches!(effect, Effect::Reads | Effect::Fetches);
    let open_world = !matches!(effect, Effect::Reads | Effect::Edits);
    json!({"readOnlyHint": read_only, "destructiveHint": !read_only, "openWorldHint": open_world})
}
