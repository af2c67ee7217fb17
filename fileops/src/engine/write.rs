//! Creates a file, or replaces all its content.

use super::changes::{ChangeSet, EditedFile, TextChange};
use super::error::FileError;
use super::files::{Files, Typed};
use super::locked::{LockedFiles, Plan};
use super::notice::Notice;
use super::state::Extent;
use crate::formats::text;
use crate::remote::commit::Step;
use crate::remote::snapshot::PathKind;

impl Files {
    /// Creates a file, with any missing directories, or replaces all its content.
    ///
    /// An existing file keeps its encoding, BOM, mode, owner and links. It also keeps its line endings, unless the
    /// content has CRLF of its own. The write is refused if the file has changed since this agent read it.
    pub async fn write(&self, path: &str, content: impl Into<String>) -> Result<ChangeSet, FileError> {
        let content = content.into();
        self.edit(&[path.to_owned()], content.len(), move |locked| plan(locked, &content)).await
    }
}

fn plan(locked: &LockedFiles, content: &str) -> Result<Plan, FileError> {
    let file = &locked.snapshots[0];
    let old_bytes = if file.kind == PathKind::Missing { None } else { Some(locked.bytes(file)?) };
    let extent_read = locked.check_as_read(file)?;
    let mut notices = Vec::new();
    if old_bytes.is_some() && extent_read == Some(Extent::Partial) {
        notices.push(Notice::ReplacedUnseen);
    }

    // A binary file has no format to keep.
    let (before, format) = old_bytes.as_deref().and_then(text::decode).unwrap_or_default();
    let text = TextChange { after: format.conform(&before, content), before };
    let new = locked.encode(file, format, &text, Typed::WholeFile, &mut notices)?;

    let edited = EditedFile {
        from: old_bytes.is_some().then(|| file.target.clone()),
        to: Some(file.target.clone()),
        text: Some(text),
        is_secret: locked.policy.is_secret(file),
        ..EditedFile::default()
    };
    let step = match old_bytes {
        Some(old) => Step::replace(file, old, new),
        None => Step::Create { path: file.target.clone(), new },
    };
    Ok(Plan { steps: vec![step], files: vec![edited], notices, counts_as_read: true, ..Plan::default() })
}
