//! Which paths a project's `.gitignore` files exclude. No Git is needed to read them.
//!
//! As in Git, no rule applies to a file that the repository tracks. An ignored folder that holds one is looked into,
//! and all else in it stays ignored.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git_index::GitIndex;
use super::repositories::Repositories;

pub(super) const IGNORE_FILE: &str = ".gitignore";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The ignore files of one project, each read when it is first needed.
pub(super) struct Rules {
    root: PathBuf,
    /// The rules of each folder that has been asked about.
    by_folder: BTreeMap<PathBuf, FolderRules>,
    /// The rules that the repository around the project adds.
    inherited: Option<FolderRules>,
    repositories: Repositories,
}

/// All that decides which entries of one folder are ignored.
#[derive(Clone, Default)]
pub(super) struct FolderRules {
    /// The ignore files that bear on the folder, nearest first.
    ignore_files: Arc<[Arc<Gitignore>]>,
    /// Whether a rule excludes the folder itself or one above it, and with that every entry.
    is_excluded: bool,
    /// What the nearest repository tracks.
    index: Option<Arc<GitIndex>>,
}

impl FolderRules {
    /// Whether an entry of the folder is ignored, given its absolute path.
    pub(super) fn ignore(&self, entry: &Path, is_folder: bool) -> bool {
        let is_in = |index: &Arc<GitIndex>| index.tracks(entry) || (is_folder && index.tracks_below(entry));
        self.exclude(entry, is_folder) && !self.index.as_ref().is_some_and(is_in)
    }

    /// Whether the ignore files exclude an entry, whatever Git tracks. The nearest rule that matches decides.
    fn exclude(&self, entry: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.ignore_files.iter().map(|rules| rules.matched(entry, is_folder));
        self.is_excluded || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Whether a rule excludes all that is in a subfolder. None does so for a submodule, whose files are its own affair.
    fn exclude_all_in(&self, folder: &Path) -> bool {
        self.exclude(folder, true) && !self.index.as_ref().is_some_and(|index| index.tracks(folder))
    }

    /// Adds a folder's own ignore file and its own repository, if it has them.
    fn extend_by(&mut self, folder: &Path, repositories: &mut Repositories) {
        if let Some(own) = read(folder, &folder.join(IGNORE_FILE)) {
            self.ignore_files = [Arc::new(own)].into_iter().chain(self.ignore_files.iter().cloned()).collect();
        }
        if let Some(own) = repositories.index_of(folder) {
            self.index = Some(own);
        }
    }
}

impl Rules {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, by_folder: BTreeMap::new(), inherited: None, repositories: Repositories::default() }
    }

    /// The rules for the entries of a folder.
    pub(super) fn of(&mut self, folder: &Path) -> FolderRules {
        let unknown: Vec<&Path> = folder.ancestors().take_while(|path| !self.by_folder.contains_key(*path)).collect();
        let mut rules = match folder.ancestors().nth(unknown.len()) {
            Some(known) => self.by_folder[known].clone(),
            None => self.inherited.get_or_insert_with(|| read_inherited(&self.root, &mut self.repositories)).clone(),
        };
        for path in unknown.into_iter().rev() {
            let absolute = self.root.join(path);
            let is_root = path.parent().is_none();
            rules.is_excluded = !is_root && rules.exclude_all_in(&absolute);
            rules.extend_by(&absolute, &mut self.repositories);
            self.by_folder.insert(path.to_owned(), rules.clone());
        }
        rules
    }

    /// Takes note of the files that Git has begun or ceased to track. Returns the paths that may thereby have ceased or
    /// begun to be ignored, with all that is below them.
    pub(super) fn follow_git(&mut self) -> Vec<PathBuf> {
        let differences = self.repositories.refresh();
        if !differences.is_empty() {
            self.forget_all();
        }
        let root = self.root.clone();
        let in_project = differences.iter().filter_map(|path| path.strip_prefix(&root).ok());
        in_project.filter_map(|path| self.topmost_excluded(path)).collect()
    }

    /// The highest of a path and its folders that the ignore files exclude.
    fn topmost_excluded(&mut self, path: &Path) -> Option<PathBuf> {
        let mut folder = PathBuf::new();
        for name in path {
            let entry = folder.join(name);
            let absolute = self.root.join(&entry);
            let rules = self.of(&folder);
            // The path itself may be a file or a submodule.
            if rules.exclude(&absolute, true) || (entry == path && rules.exclude(&absolute, false)) {
                return Some(entry);
            }
            folder = entry;
        }
        None
    }

    /// Has the rules of a folder, and of the folders below it, read again.
    pub(super) fn forget_below(&mut self, folder: &Path) {
        let from_there = self.by_folder.range(folder.to_owned()..).map(|(path, _)| path);
        let stale: Vec<PathBuf> = from_there.take_while(|path| path.starts_with(folder)).cloned().collect();
        for path in stale {
            self.by_folder.remove(&path);
        }
    }

    pub(super) fn forget_all(&mut self) {
        self.by_folder.clear();
        self.inherited = None;
    }
}

/// Reads the rules that hold in a folder from a file. As in Git, a link is not followed and a wrong line is skipped.
fn read(folder: &Path, file: &Path) -> Option<Gitignore> {
    let metadata = fs::symlink_metadata(file).ok()?;
    if !metadata.is_file() || metadata.len() > MAX_IGNORE_FILE_BYTES {
        return None;
    }
    let bytes = fs::read(file).ok()?;
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        builder.add_line(None, line).ok();
    }
    builder.build().ok()
}

/// Reads the ignore files above a project within its work tree, and the repository's own list of exclusions.
fn read_inherited(root: &Path, repositories: &mut Repositories) -> FolderRules {
    let Some(work_tree) = root.ancestors().find(|folder| folder.join(".git").exists()) else {
        return FolderRules::default();
    };
    let folders_above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(work_tree));
    let mut inherited: Vec<Gitignore> =
        folders_above.filter_map(|folder| read(folder, &folder.join(IGNORE_FILE))).collect();
    inherited.extend(read(work_tree, &work_tree.join(".git/info/exclude")));

    // A project that the repository ignores as a whole is no part of it, so those rules are not about its files.
    let excludes_project =
        |rules: &Gitignore| root != rules.path() && rules.matched_path_or_any_parents(root, true).is_ignore();
    if inherited.iter().any(excludes_project) {
        return FolderRules::default();
    }
    let ignore_files = inherited.into_iter().map(Arc::new).collect();
    FolderRules { ignore_files, is_excluded: false, index: repositories.index_of(work_tree) }
}
