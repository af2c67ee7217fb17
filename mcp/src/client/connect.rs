//! Opens a connection: chooses the transport and the protocol era, and greets the server.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ProtocolVersion, ServerJsonRpcMessage, ServerResult};
use rmcp::service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport as Wire};
use tokio_util::sync::DropGuard;
use toolyard_registry::{CancellationToken, Host};

use super::failure::{Failure, HttpError, explain_transport};
use super::http::{self, Http};
use super::inbound::Inbound;
use super::process::Process;
use super::server::Server;
use super::sse::Sse;
use super::{repair, tasks};
use crate::settings::{Era, ServerSettings, Transport};
use crate::{http_client, lines};

/// The most calls at once to a server that takes them in parallel.
pub(super) const MAX_PARALLEL_CALLS: usize = 64;

pub(super) type Session = RunningService<RoleClient, Inbound>;

#[derive(Clone)]
pub(super) struct Connection {
    pub session: Arc<Session>,
    pub transport: Transport,
    /// Cancelled when the connection has ended.
    pub closed: CancellationToken,
    /// Cancelled once the transport has been dropped, after it has told the server that we are leaving.
    pub released: CancellationToken,
    /// How many times a call has been answered with a demand for a further round.
    pub rounds: Arc<AtomicU64>,
}

/// One way of talking to a server.
#[derive(Clone, Copy)]
struct Route {
    transport: Transport,
    era: Era,
}

/// Tries the routes that the settings leave open. A process that was started is left in `process`, whatever happens.
pub(super) async fn open(
    server: &Arc<Server>,
    host: &Host,
    process: &mut Option<Process>,
) -> Result<Connection, Failure> {
    let first = Route { transport: server.settings.first_transport(), era: server.settings.protocol };
    let first_failure = match attempt(server, host, first, process).await {
        Ok(connection) => return Ok(connection),
        Err(failure) => failure,
    };
    for route in fallbacks(&server.settings, first, &first_failure) {
        if let Some(earlier) = process.take() {
            earlier.end(&host.secrets()).await;
        }
        if let settled @ (Ok(_) | Err(Failure::Unauthorized)) = attempt(server, host, route, process).await {
            return settled;
        }
    }
    Err(first_failure)
}

/// The routes that are worth trying after the first has failed in this way.
fn fallbacks(settings: &ServerSettings, Route { transport, era }: Route, failure: &Failure) -> Vec<Route> {
    let may_change_era = era == Era::Auto && transport != Transport::Sse;
    let may_be_sse = transport == Transport::Http && settings.transport.is_none() && era != Era::Stateless;
    let mut routes = Vec::new();
    match failure {
        Failure::OnlyStateless if may_change_era => routes.push(Route { transport, era: Era::Stateless }),
        Failure::Handshake(_) => {
            // Some older servers hang up on a probe that comes before `initialize`.
            if may_change_era {
                routes.push(Route { transport, era: Era::Legacy });
            }
            if may_be_sse {
                routes.push(Route { transport: Transport::Sse, era: Era::Legacy });
            }
        }
        _ => {}
    }
    routes
}

async fn attempt(
    server: &Arc<Server>,
    host: &Host,
    route: Route,
    process: &mut Option<Process>,
) -> Result<Connection, Failure> {
    if route.transport != Transport::Stdio {
        return attempt_over_http(server, host, route).await;
    }
    let settings = &server.settings;
    let (started, output, input) =
        Process::spawn(settings, host).map_err(|cause| Failure::Final(cannot_start(settings, &cause)))?;
    let process = process.insert(started);
    let output = lines::screened(output, DEFAULT_MAX_LINE_LENGTH, tasks::replacement);
    tokio::select! {
        outcome = handshake(server, host, AsyncRwTransport::new(output, input), route) => outcome,
        () = process.exited() => Err(Failure::Handshake("it ended before it answered".into())),
    }
}

async fn attempt_over_http(server: &Arc<Server>, host: &Host, route: Route) -> Result<Connection, Failure> {
    let settings = &server.settings;
    let is_signed_out = || server.account.as_ref().is_some_and(|account| !account.is_signed_in());
    if settings.auth.is_some() && is_signed_out() {
        return Err(Failure::Unauthorized);
    }
    let url = http_client::url(settings).map_err(Failure::Final)?;
    let headers = http::headers(settings).map_err(Failure::Final)?;
    let client = http_client::build(settings).map_err(Failure::Final)?;
    let http = Http::new(client, server.account.clone());

    if route.transport == Transport::Sse {
        let era = if route.era == Era::Auto { Era::Legacy } else { route.era };
        return match Sse::open(http, &url, headers).await {
            Ok(wire) => handshake(server, host, wire, Route { era, ..route }).await,
            Err(HttpError::AuthRequired(_)) => Err(Failure::Unauthorized),
            Err(cause) => Err(Failure::Final(explain_transport(&cause))),
        };
    }

    // A broken stream is resumed a few times; then its call fails, rather than wait out its timeout.
    let mut resumption = ExponentialBackoff::default();
    resumption.max_times = Some(3);
    resumption.base_duration = Duration::from_millis(250);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    config.retry_config = Arc::new(resumption);
    // One request more than the calls leaves room for a cancellation or a ping.
    config.max_concurrent_requests = MAX_PARALLEL_CALLS + 1;
    handshake(server, host, StreamableHttpClientTransport::with_client(http, config), route).await
}

fn cannot_start(settings: &ServerSettings, cause: &io::Error) -> String {
    let command = settings.command.as_deref().unwrap_or_default();
    match &settings.cwd {
        Some(cwd) if !Path::new(cwd).is_dir() => format!("cannot start `{command}`: its `cwd`, {cwd}, is no directory"),
        _ if command.contains(' ') => format!("cannot start `{command}`: {cause}; arguments belong in `args`"),
        _ => format!("cannot start `{command}`: {cause}; check `command` and PATH"),
    }
}

async fn handshake(
    server: &Arc<Server>,
    host: &Host,
    wire: impl Wire<RoleClient> + 'static,
    Route { transport, era }: Route,
) -> Result<Connection, Failure> {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let lifecycle = match era {
        Era::Auto => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
        Era::Legacy => ClientLifecycleMode::Initialize,
        Era::Stateless => ClientLifecycleMode::Discover { preferred_versions },
    };
    let closed = CancellationToken::new();
    let released = CancellationToken::new();
    let rounds = Arc::default();
    let wire = Watched {
        wire,
        server: Arc::clone(server),
        closed: closed.clone(),
        rounds: Arc::clone(&rounds),
        _released: released.clone().drop_guard(),
    };
    let session = Inbound::new(server, host).serve_with_lifecycle(wire, lifecycle).await?;
    session.set_response_cache_config(ClientCacheConfig::disabled()).await;
    Ok(Connection { session: Arc::new(session), transport, closed, released, rounds })
}

/// Wraps a transport, to learn at once when the server has gone, to note progress tokens, and to repair answers.
struct Watched<W> {
    wire: W,
    server: Arc<Server>,
    closed: CancellationToken,
    rounds: Arc<AtomicU64>,
    _released: DropGuard,
}

impl<W: Wire<RoleClient>> Wire<RoleClient> for Watched<W> {
    type Error = W::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), W::Error>> + Send + 'static {
        self.server.callers.note_outgoing(&mut message);
        self.wire.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.wire.receive().await;
        match &mut message {
            Some(ServerJsonRpcMessage::Response(response)) => match &mut response.result {
                ServerResult::InputRequiredResult(_) => {
                    self.rounds.fetch_add(1, Ordering::Relaxed);
                }
                result => repair::result(result),
            },
            Some(_) => {}
            None => self.closed.cancel(),
        }
        message
    }

    async fn close(&mut self) -> Result<(), W::Error> {
        self.closed.cancel();
        self.wire.close().await
    }
}
