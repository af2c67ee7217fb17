//! The course of every change: fetch the files, lock them, plan on the host, and commit.
//!
//! The locks here make the edits of one runtime take turns. Other processes are kept out by the commit, which also
//! checks that each file is still what was fetched. If one is not, the whole course starts again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::changes::{ChangeSet, changes_made_by};
use super::error::{FileError, FileErrorKind};
use super::files::{Files, compute};
use super::locked::{LockedFiles, Plan};
use super::notice::Notice;
use super::state::{Extent, FileLock, Fingerprint};
use super::viewer;
use crate::remote::commit::{Commit, CommitError, Finding, LOCK_PATIENCE, Step};
use crate::remote::probe::Purpose;
use crate::remote::snapshot::MAX_FILE_BYTES;

/// How often an edit is planned afresh when its file changes under it.
const MAX_ATTEMPTS: usize = 16;
const MAX_INPUT_BYTES: usize = 2 * MAX_FILE_BYTES;

/// Works out what an edit does to the files as they are. It may be called several times.
type Planner = Arc<dyn Fn(&LockedFiles) -> Result<Plan, FileError> + Send + Sync>;

/// What the state registry has to hear of one path, once it is written.
struct Write {
    path: String,
    before: Option<Fingerprint>,
    after: Option<Fingerprint>,
}

/// A plan with all the work done that its commit needs on the host.
struct Prepared {
    locked: LockedFiles,
    plan: Plan,
    commit: Commit,
    writes: Vec<Write>,
}

/// Fails if the text of an edit is too large to work with.
pub(crate) fn check_input_size(bytes: usize) -> Result<(), FileError> {
    if bytes > MAX_INPUT_BYTES {
        return Err(FileError::new(FileErrorKind::TooLarge, "The edit is over 32 MiB. Make it in parts."));
    }
    Ok(())
}

impl Files {
    /// Makes an edit. `planner` gets one snapshot for each path, and `input_bytes` is the size of what it works from
    /// besides.
    pub(super) async fn edit(
        &self,
        paths: &[String],
        input_bytes: usize,
        planner: impl Fn(&LockedFiles) -> Result<Plan, FileError> + Send + Sync + 'static,
    ) -> Result<ChangeSet, FileError> {
        check_input_size(input_bytes)?;
        let mut notices = Vec::new();
        match self.edit_until_settled(paths, input_bytes, Arc::new(planner), &mut notices).await {
            Ok(mut change_set) => {
                change_set.notices.splice(..0, notices);
                if let Some(call) = &self.call {
                    viewer::show(&change_set, call).await;
                }
                Ok(change_set)
            }
            Err(error) => Err(error.with_notices(notices)),
        }
    }

    async fn edit_until_settled(
        &self,
        paths: &[String],
        input_bytes: usize,
        planner: Planner,
        notices: &mut Vec<Notice>,
    ) -> Result<ChangeSet, FileError> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let (locked, lock) = self.fetch_and_lock(paths, notices).await?;
            let cost = input_bytes + locked.cost();
            let planner = Arc::clone(&planner);
            let shell = self.shell.clone();
            let prepare = move || {
                let plan = planner(&locked)?;
                let commit = Commit::new(&shell, &plan.steps);
                let writes = writes_of(&plan.steps);
                Ok::<_, FileError>(Prepared { locked, plan, commit, writes })
            };
            let prepared = compute(cost, prepare).await??;
            if self.cancellation.is_cancelled() {
                return Err(FileError::cancelled());
            }
            if let Some(call) = &self.call {
                let paths: Vec<&str> = prepared.writes.iter().map(|write| write.path.as_str()).collect();
                call.announce_edit(&paths);
            }
            match self.run_to_end(self.clone().commit(prepared, lock)).await? {
                Ok(change_set) => return Ok(change_set),
                Err(CommitError::Changed { .. }) if attempt < MAX_ATTEMPTS => {}
                Err(CommitError::Abandoned { folder }) if attempt < MAX_ATTEMPTS => {
                    self.repair_or_fail(folder, notices).await?
                }
                Err(error) => return Err(file_error(error)),
            }
        }
    }

    /// Only the far end can resolve a path, so the lock is taken after the fetch. If another edit of this runtime came
    /// between the two, the files are fetched again under the lock.
    async fn fetch_and_lock(
        &self,
        paths: &[String],
        notices: &mut Vec<Notice>,
    ) -> Result<(LockedFiles, FileLock), FileError> {
        let mut held: Option<FileLock> = None;
        loop {
            let moment = self.state.now();
            let locked = LockedFiles::new(self, self.fetch(paths, Purpose::Edit, notices).await?)?;
            let keys = locked.lock_keys();
            // A lock that no longer covers the files is dropped here, before the next is awaited.
            if let Some(lock) = held.take().filter(|lock| lock.covers(&keys)) {
                return Ok((locked, lock));
            }
            let lock = self.cancellation.run_until_cancelled(self.state.lock(keys.clone())).await;
            let lock = lock.ok_or_else(FileError::cancelled)?;
            if !self.state.written_since(moment, &keys) {
                return Ok((locked, lock));
            }
            held = Some(lock);
        }
    }

    /// Commits a plan and records its writes. The lock is held until both are done.
    async fn commit(self, prepared: Prepared, _lock: FileLock) -> Result<ChangeSet, CommitError> {
        let Prepared { locked, plan, commit, writes } = prepared;
        let outcome = commit.run(&self.shell).await;
        if let Err(CommitError::Unknown { .. }) = outcome {
            // The files may have been written, so other agents must read them again, and this one has learnt nothing.
            for write in &writes {
                self.state.note_write(self.agent.id(), &self.key(&write.path), write.before, write.before);
            }
        }
        let created_directories = outcome?;
        for write in writes {
            let key = self.key(&write.path);
            self.state.note_write(self.agent.id(), &key, write.before, write.after);
            if let Some(content) = write.after.filter(|_| plan.counts_as_read) {
                self.state.record_read_by(&self.agent, &key, content, Extent::Whole);
            }
        }
        Ok(ChangeSet {
            changes: changes_made_by(&plan.steps, &locked.snapshots, locked.umask),
            created_directories,
            strategy: plan.strategy,
            replacements: plan.replacements,
            notices: plan.notices,
            files: plan.files,
            secrets: self.secrets,
        })
    }

    /// Repairs the dead commit whose journal keeps an edit out of a folder, or fails with why that cannot be done.
    async fn repair_or_fail(&self, folder: String, notices: &mut Vec<Notice>) -> Result<(), FileError> {
        for finding in self.repair(BTreeSet::from([folder.clone()]), LOCK_PATIENCE, notices).await? {
            match finding {
                Finding::Busy { folder } => return Err(file_error(CommitError::Busy { place: format!("{folder}/") })),
                Finding::Stuck { journal, reason } => {
                    let stuck = Notice::StuckJournal { journal, reason };
                    notices.retain(|notice| *notice != stuck);
                    let message = format!("Nothing was changed. {stuck}");
                    return Err(FileError::new(FileErrorKind::Busy, message).with_path(&folder));
                }
                Finding::Undone { .. } | Finding::Finished { .. } | Finding::Left { .. } => {}
            }
        }
        Ok(())
    }
}

fn writes_of(steps: &[Step]) -> Vec<Write> {
    let write = |path: &str, before: Option<&[u8]>, after: Option<&[u8]>| Write {
        path: path.to_owned(),
        before: before.map(Fingerprint::of),
        after: after.map(Fingerprint::of),
    };
    let mut writes = Vec::new();
    for step in steps {
        match step {
            Step::Create { path, new } => writes.push(write(path, None, Some(new))),
            Step::Replace { path, old, new, .. } => writes.push(write(path, Some(old), Some(new))),
            Step::Remove { path, .. } => writes.push(write(path, None, None)),
            Step::Rename { from, to } => writes.extend([write(from, None, None), write(to, None, None)]),
        }
    }
    writes
}

fn file_error(error: CommitError) -> FileError {
    let about = |kind, path: &str, message: String| FileError::new(kind, message).with_path(path);
    let caused_by = |error: FileError, source| match source {
        Some::<toolyard_environments::Error>(source) => error.with_source(source),
        None => error,
    };
    match error {
        CommitError::Changed { path } | CommitError::Abandoned { folder: path } => {
            let message = format!(
                "{path} keeps changing while it is being edited, so nothing was changed. Try again when it is at rest."
            );
            about(FileErrorKind::Busy, &path, message)
        }
        CommitError::Busy { place } => {
            let message = format!(
                "Another process has held the lock on {place} for {} s, so nothing was changed. Try again when it is \
                 done.",
                LOCK_PATIENCE.as_secs()
            );
            about(FileErrorKind::Busy, &place, message)
        }
        CommitError::ReadOnly { path } => {
            let message = format!(
                "Writing {path} failed, and nothing was changed: it is write-protected, or on a read-only filesystem."
            );
            about(FileErrorKind::PermissionDenied, &path, message)
        }
        CommitError::Failed { path, cause, source } => {
            let message = format!("Writing {path} failed, and nothing was changed: {cause}");
            caused_by(about(FileErrorKind::WriteFailed, &path, message), source)
        }
        CommitError::Unknown { path, cause, source } => {
            let message = format!("Writing {path} was cut short: {cause} Read the files to see what they hold.");
            caused_by(about(FileErrorKind::Interrupted, &path, message), source)
        }
    }
}
