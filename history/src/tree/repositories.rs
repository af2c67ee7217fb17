//! Keeps what the repositories in and around a project track up to date. `.git` is not watched, so this costs one
//! look at each index.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::found::Stamp;
use super::git_index::{GitIndex, git_folder};

/// The repositories that have been asked about, by their work trees.
#[derive(Default)]
pub(super) struct Repositories(BTreeMap<PathBuf, Repository>);

struct Repository {
    index_file: PathBuf,
    /// The stamp that the file had before it was read, if it was there.
    stamp: Option<Stamp>,
    index: Arc<GitIndex>,
}

impl Repository {
    fn read(work_tree: &Path, index_file: PathBuf) -> Self {
        let stamp = stamp_of(&index_file);
        Self { stamp, index: Arc::new(GitIndex::read(work_tree, &index_file)), index_file }
    }

    fn is_current(&self) -> bool {
        match (stamp_of(&self.index_file), &self.stamp) {
            (Some(now), Some(earlier)) => now.is_unchanged_since(earlier),
            (now, earlier) => now.is_none() && earlier.is_none(),
        }
    }
}

impl Repositories {
    /// What the repository of a folder tracks, if the folder has a `.git`.
    pub(super) fn index_of(&mut self, folder: &Path) -> Option<Arc<GitIndex>> {
        let index_file = git_folder(folder)?.join("index");
        if self.0.get(folder).is_none_or(|known| known.index_file != index_file) {
            self.0.insert(folder.to_owned(), Repository::read(folder, index_file));
        }
        self.0.get(folder).map(|known| Arc::clone(&known.index))
    }

    /// Reads each index that has changed, and returns the absolute paths that have entered or left one.
    pub(super) fn refresh(&mut self) -> Vec<PathBuf> {
        let mut differences = Vec::new();
        for (work_tree, known) in self.0.iter_mut().filter(|(_, known)| !known.is_current()) {
            let fresh = Repository::read(work_tree, known.index_file.clone());
            known.stamp = fresh.stamp;
            // Even `git status` writes the index, and mostly leaves the names as they were.
            if fresh.index != known.index {
                differences.extend(known.index.differences(&fresh.index));
                known.index = fresh.index;
            }
        }
        self.0.retain(|work_tree, known| known.stamp.is_some() || git_folder(work_tree).is_some());
        differences
    }
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    file.metadata().ok().as_ref().map(Stamp::of)
}
