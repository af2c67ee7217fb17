//! What can be asked of a home folder's store before a project is chosen. No store is made if there is none.

use std::path::{Path, PathBuf};

use crate::settings::Settings;
use crate::store::Store;
use crate::undo::UndoError;

const MAX_PROJECTS_NAMED: usize = 5;

/// The highest id of any call in the store, or 0. New ids must be above it.
pub fn highest_call(home: &Path, settings: &Settings) -> u64 {
    let store = Store::open_existing(home, settings).ok().flatten();
    store.and_then(|store| store.highest_call().ok()).unwrap_or(0)
}

/// Finds the project that a person in `folder` means, who may have named a call.
///
/// That is the call's project, unless the person is in another one. Otherwise it is the project around the folder, and
/// of several, the one that was changed last.
pub fn find_project(home: &Path, settings: &Settings, folder: &Path, call: Option<u64>) -> Result<PathBuf, UndoError> {
    let Some(store) = Store::open_existing(home, settings)? else { return Err(untracked(folder, &[])) };
    let roots = store.roots()?;
    let around = roots.iter().find(|root| folder.starts_with(root)).cloned();
    let of_call = call.map(|call| store.root_of_call(call)).transpose()?.flatten();
    let of_call = of_call.filter(|root| around.is_none() || folder.starts_with(root));
    of_call.or(around).ok_or_else(|| untracked(folder, &roots))
}

/// Returns a folder that has been named as the project, if its changes have been tracked. It need not exist any more.
pub fn named_project(home: &Path, settings: &Settings, folder: &Path) -> Result<PathBuf, UndoError> {
    let roots = Store::open_existing(home, settings)?.map(|store| store.roots()).transpose()?.unwrap_or_default();
    roots.iter().find(|root| *root == folder).cloned().ok_or_else(|| untracked(folder, &roots))
}

fn untracked(folder: &Path, roots: &[PathBuf]) -> UndoError {
    let known: Vec<String> = roots.iter().take(MAX_PROJECTS_NAMED).map(|root| root.display().to_string()).collect();
    let advice = if known.is_empty() {
        "Undo is on with --project, and for `mcp serve` and `run` inside a Git work tree.".into()
    } else {
        format!("Go to a project, or name it with --project: {}", known.join(", "))
    };
    UndoError::Failed(format!(
        "There is nothing to undo: no changes have been tracked in {}. {advice}",
        folder.display()
    ))
}
