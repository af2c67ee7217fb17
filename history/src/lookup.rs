//! What can be asked of a home folder's store before a project is chosen. No store is made if there is none.

use std::path::{Path, PathBuf};

use crate::record::Reader;
use crate::settings::Settings;
use crate::store::Store;
use crate::undo::UndoError;

const MAX_PROJECTS_NAMED: usize = 5;

/// The highest id of any call in the store, or 0. New ids must be above it.
pub fn highest_call(home: &Path, settings: &Settings) -> u64 {
    let store = Store::open_existing(home, settings).ok().flatten();
    store.and_then(|store| store.highest_call().ok()).unwrap_or(0)
}

/// The innermost project around a folder that has a call, on `record` or in the store.
///
/// Both `log` and `undo` go by this, so that an undo takes back a call that the log shows.
pub fn project_around(home: &Path, settings: &Settings, folder: &Path, record: &Reader) -> Option<PathBuf> {
    let store = Store::open_existing(home, settings).ok().flatten();
    let in_store = store.and_then(|store| store.roots_with_calls().ok()).unwrap_or_default();
    let on_record = record.calls().values().filter_map(|call| call.project.as_deref()).map(Path::new);
    innermost(in_store.iter().map(PathBuf::as_path).chain(on_record), folder)
}

fn innermost<'a>(projects: impl Iterator<Item = &'a Path>, folder: &Path) -> Option<PathBuf> {
    let around = projects.filter(|project| folder.starts_with(project));
    around.max_by_key(|project| project.as_os_str().len()).map(Path::to_owned)
}

/// Finds the project that a person in `folder` means, who may have named a call.
///
/// That is the call's project, unless the person is in another one. Otherwise it is the [`project_around`] the folder.
pub fn find_project(home: &Path, settings: &Settings, folder: &Path, call: Option<u64>) -> Result<PathBuf, UndoError> {
    let Some(store) = Store::open_existing(home, settings)? else { return Err(untracked(folder, &[])) };
    let roots = store.roots()?;
    let mut record = Reader::new(home);
    if let Err(cause) = record.read_on() {
        tracing::warn!("the project is chosen without the record, which cannot be read: {cause}");
    }
    let around = project_around(home, settings, folder, &record);
    let around = around.or_else(|| innermost(roots.iter().map(PathBuf::as_path), folder));
    let of_call = call.map(|call| store.root_of_call(call)).transpose()?.flatten();
    let of_call = of_call.filter(|root| around.is_none() || folder.starts_with(root));
    let project = of_call.or(around).unwrap_or_else(|| folder.to_owned());
    if roots.contains(&project) { Ok(project) } else { Err(untracked(&project, &roots)) }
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
