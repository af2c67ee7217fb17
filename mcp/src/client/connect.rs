//! Opening a connection: the transport, and the protocol era.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ProtocolVersion, ServerJsonRpcMessage, ServerResult};
use rmcp::service::{ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport as Wire};
use rmcp::{RoleClient, ServiceError};
use tokio_util::sync::DropGuard;
use toolyard_registry::{CancellationToken, Host};

use super::http::{self, Http, HttpError};
use super::inbound::Inbound;
use super::link::{Link, MAX_PARALLEL_CALLS};
use super::process::Process;
use super::repair;
use super::sse::Sse;
use crate::{Era, ServerSettings, Transport, explain, lines};

pub(super) type Session = RunningService<RoleClient, Inbound>;

#[derive(Clone)]
pub(super) struct Connection {
    pub session: Arc<Session>,
    pub transport: Transport,
    /// Cancelled when the connection has ended.
    pub closed: CancellationToken,
    /// Cancelled once the transport has said its farewells.
    pub released: CancellationToken,
    /// How many times a call has been answered with a demand for a further round.
    pub rounds: Arc<AtomicU64>,
}

#[derive(Clone)]
pub(super) enum Failure {
    Unauthorized,
    /// Another era or transport would fare no better.
    Final(String),
    /// The server took our probe for the newest era late, and will now speak no other.
    OnlyStateless,
    Handshake(String),
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            error if error.is_authorization_required() => Self::Unauthorized,
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::from(*fallback),
            ClientInitializeError::JsonRpcError(refusal) if refusal.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION => {
                Self::OnlyStateless
            }
            ClientInitializeError::TransportError { error, .. } => Self::Handshake(explain_transport(&*error.error)),
            ClientInitializeError::ConnectionClosed(_) => Self::Handshake("it hung up before it answered".into()),
            other => Self::Handshake(explain(&other)),
        }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            error if error.is_authorization_required() => Self::Unauthorized,
            ServiceError::TransportSend(error) => Self::Final(explain_transport(&*error.error)),
            ServiceError::ResponseTooLarge { .. } => {
                Self::Final(format!("it is over the limit of {} MiB", DEFAULT_MAX_LINE_LENGTH >> 20))
            }
            other => Self::Final(explain(&other)),
        }
    }
}

/// The HTTP transport's reason, if the request certainly never reached a tool.
pub(super) fn turned_away(error: &ServiceError) -> Option<&HttpError> {
    let ServiceError::TransportSend(error) = error else { return None };
    error.error.downcast_ref().filter(|cause| match cause {
        HttpError::Client(cause) => cause.is_connect(),
        HttpError::Auth(_) | HttpError::InsufficientScope(_) | HttpError::SessionExpired => true,
        HttpError::ReinitializationFailed(_) => true,
        _ => false,
    })
}

fn explain_transport(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref() {
        // The path and the query of an address often hold a credential.
        Some(HttpError::Client(cause)) => match cause.url() {
            Some(url) => explain(cause).replace(url.as_str(), &url.origin().ascii_serialization()),
            None => explain(cause),
        },
        Some(HttpError::SessionExpired) => "it does not know our session".into(),
        Some(HttpError::InsufficientScope(refusal)) => format!(
            "the sign-in lacks a scope; add {:?} to `oauth.scope`, and sign in again",
            refusal.required_scope.as_deref().unwrap_or("it")
        ),
        _ if error.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe) => {
            "it hung up".into()
        }
        _ => explain(error),
    }
}

/// Tries the ways that the settings leave open. A process that was started is left in `process`, whatever happens.
pub(super) async fn open(link: &Arc<Link>, host: &Host, process: &mut Option<Process>) -> Result<Connection, Failure> {
    let (transport, era) = (link.transport(), link.settings.protocol);
    let first = attempt(link, host, transport, era, process).await;
    let negotiable = era == Era::Auto && transport != Transport::Sse;
    let mut others = Vec::new();
    match &first {
        Err(Failure::OnlyStateless) if negotiable => others.push((transport, Era::Stateless)),
        Err(Failure::Handshake(_)) => {
            // Some older servers hang up on a probe that comes before `initialize`.
            others.extend(negotiable.then_some((transport, Era::Legacy)));
            let unstated = transport == Transport::Http && link.settings.transport.is_none() && era != Era::Stateless;
            others.extend(unstated.then_some((Transport::Sse, Era::Legacy)));
        }
        _ => {}
    }
    for (transport, era) in others {
        if let Some(earlier) = process.take() {
            earlier.end().await;
        }
        if let settled @ (Ok(_) | Err(Failure::Unauthorized)) = attempt(link, host, transport, era, process).await {
            return settled;
        }
    }
    first
}

async fn attempt(
    link: &Arc<Link>,
    host: &Host,
    transport: Transport,
    era: Era,
    process: &mut Option<Process>,
) -> Result<Connection, Failure> {
    let (settings, inbound) = (&link.settings, Inbound::new(link, host));
    if transport == Transport::Stdio {
        let (started, output, input) =
            Process::spawn(settings, host).map_err(|cause| Failure::Final(cannot_start(settings, &cause)))?;
        let process = process.insert(started);
        let output = lines::screened(output, DEFAULT_MAX_LINE_LENGTH, lines::replacement);
        return tokio::select! {
            outcome = handshake(inbound, AsyncRwTransport::new(output, input), transport, era) => outcome,
            () = process.exited() => Err(Failure::Handshake("it ended before it answered".into())),
        };
    }
    if settings.auth.is_some() && link.account.as_ref().is_some_and(|account| !account.is_signed_in()) {
        return Err(Failure::Unauthorized);
    }
    let url = http::url(settings).map_err(Failure::Final)?;
    let headers = http::headers(settings).map_err(Failure::Final)?;
    let http = Http { client: http::client(settings).map_err(Failure::Final)?, account: link.account.clone() };
    if transport == Transport::Sse {
        return match Sse::open(http, &url, headers).await {
            Ok(wire) => handshake(inbound, wire, transport, if era == Era::Auto { Era::Legacy } else { era }).await,
            Err(HttpError::AuthRequired(_)) => Err(Failure::Unauthorized),
            Err(cause) => Err(Failure::Final(explain_transport(&cause))),
        };
    }
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    // A broken stream is resumed a few times; then its call fails, rather than wait out its timeout.
    let mut resumption = ExponentialBackoff::default();
    (resumption.max_times, resumption.base_duration) = (Some(3), Duration::from_millis(250));
    config.retry_config = Arc::new(resumption);
    config.max_concurrent_requests = MAX_PARALLEL_CALLS + 1;
    handshake(inbound, StreamableHttpClientTransport::with_client(http, config), transport, era).await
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
    inbound: Inbound,
    wire: impl Wire<RoleClient> + 'static,
    transport: Transport,
    era: Era,
) -> Result<Connection, Failure> {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let lifecycle = match era {
        Era::Auto => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
        Era::Legacy => ClientLifecycleMode::Initialize,
        Era::Stateless => ClientLifecycleMode::Discover { preferred_versions },
    };
    let (closed, released) = (CancellationToken::new(), CancellationToken::new());
    let rounds = Arc::default();
    let wire =
        Watched { wire, closed: closed.clone(), rounds: Arc::clone(&rounds), _released: released.clone().drop_guard() };
    let session = inbound.serve_with_lifecycle(wire, lifecycle).await?;
    session.set_response_cache_config(ClientCacheConfig::disabled()).await;
    Ok(Connection { session: Arc::new(session), transport, closed, released, rounds })
}

/// Tells us at once when the server has gone, and repairs its answers.
struct Watched<W> {
    wire: W,
    closed: CancellationToken,
    rounds: Arc<AtomicU64>,
    _released: DropGuard,
}

impl<W: Wire<RoleClient>> Wire<RoleClient> for Watched<W> {
    type Error = W::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), W::Error>> + Send + 'static {
        self.wire.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.wire.receive().await;
        match &mut message {
            Some(ServerJsonRpcMessage::Response(response)) => match &mut response.result {
                ServerResult::InputRequiredResult(_) => drop(self.rounds.fetch_add(1, Ordering::Relaxed)),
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
