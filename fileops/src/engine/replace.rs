//! Replaces one text with another in a file.

use super::changes::{ChangeSet, EditedFile, TextChange};
use super::error::{FileError, FileErrorKind};
use super::files::{Files, Typed};
use super::locked::{EditedText, LockedFiles, Plan};
use super::notice::Notice;
use crate::fuzzy::{self, Occurrences, Reason, Refusal};
use crate::remote::commit::Step;
use crate::remote::snapshot::Snapshot;

impl Files {
    /// Replaces `old` with `new` in a file, forgiving the slips that [`fuzzy::replace`] forgives.
    ///
    /// The edit is refused if another agent has written the file since this one read it.
    pub async fn replace(
        &self,
        path: &str,
        old: impl Into<String>,
        new: impl Into<String>,
        occurrences: Occurrences,
    ) -> Result<ChangeSet, FileError> {
        let old = old.into();
        let new = new.into();
        self.edit(&[path.to_owned()], old.len() + new.len(), move |locked| plan(locked, &old, &new, occurrences)).await
    }
}

fn plan(locked: &LockedFiles, old: &str, new: &str, occurrences: Occurrences) -> Result<Plan, FileError> {
    let file = &locked.snapshots[0];
    locked.check_no_other_writer(file)?;
    let (before, format) = locked.text(file)?;
    let replace = |text: &str| match fuzzy::replace(text, old, new, occurrences) {
        Ok(mut edit) => Ok((std::mem::take(&mut edit.text), edit)),
        Err(refusal) => Err(refused(locked, file, text, refusal)),
    };
    let EditedText { text: after, cells, outcome: edit } = locked.edit_text(file, &before, replace)?;

    let matched_text = cells.as_ref().map_or(&before, |cells| &cells.before);
    let mut notices = locked.forgiven_words(file, matched_text, edit.forgiven.as_slice());
    if edit.misindented {
        notices.push(Notice::Misindented);
    }
    let text = TextChange { before, after };
    let new_bytes = locked.encode(file, format, &text, Typed::Parts, &mut notices)?;
    let edited = EditedFile {
        from: Some(file.target.clone()),
        to: Some(file.target.clone()),
        text: Some(text),
        cells,
        deleted_bytes: None,
        is_secret: locked.policy.is_secret(file),
    };
    Ok(Plan {
        steps: vec![Step::replace(file, locked.bytes(file)?, new_bytes)],
        files: vec![edited],
        strategy: Some(edit.strategy),
        replacements: edit.replacements,
        notices,
        counts_as_read: false,
    })
}

fn refused(locked: &LockedFiles, file: &Snapshot, text: &str, mut refusal: Refusal) -> FileError {
    let kind = match refusal.reason {
        Reason::Ambiguous(_) => FileErrorKind::AmbiguousMatch,
        Reason::Empty | Reason::Unchanged => FileErrorKind::InvalidEdit,
        Reason::TooLarge => FileErrorKind::TooLarge,
        _ => FileErrorKind::NoMatch,
    };
    refusal.excerpts = locked.quotable(file, text, &refusal.excerpts);
    let error = FileError::about(kind, file, format!("was not changed: {refusal}"));
    error.with_excerpts(refusal.excerpts.clone()).with_source(refusal)
}
