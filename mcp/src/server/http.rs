//! Serving many clients over Streamable HTTP.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use toolyard_registry::CallContext;

use super::handler::Handler;
use super::workspaces::Workspaces;
use super::{ServeError, Shared};

const MAX_SESSIONS: usize = 1_024;
const SESSION_IDLE_TIME: Duration = Duration::from_secs(3_600);
const LAST_REPLIES: Duration = Duration::from_secs(2);

/// The `[mcp.http]` section of the settings.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpSettings {
    /// Bearer tokens, each with workspaces of its own. One is generated if there are none.
    pub tokens: Vec<String>,
    /// `Host` values to accept besides loopback and the address that is bound.
    pub allowed_hosts: Vec<String>,
    /// `Origin` values to accept, such as `https://app.example.com:443`. Any other is refused.
    pub allowed_origins: Vec<String>,
    /// The largest request body.
    pub max_request_bytes: usize,
    /// Past this many workspaces with no call running, the one used longest ago is closed.
    pub max_idle_workspaces: usize,
}

impl Default for HttpSettings {
    fn default() -> Self {
        let (tokens, allowed_hosts, allowed_origins) = Default::default();
        Self { tokens, allowed_hosts, allowed_origins, max_request_bytes: 16 << 20, max_idle_workspaces: 256 }
    }
}

impl fmt::Debug for HttpSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HttpSettings").field("allowed_hosts", &self.allowed_hosts).finish_non_exhaustive()
    }
}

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
    generated: bool,
}

impl HttpServer {
    /// Binds `HOST:PORT`. A bare `PORT` or `:PORT` is on loopback.
    pub async fn bind(address: &str, mut settings: HttpSettings) -> Result<Self, ServeError> {
        if settings.tokens.iter().any(|token| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(ServeError::InvalidToken);
        }
        let generated = settings.tokens.is_empty();
        if generated {
            settings.tokens.push([(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat());
        }
        let port = address.strip_prefix(':').unwrap_or(address).parse::<u16>();
        let full = port.map_or_else(|_| address.to_owned(), |port| format!("127.0.0.1:{port}"));
        let listener = TcpListener::bind(&full).await;
        let listener = listener.map_err(|cause| ServeError::Listen { address: address.to_owned(), cause })?;
        let address = listener.local_addr()?;
        settings.allowed_hosts.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        settings.allowed_hosts.extend(full.rsplit_once(':').map(|(host, _)| host.to_owned()));
        settings.allowed_hosts.push(address.ip().to_string());
        Ok(Self { listener, address, settings, generated })
    }

    /// The address that was bound. Clients connect to the path `/mcp` there.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The token, if none was given and one had to be made.
    pub fn generated_token(&self) -> Option<&str> {
        self.settings.tokens.first().filter(|_| self.generated).map(String::as_str)
    }

    /// Serves the context's tools until the context is cancelled, and then closes every workspace.
    pub async fn serve(self, context: CallContext) -> Result<(), ServeError> {
        self.settings.tokens.iter().for_each(|token| context.host().add_secret("TOOLYARD_MCP_TOKEN", token));
        let mut shared = Shared::new(context);
        shared.workspaces = Some(Workspaces::new(&shared, &self.settings.tokens, self.settings.max_idle_workspaces));
        let shared = Arc::new(shared);
        let gate = Arc::new(Gate::new(&shared, self.settings));
        let router = axum::Router::new().fallback(admit).with_state(gate);
        let listener = self.listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, router).with_graceful_shutdown(shared.stop().clone().cancelled_owned());
        let outcome = tokio::select! {
            outcome = serving => outcome,
            () = async { shared.stop().cancelled().await; tokio::time::sleep(LAST_REPLIES).await } => Ok(()),
        };
        shared.workspaces.iter().for_each(Workspaces::close_all);
        shared.wind_down().await;
        Ok(outcome?)
    }
}

#[derive(Clone, Copy)]
struct TokenIndex(usize);

/// Which token a request came with. Over stdio there is one client, and it counts as the first.
pub(super) fn token_of(request: &RequestContext<RoleServer>) -> usize {
    request.extensions.get::<Parts>().and_then(|parts| parts.extensions.get()).map_or(0, |TokenIndex(index)| *index)
}

struct Gate {
    /// Digests are compared, so the time that takes says nothing about a token.
    digests: Vec<Vec<u8>>,
    /// One for each token, so that a session is unknown to the holders of any other.
    doors: Vec<Door>,
}

struct Door {
    sessions: Arc<LocalSessionManager>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
}

impl Door {
    fn new(shared: &Arc<Shared>, config: StreamableHttpServerConfig) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE_TIME);
        let (sessions, shared) = (Arc::new(sessions), Arc::clone(shared));
        let handlers = move || Ok(Handler::new(Arc::clone(&shared)));
        Self { service: StreamableHttpService::new(handlers, Arc::clone(&sessions), config), sessions }
    }
}

impl Gate {
    fn new(shared: &Arc<Shared>, settings: HttpSettings) -> Self {
        let mut config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(settings.allowed_hosts)
            .with_allowed_origins(settings.allowed_origins)
            .enforce_origin_validation();
        config.max_request_body_bytes = settings.max_request_bytes;
        config.cancellation_token = shared.stop().child_token();
        config.json_response = true;
        Self {
            digests: settings.tokens.iter().map(|token| Sha256::digest(token).to_vec()).collect(),
            doors: settings.tokens.iter().map(|_| Door::new(shared, config.clone())).collect(),
        }
    }

    async fn open_sessions(&self) -> usize {
        let mut count = 0;
        for door in &self.doors {
            count += door.sessions.sessions.read().await.len();
        }
        count
    }

    fn token(&self, headers: &HeaderMap) -> Option<TokenIndex> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let digest = Sha256::digest(token.trim()).to_vec();
        let index = self.digests.iter().position(|known| *known == digest)?;
        scheme.eq_ignore_ascii_case("bearer").then_some(TokenIndex(index))
    }
}

async fn admit(State(gate): State<Arc<Gate>>, mut request: Request) -> Response {
    let Some(token) = gate.token(request.headers()) else {
        let advice = "Send the server's token in the header `Authorization: Bearer TOKEN`.\n";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response();
    };
    if !matches!(request.uri().path(), "/" | "/mcp" | "/mcp/") {
        return (StatusCode::NOT_FOUND, "The MCP endpoint is /mcp.\n").into_response();
    }
    let continues = ["mcp-session-id", "mcp-method"].iter().any(|name| request.headers().contains_key(*name));
    let opens_session = request.method() == Method::POST && !continues;
    if opens_session && gate.open_sessions().await >= MAX_SESSIONS {
        return (StatusCode::SERVICE_UNAVAILABLE, "Too many sessions are open; end some first.\n").into_response();
    }
    request.extensions_mut().insert(token);
    gate.doors[token.0].service.handle(request).await.into_response()
}
