//! What one process keeps for following a project, and what it does when the store fails.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use toolyard_registry::{CancellationToken, Host};

use super::owners::Claims;
use super::presence::Presence;
use super::session::Session;
use crate::record::Record;
use crate::settings::Settings;
use crate::store::{Ancestor, Result, RunningCall, Store, StoreError};
use crate::tree::Tree;

const SWEEP_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// An attempt that fails after this long is not repeated at once, so that a project which is too large for the store
/// does not slow every call down.
const SLOW_FAILURE: Duration = Duration::from_secs(1);
/// How many times as long as such an attempt took is waited before the next.
const PAUSE_FACTOR: u32 = 20;

/// Follows one project for one process.
pub(crate) struct Tracker {
    tree: Tree,
    home: PathBuf,
    settings: Settings,
    record: Option<Arc<Record>>,
    claims: Claims,
    ending: CancellationToken,
    /// Made on first use, and again after a failure.
    connection: Option<Connection>,
    /// The calls of this process that the store lists as running.
    running: BTreeSet<u64>,
    next_sweep_check: Instant,
    last_failure: Option<Failure>,
}

/// A call that starts to own changes.
#[derive(Debug, Clone)]
pub(crate) struct Start {
    pub(crate) time: i64,
    /// The call itself, then its parent, and so on.
    pub(crate) lineage: Vec<Ancestor>,
}

impl Start {
    pub(crate) fn id(&self) -> u64 {
        self.lineage.first().map_or(0, |call| call.id)
    }
}

struct Connection {
    store: Store,
    presence: Presence,
}

struct Failure {
    reason: String,
    was_full: bool,
    next_attempt: Instant,
}

impl Tracker {
    pub(crate) fn new(
        host: &Host,
        root: &Path,
        settings: &Settings,
        record: Option<Arc<Record>>,
        claims: Claims,
    ) -> Self {
        Self {
            tree: Tree::new(root.to_owned(), host.home().to_owned()),
            home: host.home().to_owned(),
            settings: settings.clone(),
            record,
            claims,
            ending: host.ending().clone(),
            connection: None,
            running: BTreeSet::new(),
            next_sweep_check: Instant::now(),
            last_failure: None,
        }
    }

    /// Settles what has changed so far, and has later changes belong to these calls too.
    pub(crate) fn start(&mut self, calls: Vec<Start>) -> Result<()> {
        self.in_session(|session| {
            for call in &calls {
                let process = session.presence.name().to_owned();
                let running = RunningCall { id: call.id(), process, started: call.time, lineage: call.lineage.clone() };
                session.store.add_running(session.project, &running)?;
            }
            Ok(())
        })?;
        self.running.extend(calls.iter().map(Start::id));
        self.restart_trace();
        Ok(())
    }

    /// Settles what has changed, ends the share of these calls in later changes, and then does `work`.
    /// It fails if one of the calls has not been followed all the way.
    pub(crate) fn stop<T>(&mut self, calls: &[u64], work: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        let outcome = self.in_session(|session| {
            calls.iter().try_for_each(|call| session.store.remove_running(*call))?;
            work(session)
        });
        let were_followed = calls.iter().all(|call| self.running.contains(call));
        self.running.retain(|call| !calls.contains(call));
        self.restart_trace();
        match &self.last_failure {
            Some(failure) if outcome.is_ok() && !were_followed => Err(io::Error::other(failure.reason.clone()).into()),
            _ => outcome,
        }
    }

    /// Settles what has changed, and does `work` before any other process can.
    pub(crate) fn with_session<T>(&mut self, work: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        self.stop(&[], work)
    }

    /// Closes the store, and withdraws this process's sign of life.
    pub(crate) fn disconnect(&mut self) {
        self.connection = None;
        self.running.clear();
    }

    fn in_session<T>(&mut self, work: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        if let Some(failure) = self.last_failure.as_ref().filter(|failure| began < failure.next_attempt) {
            return Err(io::Error::other(failure.reason.clone()).into());
        }
        if self.connection.as_ref().is_some_and(|connection| !connection.store.is_in_place()) {
            self.give_up(&io::Error::other("the undo store was deleted").into(), Duration::ZERO);
        }
        let outcome = self.try_in_session(work);
        if let Err(cause) = &outcome {
            self.give_up(cause, began.elapsed());
        }
        outcome
    }

    fn try_in_session<T>(&mut self, work: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let Connection { store, presence } = &*self.connection.insert(connection);
        let _lock = store.lock_project(self.tree.root())?;
        if Instant::now() >= self.next_sweep_check {
            self.next_sweep_check = Instant::now() + SWEEP_CHECK_INTERVAL;
            store.sweep_if_due()?;
        }
        let mut session = Session {
            project: store.project(self.tree.root())?,
            tree: &mut self.tree,
            store,
            record: self.record.as_deref(),
            settings: &self.settings,
            presence,
            claims: &self.claims,
            ending: &self.ending,
        };
        session.catch_up()?;
        let value = work(&mut session)?;
        store.commit()?;
        Ok(value)
    }

    fn connect(&self) -> Result<Connection> {
        let store = Store::open(&self.home, &self.settings)?;
        if self.last_failure.as_ref().is_some_and(|failure| failure.was_full) {
            store.clear_half()?;
            store.commit()?;
        }
        let presence = Presence::announce(store.folder(), self.tree.watcher(), self.settings.largest_trace())?;
        Ok(Connection { store, presence })
    }

    /// Stops following the running calls. The store may be unable to hear of their end, so the sign of life is
    /// withdrawn: otherwise all that a person did from now on would be taken for their work.
    fn give_up(&mut self, cause: &StoreError, time_spent: Duration) {
        tracing::debug!("{} cannot be tracked: {cause}", self.tree.root().display());
        self.disconnect();
        self.tree.watcher().doubt_everything();
        let was_full = matches!(cause, StoreError::Full);
        let pause = if was_full && time_spent > SLOW_FAILURE { time_spent * PAUSE_FACTOR } else { Duration::ZERO };
        self.last_failure = Some(Failure { reason: cause.to_string(), was_full, next_attempt: Instant::now() + pause });
    }

    fn restart_trace(&self) {
        if let Some(connection) = &self.connection {
            connection.presence.restart(!self.running.is_empty());
        }
    }
}
