//! Follows the content of ignored files through renames, so that no diff shows it to a model under its new name.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use blake3::Hash;

use crate::merge::is_binary;
use crate::store::{Change, Project, Reason, Result, State, Store};
use crate::tree::Kind;

const MASK: &str = "[masked: from an ignored or untracked file]";

/// The private contents that have come to lie at paths which a diff shows.
#[derive(Default)]
pub(super) struct Exposed(HashMap<PathBuf, Vec<Hash>>);

impl Exposed {
    /// Goes through all the steps of a project, since a later call's diff would show the same lines again.
    pub(super) fn find(store: &Store, project: Project) -> Result<Self> {
        let mut exposed = Self::default();
        let mut last_examined = None;
        for (step, change) in store.deleted_or_doubted(project)? {
            if change.doubt == Some(Reason::MovedIn) {
                exposed.add(&change);
            } else if last_examined != Some(step) && exposed.is_private(&change) {
                exposed.follow_renames(store, &store.changes_of(step)?)?;
                last_examined = Some(step);
            }
        }
        Ok(exposed)
    }

    /// Replaces each line of a file's text that came with a private content.
    pub(super) fn mask(&self, store: &Store, path: &Path, text: String) -> Result<String> {
        let Some(contents) = self.0.get(path) else { return Ok(text) };
        let private: Vec<String> = contents.iter().map(|hash| text_of(store, Some(*hash))).collect::<Result<_>>()?;
        let private_lines: HashSet<&str> = private.iter().flat_map(|text| telling_lines(text)).collect();
        let mut masked = String::new();
        for line in text.split_inclusive('\n') {
            if private_lines.contains(line.trim()) {
                masked.extend([MASK, "\n"]);
            } else {
                masked.push_str(line);
            }
        }
        Ok(masked)
    }

    fn is_private(&self, change: &Change) -> bool {
        change.is_ignored || is_env_file(&change.path) || self.0.contains_key(&change.path)
    }

    fn add(&mut self, change: &Change) {
        if let Some(hash) = file_content(change.after) {
            self.0.entry(change.path.clone()).or_default().push(hash);
        }
    }

    /// Finds where the private files that a step deleted have gone. A command may rename a file and edit it too, so a
    /// file counts if at least half of its lines are new to it and were in those files.
    fn follow_renames(&mut self, store: &Store, changes: &[Change]) -> Result<()> {
        let is_written = |change: &&Change| file_content(change.after).is_some() && !change.keeps_content();
        let written: Vec<&Change> = changes.iter().filter(is_written).filter(|change| !change.is_ignored).collect();
        if written.is_empty() {
            return Ok(());
        }
        // Only the hashes of lines are kept, since a step may delete many large logs.
        let hasher = RandomState::new();
        let mut departed = HashSet::new();
        for change in changes.iter().filter(|change| change.after.is_none() && self.is_private(change)) {
            let text = text_of(store, file_content(change.before))?;
            departed.extend(telling_lines(&text).map(|line| hasher.hash_one(line)));
        }
        if departed.is_empty() {
            return Ok(());
        }
        for change in written {
            let old = text_of(store, file_content(change.before))?;
            let new = text_of(store, file_content(change.after))?;
            let old_lines: HashSet<&str> = telling_lines(&old).collect();
            let has_arrived = |line: &&str| !old_lines.contains(line) && departed.contains(&hasher.hash_one(*line));
            let arrived = telling_lines(&new).filter(has_arrived).count();
            if arrived > 0 && 2 * arrived >= telling_lines(&new).count() {
                self.add(change);
            }
        }
        Ok(())
    }
}

/// Whether a file's name alone says that it holds secrets.
pub(super) fn is_env_file(path: &Path) -> bool {
    toolyard_fileops::is_env_file(&path.to_string_lossy())
}

fn file_content(state: Option<State>) -> Option<Hash> {
    state.filter(|state| state.kind == Kind::File)?.content
}

/// A saved content as text. One that is binary or not saved is empty, as no diff shows it anyway.
fn text_of(store: &Store, content: Option<Hash>) -> Result<String> {
    let bytes = content.map(|hash| store.content(hash)).transpose()?.flatten();
    let bytes = bytes.filter(|bytes| !is_binary(bytes)).unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The lines that are more than space and punctuation, without the space around them.
fn telling_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric))
}
