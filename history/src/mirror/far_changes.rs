//! Works out from a survey what has changed at the far end.
//!
//! A survey names the files and folders whose status changed. A deletion shows only as a changed folder, and a folder
//! that was moved brings files whose own status is old. So changed folders are listed, and new ones with all below.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::error::SyncError;
use super::far::{Clock, Entry, Far, Listing, Pruned, Survey};
use super::host::{HostFolder, topmost};
use super::ledger::{Ledger, Progress, Row, Rows};
use super::state::{Kind, State, is_in_git, is_staged};

/// How the far end differs from the ledger.
#[derive(Default)]
pub(super) struct FarChanges {
    /// What is new or may be different. Only its content will tell.
    pub(super) changed: Listing,
    /// The paths that were not found, of which none lies below another.
    pub(super) missing: Vec<PathBuf>,
    /// The rows to store for what needs no copying: things that are ignored, and unchanged things with new stamps.
    pub(super) rows: Rows,
    /// Whether something in a `.git` has been changed at the far end.
    pub(super) has_changed_git: bool,
    /// Whether the far end had nothing at all to report.
    pub(super) has_listed_nothing: bool,
    pub(super) marker: String,
    /// The time just before the survey.
    pub(super) clock: Clock,
}

/// The parts of the copy of which the listing has every entry.
#[derive(Default)]
struct Covered {
    folders: Vec<PathBuf>,
    trees: Vec<PathBuf>,
}

pub(super) struct Comparison<'a> {
    ledger: &'a Ledger,
    host: &'a mut HostFolder,
    ignored: Rows,
    pub(super) pruned: Pruned,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(ledger: &'a Ledger, host: &'a mut HostFolder) -> Result<Self, SyncError> {
        let ignored = ledger.ignored()?;
        let folders = ignored.iter().filter(|(_, row)| row.state.kind == Kind::Folder).map(|(path, _)| path.clone());
        Ok(Self { pruned: Pruned::new(folders.collect()), ledger, host, ignored })
    }

    pub(super) fn run(mut self, far: &mut Far, survey: Survey, progress: &Progress) -> Result<FarChanges, SyncError> {
        let Survey { introduction, is_complete, mut listing, .. } = survey;
        let is_restored = introduction.marker != progress.marker;
        let mut changes = FarChanges {
            has_changed_git: !is_restored && listing.iter().any(|(path, entry)| is_git_work(path, entry, progress)),
            marker: introduction.marker,
            clock: introduction.clock,
            ..FarChanges::default()
        };
        // A clock that has been set back gives new changes old times.
        let needs_everything = is_complete || is_restored || changes.clock.seconds < progress.since;
        let covered = if needs_everything {
            Covered { folders: Vec::new(), trees: vec![PathBuf::new()] }
        } else {
            self.what_to_list(&listing)?
        };
        if !is_complete && (!covered.folders.is_empty() || !covered.trees.is_empty()) {
            listing.extend(far.list(&covered.folders, &covered.trees, &self.pruned)?);
        }

        changes.has_listed_nothing = listing.is_empty() && covered.trees.is_empty();
        changes.missing = self.missing_from(&listing, &covered)?;
        let is_covered = covered.into_test();
        for (path, entry) in listing {
            if entry.kind != Kind::Folder || is_covered(&path) || self.is_ignored(&path, entry.kind) {
                self.classify(path, entry, is_restored, &mut changes)?;
            }
        }
        Ok(changes)
    }

    fn what_to_list(&mut self, listing: &Listing) -> Result<Covered, SyncError> {
        let mut folders = Vec::new();
        let mut trees = self.ledger.pending()?;
        for (path, entry) in listing.iter().filter(|(_, entry)| entry.kind == Kind::Folder) {
            if self.takes_no_part(path, entry) || self.is_ignored(path, entry.kind) {
                continue;
            }
            match self.ledger.get(path)? {
                Some(row) if row.far_stamp == entry.stamp => {}
                Some(row) if row.state.kind == Kind::Folder && row.far_stamp.inode == entry.stamp.inode => {
                    folders.push(path.clone());
                }
                _ => _ = trees.insert(path.clone()),
            }
        }
        folders.retain(|folder| !folder.ancestors().any(|above| trees.contains(above)));
        Ok(Covered { folders, trees: topmost(&trees) })
    }

    fn missing_from(&self, listing: &Listing, covered: &Covered) -> Result<Vec<PathBuf>, SyncError> {
        let mut expected = BTreeSet::new();
        for folder in &covered.folders {
            expected.extend(self.ledger.children(folder)?.into_keys());
        }
        for tree in &covered.trees {
            expected.extend(self.ledger.tree(tree)?.into_keys());
        }
        // What was in a folder that is now a file or a link goes when that is put in its place.
        let is_replaced = |path: &Path| {
            path.ancestors().skip(1).any(|above| listing.get(above).is_some_and(|entry| entry.kind != Kind::Folder))
        };
        expected.retain(|path| !listing.contains_key(path) && !is_replaced(path));
        Ok(topmost(&expected))
    }

    fn is_ignored(&mut self, path: &Path, kind: Kind) -> bool {
        !is_root(path) && self.host.is_ignored(path, kind)
    }

    /// Whether an entry is Git's, an edit's, or part of something that the ledger has as ignored.
    fn takes_no_part(&self, path: &Path, entry: &Entry) -> bool {
        let is_ignored = self.ignored.get(path).is_some_and(|row| row.state.kind == entry.kind);
        let is_in_ignored_folder = |above| self.ignored.get(above).is_some_and(|row| row.state.kind == Kind::Folder);
        is_ignored || path.ancestors().skip(1).any(is_in_ignored_folder) || is_in_git(path) || is_staged(path)
    }

    fn classify(
        &mut self,
        path: PathBuf,
        entry: Entry,
        is_restored: bool,
        changes: &mut FarChanges,
    ) -> Result<(), SyncError> {
        if self.takes_no_part(&path, &entry) {
            return Ok(());
        }
        let row = self.ledger.get(&path)?.filter(|row| !row.is_ignored && row.state.kind == entry.kind);
        if row.as_ref().is_some_and(|row| row.far_stamp == entry.stamp) {
            return Ok(());
        }
        if self.is_ignored(&path, entry.kind) {
            self.ignored.insert(path.clone(), Row::ignored(entry.kind));
            changes.rows.insert(path, Row::ignored(entry.kind));
            return Ok(());
        }
        let far_stamp = entry.stamp.as_of(&changes.clock);
        if is_root(&path) {
            changes.rows.insert(path, Row::new(State::without_content(Kind::Folder, entry.mode), far_stamp));
        } else if let Some(row) = row.filter(|row| has_only_a_new_stamp(&entry, row, is_restored)) {
            changes.rows.insert(path, Row { far_stamp, ..row });
        } else {
            changes.changed.insert(path, entry);
        }
        Ok(())
    }
}

fn has_only_a_new_stamp(entry: &Entry, row: &Row, is_restored: bool) -> bool {
    // A snapshot gives every file a new inode and status, and reading them all again would take long.
    let is_as_restored = is_restored && row.far_stamp.written == entry.stamp.written;
    (entry.kind == Kind::Folder || is_as_restored) && row.state.mode == entry.kind.copied_mode(entry.mode)
}

impl Covered {
    /// Returns a test of whether a folder has been listed. One that has not must keep its old stamp.
    fn into_test(self) -> impl Fn(&Path) -> bool {
        let folders = BTreeSet::from_iter(self.folders);
        let trees = BTreeSet::from_iter(self.trees);
        move |path| folders.contains(path) || path.ancestors().any(|above| trees.contains(above))
    }
}

fn is_root(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// Whether an entry shows that Git was used to change something. Even `git status` writes the index.
fn is_git_work(path: &Path, entry: &Entry, progress: &Progress) -> bool {
    entry.kind != Kind::Folder && entry.stamp.changed > progress.seen && is_in_git(path) && !path.ends_with("index")
}
