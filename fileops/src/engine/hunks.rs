//! Turns the hunks that did not fit a file into errors.

use super::error::{FileError, FileErrorKind};
use super::locked::LockedFiles;
use crate::fuzzy::{Reason, Refusal};
use crate::remote::snapshot::Snapshot;
use crate::v4a::{self, Hunk, HunkError, HunkFailure};

/// Hunks, and the text that they were tried on.
pub(super) struct Attempt<'a> {
    pub(super) hunks: &'a [Hunk],
    pub(super) current: &'a str,
    /// The text as it is on disk. It differs from `current` if an earlier section of the patch names the same file.
    pub(super) stored: &'a str,
}

/// Returns the error of the first bad hunk, which carries those of the others.
///
/// A refused patch changes nothing, so the lines are quoted with their numbers on disk wherever they exist there.
pub(super) fn hunks_refused(
    locked: &LockedFiles,
    file: &Snapshot,
    path: &str,
    attempt: Attempt<'_>,
    error: HunkError,
) -> FileError {
    let Attempt { hunks, current, stored } = attempt;
    if stored == current {
        return errors_of(locked, file, path, current, error, "");
    }
    match v4a::apply(stored, hunks) {
        Err(on_disk) if on_disk.hunk == error.hunk && kind_of(&on_disk) == kind_of(&error) => {
            errors_of(locked, file, path, stored, on_disk, "")
        }
        _ => {
            let remark = " The quoted lines are numbered as the patch's earlier sections would leave the file.";
            errors_of(locked, file, path, current, error, remark)
        }
    }
}

fn errors_of(
    locked: &LockedFiles,
    file: &Snapshot,
    path: &str,
    text: &str,
    mut first: HunkError,
    remark: &str,
) -> FileError {
    let later = std::mem::take(&mut first.later);
    let refused = |error: HunkError| {
        let refusal = FileError::new(kind_of(&error), format!("In {path}, {error}.{remark}"));
        let excerpts = locked.quotable(file, text, error.failure.excerpts());
        let refusal = refusal.with_path(path).with_hunk(error.hunk).with_excerpts(excerpts);
        // The source holds the excerpts too.
        if locked.policy.is_secret(file) { refusal } else { refusal.with_source(error) }
    };
    later.into_iter().map(refused).fold(refused(first), FileError::and)
}

fn kind_of(error: &HunkError) -> FileErrorKind {
    match error.failure {
        HunkFailure::Elsewhere(_) | HunkFailure::Refused(Refusal { reason: Reason::Ambiguous(_), .. }) => {
            FileErrorKind::AmbiguousMatch
        }
        _ => FileErrorKind::NoMatch,
    }
}
