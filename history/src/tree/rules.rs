//! Which paths a project's `.gitignore` files exclude. No Git is needed to read them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub(super) const IGNORE_FILE: &str = ".gitignore";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The ignore files of one project, each read when it is first needed.
pub(super) struct Rules {
    root: PathBuf,
    /// The rules of each folder that has been asked about.
    by_folder: BTreeMap<PathBuf, FolderRules>,
    /// The rules that the repository around the project adds.
    inherited: Option<FolderRules>,
}

/// The ignore files that bear on the entries of one folder, nearest first.
#[derive(Clone)]
pub(super) struct FolderRules(Arc<[Arc<Gitignore>]>);

impl FolderRules {
    /// Whether an entry of the folder is excluded, given its absolute path. The nearest rule that matches decides.
    pub(super) fn ignore(&self, entry: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().map(|rules| rules.matched(entry, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// These rules, with those of a folder's own ignore file before them.
    fn within(&self, folder: &Path) -> Self {
        match read(folder, &folder.join(IGNORE_FILE)) {
            Some(own) => Self([Arc::new(own)].into_iter().chain(self.0.iter().cloned()).collect()),
            None => self.clone(),
        }
    }
}

impl Rules {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, by_folder: BTreeMap::new(), inherited: None }
    }

    /// The rules for the entries of a folder.
    pub(super) fn of(&mut self, folder: &Path) -> FolderRules {
        let unknown: Vec<&Path> = folder.ancestors().take_while(|path| !self.by_folder.contains_key(*path)).collect();
        let mut rules = match folder.ancestors().nth(unknown.len()) {
            Some(known) => self.by_folder[known].clone(),
            None => self.inherited.get_or_insert_with(|| read_inherited(&self.root)).clone(),
        };
        for path in unknown.into_iter().rev() {
            rules = rules.within(&self.root.join(path));
            self.by_folder.insert(path.to_owned(), rules.clone());
        }
        rules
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
fn read_inherited(root: &Path) -> FolderRules {
    let none = FolderRules(Arc::default());
    let Some(work_tree) = root.ancestors().find(|folder| folder.join(".git").exists()) else { return none };
    let folders_above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(work_tree));
    let mut inherited: Vec<Gitignore> =
        folders_above.filter_map(|folder| read(folder, &folder.join(IGNORE_FILE))).collect();
    inherited.extend(read(work_tree, &work_tree.join(".git/info/exclude")));

    // A project that the repository ignores as a whole is no part of it, so those rules are not about its files.
    let excludes_project =
        |rules: &Gitignore| root != rules.path() && rules.matched_path_or_any_parents(root, true).is_ignore();
    if inherited.iter().any(excludes_project) {
        none
    } else {
        FolderRules(inherited.into_iter().map(Arc::new).collect())
    }
}
