//! One comparison of a project's folder with the store's picture of it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, btree_map};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use toolyard_registry::CancellationToken;

use super::owners::Owners;
use super::reading::{Reader, looks_unwritten};
use crate::store::{Ancestor, Change, Entry, Project, Reason, Result, Room, State, StepId, StepKind};
use crate::tree::{Changes, Found, Kind, Tree, name_of, parent_of};

/// How many folders are listed before they are compared. It bounds the memory of a scan.
const FOLDERS_AT_ONCE: usize = 128;

/// What a difference between the folder and the picture means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Meaning {
    /// Somebody has changed the project.
    Change,
    /// The picture did not cover this part, so a file that it lacks is not a new one.
    FirstSight,
}

/// The changes of one pass that belong to one set of calls.
pub(super) struct NewStep {
    id: StepId,
    /// Each call, followed by its ancestors.
    pub(super) lineages: Vec<Vec<Ancestor>>,
    pub(super) changes: Vec<Change>,
    /// The changes that look like a move from an untracked place, by their index, with the inode that came.
    arrivals: Vec<(usize, u64)>,
}

pub(super) struct Pass<'a> {
    tree: &'a mut Tree,
    reader: Reader<'a>,
    project: Project,
    owners: Owners<'a>,
    ending: &'a CancellationToken,
    room_for_changes: Room,
    room_for_snapshot: Room,
    /// The folders that are still to be listed.
    unlisted: Vec<(PathBuf, Meaning)>,
    /// The folders that a new rule ignores. They get a last look, and are then dropped from the picture.
    newly_ignored: Vec<PathBuf>,
    /// By the ids of their calls.
    steps: BTreeMap<Vec<u64>, NewStep>,
    /// The inodes that have left a tracked path.
    departures: HashSet<u64>,
    /// Whether a file with several names has changed. The kernel reports only the name that was written to.
    has_changed_hard_link: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        tree: &'a mut Tree,
        reader: Reader<'a>,
        project: Project,
        owners: Owners<'a>,
        ending: &'a CancellationToken,
    ) -> Result<Self> {
        Ok(Self {
            tree,
            room_for_changes: reader.store.room_for_changes()?,
            room_for_snapshot: reader.store.room_for_snapshot(),
            reader,
            project,
            owners,
            ending,
            unlisted: Vec::new(),
            newly_ignored: Vec::new(),
            steps: BTreeMap::new(),
            departures: HashSet::new(),
            has_changed_hard_link: false,
        })
    }

    /// Brings the picture up to date, and returns the steps that this has added.
    pub(super) fn run(mut self, changes: &Changes) -> Result<Vec<NewStep>> {
        match changes {
            _ if !self.project.has_snapshot => self.scan(Meaning::FirstSight)?,
            Changes::Everything => self.scan(Meaning::Change)?,
            Changes::Paths(paths) => {
                self.revisit_all(paths)?;
                if self.has_changed_hard_link {
                    self.scan(Meaning::Change)?;
                }
            }
        }
        self.clear_moves_within_project()?;
        Ok(self.steps.into_values().collect())
    }

    fn scan(&mut self, meaning: Meaning) -> Result<()> {
        self.unlisted.push((PathBuf::new(), meaning));
        self.list_folders()
    }

    fn revisit_all(&mut self, paths: &BTreeSet<PathBuf>) -> Result<()> {
        let mut last_visited: Option<&Path> = None;
        for path in paths {
            // A path sorts directly before those below it, which its visit has covered.
            if !last_visited.is_some_and(|visited| path.starts_with(visited)) {
                self.revisit(path)?;
                last_visited = Some(path);
            }
        }
        Ok(())
    }

    fn revisit(&mut self, path: &Path) -> Result<()> {
        let found = match self.tree.look(path) {
            Ok(found) => found,
            Err(cause) if is_out_of_reach(&cause) => return Ok(()),
            Err(cause) => return Err(cause.into()),
        };
        // Where the picture has no folder for the path, the difference starts higher up.
        let parent = parent_of(path);
        if parent.parent().is_some() && !State::is_folder(self.old_entry(parent)?.map(|entry| entry.state)) {
            return if found.is_some() { self.revisit(parent) } else { Ok(()) };
        }
        // The watcher has reported this path, so its times are not trusted: a write through a memory map may keep them.
        let mut old = self.old_entry(path)?;
        if let Some(old) = &mut old {
            old.stamp.is_settled = false;
        }
        self.compare(path, old, found.as_ref(), Meaning::Change)?;
        self.list_folders()
    }

    fn list_folders(&mut self) -> Result<()> {
        while !self.unlisted.is_empty() {
            if !self.project.has_snapshot && self.ending.is_cancelled() {
                return Err(io::Error::other("toolyard ended during the first snapshot").into());
            }
            let batch = self.unlisted.split_off(self.unlisted.len().saturating_sub(FOLDERS_AT_ONCE));
            let folders: Vec<&Path> = batch.iter().map(|(folder, _)| folder.as_path()).collect();
            for (listing, (folder, meaning)) in self.tree.list_all(&folders).into_iter().zip(&batch) {
                self.compare_folder(folder, listing, *meaning)?;
            }
        }
        for folder in std::mem::take(&mut self.newly_ignored) {
            self.remove_below(&folder, Meaning::FirstSight)?;
        }
        Ok(())
    }

    fn compare_folder(&mut self, folder: &Path, listing: io::Result<Vec<Found>>, meaning: Meaning) -> Result<()> {
        let listing = match listing {
            Ok(listing) => listing,
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
            Err(cause) if is_out_of_reach(&cause) => return Ok(()),
            Err(cause) => return Err(cause.into()),
        };
        let entries = self.reader.store.entries_in(self.project, folder)?;
        let mut unmatched: HashMap<OsString, Entry> =
            entries.into_iter().map(|(name, entry)| (name.into_os_string(), entry)).collect();
        for found in &listing {
            let old = unmatched.remove(name_of(&found.path));
            self.compare(&found.path, old, Some(found), meaning)?;
        }
        for (name, old) in unmatched {
            self.compare(&folder.join(name), Some(old), None, meaning)?;
        }
        Ok(())
    }

    /// Deals with one path, and queues it for listing if it is a folder.
    fn compare(&mut self, path: &Path, old: Option<Entry>, found: Option<&Found>, meaning: Meaning) -> Result<()> {
        let new = match (found, &old) {
            (Some(found), Some(old)) if self.reader.is_current(old, found, &self.room_for_snapshot) => return Ok(()),
            (Some(found), _) => {
                let is_first_sight = meaning == Meaning::FirstSight || is_unsaved_and_unwritten(old.as_ref(), found);
                let room = if is_first_sight { &mut self.room_for_snapshot } else { &mut self.room_for_changes };
                let Some(new) = self.reader.entry(self.tree, found, old.as_ref(), room)? else { return Ok(()) };
                Some(new)
            }
            (None, _) => None,
        };
        let old_kind = old.map(|entry| entry.state.kind);
        match (old_kind, new.map(|entry| entry.state.kind)) {
            (Some(Kind::Untracked), Some(Kind::Folder)) => self.unlisted.push((path.to_owned(), Meaning::FirstSight)),
            (_, Some(Kind::Folder)) => self.unlisted.push((path.to_owned(), meaning)),
            (Some(Kind::Folder), Some(Kind::Untracked)) => {
                // Without the last look, one command could ignore a folder and empty it, and nothing would be kept.
                if !self.owners.suspects.is_empty() {
                    self.unlisted.push((path.to_owned(), meaning));
                }
                self.newly_ignored.push(path.to_owned());
            }
            (Some(Kind::Folder), _) => self.remove_below(path, meaning)?,
            _ => {}
        }
        if old != new {
            self.replace(path, old, new, found, meaning)?;
        }
        Ok(())
    }

    /// Removes all that the picture has below a folder.
    fn remove_below(&mut self, folder: &Path, meaning: Meaning) -> Result<()> {
        self.tree.watcher().unwatch(folder);
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            for (name, entry) in self.reader.store.entries_in(self.project, &folder)? {
                let path = folder.join(name);
                self.replace(&path, Some(entry), None, None, meaning)?;
                if entry.state.kind == Kind::Folder {
                    folders.push(path);
                }
            }
        }
        Ok(())
    }

    /// Puts a new entry into the picture, and records the change if it is one.
    fn replace(
        &mut self,
        path: &Path,
        old: Option<Entry>,
        new: Option<Entry>,
        found: Option<&Found>,
        meaning: Meaning,
    ) -> Result<()> {
        self.reader.store.set_entry(self.project, path, new)?;
        if meaning == Meaning::Change {
            self.departures.extend(old.filter(|old| old.state.unsaved.is_none()).map(|old| old.stamp.inode));
            for change in changes_between(path, old, new, found) {
                let is_written = change.before.is_some() && found.is_some_and(|found| found.has_other_names);
                self.has_changed_hard_link |= is_written;
                self.record(change, found)?;
            }
        }
        self.reader.store.commit_if_large()
    }

    fn record(&mut self, mut change: Change, found: Option<&Found>) -> Result<()> {
        let found = found.filter(|_| change.after.is_some());
        let attribution = self.owners.of(&change.path, found, change.before.is_none());
        if attribution.calls.is_empty() {
            return Ok(());
        }
        change.doubt = attribution.doubt;
        let calls: Vec<u64> = attribution.calls.iter().map(|call| call.id).collect();
        let step = match self.steps.entry(calls) {
            btree_map::Entry::Occupied(step) => step.into_mut(),
            btree_map::Entry::Vacant(place) => {
                let lineages: Vec<Vec<Ancestor>> = attribution.calls.iter().map(|call| call.lineage.clone()).collect();
                let id = self.reader.store.add_step(self.project, StepKind::Work, &lineages)?;
                place.insert(NewStep { id, lineages, changes: Vec::new(), arrivals: Vec::new() })
            }
        };
        self.reader.store.add_change(step.id, &change)?;
        if let (Some(Reason::MovedIn), Some(found)) = (change.doubt, found) {
            step.arrivals.push((step.changes.len(), found.stamp.inode));
        }
        step.changes.push(change);
        Ok(())
    }

    /// Lifts the doubt from old files that have turned out to come from elsewhere in the project.
    fn clear_moves_within_project(&mut self) -> Result<()> {
        for step in self.steps.values_mut() {
            step.arrivals.retain(|(_, inode)| self.departures.contains(inode));
            for (index, _) in &step.arrivals {
                step.changes[*index].doubt = None;
            }
            if !step.arrivals.is_empty() {
                self.reader.store.replace_changes(step.id, &step.changes)?;
            }
        }
        Ok(())
    }

    fn old_entry(&self, path: &Path) -> Result<Option<Entry>> {
        self.reader.store.entry(self.project, path)
    }
}

/// The changes that two entries of a path stand for. An ignored folder counts as nothing, but its loss is noted.
fn changes_between(path: &Path, old: Option<Entry>, new: Option<Entry>, found: Option<&Found>) -> Vec<Change> {
    let is_ignored = [old, new].iter().flatten().any(|entry| entry.is_ignored);
    let change = |before, after| Change { path: path.to_owned(), before, after, is_ignored, doubt: None };
    let [mut before, after] = [old, new].map(|entry| entry.map(|entry| entry.state));
    let [was_untracked, is_untracked] = [before, after].map(|state| state == Some(State::untracked()));
    let is_only_new_rule = (was_untracked && State::is_folder(after)) || (is_untracked && State::is_folder(before));
    if is_only_new_rule {
        return Vec::new();
    }
    // A file that can be saved at last has another hash than the one that stood in for it, and the same content.
    if let (Some(before), Some(after), Some(found)) = (&mut before, after, found)
        && after.unsaved.is_none()
        && is_unsaved_and_unwritten(old.as_ref(), found)
    {
        *before = State { mode: before.mode, ..after };
    }
    let mut changes = Vec::new();
    if was_untracked && !is_untracked {
        changes.push(change(before, None));
    }
    let before = before.filter(|_| !was_untracked);
    let after = after.filter(|_| !is_untracked);
    if !State::same(before, after) {
        changes.push(change(before, after));
    }
    changes
}

/// Whether a file could not be saved the last time, and has not been written since.
fn is_unsaved_and_unwritten(old: Option<&Entry>, found: &Found) -> bool {
    old.is_some_and(|old| old.state.unsaved.is_some() && looks_unwritten(old, found))
}

/// Whether a path cannot be looked at, now or later. What the picture has of it then stays as it is.
fn is_out_of_reach(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidFilename)
}
