//! Changes as a unified diff.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use toolyard_protocol::Secrets;

use super::exposed::{Exposed, is_env_file};
use crate::merge::is_binary;
use crate::store::{Change, Result, State, Store, listed};
use crate::tree::Kind;

/// Past this much text, only the headers of further files are shown.
const MAX_TEXT_BYTES: usize = 16 << 20;
const COMPARISON_PATIENCE: Duration = Duration::from_secs(5);
const NO_FILE: &str = "/dev/null";

/// Writes diffs from the contents in a store.
pub(super) struct Differ<'a> {
    store: &'a Store,
    secrets: &'a Secrets,
    exposed: Exposed,
}

impl<'a> Differ<'a> {
    /// Makes a writer that masks the secrets and the `exposed` contents.
    pub(super) fn new(store: &'a Store, secrets: &'a Secrets, exposed: Exposed) -> Self {
        Self { store, secrets, exposed }
    }

    /// The diff of changes, in the form that `git diff` has. Ignored files are left out.
    pub(super) fn of_changes(&self, changes: &[Change]) -> Result<String> {
        let mut text = String::new();
        for change in listed(changes).into_iter().filter(|change| !change.is_ignored) {
            text += &header(change);
            if text.len() > MAX_TEXT_BYTES {
                text += "The content is not shown, since the diff is over 16 MiB.\n";
            } else if !change.keeps_content() {
                text += &self.of_content(&change.path, change.before, change.after)?;
            }
        }
        Ok(text)
    }

    /// The hunks that lead from one state of a file to another, or a line that says why there are none.
    pub(super) fn of_content(&self, path: &Path, before: Option<State>, after: Option<State>) -> Result<String> {
        let old_name = before.map_or(NO_FILE.into(), |_| label("a/", path));
        let new_name = after.map_or(NO_FILE.into(), |_| label("b/", path));
        if is_env_file(path) {
            return Ok("The content is not shown, since such a file holds secrets.\n".into());
        }
        if let Some(reason) = [before, after].into_iter().flatten().find_map(|state| state.unsaved) {
            return Ok(format!("The content was {}.\n", reason.describe()));
        }
        let old = self.content_of(before)?;
        let new = self.content_of(after)?;
        if is_binary(&old) || is_binary(&new) {
            return Ok(format!("Binary files {old_name} and {new_name} differ\n"));
        }
        // Secrets are masked first, since the diff's own marks would break up one that spans lines.
        let old = self.masked(path, &old)?;
        let new = self.masked(path, &new)?;
        let diff = TextDiff::configure().timeout(COMPARISON_PATIENCE).diff_lines(old.as_str(), new.as_str());
        Ok(diff.unified_diff().header(&old_name, &new_name).to_string())
    }

    fn masked(&self, path: &Path, content: &[u8]) -> Result<String> {
        let text = self.exposed.mask(self.store, path, String::from_utf8_lossy(content).into_owned())?;
        Ok(self.secrets.masked(&text).into_owned())
    }

    fn content_of(&self, state: Option<State>) -> Result<Vec<u8>> {
        let Some(hash) = state.and_then(|state| state.content) else { return Ok(Vec::new()) };
        Ok(self.store.content(hash)?.unwrap_or_default())
    }
}

fn header(change: &Change) -> String {
    let modes = match (change.before.map(git_mode), change.after.map(git_mode)) {
        (None, Some(new)) => format!("new file mode {new:06o}\n"),
        (Some(old), None) => format!("deleted file mode {old:06o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:06o}\nnew mode {new:06o}\n"),
        _ => String::new(),
    };
    format!("diff --git {} {}\n{modes}", label("a/", &change.path), label("b/", &change.path))
}

fn git_mode(state: State) -> u32 {
    match state.kind {
        Kind::File => 0o100_000 | state.mode,
        Kind::Link => 0o120_000,
        Kind::Folder | Kind::Untracked => 0o040_000 | state.mode,
    }
}

fn label(side: &str, path: &Path) -> String {
    printable(&Path::new(side).join(path))
}

/// A path as one line of text. One with a control character, or that is not UTF-8, is put in quotes and escaped.
pub fn printable(path: &Path) -> String {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => format!("\"{}\"", path.as_os_str().as_bytes().escape_ascii()),
    }
}
