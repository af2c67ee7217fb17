//! What all the connections of one server share.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{CallContext, CancellationToken, Entry};

use super::instructions::Instructions;
use super::metrics::Metrics;
use super::parked::Parked;
use super::workspace_tools::WorkspaceTools;
use super::workspaces::{Client, Lease, Workspaces};
use crate::client::Clients;

/// How long cancelled calls get to answer. Dispatch gives a handler 10 s, and then answers in its place.
pub(super) const WIND_DOWN: Duration = Duration::from_secs(11);
/// Many clients list the tools only once, so just after the start a listing waits this long for outside servers.
const HEAD_START: Duration = Duration::from_secs(2);

pub(super) struct Shared {
    /// The context from which those of all calls are derived. Its token is [`Shared::stop`].
    pub context: CallContext,
    /// The calls and the other work that the server waits for when it ends.
    pub tasks: TaskTracker,
    /// The calls alone, which draining waits for.
    pub calls: TaskTracker,
    /// Cancelled when the server is to take no new calls.
    pub draining: CancellationToken,
    /// Only an HTTP server keeps metrics.
    pub metrics: Option<Arc<Metrics>>,
    /// Whether a call that names no workspace gets one. Over stdio it acts as the agent of [`Shared::context`].
    pub has_many_clients: bool,
    pub parked: Parked,
    /// A stdio server has workspaces only if it offers the tools of a harness.
    pub workspaces: Option<Workspaces>,
    pub workspace_tools: Option<WorkspaceTools>,
    pub instructions: Option<Instructions>,
    outside_servers: Option<Clients>,
    started: Instant,
}

impl Shared {
    /// Prepares to serve a context's tools, and starts the host's outside servers in the background.
    pub(super) fn new(context: CallContext) -> Self {
        let outside_servers = context.host().service::<Clients>();
        if let Some(servers) = &outside_servers {
            servers.start();
        }
        let stop = context.cancellation().child_token();
        let tasks = TaskTracker::new();
        Self {
            instructions: context.host().service(),
            context: context.with_cancellation(stop),
            parked: Parked::new(tasks.clone()),
            tasks,
            calls: TaskTracker::new(),
            draining: CancellationToken::new(),
            metrics: None,
            has_many_clients: false,
            workspaces: None,
            workspace_tools: None,
            outside_servers,
            started: Instant::now(),
        }
    }

    /// Gives the server up to `limit` workspaces, which the holders of `tokens` manage, and these further tools.
    pub(super) fn offer_workspaces(&mut self, tokens: &[String], limit: usize, harness: Vec<Arc<Entry>>) {
        let workspaces = Workspaces::new(self.context.clone(), self.tasks.clone(), tokens, limit);
        self.workspace_tools = Some(WorkspaceTools::new(&workspaces, harness));
        self.workspaces = Some(workspaces);
    }

    /// Takes hold of a call's workspace, if it has one. A server without workspaces refuses a name.
    pub(super) fn enter(&self, client: Client, name: Option<String>) -> Result<Option<Lease>, ToolError> {
        if name.is_none() && !self.has_many_clients {
            return Ok(None);
        }
        let no_workspaces = || tool_error("This server has no workspaces.").with_kind(ErrorKind::Unsupported);
        self.workspaces.as_ref().ok_or_else(no_workspaces)?.enter(client, name).map(Some)
    }

    /// Once draining has begun, gives the calls under way this long to finish, and then stops the server.
    pub(super) async fn drain(&self, time: Duration) {
        self.draining.cancelled().await;
        self.calls.close();
        if timeout(time, self.calls.wait()).await.is_err() {
            tracing::warn!("{} calls are cancelled, since mcp.http.drain_seconds have passed", self.calls.len());
        }
        self.stop().cancel();
    }

    /// Closes every workspace, and then winds down.
    pub(super) async fn close(&self) {
        if let Some(workspaces) = &self.workspaces {
            workspaces.close_all();
        }
        self.wind_down().await;
    }

    /// Waits for the outside servers to connect, but only during the server's first moments.
    pub(super) async fn give_head_start(&self) {
        if let Some(servers) = &self.outside_servers {
            timeout_at(self.started + HEAD_START, servers.ready()).await.ok();
        }
    }

    /// The token that is cancelled when the server is to end. That cancels every call.
    pub(super) fn stop(&self) -> &CancellationToken {
        self.context.cancellation()
    }

    /// Cancels the calls, and waits until each has its result so far.
    pub(super) async fn wind_down(&self) {
        self.stop().cancel();
        self.tasks.close();
        if timeout(WIND_DOWN, self.tasks.wait()).await.is_err() {
            tracing::warn!("{} calls did not end when cancelled", self.tasks.len());
        }
    }
}
