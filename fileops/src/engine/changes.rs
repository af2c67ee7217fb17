//! What an edit did, in enough detail to show it or to take it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use toolyard_protocol::Secrets;

use super::cut::mask_keeping_lines;
use super::diff::UnifiedDiff;
use super::notice::Notice;
use crate::formats::lint::{Lint, lint};
use crate::formats::text;
use crate::fuzzy::Strategy;
use crate::remote::commit::Step;
use crate::remote::snapshot::{PathKind, Snapshot};

/// The permissions that a new file has before the umask takes some away.
const NEW_FILE_MODE: u32 = 0o666;

/// Everything that one edit changed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangeSet {
    /// One change for each path that the edit touched, sorted by path. They hold exact bytes, with no secret masked.
    pub changes: Vec<Change>,
    /// The directories that the edit made, each after its parent.
    pub created_directories: Vec<String>,
    /// The loosest strategy that any match needed. A write of a whole file has none.
    pub strategy: Option<Strategy>,
    /// How many places [`Files::replace`](crate::Files::replace) changed. It is 0 for other edits.
    pub replacements: usize,
    /// What was unusual on the way.
    pub notices: Vec<Notice>,
    /// The files in the order in which the edit named them.
    pub(crate) files: Vec<EditedFile>,
    pub(super) secrets: Arc<Secrets>,
}

/// What one path held before an edit, and holds after it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The absolute path. An edit through a symbolic link changes, and names, the file that the link leads to.
    pub path: String,
    /// What was there, if anything.
    pub before: Option<Version>,
    /// What is there now, if anything.
    pub after: Option<Version>,
    /// Where the file that is there now came from, if it was moved.
    pub moved_from: Option<String>,
}

/// What a path holds at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// A regular file.
    #[non_exhaustive]
    File {
        /// Its bytes. They are absent only for a file over 16 MiB, which can be moved or deleted but is not fetched.
        content: Option<Bytes>,
        /// Its permission bits, such as `0o644`.
        mode: u32,
        /// How many names it has.
        hard_links: u64,
    },
    /// A symbolic link, which a patch can move or delete.
    #[non_exhaustive]
    Link {
        /// What the link holds.
        target: String,
    },
}

impl Version {
    /// Returns the bytes of a regular file, if they are known.
    pub fn content(&self) -> Option<&[u8]> {
        match self {
            Self::File { content, .. } => content.as_deref(),
            Self::Link { .. } => None,
        }
    }
}

/// One file of an edit, followed through any renames.
#[derive(Debug, Clone, Default)]
pub(crate) struct EditedFile {
    /// Its path before the edit. A new file has none.
    pub(crate) from: Option<String>,
    /// Its path after the edit. A deleted file has none.
    pub(crate) to: Option<String>,
    /// Its decoded text, if the edit set it.
    pub(super) text: Option<TextChange>,
    /// For a notebook, the text of its cells, which is what a diff shows.
    pub(super) cells: Option<TextChange>,
    /// The bytes of a file that was deleted.
    pub(super) deleted_bytes: Option<Bytes>,
    /// Whether its content must stay out of results.
    pub(super) is_secret: bool,
}

impl EditedFile {
    /// Checks the syntax of the file's new text, if the edit gave it one.
    pub(crate) fn lint(&self) -> Option<Lint> {
        let path = self.to.as_ref()?;
        let text = self.text.as_ref()?;
        let before = self.from.is_some().then_some(text.before.as_str());
        Some(lint(path, before, &text.after))
    }
}

/// A text before and after an edit.
#[derive(Debug, Clone, Default)]
pub(super) struct TextChange {
    pub(super) before: String,
    pub(super) after: String,
}

impl ChangeSet {
    /// Returns the edit as a unified diff to show, which is cut at about 40 KB and so is not fit to apply.
    ///
    /// Secrets are masked, and a file such as `.env` shows only its name. This can take two seconds, so async code
    /// should call it on a blocking thread.
    pub fn unified_diff(&self) -> String {
        let mut diff = UnifiedDiff::new();
        for file in &self.files {
            diff.add_names(file.from.as_deref(), file.to.as_deref());
            if file.is_secret || diff.is_full() {
                continue;
            }
            if let Some(bytes) = &file.deleted_bytes {
                let (text, _) = text::decode(bytes).unwrap_or_default();
                diff.add_texts(&mask_keeping_lines(&self.secrets, &text), "");
            } else if let Some(TextChange { before, after }) = file.cells.as_ref().or(file.text.as_ref()) {
                diff.add_texts(&mask_keeping_lines(&self.secrets, before), &mask_keeping_lines(&self.secrets, after));
            }
        }
        diff.finish()
    }

    /// Returns how many bytes a diff or a check of syntax has to go through.
    pub(crate) fn text_bytes(&self) -> usize {
        let size = |file: &EditedFile| {
            let edited = file.text.as_ref().map_or(0, |text| text.before.len() + text.after.len());
            edited + file.deleted_bytes.as_ref().map_or(0, Bytes::len)
        };
        self.files.iter().map(size).sum()
    }
}

/// Works out what each path holds after the steps, given what the snapshots found there before.
pub(super) fn changes_made_by(steps: &[Step], snapshots: &[Snapshot], umask: u32) -> Vec<Change> {
    let mut paths = Paths { found: versions_found(snapshots), changes: BTreeMap::new() };
    for step in steps {
        match step {
            Step::Create { path, new } => {
                let file = Version::File { content: Some(new.clone()), mode: NEW_FILE_MODE & !umask, hard_links: 1 };
                paths.change(path).after = Some(file);
            }
            Step::Replace { path, new, .. } => {
                if let Some(Version::File { content, .. }) = &mut paths.change(path).after {
                    *content = Some(new.clone());
                }
            }
            Step::Remove { path, .. } => {
                let change = paths.change(path);
                change.after = None;
                change.moved_from = None;
            }
            Step::Rename { from, to } => {
                let source = paths.change(from);
                let moved = source.after.take();
                let first_name = source.moved_from.take().or_else(|| source.before.is_some().then(|| from.clone()));
                let destination = paths.change(to);
                destination.after = moved;
                destination.moved_from = first_name.filter(|name| name != to);
            }
        }
    }
    paths.changes.into_values().filter(|change| change.before.is_some() || change.after.is_some()).collect()
}

/// The paths of an edit, while its steps are gone through.
struct Paths<'a> {
    found: BTreeMap<&'a str, Version>,
    changes: BTreeMap<String, Change>,
}

impl Paths<'_> {
    /// Returns the change of a path so far, which starts as no change.
    fn change(&mut self, path: &str) -> &mut Change {
        let before = self.found.get(path).cloned();
        let unchanged = Change { path: path.to_owned(), after: before.clone(), before, moved_from: None };
        self.changes.entry(path.to_owned()).or_insert(unchanged)
    }
}

fn versions_found(snapshots: &[Snapshot]) -> BTreeMap<&str, Version> {
    let mut found = BTreeMap::new();
    for file in snapshots {
        if file.kind == PathKind::File {
            let version = Version::File { content: file.bytes.clone(), mode: file.mode, hard_links: file.links };
            found.insert(file.target.as_str(), version);
        }
        if let Some(target) = &file.link_text {
            found.insert(file.entry.as_str(), Version::Link { target: target.clone() });
        }
    }
    found
}
