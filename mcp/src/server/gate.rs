//! Checks each HTTP request's token and path, and passes it to its route or to the sessions of that token.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolyard_registry::CancellationToken;

use super::connections::Slots;
use super::handler::Handler;
use super::shared::{Shared, WIND_DOWN};
use super::token::TokenIndex;
use super::{files, monitoring};
use crate::settings::HttpSettings;

const MAX_SESSIONS: usize = 4_096;
const SESSION_IDLE_TIME: Duration = Duration::from_secs(3_600);
/// How many requests may be in their [`TURN`] at once. Further ones wait, which costs far less memory than a call does.
const MAX_TURNS: usize = 128;
/// A request that takes longer than this is probably waiting for something, so it no longer holds the next one back.
const TURN: Duration = Duration::from_secs(1);

pub(super) struct Gate {
    shared: Arc<Shared>,
    /// One for each token, so that a session is unknown to the holders of any other.
    holders: Vec<TokenHolder>,
    slots: Slots,
    turns: Semaphore,
    /// The POST requests whose answer has not yet been handed to their connection.
    unanswered: TaskTracker,
    /// Ends every session and stream.
    closed: CancellationToken,
}

/// What the server keeps for the clients that have one token.
struct TokenHolder {
    /// Digests are compared, so that the time a comparison takes says nothing about a token.
    token_digest: Vec<u8>,
    sessions: Arc<LocalSessionManager>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
}

impl TokenHolder {
    fn new(token: &str, shared: &Arc<Shared>, config: StreamableHttpServerConfig) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE_TIME);
        let sessions = Arc::new(sessions);
        let shared = Arc::clone(shared);
        let make_handler = move || Ok(Handler::new(Arc::clone(&shared)));
        let service = StreamableHttpService::new(make_handler, Arc::clone(&sessions), config);
        Self { token_digest: Sha256::digest(token).to_vec(), sessions, service }
    }
}

impl Gate {
    pub(super) fn new(shared: &Arc<Shared>, settings: HttpSettings, slots: Slots) -> Self {
        let closed = CancellationToken::new();
        let mut config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(settings.allowed_hosts)
            .with_allowed_origins(settings.allowed_origins)
            .with_cancellation_token(closed.clone())
            .enforce_origin_validation();
        config.max_request_body_bytes = settings.max_request_bytes;
        config.json_response = true;
        let holders = settings.tokens.iter().map(|token| TokenHolder::new(token, shared, config.clone())).collect();
        Self {
            shared: Arc::clone(shared),
            holders,
            slots,
            turns: Semaphore::new(MAX_TURNS),
            unanswered: TaskTracker::new(),
            closed,
        }
    }

    /// Waits until the requests under way have their answers, and then ends the sessions and their streams.
    pub(super) async fn close(&self) {
        self.unanswered.close();
        if timeout(WIND_DOWN, self.unanswered.wait()).await.is_err() {
            tracing::warn!("{} requests get no answer, since the server is ending", self.unanswered.len());
        }
        self.closed.cancel();
    }

    /// The token that ends every session and stream.
    pub(super) fn closed(&self) -> &CancellationToken {
        &self.closed
    }

    async fn answer(&self, mut request: Request) -> Response {
        // A load balancer or a kubelet has no token, and the answer tells nothing of what runs here.
        if matches!(request.uri().path(), "/health" | "/healthz") {
            return monitoring::health(&self.shared);
        }
        let Some(token) = self.token_in(request.headers()) else {
            let advice = "Send the server's token in the header `Authorization: Bearer TOKEN`.\n";
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response();
        };
        match request.uri().path() {
            "/" | "/mcp" | "/mcp/" => {}
            "/metrics" => return monitoring::metrics(&self.shared),
            "/files" => return Box::pin(files::answer(&self.shared, token, request)).await,
            _ => return (StatusCode::NOT_FOUND, "The MCP endpoint is /mcp.\n").into_response(),
        }
        if opens_session(&request) && self.open_sessions().await >= MAX_SESSIONS {
            return (StatusCode::SERVICE_UNAVAILABLE, "Too many sessions are open; end some first.\n").into_response();
        }
        // A GET opens a stream that has no end, so only a POST is waited for.
        let unanswered = (request.method() == Method::POST).then(|| self.unanswered.token());
        request.extensions_mut().insert(TokenIndex(token));
        let response = self.handle_in_turn(&self.holders[token], request).await;
        match unanswered {
            Some(unanswered) if is_event_stream(&response) => response.map(|body| holding(body, unanswered)),
            _ => response,
        }
    }

    /// Passes a request to the SDK when its turn comes. A burst of quick calls is thereby worked off a few at a time,
    /// while any number of slow ones can run side by side.
    async fn handle_in_turn(&self, holder: &TokenHolder, request: Request) -> Response {
        let queued = self.shared.metrics.as_ref().map(|metrics| metrics.queued());
        let turn = self.turns.acquire().await;
        drop(queued);
        let mut handling = Box::pin(holder.service.handle(request));
        if let Ok(response) = timeout(TURN, &mut handling).await {
            return response.into_response();
        }
        drop(turn);
        handling.await.into_response()
    }

    async fn open_sessions(&self) -> usize {
        let mut count = 0;
        for holder in &self.holders {
            count += holder.sessions.sessions.read().await.len();
        }
        count
    }

    /// The position of the request's bearer token among the server's, if it is one of them.
    fn token_in(&self, headers: &HeaderMap) -> Option<usize> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        let digest = Sha256::digest(token.trim());
        self.holders.iter().position(|holder| holder.token_digest == digest[..])
    }
}

/// Answers any HTTP request.
pub(super) async fn admit(State(gate): State<Arc<Gate>>, request: Request) -> Response {
    let mut response = gate.answer(request).await;
    if gate.slots.are_scarce() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Whether a request is of the older era and belongs to no session yet.
fn opens_session(request: &Request) -> bool {
    let has = |name: &str| request.headers().contains_key(name);
    request.method() == Method::POST && !has("mcp-session-id") && !has("mcp-method")
}

fn is_event_stream(response: &Response) -> bool {
    response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream")
}

/// Counts a request as unanswered until its stream of events has ended, since the answer is the last of them.
fn holding(body: Body, unanswered: TaskTrackerToken) -> Body {
    Body::from_stream(body.into_data_stream().inspect(move |_| {
        let _lives_as_long_as_the_stream = &unanswered;
    }))
}
