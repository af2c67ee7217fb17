//! Serving a context's tools to MCP clients.

mod approval;
mod call;
mod convert;
mod handler;
mod http;
mod stdio;
mod workspace_tools;
mod workspaces;

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use toolyard_registry::{CallContext, CancellationToken};

pub use http::{HttpServer, HttpSettings};
pub use stdio::serve_stdio;

use crate::Clients;

/// How long cancelled calls get to end what they started.
const WIND_DOWN: Duration = Duration::from_secs(10);
/// Many clients list the tools only once, so just after the start a listing waits a little for outside servers.
const HEAD_START: Duration = Duration::from_secs(2);

/// Why the server could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The address is malformed, taken or not this machine's.
    #[error("cannot listen on `{address}`: {cause}; give a free PORT or HOST:PORT, or port 0 for any")]
    #[non_exhaustive]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A token could not travel in an `Authorization` header.
    #[error("a bearer token must be one or more visible ASCII characters, with no spaces")]
    InvalidToken,
    /// The client did not open the conversation as the protocol asks.
    #[error("the client does not speak MCP: {0}")]
    Handshake(String),
    /// Reading or writing failed.
    #[error("the connection failed: {0}")]
    Io(#[from] std::io::Error),
}

/// What all the connections of one server share.
struct Shared {
    /// Its cancellation is [`Shared::stop`].
    context: CallContext,
    tasks: TaskTracker,
    parked: call::Parked,
    clients: Option<Clients>,
    started: Instant,
    /// Present when several clients share the server.
    workspaces: Option<workspaces::Workspaces>,
}

impl Shared {
    fn new(context: CallContext) -> Self {
        let stop = context.cancellation().child_token();
        let (tasks, parked) = Default::default();
        let clients = context.host().service::<Clients>().inspect(Clients::start);
        let context = context.with_cancellation(stop);
        Self { context, tasks, parked, clients, started: Instant::now(), workspaces: None }
    }

    async fn give_head_start(&self) {
        if let Some(clients) = &self.clients {
            tokio::time::timeout_at(self.started + HEAD_START, clients.ready()).await.ok();
        }
    }

    fn stop(&self) -> &CancellationToken {
        self.context.cancellation()
    }

    async fn wind_down(&self) {
        self.stop().cancel();
        self.tasks.close();
        if tokio::time::timeout(WIND_DOWN, self.tasks.wait()).await.is_err() {
            tracing::warn!("{} calls did not end when cancelled", self.tasks.len());
        }
    }
}
