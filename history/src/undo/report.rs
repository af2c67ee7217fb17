//! What undo tells its callers.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::store::{Change, StoreError};

/// What happens to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It comes to exist.
    Created,
    /// It ceases to exist.
    Deleted,
    /// Its content changes, or it becomes another kind of thing.
    Modified,
    /// Only its permissions change.
    Mode,
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Created => "created",
            Self::Deleted => "deleted",
            Self::Modified => "modified",
            Self::Mode => "mode",
        })
    }
}

/// A changed file, link or empty folder.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// The path, relative to the project.
    pub path: PathBuf,
    /// What happens to it.
    pub change: ChangeKind,
    /// Whether the project's rules ignore it. Such a file is not to be shown to a model.
    pub is_ignored: bool,
}

impl FileChange {
    pub(super) fn of(change: &Change) -> Self {
        let kind = match (change.before, change.after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ if change.keeps_content() => ChangeKind::Mode,
            _ => ChangeKind::Modified,
        };
        Self { path: change.path.clone(), change: kind, is_ignored: change.is_ignored }
    }
}

/// A call that has changed files.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangingCall {
    /// Its id.
    pub id: u64,
    /// The id of the script or the delegation that it was part of, if it was.
    pub part_of: Option<u64>,
    /// The tool's name.
    pub tool: String,
    /// When its last change was noticed.
    pub time: SystemTime,
    /// What it changed.
    pub files: Vec<FileChange>,
    /// Whether all of that has been taken back.
    pub is_undone: bool,
}

/// What some calls have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// The ids of the calls.
    pub calls: Vec<u64>,
    /// What they changed.
    pub files: Vec<FileChange>,
    /// A unified diff, with secrets masked. It leaves the ignored files out.
    pub text: String,
}

/// What an undo or a redo has done or, in a dry run, would do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The ids of the calls whose changes are taken back or restored.
    pub calls: Vec<u64>,
    /// What happens to the files.
    pub files: Vec<FileChange>,
    /// The paths that stay as they are.
    pub left: Vec<Problem>,
    /// Anything else that a person should know, in whole sentences.
    pub remarks: Vec<String>,
}

/// A path whose change cannot be taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The path, relative to the project.
    pub path: PathBuf,
    /// Why not, as a clause.
    pub reason: String,
    /// For a conflict in a text file: what was to be changed, and what has been changed since.
    pub diff: String,
    /// Whether the project's rules ignore the file. Such a file is not to be shown to a model.
    pub is_ignored: bool,
}

/// Why nothing was listed, shown or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// No call has changes that stand.
    #[error("There is nothing to undo: no call has changed files that are not undone already.")]
    NothingToUndo,
    /// No undo stands.
    #[error("There is nothing to redo.")]
    NothingToRedo,
    /// The store has no changes of the call with this id.
    #[error("Call {0} changed no files in this project, or its changes are no longer stored.")]
    NoChanges(u64),
    /// The call with this id has been undone.
    #[error("Call {0} is undone already. Redo brings its changes back.")]
    AlreadyUndone(u64),
    /// The store has deleted changes of the call with this id.
    #[error(
        "The changes of call {0} are no longer stored, because of the store's cap or age limit. Name a later call."
    )]
    Expired(u64),
    /// Later changes overlap those that were to be taken back.
    #[error("Nothing was changed, because later changes conflict in {} file(s).", .0.len())]
    Conflict(Vec<Problem>),
    /// Every change would have to stay as it is, so the calls are not marked as undone or redone.
    #[error("Nothing was changed, because none of the changes can be taken back. Name an earlier call by its id.")]
    NothingReversible(Vec<Problem>),
    /// The files or the store could not be read or written.
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for UndoError {
    fn from(cause: StoreError) -> Self {
        Self::Failed(format!("Undo cannot be used: {cause}."))
    }
}
