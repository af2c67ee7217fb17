//! How a client names, opens, lists and closes workspaces, and which tools of a harness it is offered.
//!
//! These tools are entries, and their calls go through dispatch like any other. They are in no registry, because they
//! act for one client of this server: a script or a sub-agent is never offered them.

use std::sync::Arc;

use rmcp::model::JsonObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_protocol::{Budget, ErrorKind, TextResult, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{Definition, Effect, Entry, Origin, Registry, Schema, Scope};

use super::workspace_spec::OpenArgs;
use super::workspaces::{Workspaces, name_in};
use crate::client::names::PREFIX;

const ARGUMENT: &str = "workspace";
const HANDLE: &str = "handle";
const TOOLSET: &str = "workspaces";
pub(super) const OPEN: &str = "workspace_open";
pub(super) const CLOSE: &str = "workspace_close";
const LIST: &str = "workspace_list";
const MAX_NAME_LENGTH: usize = 64;
/// How many letters an argument's name may differ by and still count as a slip for [`ARGUMENT`].
const MAX_SLIP_DISTANCE: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloseArgs {
    workspace: Value,
}

/// The entries that manage the workspaces of one token.
struct Managers {
    open: Arc<Entry>,
    close: Arc<Entry>,
    list: Arc<Entry>,
}

/// The tools that a server adds to those of its context.
pub(super) struct WorkspaceTools {
    workspaces: Workspaces,
    by_token: Vec<Managers>,
    /// The tools that act inside a workspace. There are none unless the server was told to offer them.
    harness: Vec<Arc<Entry>>,
}

impl WorkspaceTools {
    pub(super) fn new(workspaces: &Workspaces, harness: Vec<Arc<Entry>>) -> Self {
        let managers = |token| Managers {
            open: open_entry(workspaces, token),
            close: close_entry(workspaces, token),
            list: list_entry(workspaces, token),
        };
        let by_token = (0..workspaces.token_count()).map(managers).collect();
        Self { workspaces: workspaces.clone(), by_token, harness }
    }

    /// Adds the `workspace` argument to our own tools, and lists the workspace tools that the scope allows.
    pub(super) fn extend(&self, definitions: &mut Vec<Definition>, registry: &Registry, scope: &Scope) {
        let define = |entry: &Arc<Entry>| (!scope.excludes(entry)).then(|| entry.definition(&Default::default()));
        definitions.extend(self.harness.iter().filter_map(define));
        for definition in definitions.iter_mut().filter(|definition| !is_outside_tool(registry, &definition.name)) {
            if let Some(Value::Object(properties)) = definition.schema.parameters.get_mut("properties") {
                let about = "Optional. Calls that give the same name share a directory, variables and background jobs.";
                properties.entry(ARGUMENT).or_insert_with(|| text_parameter(about));
            }
        }
        let Some(Managers { open, close, list }) = self.by_token.first() else { return };
        definitions.extend([close, open].into_iter().filter_map(define));
        // A server's usual listing goes to models, which have no use for this tool.
        if !self.harness.is_empty() {
            definitions.extend(define(list));
        }
    }

    /// Returns the entry to dispatch, if the call is for a tool that manages workspaces.
    pub(super) fn manager_for_call(&self, token: usize, tool: &str, arguments: &JsonObject) -> Option<Arc<Entry>> {
        let Managers { open, close, list } = self.by_token.get(token)?;
        let entry = [open, close, list].into_iter().find(|entry| entry.name() == tool)?;
        // The scope, the schema or a hook may refuse an opening, and the handler then never hears of it.
        if Arc::ptr_eq(entry, open)
            && let Some(Ok(name)) = arguments.get(ARGUMENT).map(checked_name)
        {
            self.workspaces.expect_opening(token, &name);
        }
        Some(Arc::clone(entry))
    }

    /// Returns the entry of a tool that acts inside a workspace, if the server offers it.
    pub(super) fn harness_entry(&self, tool: &str) -> Option<Arc<Entry>> {
        self.harness.iter().find(|entry| entry.name() == tool).cloned()
    }
}

fn open_entry(workspaces: &Workspaces, token: usize) -> Arc<Entry> {
    let description = "Gives a workspace a sandbox of its own, where the server's backend has sandboxes. \
                       Pass its name as `workspace` to other tools to work there.";
    let workspaces = workspaces.clone();
    let handler = move |arguments, _| open(workspaces.clone(), token, arguments);
    Arc::new(Entry::untyped(OPEN, TOOLSET, Schema::of::<OpenArgs>(description), handler).with_text(as_text))
}

fn close_entry(workspaces: &Workspaces, token: usize) -> Arc<Entry> {
    let description = "Ends a workspace: its running calls, its background jobs and its sandbox.";
    let name = text_parameter("The workspace's name: letters, digits, `.`, `_` and `-`.");
    let parameters = json!({"type": "object", "properties": {ARGUMENT: name}, "required": [ARGUMENT]});
    let workspaces = workspaces.clone();
    let handler = move |arguments, _| close(workspaces.clone(), token, arguments);
    Arc::new(Entry::untyped(CLOSE, TOOLSET, Schema::new(description, parameters), handler).with_text(as_text))
}

fn list_entry(workspaces: &Workspaces, token: usize) -> Arc<Entry> {
    let schema =
        Schema::new("Lists your workspaces, each with its state.", json!({"type": "object", "properties": {}}));
    let workspaces = workspaces.clone();
    let handler = move |_, _| std::future::ready(Ok(tool_result(json!({"workspaces": workspaces.list(token)}))));
    // The limit on workspaces bounds the list, and a program needs all of it.
    let uncut = Budget::default().chars(usize::MAX);
    Arc::new(Entry::untyped(LIST, TOOLSET, schema, handler).with_effect(Effect::Reads).with_budget(uncut))
}

fn as_text(result: &mut TextResult) {
    let name = result.take_str(ARGUMENT);
    let status = result.take_str("status");
    // The handle is for programs, which read the JSON.
    result.omit(&[HANDLE]);
    result.block(&format!("The workspace {name} is {status}."));
}

fn text_parameter(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

async fn open(workspaces: Workspaces, token: usize, arguments: Value) -> ToolResult {
    let args: OpenArgs = parse(OPEN, arguments)?;
    let name = checked_name(&args.workspace.as_str().into())?;
    let handle = workspaces.open(token, &name, args.into_spec().map_err(invalid)?).await?;
    Ok(tool_result(json!({ARGUMENT: name, "status": "open", HANDLE: handle})))
}

async fn close(workspaces: Workspaces, token: usize, arguments: Value) -> ToolResult {
    let name_or_handle = checked_name_or_handle(&parse::<CloseArgs>(CLOSE, arguments)?.workspace)?;
    workspaces.close(token, &name_or_handle).await?;
    Ok(tool_result(json!({ARGUMENT: name_in(&name_or_handle), "status": "closed"})))
}

fn parse<Args: DeserializeOwned>(tool: &str, arguments: Value) -> Result<Args, ToolError> {
    Args::deserialize(arguments).map_err(|cause| invalid(format!("Invalid arguments for {tool}: {cause}")))
}

fn invalid(message: String) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}

/// Removes and returns the `workspace` argument of a call, unless the tool has one of its own by that name.
pub(super) fn take_argument(
    registry: &Registry,
    tool: &str,
    arguments: &mut JsonObject,
) -> Result<Option<String>, ToolError> {
    let entry = registry.get(tool);
    let is_its_own =
        |name: &str| entry.as_ref().is_some_and(|entry| !entry.schema().parameters["properties"][name].is_null());
    if is_outside_tool(registry, tool) || is_its_own(ARGUMENT) {
        return Ok(None);
    }
    let names_one = |value: &Value| !value.is_null() && value != "";
    if let Some(name) = arguments.shift_remove(ARGUMENT).filter(names_one) {
        return checked_name_or_handle(&name).map(Some);
    }
    // To ignore a slip would run the call in another workspace, perhaps outside the sandbox that was meant.
    match arguments.iter().find(|(name, value)| is_slip(name) && names_one(value) && !is_its_own(name)) {
        Some((name, _)) => Err(invalid(format!(
            "Invalid arguments for {tool}: `{name}` is not an argument (did you mean `{ARGUMENT}`?)."
        ))),
        None => Ok(None),
    }
}

/// Whether a tool is an outside server's, whose arguments are passed on as they are.
fn is_outside_tool(registry: &Registry, tool: &str) -> bool {
    match registry.get(tool) {
        Some(entry) => *entry.origin() != Origin::Local,
        // A server that is still starting has registered none of its tools.
        None => tool.starts_with(PREFIX),
    }
}

fn is_slip(name: &str) -> bool {
    let name = name.replace(['_', '-', ' '], "").to_lowercase();
    if name.contains(ARGUMENT) {
        return true;
    }
    // The distance is slow to compute for a long name, which cannot be close anyway.
    name.len().abs_diff(ARGUMENT.len()) <= MAX_SLIP_DISTANCE
        && strsim::damerau_levenshtein(&name, ARGUMENT) <= MAX_SLIP_DISTANCE
}

/// Checks a name, or the name in a handle. Only the table of workspaces can judge the rest of a handle.
fn checked_name_or_handle(value: &Value) -> Result<String, ToolError> {
    let Some(name_or_handle) = value.as_str() else { return checked_name(value) };
    checked_name(&name_in(name_or_handle).into())?;
    Ok(name_or_handle.to_owned())
}

fn checked_name(name: &Value) -> Result<String, ToolError> {
    let name = match name {
        Value::String(name) => name.clone(),
        Value::Number(number) if number.is_u64() => number.to_string(),
        _ => String::new(),
    };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && name.len() <= MAX_NAME_LENGTH && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(name);
    }
    Err(invalid(format!(
        "`workspace` must be 1 to {MAX_NAME_LENGTH} letters, digits, `.`, `_` or `-`, starting with a letter or digit."
    )))
}
