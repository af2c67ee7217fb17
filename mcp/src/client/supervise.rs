//! The task that keeps one server connected and its toolset up to date.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::future::OptionFuture;
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, PingRequest, SubscriptionFilter};
use rmcp::service::Subscription;
use tokio::time::{Instant, sleep, timeout};

use super::catalog;
use super::connect::{self, Connection, Session};
use super::failure::Failure;
use super::link::Link;
use super::listing::{self, Listing};
use super::process::Process;
use super::status::ServerState;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// After a connection that lasted this long, the pauses start again from the shortest.
const STEADY: Duration = Duration::from_secs(60);
const SIGN_IN_POLL: Duration = Duration::from_secs(2);
/// How long a transport has to tell the server that we are leaving.
const CLOSING_TIME: Duration = Duration::from_secs(3);
const SUBSCRIBING_TIME: Duration = Duration::from_secs(10);

/// Starts a link's supervisor, unless it has one or is never to be connected.
pub(super) fn start(link: &Arc<Link>) {
    if link.state.borrow().is_final {
        return;
    }
    let is_first_start = link.started.set(Instant::now()).is_ok();
    if is_first_start {
        link.state.send_modify(|state| state.status.state = ServerState::Connecting);
        link.surroundings.tasks.spawn(run(Arc::clone(link)));
    }
}

async fn run(link: Arc<Link>) {
    let stop = link.surroundings.stop.clone();
    let mut supervisor = Supervisor { link, process: None, connection: None, listed: None };
    stop.run_until_cancelled(supervisor.keep_connected()).await;
    supervisor.disconnect().await;
    supervisor.link.state.send_modify(|state| {
        state.is_final = true;
        state.status.state = ServerState::Stopped;
    });
}

/// Why the supervisor of an open connection woke up.
#[derive(Clone, Copy, PartialEq)]
enum Chore {
    /// The server's tools may have changed.
    Relist,
    /// The connection has been idle for a while, or a call met a fault.
    Check,
}

struct Supervisor {
    link: Arc<Link>,
    process: Option<Process>,
    connection: Option<Connection>,
    /// The tools that are registered now.
    listed: Option<Listing>,
}

impl Supervisor {
    /// Connects, watches the connection until it is lost, pauses, and starts over. It never returns.
    async fn keep_connected(&mut self) {
        let mut pauses = doubling_pauses();
        loop {
            let began = Instant::now();
            let attempt = self.connect_in_time().await;
            let attempt_failed = attempt.is_err();
            let failure = match attempt {
                Ok((connection, changes)) => self.watch(&connection, changes).await,
                Err(failure) => failure,
            };
            if !attempt_failed && began.elapsed() > STEADY {
                pauses = doubling_pauses();
            }

            let ending = self.disconnect().await;
            let reason = failure.reason(&self.link.server, &self.link.surroundings.secrets()) + &ending;
            let needs_sign_in = matches!(failure, Failure::Unauthorized) && self.link.server.account.is_some();
            self.publish_failure(if needs_sign_in { ServerState::NeedsSignIn } else { ServerState::Failed }, reason);
            // A successful attempt was counted when it connected.
            if attempt_failed {
                self.link.state.send_modify(|state| state.attempts += 1);
            }
            let usual_pause = pauses.next().unwrap_or(LONGEST_PAUSE);
            self.pause(if needs_sign_in { LONGEST_PAUSE } else { usual_pause }).await;
        }
    }

    /// Records why the server is not connected, and logs a reason that is new.
    fn publish_failure(&self, new_state: ServerState, reason: String) {
        self.link.state.send_modify(|state| {
            if state.status.detail.as_ref() != Some(&reason) {
                tracing::warn!("the MCP server `{}` is not available: {reason}", self.link.server.name);
            }
            state.status.state = new_state;
            state.status.detail = Some(reason);
        });
    }

    async fn connect_in_time(&mut self) -> Result<(Connection, Option<Subscription>), Failure> {
        let patience = self.link.server.settings.connect_timeout;
        timeout(patience, self.connect()).await.unwrap_or_else(|_| {
            let seconds = patience.as_secs_f64();
            Err(Failure::Final(format!("it did not answer within {seconds} s (connect_timeout)")))
        })
    }

    /// Waits before the next attempt. A sign-in or a call cuts the pause short.
    async fn pause(&self, length: Duration) {
        let sign_in = self.link.server.account.as_ref().map(|account| account.changed(SIGN_IN_POLL));
        tokio::select! {
            () = sleep(length) => {}
            Some(()) = OptionFuture::from(sign_in) => {}
            () = self.link.connection_wanted.notified() => sleep(FIRST_PAUSE).await,
        }
    }

    async fn connect(&mut self) -> Result<(Connection, Option<Subscription>), Failure> {
        let host = self.link.surroundings.host.upgrade().ok_or(Failure::Final("the runtime has ended".into()))?;
        let connection = connect::open(&self.link.server, &host, &mut self.process).await?;
        self.connection = Some(connection.clone());
        // Subscribing first leaves no moment in which a change could be missed.
        let changes = subscribe(&connection.session).await;
        self.refresh(&connection.session).await.map_err(|error| Failure::from(&error))?;
        self.link.state.send_modify(|state| {
            let status = &mut state.status;
            status.state = ServerState::Connected;
            status.transport = connection.transport;
            status.detail = None;
            status.protocol = connection.session.peer_info().map(|info| info.protocol_version.to_string());
            state.connection = Some(connection.clone());
            state.attempts += 1;
        });
        Ok((connection, changes))
    }

    /// Keeps the toolset current and checks the connection from time to time. Returns why the connection was lost.
    async fn watch(&mut self, connection: &Connection, mut changes: Option<Subscription>) -> Failure {
        let server = Arc::clone(&self.link.server);
        loop {
            let chore = match self.next_chore(connection, &mut changes).await {
                Ok(chore) => chore,
                Err(failure) => return failure,
            };
            // A server that is busy with a call may be slow to answer anything else.
            if chore == Chore::Check && !server.callers.is_empty() {
                continue;
            }
            let work = self.perform(chore, &connection.session, &mut changes);
            let failure = match timeout(server.settings.connect_timeout, work).await {
                Ok(done) => done.as_ref().err().map(Failure::from),
                Err(_) => Some(Failure::Final("it stopped answering".into())),
            };
            match failure {
                Some(failure) if server.callers.is_empty() => return failure,
                // Dropping the connection would end the calls under way, so the listing is tried again later.
                Some(_) if chore == Chore::Relist => server.tools_changed.notify_one(),
                _ => {}
            }
            // However fast a server announces changes, it is listed at this pace at most.
            connection.closed.run_until_cancelled(sleep(FIRST_PAUSE)).await;
        }
    }

    /// Waits until there is something to do. An error means that the connection is gone.
    async fn next_chore(
        &mut self,
        connection: &Connection,
        changes: &mut Option<Subscription>,
    ) -> Result<Chore, Failure> {
        let keepalive = self.link.server.settings.keepalive_interval;
        let exited = OptionFuture::from(self.process.as_mut().map(Process::exited));
        tokio::select! {
            () = connection.closed.cancelled() => Err(Failure::Final("it closed the connection".into())),
            Some(()) = exited => Err(Failure::Final("it ended".into())),
            () = self.link.server.tools_changed.notified() => Ok(Chore::Relist),
            Some(change) = OptionFuture::from(changes.as_mut().map(Subscription::next)) => {
                let has_subscription_ended = !matches!(change, Ok(Some(_)));
                if has_subscription_ended {
                    sleep(FIRST_PAUSE).await;
                    *changes = None;
                }
                Ok(Chore::Relist)
            }
            () = self.link.check_wanted.notified() => Ok(Chore::Check),
            () = sleep(keepalive), if !keepalive.is_zero() => Ok(Chore::Check),
        }
    }

    async fn perform(
        &mut self,
        chore: Chore,
        session: &Session,
        changes: &mut Option<Subscription>,
    ) -> Result<(), ServiceError> {
        if changes.is_none() {
            *changes = subscribe(session).await;
        }
        // The stateless era has no ping, so there a listing serves as the check.
        if chore == Chore::Check && !is_stateless(session) {
            return ping(session).await;
        }
        match self.refresh(session).await {
            // A refusal still shows that the server is there.
            Err(ServiceError::McpError(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Rebuilds the toolset if it differs, since a rebuild is announced to our own clients.
    async fn refresh(&mut self, session: &Session) -> Result<(), ServiceError> {
        let listed = listing::read(session).await?;
        if self.listed.as_ref() == Some(&listed) {
            return Ok(());
        }
        let Some(host) = self.link.surroundings.host.upgrade() else { return Ok(()) };
        let mut catalog = catalog::build(&self.link, &listed);
        self.listed = Some(listed);
        let offered = catalog.entries.len();
        let refusals = host.registry().replace_toolset(&self.link.server.toolset(), catalog.entries);
        catalog.warnings.extend(refusals.iter().map(ToString::to_string));
        self.link.state.send_modify(|state| {
            for warning in catalog.warnings.iter().filter(|warning| !state.status.warnings.contains(warning)) {
                tracing::warn!("the MCP server `{}`: {warning}", self.link.server.name);
            }
            state.status.tools = offered - refusals.len();
            state.status.warnings = catalog.warnings;
        });
        Ok(())
    }

    /// Closes the connection, and returns what is known of the process's end, to be appended to a reason.
    /// The tools stay registered, so that a call can bring the server back.
    async fn disconnect(&mut self) -> String {
        self.link.state.send_modify(|state| state.connection = None);
        if let Some(connection) = self.connection.take() {
            connection.session.cancellation_token().cancel();
            timeout(CLOSING_TIME, connection.released.cancelled()).await.ok();
            connection.released.cancel();
        }
        match self.process.take() {
            Some(process) => process.end(&self.link.surroundings.secrets()).await,
            None => String::new(),
        }
    }
}

fn doubling_pauses() -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).without_max_times().build()
}

fn is_stateless(session: &Session) -> bool {
    session.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
}

/// Subscribes to changes of the tools where that is needed. In the older era they come as plain notifications.
async fn subscribe(session: &Session) -> Option<Subscription> {
    let announces_changes = session.peer_info()?.capabilities.tools.as_ref()?.list_changed == Some(true);
    if !announces_changes || !is_stateless(session) {
        return None;
    }
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = Some(true);
    timeout(SUBSCRIBING_TIME, session.listen(filter)).await.ok()?.ok()
}

/// Checks that the server still knows us. It may not know `ping`, so a refusal counts only if it also refuses to list
/// its tools, as it did not before.
async fn ping(session: &Session) -> Result<(), ServiceError> {
    let unless_unknown = |outcome| match outcome {
        Err(ServiceError::McpError(refusal)) if refusal.code == ErrorCode::METHOD_NOT_FOUND => Ok(()),
        outcome => outcome,
    };
    let offers_tools = session.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
    let pinged = session.send_request(ClientRequest::PingRequest(PingRequest::default())).await;
    match unless_unknown(pinged.map(drop)) {
        Err(ServiceError::McpError(_)) if offers_tools => unless_unknown(session.list_tools(None).await.map(drop)),
        Err(ServiceError::McpError(_)) => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_five_minutes() {
        assert_eq!(
            [0, 1, 2, 11, 999].map(|earlier| doubling_pauses().nth(earlier).unwrap().as_millis()),
            [250, 500, 1_000, 300_000, 300_000]
        );
    }
}
