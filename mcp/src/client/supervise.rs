//! The task that keeps one server connected and its toolset up to date.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, PingRequest, SubscriptionFilter};
use rmcp::service::Subscription;
use tokio::time::{Instant, sleep, timeout};

use super::connect::{self, Connection, Failure, Session};
use super::link::Link;
use super::listing::{self, Listing};
use super::process::Process;
use super::{ServerState, catalog};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A connection that lasted this long starts the count of failures afresh.
const STEADY: Duration = Duration::from_secs(60);
const SIGN_IN_POLL: Duration = Duration::from_secs(2);
const FAREWELL: Duration = Duration::from_secs(3);

pub(super) async fn run(link: Arc<Link>) {
    let stop = link.around.stop.clone();
    let mut supervisor = Supervisor { link, process: None, connection: None, listed: None };
    stop.run_until_cancelled(supervisor.keep_connected()).await;
    supervisor.disconnect().await;
    supervisor.link.state.send_modify(|state| (state.over, state.status.state) = (true, ServerState::Stopped));
}

struct Supervisor {
    link: Arc<Link>,
    process: Option<Process>,
    connection: Option<Connection>,
    listed: Option<Listing>,
}

impl Supervisor {
    async fn keep_connected(&mut self) {
        let mut failures = 0;
        loop {
            let (began, patience) = (Instant::now(), self.link.settings.connect_timeout);
            let late =
                || Failure::Final(format!("it did not answer within {} s (connect_timeout)", patience.as_secs_f64()));
            let (failure, was_attempt) = match timeout(patience, self.connect()).await.unwrap_or_else(|_| Err(late())) {
                Ok((connection, changes)) => (self.watch(&connection, changes).await, false),
                Err(failure) => (failure, true),
            };
            failures = if !was_attempt && began.elapsed() > STEADY { 1 } else { failures + 1 };
            let mut reason = self.link.reason(&failure) + &self.disconnect().await;
            self.link.around.host.upgrade().inspect(|host| host.secrets().mask_text(&mut reason));
            let needs_sign_in = matches!(failure, Failure::Unauthorized) && self.link.account.is_some();
            self.link.state.send_modify(|state| {
                if state.status.detail.as_ref() != Some(&reason) {
                    tracing::warn!("the MCP server `{}` is not available: {reason}", self.link.name);
                }
                state.status.state = if needs_sign_in { ServerState::NeedsSignIn } else { ServerState::Failed };
                state.status.detail = Some(reason);
                state.attempts += u64::from(was_attempt);
            });
            self.pause(if needs_sign_in { LONGEST_PAUSE } else { backoff(failures) }).await;
        }
    }

    /// A sign-in or a call cuts the pause short.
    async fn pause(&self, length: Duration) {
        let sign_in = self.link.account.as_ref().map(|account| account.changed(SIGN_IN_POLL));
        tokio::select! {
            () = sleep(length) => {}
            Some(()) = OptionFuture::from(sign_in) => {}
            () = self.link.wanted.notified() => sleep(FIRST_PAUSE).await,
        }
    }

    async fn connect(&mut self) -> Result<(Connection, Option<Subscription>), Failure> {
        let host = self.link.around.host.upgrade().ok_or(Failure::Final("the runtime has ended".into()))?;
        let connection = connect::open(&self.link, &host, &mut self.process).await?;
        self.connection = Some(connection.clone());
        // Subscribing first leaves no moment in which a change could be missed.
        let changes = subscribe(&connection.session).await;
        self.refresh(&connection.session).await?;
        self.link.state.send_modify(|state| {
            let status = &mut state.status;
            (status.state, status.transport, status.detail) = (ServerState::Connected, connection.transport, None);
            status.protocol = connection.session.peer_info().map(|info| info.protocol_version.to_string());
            state.connection = Some(connection.clone());
            state.attempts += 1;
        });
        Ok((connection, changes))
    }

    /// Returns when the connection is lost.
    async fn watch(&mut self, connection: &Connection, mut changes: Option<Subscription>) -> Failure {
        let (link, session) = (Arc::clone(&self.link), &connection.session);
        let interval = Some(link.settings.keepalive_interval).filter(|interval| !interval.is_zero());
        loop {
            let relist = tokio::select! {
                () = connection.closed.cancelled() => return Failure::Final("it closed the connection".into()),
                Some(()) = OptionFuture::from(self.process.as_mut().map(Process::exited)) => {
                    return Failure::Final("it ended".into());
                }
                () = link.tools_changed.notified() => true,
                Some(change) = OptionFuture::from(changes.as_mut().map(Subscription::next)) => {
                    if !matches!(change, Ok(Some(_))) {
                        sleep(FIRST_PAUSE).await;
                        changes = None;
                    }
                    true
                }
                () = link.doubted.notified() => false,
                Some(()) = OptionFuture::from(interval.map(sleep)) => false,
            };
            // A server that is busy with a call may be slow to answer anything else.
            if !relist && !link.is_idle() {
                continue;
            }
            let check = async {
                if changes.is_none() {
                    changes = subscribe(session).await;
                }
                // The stateless era has no ping.
                if !relist && !is_stateless(session) {
                    return ping(session).await;
                }
                match self.refresh(session).await {
                    Err(ServiceError::McpError(_)) => Ok(()),
                    outcome => outcome,
                }
            };
            match timeout(link.settings.connect_timeout, check).await {
                Ok(Ok(())) => {}
                Ok(Err(cause)) if link.is_idle() => return cause.into(),
                Err(_) if link.is_idle() => return Failure::Final("it stopped answering".into()),
                _ if relist => link.tools_changed.notify_one(),
                _ => {}
            }
            // However fast a server announces changes, it is listed at this pace at most.
            connection.closed.run_until_cancelled(sleep(FIRST_PAUSE)).await;
        }
    }

    /// Rebuilds the toolset if it differs, since a rebuild is announced to our own clients.
    async fn refresh(&mut self, session: &Session) -> Result<(), ServiceError> {
        let listed = listing::read(session).await?;
        let Some(host) = self.link.around.host.upgrade().filter(|_| self.listed.as_ref() != Some(&listed)) else {
            return Ok(());
        };
        let mut catalog = catalog::build(&self.link, self.listed.insert(listed));
        let offered = catalog.entries.len();
        let refusals = host.registry().replace_toolset(&self.link.toolset(), catalog.entries);
        catalog.warnings.extend(refusals.iter().map(ToString::to_string));
        self.link.state.send_modify(|state| {
            for warning in catalog.warnings.iter().filter(|warning| !state.status.warnings.contains(warning)) {
                tracing::warn!("the MCP server `{}`: {warning}", self.link.name);
            }
            (state.status.tools, state.status.warnings) = (offered - refusals.len(), catalog.warnings);
        });
        Ok(())
    }

    /// Returns what is known of the process's end. The tools stay, so that a call can bring the server back.
    async fn disconnect(&mut self) -> String {
        self.link.state.send_modify(|state| state.connection = None);
        if let Some(connection) = self.connection.take() {
            connection.session.cancellation_token().cancel();
            timeout(FAREWELL, connection.released.cancelled()).await.ok();
            connection.released.cancel();
        }
        OptionFuture::from(self.process.take().map(Process::end)).await.unwrap_or_default()
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}

fn is_stateless(session: &Session) -> bool {
    session.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
}

/// In the older era, changes come as plain notifications.
async fn subscribe(session: &Session) -> Option<Subscription> {
    let announces = session.peer_info()?.capabilities.tools.as_ref()?.list_changed == Some(true);
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = Some(true);
    let listening =
        (announces && is_stateless(session)).then(|| timeout(Duration::from_secs(10), session.listen(filter)));
    listening?.await.ok()?.ok()
}

/// A server may not know `ping`. One that also refuses to list its tools, as it did before, has forgotten us.
async fn ping(session: &Session) -> Result<(), ServiceError> {
    let unless_unknown = |outcome| match outcome {
        Err(ServiceError::McpError(refusal)) if refusal.code == ErrorCode::METHOD_NOT_FOUND => Ok(()),
        outcome => outcome,
    };
    let offers_tools = session.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
    match unless_unknown(session.send_request(ClientRequest::PingRequest(PingRequest::default())).await.map(drop)) {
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
            [1, 2, 3, 12, u32::MAX].map(|failures| backoff(failures).as_millis()),
            [250, 500, 1_000, 300_000, 300_000]
        );
    }
}
