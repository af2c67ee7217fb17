//! Stand-ins for files that a Git folder lacks and that a command must not create. A mount needs something to cover.
//!
//! They mean to Git what their absence does. They are made only in Git folders, never among the project's files, and
//! the janitor removes them.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::repository::read_file;
use crate::backends::confined::janitor::Janitor;

/// The name of each placeholder and its one line, which is empty for a folder. `commondir` would let another folder's
/// settings and hooks stand in for the repository's own. libgit2 takes it for a relative path only with the slash.
const LINES: [(&str, &str); 3] =
    [("commondir", "./"), ("config.worktree", "# Keeps confined commands from creating this file."), ("hooks", "")];

/// The sticky bit tells a folder that is a placeholder from an empty one of the person's own, which has to stay.
const FOLDER_MARK: u32 = 0o1000;

pub(in super::super) struct Placeholders {
    janitor: Arc<Janitor>,
    /// Each placeholder in use, with a shared lock, which keeps other toolyards from removing it.
    held: BTreeMap<PathBuf, File>,
}

impl Placeholders {
    pub(in super::super) fn new(janitor: Arc<Janitor>) -> Self {
        Self { janitor, held: BTreeMap::new() }
    }

    /// Makes the placeholder if nothing has its path, or shares the one that another toolyard has made.
    pub(super) fn keep(&mut self, path: &Path) -> io::Result<()> {
        let (Some(line), Some(folder)) = (line_of(path), path.parent()) else { return Ok(()) };
        let is_missing = fs::symlink_metadata(path).is_err();
        let is_shared = is_placeholder(path) && (!line.is_empty() || has_folder_mark(path));
        if !is_missing && !is_shared {
            return Ok(());
        }
        if !self.held.contains_key(path) {
            self.janitor.remove_placeholder_later(path, line)?;
        }
        if is_missing {
            create(path, folder, line)?;
        }
        // The lock is not on the Git folder, which the file tools lock when they write in it. Without the lock, another
        // toolyard may remove the placeholder, and it is then made again.
        let placeholder = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        _ = placeholder.try_lock_shared();
        self.held.insert(path.to_owned(), placeholder);
        Ok(())
    }
}

impl Drop for Placeholders {
    /// Closing a file is not enough: a child that another thread is starting shares it until its `exec`.
    fn drop(&mut self) {
        for placeholder in self.held.values() {
            _ = placeholder.unlock();
        }
    }
}

/// Whether what has this path is exactly a placeholder.
pub(in super::super) fn is_placeholder(path: &Path) -> bool {
    match line_of(path) {
        _ if path.is_symlink() => false,
        Some("") => fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
        Some(line) => read_file(path).is_some_and(|content| content == format!("{line}\n").as_bytes()),
        None => false,
    }
}

fn has_folder_mark(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|folder| folder.permissions().mode() & FOLDER_MARK != 0)
}

fn line_of(path: &Path) -> Option<&'static str> {
    LINES.iter().find(|(name, _)| path.ends_with(name)).map(|(_, line)| *line)
}

fn create(path: &Path, folder: &Path, line: &str) -> io::Result<()> {
    if line.is_empty() {
        return DirBuilder::new().mode(FOLDER_MARK | 0o755).create(path);
    }
    // Git fails on an empty `commondir`, so the file gets its name only when it is whole.
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
    writeln!(draft, "{line}")?;
    draft.persist_noclobber(path)?;
    Ok(())
}
