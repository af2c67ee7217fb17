//! How an HTTP client names, opens and closes workspaces.

use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{Definition, Effect, Registry, Schema, WorkspaceSpec};

use super::workspaces::{Client, Workspaces};

const ARGUMENT: &str = "workspace";
const OPEN: &str = "workspace_open";
const CLOSE: &str = "workspace_close";
const MAX_NAME_LENGTH: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    workspace: Value,
    image: Option<String>,
    directory: Option<String>,
}

/// Adds the `workspace` argument to our own tools, and the two tools that manage workspaces.
pub(super) fn extend(definitions: &mut Vec<Definition>) {
    let text = |description: &str| json!({"type": "string", "description": description});
    for definition in definitions.iter_mut().filter(|definition| !definition.name.starts_with("mcp__")) {
        if let Some(Value::Object(properties)) = definition.schema.parameters.get_mut("properties") {
            let about = "Optional. Calls that give the same name share a directory, variables and background jobs.";
            properties.entry(ARGUMENT).or_insert_with(|| text(about));
        }
    }
    let mut add = |name, description: &str, properties: Value| {
        let parameters = json!({"type": "object", "properties": properties, "required": [ARGUMENT]});
        definitions.push(Definition::new(name, "workspaces", Schema::new(description, parameters), Effect::Acts));
    };
    let name = text("The workspace's name: letters, digits, `.`, `_` and `-`.");
    add(CLOSE, "Ends a workspace: its running calls, its background jobs and its sandbox.", json!({ARGUMENT: name}));
    add(
        OPEN,
        "Gives a workspace a sandbox of its own, where the server's backend has sandboxes. \
         Pass its name as `workspace` to other tools to work there.",
        json!({
            ARGUMENT: name,
            "image": text("The container image; the server's default if left out."),
            "directory": text("The directory that commands start in."),
        }),
    );
}

/// Removes the `workspace` argument, unless the tool has one of its own by that name.
pub(super) fn take_argument(
    registry: &Registry,
    tool: &str,
    arguments: &mut JsonObject,
) -> Result<Option<String>, ToolError> {
    let its_own =
        || registry.get(tool).is_some_and(|entry| entry.schema().parameters["properties"][ARGUMENT] != Value::Null);
    if !arguments.contains_key(ARGUMENT) || tool.starts_with("mcp__") || its_own() {
        return Ok(None);
    }
    let given = arguments.shift_remove(ARGUMENT).filter(|name| !name.is_null() && name != "");
    given.as_ref().map(checked_name).transpose()
}

fn checked_name(name: &Value) -> Result<String, ToolError> {
    let name = name.as_str().map_or_else(|| name.as_u64().map(|n| n.to_string()).unwrap_or_default(), str::to_owned);
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if plain && name.len() <= MAX_NAME_LENGTH && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(name);
    }
    Err(tool_error(format!(
        "`workspace` must be 1 to {MAX_NAME_LENGTH} letters, digits, `.`, `_` or `-`, starting with a letter or digit."
    )))
}

/// Answers the call if it is for one of the two tools.
pub(super) async fn call(
    workspaces: &Workspaces,
    client: Client,
    tool: &str,
    arguments: &JsonObject,
) -> Option<ToolResult> {
    if tool != OPEN && tool != CLOSE {
        return None;
    }
    let run = async {
        let args = Args::deserialize(Value::from(arguments.clone()))
            .map_err(|cause| tool_error(format!("Invalid arguments for {tool}: {cause}")))?;
        let name = checked_name(&args.workspace)?;
        if tool == CLOSE {
            workspaces.close(client, &name).await?;
            return Ok(tool_result(json!({ARGUMENT: name, "status": "closed"})));
        }
        let mut spec = WorkspaceSpec::default();
        (spec.image, spec.directory) = (args.image, args.directory);
        workspaces.open(client, &name, spec).await?;
        Ok(tool_result(json!({ARGUMENT: name, "status": "open"})))
    };
    Some(run.await)
}
