//! Which files a run changed, and the command that takes that back.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use toolyard_environments::quote;
use toolyard_history::{ChangingCall, Undo, UndoError};

use crate::Runtime;

/// How many calls of other processes may have changed the project during a run without hiding one of the run's own.
const MAX_OTHER_CALLS: usize = 200;

#[derive(Serialize)]
pub(super) struct Changes {
    /// Relative to the project, where they are inside it.
    pub(super) changed_files: Vec<String>,
    /// The command that takes the changes back, if there are any and undo is on.
    pub(super) undo: Option<String>,
}

/// What a run did, as far as it has to do with files.
#[derive(Default, Clone)]
pub(super) struct Activity {
    /// The numbers of its calls.
    pub(super) calls: BTreeSet<u64>,
    /// The absolute paths, in the sandbox, that its file tools changed.
    pub(super) edited_files: BTreeSet<String>,
}

impl Changes {
    /// Asks undo, which also knows what commands changed. Without it, only the edits are known.
    pub(super) async fn of(activity: &Activity, project: &Path, runtime: &Runtime) -> Self {
        if let Some(undo) = runtime.undo() {
            match Self::tracked(&undo, &activity.calls).await {
                Ok(changes) => return changes,
                Err(cause) => tracing::warn!("the run's changes cannot be looked up: {cause}"),
            }
        }
        let in_project = |path: &Path| path.strip_prefix(project).unwrap_or(path).display().to_string();
        Self { changed_files: activity.edited_files.iter().map(Path::new).map(in_project).collect(), undo: None }
    }

    async fn tracked(undo: &Undo, own_calls: &BTreeSet<u64>) -> Result<Self, UndoError> {
        let mut standing = undo.list(own_calls.len() + MAX_OTHER_CALLS).await?;
        standing.retain(|call| !call.is_undone);
        let (own, others): (Vec<ChangingCall>, Vec<_>) =
            standing.into_iter().partition(|call| own_calls.contains(&call.id));
        let files: BTreeSet<String> =
            own.iter().flat_map(|call| &call.files).map(|file| file.path.display().to_string()).collect();
        let program = undo_command(undo.project());
        let command = own.first().map(|first| {
            // `--since` would also take back what another agent has done in the project meanwhile.
            if others.iter().any(|other| other.id > first.id) {
                own.iter().rev().map(|call| format!("{program} {}", call.id)).collect::<Vec<_>>().join(" && ")
            } else {
                format!("{program} --since {}", first.id)
            }
        });
        Ok(Self { changed_files: files.into_iter().collect(), undo: command })
    }
}

/// The start of the command. It names the project unless the person is inside it.
fn undo_command(project: &Path) -> String {
    if std::env::current_dir().is_ok_and(|folder| folder.starts_with(project)) {
        return "toolyard undo".into();
    }
    format!("toolyard undo --project {}", quote(project.as_os_str().as_encoded_bytes()))
}
