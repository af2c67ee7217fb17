//! One outside server as its callers see it, across any number of connections.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use rmcp::model::{ErrorCode, RequestMetaObject};
use rmcp::{ErrorData, ServiceError};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, timeout};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{CallContext, Host};

use super::allowance::Allowance;
use super::callers::Callers;
use super::connect::{Connection, MAX_PARALLEL_CALLS, Session};
use super::failure::{Failure, HttpError, turned_away};
use super::names;
use super::process::NESTED;
use super::server::Server;
use super::status::{ServerState, ServerStatus};
use crate::oauth::Account;
use crate::settings::{ServerSettings, Settings, Transport};
use crate::surroundings::Surroundings;

const NOT_REPEATED: &str = "The call may have run and was not repeated; check its effect before you call again.";
/// What the official Python SDK says when a tool asks the client something mid-call in the stateless era.
const NO_BACK_CHANNEL: &str = "no back-channel";
const USE_LEGACY: &str = " Set `protocol = \"legacy\"` for this server.";

/// What the supervisor publishes about a link.
pub(super) struct LinkState {
    pub status: ServerStatus,
    pub connection: Option<Connection>,
    /// How many attempts to connect have ended, either way.
    pub attempts: u64,
    /// Whether no further attempt will be made.
    pub is_final: bool,
}

impl LinkState {
    fn open_connection(&self) -> Option<Connection> {
        self.connection.clone().filter(|connection| !connection.closed.is_cancelled())
    }
}

/// Joins the callers of a server's tools to the supervisor that keeps it connected.
pub(super) struct Link {
    pub server: Arc<Server>,
    pub surroundings: Surroundings,
    pub state: watch::Sender<LinkState>,
    /// When the supervisor was started.
    pub started: OnceLock<Instant>,
    /// Notified when a call waits for a connection, so that the supervisor tries again at once.
    pub connection_wanted: Notify,
    /// Notified when a call has met a fault, so that the supervisor checks the connection.
    pub check_wanted: Notify,
    /// One permit for each call that the server takes at once.
    turns: Semaphore,
}

impl Link {
    /// Prepares a server from its settings as `written`. One that is disabled or wrongly set up will never be started.
    pub(super) fn new(
        name: &str,
        all_names: &[&str],
        written: &ServerSettings,
        common: &Settings,
        host: &Host,
        surroundings: &Surroundings,
    ) -> Self {
        let resolved = written.enabled.then(|| written.clone().resolved(host));
        let (settings, state, detail) = match resolved {
            None => (written.clone(), ServerState::Disabled, None),
            Some(Err(reason)) => (written.clone(), ServerState::Failed, Some(reason)),
            Some(Ok(settings)) if host.variable(NESTED).is_some() && settings.runs_toolyard() => {
                (settings, ServerState::Disabled, Some("a toolyard that toolyard started starts no further one".into()))
            }
            Some(Ok(settings)) => (settings, ServerState::NotStarted, None),
        };
        let is_final = state != ServerState::NotStarted;
        let status = ServerStatus {
            name: name.into(),
            transport: settings.first_transport(),
            state,
            detail,
            protocol: None,
            tools: 0,
            warnings: Vec::new(),
        };
        let calls_at_once = if settings.supports_parallel_tool_calls { MAX_PARALLEL_CALLS } else { 1 };
        let server = Server {
            name: name.into(),
            prefix: names::prefix(name, all_names),
            suspicion: settings.suspicious_descriptions.unwrap_or(common.suspicious_descriptions),
            account: if is_final { None } else { Account::new(name, &settings, surroundings).map(Arc::new) },
            settings,
            callers: Callers::default(),
            samples: Allowance::default(),
            questions: Allowance::default(),
            tools_changed: Notify::new(),
        };
        Self {
            server: Arc::new(server),
            surroundings: surroundings.clone(),
            state: watch::Sender::new(LinkState { status, connection: None, attempts: 0, is_final }),
            started: OnceLock::new(),
            connection_wanted: Notify::new(),
            check_wanted: Notify::new(),
            turns: Semaphore::new(calls_at_once),
        }
    }

    /// Waits until more than `seen` attempts to connect have ended, or none will follow.
    pub(super) async fn attempts_exceed(&self, seen: u64) {
        self.state.subscribe().wait_for(|state| state.attempts > seen || state.is_final).await.ok();
    }

    /// Returns the open connection, or else the outcome of one more attempt. The supervisor must have been started.
    pub(super) async fn connection(&self) -> Result<Connection, ToolError> {
        let attempts_seen = {
            let state = self.state.borrow();
            if let Some(connection) = state.open_connection() {
                return Ok(connection);
            }
            state.attempts
        };
        self.connection_wanted.notify_one();
        self.attempts_exceed(attempts_seen).await;
        let state = self.state.borrow();
        state.open_connection().ok_or_else(|| {
            let reason = state.status.detail.clone().unwrap_or_else(|| format!("it is {}", state.status.state));
            self.unavailable(&reason)
        })
    }

    /// Sends one request, once. On a timeout or a cancellation its future is dropped, which tells the server to stop.
    ///
    /// `send` is given the `_meta` that ties the server's reports of progress to a tool call.
    pub(super) async fn request<T, F>(
        &self,
        context: &CallContext,
        send: impl FnOnce(Arc<Session>, RequestMetaObject) -> F,
    ) -> Result<T, ToolError>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let progressed = Arc::new(Notify::new());
        let mut was_sent = false;
        let exchange = async {
            let _turn = self.turns.acquire().await?;
            let connection = self.connection().await?;
            let ticket = self.server.callers.enter(context, Arc::clone(&progressed));
            let rounds_before = connection.rounds.load(Ordering::Relaxed);
            was_sent = true;
            let answer = tokio::select! {
                biased;
                answer = send(connection.session, ticket.meta()) => answer,
                () = connection.released.cancelled() => Err(ServiceError::TransportClosed),
            };
            // The errors below ask for a check, and a connection is checked only while it has no caller.
            drop(ticket);
            // After an earlier round, part of the call may have run.
            let is_first_round = connection.rounds.load(Ordering::Relaxed) == rounds_before;
            answer.map_err(|error| match error {
                ServiceError::McpError(refusal) => self.refused(refusal),
                error if is_first_round && turned_away(&error).is_some() => self.not_made(error),
                error => self.failed(error),
            })
        };
        let (kind, cause) = tokio::select! {
            biased;
            () = context.cancellation().cancelled() => (ErrorKind::Cancelled, "was cancelled".to_owned()),
            outcome = exchange => return outcome,
            cause = self.time_out(&progressed) => (ErrorKind::TimedOut, cause),
        };
        if kind == ErrorKind::TimedOut {
            self.check_wanted.notify_one();
        }
        let fate =
            if was_sent { format!("The server was told to stop. {NOT_REPEATED}") } else { "It was never sent.".into() };
        Err(tool_error(format!("The call to the MCP server `{}` {cause}. {fate}", self.server.name)).with_kind(kind))
    }

    /// Returns when a call has run out of time, and says how. Progress renews `timeout`, up to `max_timeout` in all.
    async fn time_out(&self, progressed: &Notify) -> String {
        let silence_limit = self.server.settings.timeout;
        let ceiling = self.server.settings.max_timeout.max(silence_limit);
        let silence = async { while timeout(silence_limit, progressed.notified()).await.is_ok() {} };
        match timeout(ceiling, silence).await {
            Ok(()) => format!("timed out after {} s with no answer or progress", silence_limit.as_secs_f64()),
            Err(_) => format!("timed out after {} s in all (max_timeout)", ceiling.as_secs_f64()),
        }
    }

    /// The error for a call that the server answered with a JSON-RPC error.
    fn refused(&self, ErrorData { code, message, data }: ErrorData) -> ToolError {
        // Unless the code blames the call, it may be the session that is refused, in words that we do not know.
        let is_about_the_call = [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND].contains(&code);
        if self.server.settings.first_transport() != Transport::Stdio && !is_about_the_call {
            self.check_wanted.notify_one();
        }
        let advice = if message.contains(NO_BACK_CHANNEL) { USE_LEGACY } else { "" };
        let kind = if code == ErrorCode::INVALID_PARAMS { ErrorKind::InvalidArguments } else { ErrorKind::Failed };
        let name = &self.server.name;
        let failure = tool_error(format!("The call to the MCP server `{name}` failed: {message}{advice}"));
        let failure = failure.with_kind(kind).with("code", code.0);
        match data {
            Some(data) if !data.is_null() => failure.with("data", data),
            _ => failure,
        }
    }

    /// The error for a call that certainly never reached a tool.
    fn not_made(&self, error: ServiceError) -> ToolError {
        // After a failed refresh, a check would only ask the authorization server again.
        if !matches!(turned_away(&error), Some(HttpError::Auth(_))) {
            self.check_wanted.notify_one();
        }
        let reason = Failure::from(&error).reason(&self.server, &self.surroundings.secrets());
        self.unavailable(&reason).with_source(error)
    }

    fn unavailable(&self, reason: &str) -> ToolError {
        let name = &self.server.name;
        let message = format!("The MCP server `{name}` is not available, so the call was not made: {reason}");
        tool_error(message).with_kind(ErrorKind::Unavailable)
    }

    /// The error for a call that was sent and got no usable answer.
    fn failed(&self, error: ServiceError) -> ToolError {
        self.check_wanted.notify_one();
        let name = &self.server.name;
        let failure = Failure::from(&error);
        let reason = failure.reason(&self.server, &self.surroundings.secrets());
        if matches!(failure, Failure::Unauthorized) {
            let message = format!("The MCP server `{name}` refused the call: {reason}");
            return tool_error(message).with_kind(ErrorKind::PermissionDenied).with_source(error);
        }
        let message = format!("The call to the MCP server `{name}` got no usable answer ({reason}). {NOT_REPEATED}");
        tool_error(message).with_kind(ErrorKind::Lost).with_source(error)
    }
}
