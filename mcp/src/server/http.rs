//! Serving many clients over Streamable HTTP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use toolyard_registry::{CallContext, CancellationToken};
use uuid::Uuid;

use super::connections::{self, LimitedListener, Slots};
use super::error::ServeError;
use super::gate::{Gate, admit};
use super::harness_tools::HarnessTools;
use super::metrics::Metrics;
use super::shared::Shared;
use crate::settings::HttpSettings;

/// How long clients get to read their last answers when the server ends.
const LAST_REPLIES: Duration = Duration::from_secs(2);

/// An MCP server that is bound to its address and not yet serving.
///
/// ```
/// use toolyard_mcp::{HttpServer, HttpSettings, ServeError};
///
/// # #[tokio::main] async fn main() -> Result<(), ServeError> {
/// let server = HttpServer::bind("0", HttpSettings::default()).await?;
/// assert!(server.address().ip().is_loopback() && server.generated_token().is_some());
/// // Hand both to the clients, and then `server.serve(runtime.context()).await`.
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct HttpServer {
    listener: TcpListener,
    address: SocketAddr,
    settings: HttpSettings,
    is_token_generated: bool,
}

impl HttpServer {
    /// Binds `HOST:PORT`. A bare `PORT` or `:PORT` is on loopback.
    pub async fn bind(address: &str, mut settings: HttpSettings) -> Result<Self, ServeError> {
        let fits_a_header = |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        if !settings.tokens.iter().all(fits_a_header) {
            return Err(ServeError::InvalidToken);
        }
        let is_token_generated = settings.tokens.is_empty();
        if is_token_generated {
            settings.tokens.push(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        }

        let host_and_port = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.to_owned(),
        };
        let listener = connections::listen(&host_and_port).await;
        let listener = listener.map_err(|cause| ServeError::Listen { address: address.to_owned(), cause })?;
        let address = listener.local_addr()?;

        settings.allowed_hosts.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        settings.allowed_hosts.extend(host_and_port.rsplit_once(':').map(|(host, _)| host.to_owned()));
        settings.allowed_hosts.push(address.ip().to_string());
        Ok(Self { listener, address, settings, is_token_generated })
    }

    /// The address that was bound. Clients connect to the path `/mcp` there.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The token, if none was given and one had to be made.
    pub fn generated_token(&self) -> Option<&str> {
        self.settings.tokens.first().filter(|_| self.is_token_generated).map(String::as_str)
    }

    /// Serves the context's tools until the context is cancelled. Each call under way then gets its result so far,
    /// and every workspace is closed.
    pub async fn serve(self, context: CallContext) -> Result<(), ServeError> {
        self.serve_until_drained(context, CancellationToken::new()).await
    }

    /// Serves as [`HttpServer::serve`] does, and also ends gently when `drain` is cancelled: new calls are refused, and
    /// those under way get [`drain_seconds`](HttpSettings::drain_seconds) to finish.
    pub async fn serve_until_drained(self, context: CallContext, drain: CancellationToken) -> Result<(), ServeError> {
        let Self { listener, settings, .. } = self;
        for token in &settings.tokens {
            context.host().add_secret("TOOLYARD_MCP_TOKEN", token);
        }
        let mut shared = Shared::new(context);
        let harness = shared.context.host().service::<HarnessTools>().map(|tools| tools.for_http);
        shared.offer_workspaces(&settings.tokens, settings.max_idle_workspaces, harness.unwrap_or_default());
        shared.has_many_clients = true;
        shared.metrics = Some(Arc::new(Metrics::new()));
        shared.draining = drain;
        let drain_time = Duration::from_secs(settings.drain_seconds);
        let shared = Arc::new(shared);

        let slots = Slots::for_open_file_limit();
        let gate = Arc::new(Gate::new(&shared, settings, slots.clone()));
        let _ends_sessions_if_dropped = gate.closed().drop_guard_ref();
        let router = axum::Router::new().fallback(admit).with_state(Arc::clone(&gate));
        // From the stop on, no connection is accepted, and each open one is closed once it has sent its answer.
        let serving = axum::serve(LimitedListener { listener, slots }, router)
            .with_graceful_shutdown(shared.stop().clone().cancelled_owned());
        let last_answers = async {
            shared.stop().run_until_cancelled(shared.drain(drain_time)).await;
            gate.close().await;
            tokio::time::sleep(LAST_REPLIES).await;
        };
        let outcome = tokio::select! {
            outcome = serving => outcome,
            () = last_answers => Ok(()),
        };

        shared.close().await;
        Ok(outcome?)
    }
}
