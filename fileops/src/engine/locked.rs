//! The files of one edit while it holds their locks, and the checks that every plan makes on them.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;

use super::changes::{EditedFile, TextChange};
use super::error::{FileError, FileErrorKind};
use super::fetch::Fetched;
use super::files::{Files, Proposal, Typed};
use super::notice::Notice;
use super::policy::Policy;
use super::quotes::masked_excerpts;
use super::state::{Extent, FileKey, Fingerprint};
use crate::documents;
use crate::documents::notebook::{self, EditError};
use crate::formats::names::extension;
use crate::formats::text::{self, Format};
use crate::fuzzy::{Excerpt, Strategy};
use crate::remote::commit::Step;
use crate::remote::snapshot::{MAX_FILE_BYTES, PathKind, Snapshot};

/// What a plan has to work from.
pub(super) struct LockedFiles {
    files: Files,
    /// One snapshot for each path of the edit.
    pub(super) snapshots: Vec<Snapshot>,
    /// For each file whose last name was typed in another spelling: the vacant path that was typed, by its index.
    pub(super) as_typed: HashMap<usize, Snapshot>,
    pub(super) policy: Policy,
    pub(super) umask: u32,
}

/// What an edit is going to do.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) files: Vec<EditedFile>,
    pub(super) strategy: Option<Strategy>,
    pub(super) replacements: usize,
    pub(super) notices: Vec<Notice>,
    /// Whether the agent supplied the whole of each file, and so knows it afterwards as if it had read it.
    pub(super) counts_as_read: bool,
}

/// A text after an edit, and whatever else the edit had to tell.
pub(super) struct EditedText<T> {
    pub(super) text: String,
    /// The text of the cells before and after, if the file is a notebook.
    pub(super) cells: Option<TextChange>,
    pub(super) outcome: T,
}

impl LockedFiles {
    /// Fails if the policy forbids writing one of the files.
    pub(super) fn new(files: &Files, fetched: Fetched) -> Result<Self, FileError> {
        let Fetched { probed, policy, as_typed } = fetched;
        for file in probed.files.iter().chain(as_typed.values()) {
            if let Err(message) = policy.check_write(file) {
                return Err(FileError::new(FileErrorKind::Protected, message).with_path(&file.path));
            }
        }
        Ok(Self { files: files.clone(), snapshots: probed.files, as_typed, policy, umask: probed.umask })
    }

    /// Returns every name by which another edit could reach these files.
    pub(super) fn lock_keys(&self) -> BTreeSet<FileKey> {
        let mut keys = BTreeSet::new();
        for file in &self.snapshots {
            keys.insert(self.files.key(&file.entry));
            keys.insert(self.files.key(&file.target));
            if file.links > 1 {
                keys.insert(self.files.key(&format!("inode {}", file.inode)));
            }
        }
        keys
    }

    /// Returns how many bytes a plan may have to go through. A small document can unpack to any size.
    pub(super) fn cost(&self) -> usize {
        let cost_of = |file: &Snapshot| match &file.bytes {
            Some(bytes) if documents::Format::of(&file.target, bytes).is_some() => MAX_FILE_BYTES,
            Some(bytes) => bytes.len(),
            None => 0,
        };
        self.snapshots.iter().map(cost_of).sum()
    }

    /// Refuses a file that another agent has written since this one read it.
    pub(super) fn check_no_other_writer(&self, file: &Snapshot) -> Result<(), FileError> {
        self.check_stale(file, None).map(drop)
    }

    /// Refuses a file that differs at all from what the agent read. Returns how much of it the agent read, if any.
    pub(super) fn check_as_read(&self, file: &Snapshot) -> Result<Option<Extent>, FileError> {
        // A file that may not be read cannot be read again, so its content is not compared.
        let comparable = file.bytes.as_deref().filter(|_| !self.policy.is_secret(file));
        self.check_stale(file, comparable.map(Fingerprint::of))
    }

    fn check_stale(&self, file: &Snapshot, current: Option<Fingerprint>) -> Result<Option<Extent>, FileError> {
        if !self.files.refuses_stale_edits {
            return Ok(None);
        }
        let agent = self.files.agent.id();
        let key = self.files.key(&file.target);
        let stale = match self.files.state.check_stale(agent, &key, current) {
            Ok(extent) => return Ok(extent),
            Err(stale) => stale,
        };
        if self.policy.is_secret(file) {
            // No read can lift the refusal, so it is given only once.
            self.files.state.forget(agent, &key);
        }
        Err(FileError::about(FileErrorKind::Stale, file, format!("{stale}, so nothing was changed")).with_source(stale))
    }

    /// Returns the bytes of a file that is to be changed.
    pub(super) fn bytes(&self, file: &Snapshot) -> Result<Bytes, FileError> {
        if let Some(bytes) = &file.bytes {
            return Ok(bytes.clone());
        }
        if file.kind == PathKind::Missing {
            return Err(FileError::not_found(file));
        }
        let too_large = format!("has {} bytes, over the limit of 16 MiB for an edit", file.size);
        Err(FileError::obstacle(file).unwrap_or_else(|| FileError::about(FileErrorKind::TooLarge, file, too_large)))
    }

    /// Returns the text of a file that is to be changed in part.
    pub(super) fn text(&self, file: &Snapshot) -> Result<(String, Format), FileError> {
        let Some((text, format)) = text::decode(&self.bytes(file)?) else {
            return Err(FileError::about(FileErrorKind::Binary, file, "is a binary file"));
        };
        if format.is_lossy() {
            let encoding = format.encoding().unwrap_or_default();
            let predicate = format!("is not valid {encoding}, so an edit would damage it. Repair it first");
            return Err(FileError::about(FileErrorKind::Encoding, file, predicate));
        }
        Ok((text, format))
    }

    /// Makes an edit of a file's text. A notebook is edited by the lines that a read shows of it.
    pub(super) fn edit_text<T>(
        &self,
        file: &Snapshot,
        text: &str,
        mut edit: impl FnMut(&str) -> Result<(String, T), FileError>,
    ) -> Result<EditedText<T>, FileError> {
        if extension(&file.target) != "ipynb" {
            let (text, outcome) = edit(text)?;
            return Ok(EditedText { text, cells: None, outcome });
        }
        match notebook::edit(text, &self.files.secrets, edit) {
            Ok(edited) => {
                let cells = TextChange { before: edited.before, after: edited.after };
                Ok(EditedText { text: edited.json, cells: Some(cells), outcome: edited.outcome })
            }
            Err(EditError::Refused(error)) => Err(error),
            Err(EditError::Notebook(clause)) => {
                Err(FileError::about(FileErrorKind::InvalidEdit, file, format!("was not changed: {clause}")))
            }
        }
    }

    /// Returns what may be shown of excerpts from a file's `text`.
    pub(super) fn quotable(&self, file: &Snapshot, text: &str, excerpts: &[Excerpt]) -> Vec<Excerpt> {
        if self.policy.is_secret(file) {
            return Vec::new();
        }
        masked_excerpts(&self.files.secrets, text, excerpts)
    }

    /// Returns a notice for each line of a file's `text` in which a misspelt word was forgiven.
    pub(super) fn forgiven_words(&self, file: &Snapshot, text: &str, lines: &[Excerpt]) -> Vec<Notice> {
        let notice = |line: Excerpt| Notice::ForgivenWord { path: file.target.clone(), line: line.text };
        self.quotable(file, text, lines).into_iter().map(notice).collect()
    }

    /// Returns the bytes to store for a file's new text, unless they would do harm.
    pub(super) fn encode(
        &self,
        file: &Snapshot,
        format: Format,
        text: &TextChange,
        typed: Typed,
        notices: &mut Vec<Notice>,
    ) -> Result<Bytes, FileError> {
        let TextChange { before: old, after: new } = text;
        if let Some(check) = self.files.content_check {
            let proposal = Proposal { file, old, new, typed, secrets: &self.files.secrets };
            let refuse = |message| FileError::new(FileErrorKind::InvalidEdit, message).with_path(&file.path);
            check(&proposal).map_err(refuse)?;
        }
        let refuse = |format: Format, problem: String| {
            let encoding = format.encoding().unwrap_or_default();
            let certainty = if format.is_guessed() { "seems to be" } else { "is" };
            FileError::about(FileErrorKind::Encoding, file, format!("{certainty} stored as {encoding}, {problem}"))
        };
        let format = format.for_edit(old, new).map_err(|declared| {
            refuse(format, format!("but the new text declares {declared}. Convert the file with iconv first"))
        })?;
        let bytes = format.encode(new).map_err(|character| {
            refuse(format, format!("which has no {character:?}. Use another character, or convert the file with iconv"))
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(FileError::about(FileErrorKind::TooLarge, file, "would be over the limit of 16 MiB"));
        }
        if format.is_guessed() && adds_characters_beyond_ascii(old, new) {
            let encoding = format.encoding().unwrap_or_default();
            notices.push(Notice::GuessedEncoding { path: file.target.clone(), encoding });
        }
        Ok(bytes.into())
    }
}

/// A character that the file already has goes back as the same bytes, whatever the encoding really is.
fn adds_characters_beyond_ascii(old: &str, new: &str) -> bool {
    let known: BTreeSet<char> = old.chars().filter(|character| !character.is_ascii()).collect();
    new.chars().any(|character| !character.is_ascii() && !known.contains(&character))
}
