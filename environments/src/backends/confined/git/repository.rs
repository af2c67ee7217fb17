//! Finds repositories by their files. Commands may have written any of these, so each is read with care.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// How far below a writable folder, and in how many folders, the start looks for repositories.
const SEARCH_DEPTH: usize = 4;
const MAX_SEARCHED_FOLDERS: usize = 5_000;
/// Folders of downloads and build output. A repository in one is not the person's, and must stay removable.
const NOT_SEARCHED: [&str; 8] = [".git", ".tox", ".venv", "__pycache__", "build", "node_modules", "target", "venv"];

/// A Git folder, with one of the work trees that use it. No path here has a link in it, if it exists.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) struct Repository {
    pub(super) git_dir: PathBuf,
    pub(super) work_tree: Option<PathBuf>,
}

impl Repository {
    /// The repository that the `.git` in this folder is or names.
    pub(super) fn of_work_tree(folder: &Path) -> Option<Self> {
        let work_tree = fs::canonicalize(folder).ok()?;
        let dot_git = work_tree.join(".git");
        let git_dir = if dot_git.is_dir() { dot_git } else { work_tree.join(path_in(&dot_git, b"gitdir: ")?) };
        Some(Self { git_dir: resolved(git_dir), work_tree: Some(work_tree) })
    }

    pub(super) fn of_git_dir(git_dir: PathBuf) -> Self {
        Self { git_dir: resolved(git_dir), work_tree: None }
    }

    /// The folder with the settings, hooks and objects, which linked worktrees share.
    pub(super) fn common_dir(&self) -> PathBuf {
        match path_in(&self.git_dir.join("commondir"), b"") {
            Some(path) => resolved(self.git_dir.join(path)),
            None => self.git_dir.clone(),
        }
    }

    /// The work tree that the Git folder of a linked worktree names as its own.
    pub(super) fn named_work_tree(&self) -> Option<PathBuf> {
        let dot_git = self.git_dir.join(path_in(&self.git_dir.join("gitdir"), b"")?);
        Some(resolved(dot_git.parent()?.to_owned()))
    }

    /// Whether the Git folder belongs to the work tree by its own account, as that of a linked worktree or a submodule
    /// does. A `.git` file alone proves nothing, since a command can write one that names any of the user's repositories.
    pub(super) fn points_back(&self) -> bool {
        let Some(work_tree) = &self.work_tree else { return false };
        if self.git_dir == work_tree.join(".git") || self.named_work_tree().as_ref() == Some(work_tree) {
            return true;
        }
        let config = read_file(&self.git_dir.join("config")).unwrap_or_default();
        let config = String::from_utf8_lossy(&config);
        let mut named = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
        named.any(|path| resolved(self.git_dir.join(path.trim_matches('"'))) == *work_tree)
    }
}

fn resolved(path: PathBuf) -> PathBuf {
    fs::canonicalize(&path).unwrap_or(path)
}

/// Reads a regular file of a reasonable size. A pipe or a device in its place blocks nothing.
pub(in super::super) fn read_file(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= MAX_FILE_BYTES).then_some(content)
}

/// Reads the path that a file holds after a prefix, as Git does: up to a NUL, and without the line's ending.
fn path_in(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = read_file(file)?;
    let mut path = content.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    let path = path.split(|byte| *byte == 0).next()?;
    Some(OsStr::from_bytes(path).into())
}

/// The repository that the project is, or lies in. One that is the home folder does not count.
pub(super) fn around(project: &Path, home: Option<&Path>) -> Option<Repository> {
    let mut folders = project.ancestors().take_while(|folder| !home.is_some_and(|home| home.starts_with(folder)));
    folders.find_map(Repository::of_work_tree)
}

/// Lists the Git folders outside the project that a commit in it writes to.
pub(in super::super) fn outside_git_folders(project: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let Some(repository) = around(project, home).filter(Repository::points_back) else { return Vec::new() };
    // A Git folder in the project may name any common folder, so only a linked worktree's own parent is believed.
    let common_dir = repository.common_dir();
    let is_linked_worktree = repository.git_dir.parent() == Some(&common_dir.join("worktrees"));
    let folder = if is_linked_worktree { common_dir } else { repository.git_dir };
    if folder.starts_with(project) || project.starts_with(&folder) { Vec::new() } else { vec![folder] }
}

/// Lists the folders near the top of `root` that have a `.git`.
pub(super) fn work_trees_below(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([(root.to_owned(), 0)]);
    for _ in 0..MAX_SEARCHED_FOLDERS {
        let Some((folder, depth)) = pending.pop_front() else { break };
        if folder.join(".git").exists() {
            found.push(folder.clone());
        }
        if depth == SEARCH_DEPTH || folder.join("CACHEDIR.TAG").exists() {
            continue;
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let is_skipped = NOT_SEARCHED.iter().any(|name| entry.file_name() == *name);
            if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}
