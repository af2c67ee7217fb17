//! One outside server as its callers see it, across any number of connections.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use rmcp::model::ErrorCode;
use rmcp::{ErrorData, ServiceError};
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{CallContext, CancellationToken, Host};

use super::connect::{self, Connection, Failure, Session};
use super::http::HttpError;
use super::inbound::Allowance;
use super::process::NESTED;
use super::{ServerState, ServerStatus, names, scan, supervise};
use crate::oauth::Account;
use crate::{ServerSettings, Settings, Suspicion, Transport, lock};

pub(super) const MAX_PARALLEL_CALLS: usize = 64;
const NOT_REPEATED: &str = "The call may have run and was not repeated; check its effect before you call again.";
/// What the official Python SDK says when a tool asks the client something mid-call in the stateless era.
const NO_BACK_CHANNEL: &str = "no back-channel";
const USE_LEGACY: &str = " Set `protocol = \"legacy\"` for this server.";

/// What the links of one runtime share.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub host: Weak<Host>,
    pub tasks: TaskTracker,
    pub stop: CancellationToken,
}

pub(super) struct Snapshot {
    pub status: ServerStatus,
    pub connection: Option<Connection>,
    /// How many attempts to connect have ended, either way.
    pub attempts: u64,
    /// No attempt will follow.
    pub over: bool,
}

pub(super) struct Link {
    pub name: String,
    pub prefix: String,
    pub settings: ServerSettings,
    pub suspicion: Suspicion,
    pub around: Surroundings,
    pub account: Option<Arc<Account>>,
    pub state: watch::Sender<Snapshot>,
    /// A call waits for a connection.
    pub wanted: Notify,
    /// A call met a fault, so the connection should be checked.
    pub doubted: Notify,
    pub tools_changed: Notify,
    pub samples: Allowance,
    pub questions: Allowance,
    started: AtomicBool,
    turns: Semaphore,
    callers: Mutex<BTreeMap<u64, CallContext>>,
    next_caller: AtomicU64,
}

impl Link {
    pub(super) fn new(
        name: &str,
        all: &[&str],
        written: &ServerSettings,
        common: &Settings,
        around: Surroundings,
    ) -> Self {
        let resolved = around.host.upgrade().filter(|_| written.enabled).map(|host| written.clone().resolved(&host));
        let is_nested = around.host.upgrade().is_some_and(|host| host.variable(NESTED).is_some());
        let (settings, state, detail) = match resolved {
            None => (written.clone(), ServerState::Disabled, None),
            Some(Ok(settings)) if is_nested && settings.runs_toolyard() => {
                (settings, ServerState::Disabled, Some("a toolyard that toolyard started starts no further one".into()))
            }
            Some(Ok(settings)) => (settings, ServerState::NotStarted, None),
            Some(Err(reason)) => (written.clone(), ServerState::Failed, Some(reason)),
        };
        let (over, transport) = (state != ServerState::NotStarted, transport_of(&settings));
        let status =
            ServerStatus { name: name.into(), transport, state, detail, protocol: None, tools: 0, warnings: vec![] };
        let (wanted, doubted, tools_changed, samples, questions, callers, next_caller) = Default::default();
        Self {
            name: name.into(),
            prefix: names::prefix(name, all),
            suspicion: settings.suspicious_descriptions.unwrap_or(common.suspicious_descriptions),
            account: Account::new(name, &settings, &around).filter(|_| !over).map(Arc::new),
            state: watch::Sender::new(Snapshot { status, connection: None, attempts: 0, over }),
            started: AtomicBool::new(over),
            turns: Semaphore::new(if settings.supports_parallel_tool_calls { MAX_PARALLEL_CALLS } else { 1 }),
            settings,
            around,
            wanted,
            doubted,
            tools_changed,
            samples,
            questions,
            callers,
            next_caller,
        }
    }

    pub(super) fn toolset(&self) -> String {
        format!("mcp-{}", self.name)
    }

    pub(super) fn transport(&self) -> Transport {
        transport_of(&self.settings)
    }

    pub(super) fn start(self: &Arc<Self>) {
        if !self.started.swap(true, Ordering::Relaxed) {
            self.state.send_modify(|state| state.status.state = ServerState::Connecting);
            self.around.tasks.spawn(supervise::run(Arc::clone(self)));
        }
    }

    /// Waits until the first attempt to connect has ended.
    pub(super) async fn ready(self: &Arc<Self>) {
        self.start();
        self.attempts_exceed(0).await;
    }

    async fn attempts_exceed(&self, seen: u64) {
        self.state.subscribe().wait_for(|state| state.attempts > seen || state.over).await.ok();
    }

    /// The open connection, or the outcome of one more attempt to make one.
    pub(super) async fn connection(self: &Arc<Self>) -> Result<Connection, ToolError> {
        let open = |state: &Snapshot| state.connection.clone().filter(|connection| !connection.closed.is_cancelled());
        let (connection, seen) = {
            let state = self.state.borrow();
            (open(&state), state.attempts)
        };
        if let Some(connection) = connection {
            return Ok(connection);
        }
        self.start();
        self.wanted.notify_one();
        self.attempts_exceed(seen).await;
        let state = self.state.borrow();
        open(&state).ok_or_else(|| {
            let reason = state.status.detail.clone().unwrap_or_else(|| format!("it is {}", state.status.state));
            self.unavailable(&reason)
        })
    }

    /// Sends one request, once. Dropping it on a timeout or a cancellation tells the server to stop.
    pub(super) async fn request<T, F>(
        self: &Arc<Self>,
        context: &CallContext,
        send: impl FnOnce(Arc<Session>) -> F,
    ) -> Result<T, ToolError>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let mut sent = false;
        let exchange = async {
            let _turn = self.turns.acquire().await?;
            let connection = self.connection().await?;
            let (caller, rounds) = (Caller::enter(self, context), connection.rounds.load(Ordering::Relaxed));
            sent = true;
            let answer = tokio::select! {
                biased;
                answer = send(connection.session) => answer,
                () = connection.released.cancelled() => Err(ServiceError::TransportClosed),
            };
            // A connection is checked only while it has no caller.
            drop(caller);
            answer.map_err(|error| match error {
                ServiceError::McpError(refusal) => self.refused(refusal),
                // After an earlier round, part of the call may have run.
                error
                    if connect::turned_away(&error).is_some()
                        && connection.rounds.load(Ordering::Relaxed) == rounds =>
                {
                    self.not_made(error)
                }
                error => self.failed(error),
            })
        };
        let timeout = self.settings.timeout;
        let cause = match context.cancellation().run_until_cancelled(tokio::time::timeout(timeout, exchange)).await {
            Some(Ok(outcome)) => return outcome,
            Some(Err(_)) => {
                self.doubted.notify_one();
                format!("timed out after {} s", timeout.as_secs_f64())
            }
            None => "was cancelled".to_owned(),
        };
        let fate =
            if sent { format!("The server was told to stop. {NOT_REPEATED}") } else { "It was never sent.".into() };
        Err(tool_error(format!("The call to the MCP server `{}` {cause}. {fate}", self.name)))
    }

    fn refused(&self, ErrorData { code, message, data }: ErrorData) -> ToolError {
        // It may be the session that is refused, in words that we do not know.
        let is_about_the_call = [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND].contains(&code);
        if self.transport() != Transport::Stdio && !is_about_the_call {
            self.doubted.notify_one();
        }
        let advice = if message.contains(NO_BACK_CHANNEL) { USE_LEGACY } else { "" };
        let failure = tool_error(format!("The call to the MCP server `{}` failed: {message}{advice}", self.name));
        let failure = failure.with("code", code.0);
        match data.filter(|data| !data.is_null()) {
            Some(data) => failure.with("data", data),
            None => failure,
        }
    }

    fn not_made(&self, error: ServiceError) -> ToolError {
        // A check would only ask the authorization server again.
        if !matches!(connect::turned_away(&error), Some(HttpError::Auth(_))) {
            self.doubted.notify_one();
        }
        self.unavailable(&self.reason(&error.into()))
    }

    fn unavailable(&self, reason: &str) -> ToolError {
        tool_error(format!("The MCP server `{}` is not available, so the call was not made: {reason}", self.name))
    }

    fn failed(&self, error: ServiceError) -> ToolError {
        let name = &self.name;
        self.doubted.notify_one();
        match Failure::from(error) {
            Failure::Unauthorized => {
                tool_error(format!("The MCP server `{name}` refused the call: {}", self.reason(&Failure::Unauthorized)))
            }
            other => tool_error(format!(
                "The call to the MCP server `{name}` got no usable answer ({}). {NOT_REPEATED}",
                self.reason(&other)
            )),
        }
    }

    pub(super) fn reason(&self, failure: &Failure) -> String {
        match failure {
            Failure::Unauthorized if self.account.is_none() => "it does not accept the `Authorization` header".into(),
            Failure::Unauthorized => format!("it needs a sign-in; run `toolyard mcp login {}`", self.name),
            Failure::OnlyStateless => "it refuses this protocol revision; check the `protocol` setting".into(),
            Failure::Final(reason) | Failure::Handshake(reason) => scan::excerpt(reason),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.callers).is_empty()
    }

    /// A sub-agent has no person to ask.
    pub(super) fn serves_only_sub_agents(&self) -> bool {
        let callers = lock(&self.callers);
        !callers.is_empty() && callers.values().all(|caller| caller.agent().ancestors().next().is_some())
    }

    /// While calls overlap, it is not known whose progress this is, and no caller may hear another's.
    pub(super) fn report_progress(&self, message: &str) {
        let callers: Vec<_> = lock(&self.callers).values().cloned().collect();
        let message = if callers.len() == 1 { message } else { "the MCP server is at work" };
        callers.iter().for_each(|caller| caller.report_progress(message));
    }
}

fn transport_of(settings: &ServerSettings) -> Transport {
    settings.transport.unwrap_or(if settings.url.is_some() { Transport::Http } else { Transport::Stdio })
}

struct Caller<'a>(&'a Link, u64);

impl<'a> Caller<'a> {
    fn enter(link: &'a Link, context: &CallContext) -> Self {
        let number = link.next_caller.fetch_add(1, Ordering::Relaxed);
        lock(&link.callers).insert(number, context.clone());
        Self(link, number)
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        lock(&self.0.callers).remove(&self.1);
    }
}
