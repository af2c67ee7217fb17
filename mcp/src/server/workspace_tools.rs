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
    let its_own = |name: &str| {
        registry.get(tool).is_some_and(|entry| entry.schema().parameters["properties"][name] != Value::Null)
    };
    if tool.starts_with("mcp__") || its_own(ARGUMENT) {
        return Ok(None);
    }
    let names_one = |value: &Value| !value.is_null() && value != "";
    if let Some(name) = arguments.shift_remove(ARGUMENT).filter(names_one) {
        return checked_name(&name).map(Some);
    }
    // To ignore it would run the call in another workspace, perhaps outside the sandbox that was meant.
    match arguments.iter().find(|(name, value)| is_slip(name) && names_one(value) && !its_own(name)) {
        Some((name, _)) => Err(tool_error(format!(
            "Invalid arguments for {tool}: `{name}` is not an argument (did you mean `{ARGUMENT}`?)."
        ))),
        None => Ok(None),
    }
}

fn is_slip(name: &str) -> bool {
    let name = name.replace(['_', '-', ' '], "").to_lowercase();
    let is_close = || name.len().abs_diff(ARGUMENT.len()) <= 2 && strsim::damerau_levenshtein(&name, ARGUMENT) <= 2;
    name.contains(ARGUMENT) || is_close()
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
