//! How long a call waits for outside servers that are still starting.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout_at;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{Restriction, Scope};

use super::link::Link;
use super::supervise;

/// How long after its start a server is waited for by a caller who has not named it.
const LISTING_PATIENCE: Duration = Duration::from_secs(15);

/// Starts a server, and waits until its first attempt to connect has ended either way.
pub(super) async fn first_attempt(link: &Arc<Link>) {
    supervise::start(link);
    link.attempts_exceed(0).await;
}

/// Connects to the server that would have `tool`, provided that it is among those `allowed`.
pub(super) async fn for_tool(tool: &str, link: &Arc<Link>, allowed: &[Arc<Link>]) -> Result<(), ToolError> {
    if !allowed.iter().any(|other| Arc::ptr_eq(other, link)) {
        let message = format!("The tool `{tool}` is not enabled for you. Use the tools you have.");
        return Err(tool_error(message).with_kind(ErrorKind::OutOfScope));
    }
    supervise::start(link);
    link.connection().await.map(drop)
}

/// Waits for the servers of a caller who wants to see every tool in a scope: for one that the scope names as long as
/// it takes, and for the others only a while.
pub(super) async fn for_listing(links: &[Arc<Link>], scope: &Scope) {
    join_all(links.iter().map(|link| for_one_of_many(link, scope))).await;
}

async fn for_one_of_many(link: &Arc<Link>, scope: &Scope) {
    let names_server = |restriction: &Restriction| match restriction {
        Restriction::OnlyToolsets(names) => link.server.is_named_in(names),
        _ => false,
    };
    if scope.restrictions().iter().any(names_server) {
        return first_attempt(link).await;
    }
    supervise::start(link);
    // Counting from the server's start keeps a mute one from delaying every call until its `connect_timeout`.
    let Some(started) = link.started.get() else { return };
    if timeout_at(*started + LISTING_PATIENCE, link.attempts_exceed(0)).await.is_err() {
        tracing::warn!("going on without the MCP server `{}`; `toolyard mcp list` waits for it", link.server.name);
    }
}
