//! The cap on what comes back, which keeps a sandbox from filling the host's disk in one call.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::error::SyncError;
use super::far_changes::FarChanges;
use super::ledger::Ledger;
use super::notes::{Notes, Remark};
use super::state::Kind;

/// The most that comes back in one exchange.
const MAX_PULLED_BYTES: u64 = 1 << 30;
const MAX_PULLED_FILES: usize = 100_000;
/// Over those limits, edits of files up to this size still come back.
pub(super) const LARGEST_EDIT_BYTES: u64 = 1 << 20;

/// If the changes are over the limits, takes all but small edits out of them, and returns what it took out.
///
/// Deletions are held too, since they may be one half of a move.
pub(super) fn hold_what_is_too_much(
    changes: &mut FarChanges,
    ledger: &Ledger,
    notes: &mut Notes,
) -> Result<BTreeSet<PathBuf>, SyncError> {
    let files = changes.changed.iter().filter(|(_, entry)| entry.kind == Kind::File);
    let bytes = files.clone().fold(0, |sum: u64, (_, entry)| sum.saturating_add(entry.size));
    let count = changes.changed.len();
    if bytes <= MAX_PULLED_BYTES && count <= MAX_PULLED_FILES {
        return Ok(BTreeSet::new());
    }
    if let Some((largest, _)) = files.max_by_key(|(_, entry)| entry.size) {
        notes.remark(Remark::Largest, largest);
    }
    notes.say(format!(
        "New files and deletions are NOT reaching the user's folder: {count} paths with {} MiB have changed, and \
             at most {MAX_PULLED_FILES} with {} MiB come back at once. Remove the bulk, move it out of the project, or \
             list it in .gitignore.",
        bytes >> 20,
        MAX_PULLED_BYTES >> 20
    ));
    let mut held = BTreeSet::from_iter(std::mem::take(&mut changes.missing));
    let mut bytes_left = MAX_PULLED_BYTES;
    for (path, entry) in &changes.changed {
        let is_edit = ledger.get(path)?.is_some_and(|row| row.state.kind == entry.kind);
        if is_edit && entry.size <= LARGEST_EDIT_BYTES.min(bytes_left) {
            bytes_left -= entry.size;
        } else {
            held.insert(path.clone());
        }
    }
    changes.changed.retain(|path, _| !held.contains(path));
    Ok(held)
}
