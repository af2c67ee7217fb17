//! The tools that reach a server's resources and prompts.

use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::{GetPromptRequestParams, ReadResourceRequestParams, ServerCapabilities};
use serde_json::{Value, json};
use toolyard_protocol::{ToolOutput, tool_result};
use toolyard_registry::{Effect, Entry, Origin, Schema};

use super::connect::Session;
use super::content::Gathered;
use super::link::Link;
use crate::settings::ToolFilter;

/// A tool that we add to a server's own.
#[derive(Clone, Copy)]
pub(super) enum Helper {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl Helper {
    pub(super) const ALL: [Self; 4] = [Self::ListResources, Self::ReadResource, Self::ListPrompts, Self::GetPrompt];

    /// The helpers for what a server has, less those that the settings leave out.
    pub(super) fn offered(capabilities: &ServerCapabilities, filter: &ToolFilter) -> Vec<Self> {
        let mut helpers = Vec::new();
        if capabilities.resources.is_some() && filter.resources {
            helpers.extend([Self::ListResources, Self::ReadResource]);
        }
        if capabilities.prompts.is_some() && filter.prompts {
            helpers.extend([Self::ListPrompts, Self::GetPrompt]);
        }
        helpers.retain(|helper| !filter.exclude.iter().any(|name| name == helper.name()));
        helpers
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ListResources => "list_resources",
            Self::ReadResource => "read_resource",
            Self::ListPrompts => "list_prompts",
            Self::GetPrompt => "get_prompt",
        }
    }

    fn schema(self, server: &str) -> Schema {
        let nothing = json!({"type": "object", "properties": {}});
        let (action, parameters) = match self {
            Self::ListResources => ("Lists the resources and resource templates", nothing),
            Self::ListPrompts => ("Lists the prompts", nothing),
            Self::ReadResource => {
                let uri = json!({"type": "string", "description": "The resource's URI."});
                ("Reads a resource", json!({"type": "object", "properties": {"uri": uri}, "required": ["uri"]}))
            }
            Self::GetPrompt => {
                let properties = json!({
                    "name": {"type": "string", "description": "The prompt's name."},
                    "arguments": {"type": "object", "description": "Values for the prompt's arguments."},
                });
                ("Fills in a prompt", json!({"type": "object", "properties": properties, "required": ["name"]}))
            }
        };
        Schema::new(format!("{action} of the MCP server {server}."), parameters)
    }

    pub(super) fn entry(self, link: &Arc<Link>, name: &str) -> Entry {
        let shared = Arc::clone(link);
        let handler = move |arguments, context| {
            let link = Arc::clone(&shared);
            async move { link.request(&context, |session, _| self.run(session, arguments)).await }
        };
        Entry::untyped(name, link.server.toolset(), self.schema(&link.server.name), handler)
            .with_effect(Effect::Fetches)
            .with_origin(Origin::Mcp(link.server.name.clone()))
    }

    async fn run(self, session: Arc<Session>, arguments: Value) -> Result<ToolOutput, ServiceError> {
        match self {
            Self::ListResources => {
                let resources = session.list_all_resources().await?;
                let templates = match session.list_all_resource_templates().await {
                    Err(ServiceError::McpError(_)) => Vec::new(),
                    listed => listed?,
                };
                Ok(tool_result(json!({"resources": resources, "templates": templates})))
            }
            Self::ListPrompts => Ok(tool_result(json!({"prompts": session.list_all_prompts().await?}))),
            Self::ReadResource => read_resource(&session, &arguments).await,
            Self::GetPrompt => get_prompt(&session, &arguments).await,
        }
    }
}

async fn read_resource(session: &Session, arguments: &Value) -> Result<ToolOutput, ServiceError> {
    let params = ReadResourceRequestParams::new(arguments["uri"].as_str().unwrap_or_default());
    let mut gathered = Gathered::default();
    for resource in session.read_resource(params).await?.contents {
        gathered.resource(resource);
    }
    let value = json!({"result": gathered.take_text()});
    Ok(gathered.into_output(value))
}

async fn get_prompt(session: &Session, arguments: &Value) -> Result<ToolOutput, ServiceError> {
    // The protocol takes only text as a prompt's arguments.
    let as_text = |value: &Value| if value.is_string() { value.clone() } else { value.to_string().into() };
    let given = arguments["arguments"].as_object().into_iter().flatten();
    let params = GetPromptRequestParams::new(arguments["name"].as_str().unwrap_or_default())
        .with_arguments(given.map(|(name, value)| (name.clone(), as_text(value))).collect());
    let prompt = session.get_prompt(params).await?;
    let mut gathered = Gathered::default();
    let mut messages = Vec::new();
    for message in prompt.messages {
        gathered.block(message.content);
        messages.push(json!({"role": message.role, "content": gathered.take_text()}));
    }
    Ok(gathered.into_output(json!({"description": prompt.description, "messages": messages})))
}
