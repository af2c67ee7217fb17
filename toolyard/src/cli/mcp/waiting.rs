//! Which outside servers a command waits for, and how long.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use toolyard_mcp::{Clients, ServerState, ServerStatus};
use toolyard_protocol::ToolError;
use toolyard_registry::Restriction;

use super::form;
use crate::{Runtime, wiring};

pub(crate) const LISTING_PATIENCE: Duration = Duration::from_secs(15);

/// Waits for the outside servers that one call needs, and says why if its own cannot be had.
pub(crate) async fn before_call(runtime: &Runtime, tool: &str, arguments: &Value) -> Result<(), ToolError> {
    form::offer(runtime.host());
    match tool {
        "tool_search" => before_listing(runtime).await,
        "delegate_task" => before_delegating(runtime, arguments).await,
        _ => {}
    }
    runtime.mcp().ready_for(tool, arguments).await
}

/// Waits for the outside servers: for those that `--toolsets` names as long as they take, and for the rest a while.
pub(crate) async fn before_listing(runtime: &Runtime) {
    form::offer(runtime.host());
    wait(&runtime.mcp(), runtime.settings().toolsets.as_deref().unwrap_or_default()).await;
}

async fn before_delegating(runtime: &Runtime, arguments: &Value) {
    let mut asked = runtime.settings().toolsets.clone().unwrap_or_default();
    let mut scope = runtime.context.scope().clone();
    // Arguments that dispatch has yet to repair could ask for any server.
    if let Ok(Delegation { toolsets: shared, mut tasks }) = Delegation::deserialize(arguments) {
        tasks.resize_with(tasks.len().max(1), Default::default);
        let each =
            Vec::from_iter(tasks.iter().map(|task| if task.toolsets.is_empty() { &shared } else { &task.toolsets }));
        let named = Vec::from_iter(each.iter().copied().flatten().cloned());
        asked.extend(named.clone());
        if !(runtime.settings().delegation.inherit_mcp_toolsets && each.iter().any(|toolsets| toolsets.is_empty())) {
            scope = scope.narrowed(Restriction::OnlyToolsets(named));
        }
    }
    wait(&wiring::mcp::within(runtime, &scope).await, &asked).await;
}

/// The toolsets in the arguments of `delegate_task`, or of one of its tasks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Delegation {
    toolsets: Vec<String>,
    tasks: Vec<Delegation>,
}

async fn wait(clients: &Clients, asked: &[String]) {
    let is_asked_for = |name: &str| asked.iter().any(|set| set == name || set.strip_prefix("mcp-") == Some(name));
    let mut patience = LISTING_PATIENCE;
    while tokio::time::timeout(patience, clients.ready()).await.is_err() {
        let mut late = clients.status();
        late.retain(|server| server.state == ServerState::Connecting);
        if !late.iter().any(|server| is_asked_for(&server.name)) {
            for ServerStatus { name, .. } in late {
                tracing::warn!("going on without the MCP server `{name}`; `toolyard mcp list` waits for it");
            }
            return;
        }
        patience = Duration::from_millis(250);
    }
}
