//! The handle through which Rust lists, shows and undoes a project's changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, io};

use tokio::sync::{Mutex, MutexGuard};
use tokio_util::task::TaskTracker;
use toolyard_protocol::Secrets;
use toolyard_registry::Host;

use super::diff::Differ;
use super::exposed::Exposed;
use super::report::{ChangingCall, Diff, FileChange, Outcome, UndoError};
use super::reversal::{Options, Reversal};
use super::select::{Selection, Verdict, net_changes, select};
use crate::store::{self, listed};
use crate::tracker::{Session, Tracker};

/// The changes that calls have made to one project. Clones share it.
///
/// It also sees the calls of earlier runtimes, and of other processes with the same home folder.
#[derive(Clone)]
pub struct Undo {
    root: PathBuf,
    host: Weak<Host>,
    tracker: Arc<Mutex<Tracker>>,
    /// The work that a shutdown waits for.
    pub(crate) tasks: TaskTracker,
}

impl Undo {
    pub(crate) fn new(host: &Arc<Host>, root: &Path, tracker: Tracker) -> Self {
        let tracker = Arc::new(Mutex::new(tracker));
        Self { root: root.to_owned(), host: Arc::downgrade(host), tracker, tasks: TaskTracker::new() }
    }

    /// The project's folder.
    pub fn project(&self) -> &Path {
        &self.root
    }

    /// The latest calls that have changed files, oldest first.
    pub async fn list(&self, limit: usize) -> Result<Vec<ChangingCall>, UndoError> {
        self.in_session(move |session| list(session, limit).map(Ok)).await
    }

    /// What calls have changed.
    pub async fn diff(&self, selection: Selection) -> Result<Diff, UndoError> {
        let secrets = self.secrets();
        self.in_session(move |session| diff(session, selection, &secrets, Exposed::default())).await
    }

    /// Does what [`Undo::diff`] does, but masks the lines that came from ignored files. A person has to see those lines,
    /// or an agent could hide its code by writing it under an ignored name first.
    pub(crate) async fn diff_for_model(&self, selection: Selection) -> Result<Diff, UndoError> {
        let secrets = self.secrets();
        self.in_session(move |session| {
            let exposed = Exposed::find(session.store, session.project)?;
            diff(session, selection, &secrets, exposed)
        })
        .await
    }

    /// Takes back what calls have changed, and keeps what anybody else has. All files change or none does.
    /// Once begun, this runs to its end even if the future is dropped.
    pub async fn undo(&self, selection: Selection, options: Options) -> Result<Outcome, UndoError> {
        let secrets = self.secrets();
        self.in_session(move |session| Reversal { session, options: &options, secrets: &secrets }.undo(selection)).await
    }

    /// Takes back the latest undo that stands, in the same way.
    pub async fn redo(&self, options: Options) -> Result<Outcome, UndoError> {
        let secrets = self.secrets();
        self.in_session(move |session| Reversal { session, options: &options, secrets: &secrets }.redo()).await
    }

    /// Does work with the tracker on a thread that may block, after the work that was asked for earlier.
    pub(crate) async fn with_tracker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> store::Result<T> + Send + 'static,
    ) -> store::Result<T> {
        let mut tracker = Arc::clone(&self.tracker).lock_owned().await;
        self.tasks.spawn_blocking(move || work(&mut tracker)).await.map_err(io::Error::other)?
    }

    /// Waits for the tracker, on a thread that may block.
    pub(crate) fn blocking_tracker(&self) -> MutexGuard<'_, Tracker> {
        self.tracker.blocking_lock()
    }

    async fn in_session<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session<'_>) -> Verdict<T> + Send + 'static,
    ) -> Result<T, UndoError> {
        self.with_tracker(|tracker| tracker.with_session(work)).await?
    }

    fn secrets(&self) -> Arc<Secrets> {
        self.host.upgrade().map(|host| host.secrets()).unwrap_or_default()
    }
}

impl fmt::Debug for Undo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Undo").field("project", &self.root).finish_non_exhaustive()
    }
}

fn list(session: &Session<'_>, limit: usize) -> store::Result<Vec<ChangingCall>> {
    let mut calls = Vec::new();
    for call in session.store.calls_of(session.project)?.into_iter().rev().filter(|call| !call.has_expired) {
        if calls.len() == limit {
            break;
        }
        let steps = session.store.steps_of(call.id, 0)?;
        let files: Vec<FileChange> = listed(&net_changes(session, &steps)?).into_iter().map(FileChange::of).collect();
        let Some(last_step) = steps.last().filter(|_| !files.is_empty()) else { continue };
        calls.push(ChangingCall {
            id: call.id,
            part_of: Some(call.top).filter(|top| *top != call.id),
            tool: call.tool,
            time: UNIX_EPOCH + Duration::from_nanos(last_step.time.cast_unsigned()),
            files,
            is_undone: steps.iter().all(|step| step.is_undone),
        });
    }
    calls.reverse();
    Ok(calls)
}

fn diff(session: &Session<'_>, selection: Selection, secrets: &Secrets, exposed: Exposed) -> Verdict<Diff> {
    let selected = match select(session, selection)? {
        Ok(selected) => selected,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let changes = net_changes(session, &selected.steps)?;
    let text = Differ::new(session.store, secrets, exposed).of_changes(&changes)?;
    Ok(Ok(Diff { calls: selected.calls, files: listed(&changes).into_iter().map(FileChange::of).collect(), text }))
}
