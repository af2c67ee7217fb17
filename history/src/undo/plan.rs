//! Works out what an undo has to write. Nothing in the project changes here.
//!
//! Each change is reversed in turn, newest first, on a draft of the files as they are now. Where a file is no longer
//! what the change left, the reversal is merged into it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use crate::merge::merge_lines;
use crate::store::{Change, Result, Room, State, Step};
use crate::tracker::Session;
use crate::tree::Kind;

/// The mode of a folder that has to be made again for a restored file, though no change asks for it.
const PLAIN_FOLDER_MODE: u32 = 0o755;

/// What an undo would do.
pub(super) struct Plan {
    /// Sorted by path.
    pub(super) changes: Vec<Change>,
    pub(super) left: Vec<Left>,
    pub(super) conflicts: Vec<Conflict>,
}

/// A change that stays as it is.
pub(super) struct Left {
    pub(super) change: Change,
    pub(super) reason: &'static str,
}

/// A change that cannot be reversed, because of what has happened since.
pub(super) struct Conflict {
    pub(super) change: Change,
    pub(super) now: Option<State>,
    pub(super) reason: &'static str,
}

/// One path of the draft.
#[derive(Clone, Copy)]
struct Slot {
    on_disk: Option<State>,
    wanted: Option<State>,
    is_ignored: bool,
}

struct Draft<'a, 'session> {
    session: &'a mut Session<'session>,
    room: Room,
    slots: BTreeMap<PathBuf, Slot>,
    /// A path that is left or in conflict stays so for the older changes too.
    left: BTreeMap<PathBuf, Left>,
    conflicts: BTreeMap<PathBuf, Conflict>,
}

/// Plans the reversal of steps, which are given oldest first. Paths at or below one of `keep` stay as they are.
pub(super) fn plan(session: &mut Session<'_>, steps: &[Step], keep: &[PathBuf]) -> Result<Plan> {
    let room = session.store.room_for_undo();
    let mut draft = Draft { session, room, slots: BTreeMap::new(), left: BTreeMap::new(), conflicts: BTreeMap::new() };
    for step in steps.iter().rev() {
        let mut changes = Vec::new();
        for change in draft.session.store.changes_of(step.id)? {
            let is_kept = keep.iter().any(|kept| change.path.starts_with(kept));
            let reason =
                if is_kept { Some("kept as asked") } else { change.obstacle().map(|reason| reason.describe()) };
            match reason {
                Some(reason) => _ = draft.left.insert(change.path.clone(), Left { change, reason }),
                None if draft.is_given_up(&change.path) => {}
                None => changes.push(change),
            }
        }
        for change in draft.reverse_edited_renames(changes)? {
            draft.reverse(change)?;
        }
    }
    draft.provide_folders()?;
    draft.keep_occupied_folders()?;
    Ok(draft.into_plan())
}

impl Draft<'_, '_> {
    fn is_given_up(&self, path: &Path) -> bool {
        self.conflicts.contains_key(path) || self.left.get(path).is_some_and(|left| !left.change.is_of_untracked())
    }

    /// Returns a path's slot, which is read from the disk the first time.
    fn slot(&mut self, path: &Path) -> Result<Slot> {
        if let Some(slot) = self.slots.get(path) {
            return Ok(*slot);
        }
        let entry = self.session.read_now(path, &mut self.room)?;
        let on_disk = entry.map(|entry| entry.state);
        let slot = Slot { on_disk, wanted: on_disk, is_ignored: entry.is_some_and(|entry| entry.is_ignored) };
        self.slots.insert(path.to_owned(), slot);
        Ok(slot)
    }

    fn want(&mut self, path: &Path, wanted: Option<State>, is_ignored: bool) {
        if let Some(slot) = self.slots.get_mut(path) {
            slot.wanted = wanted;
            slot.is_ignored |= is_ignored;
        }
    }

    /// Moves back each renamed file that has been edited since, edit and all. Returns the other changes.
    fn reverse_edited_renames(&mut self, mut changes: Vec<Change>) -> Result<Vec<Change>> {
        let mut by_content = HashMap::<blake3::Hash, Vec<&Change>>::new();
        for change in changes.iter().filter(|change| change.before.is_none() || change.after.is_none()) {
            if let Some(State { kind: Kind::File, content: Some(hash), .. }) = change.before.or(change.after) {
                by_content.entry(hash).or_default().push(change);
            }
        }
        let mut moved_back = Vec::new();
        for pair in by_content.values() {
            // Only a content that went once and came once is surely a rename.
            let (went, came) = match pair[..] {
                [went, came] | [came, went] if went.after.is_none() && came.before.is_none() => (went, came),
                _ => continue,
            };
            let now = self.slot(&came.path)?.wanted;
            let is_saved_file = now.is_some_and(|now| now.kind == Kind::File && now.unsaved.is_none());
            if is_saved_file && !State::same(now, came.after) && self.slot(&went.path)?.wanted.is_none() {
                let is_ignored = went.is_ignored || came.is_ignored;
                self.want(&went.path, now, is_ignored);
                self.want(&came.path, None, is_ignored);
                moved_back.extend([went.path.clone(), came.path.clone()]);
            }
        }
        changes.retain(|change| !moved_back.contains(&change.path));
        Ok(changes)
    }

    fn reverse(&mut self, mut change: Change) -> Result<()> {
        let slot = self.slot(&change.path)?;
        change.is_ignored |= slot.is_ignored;
        match self.reversed(&change, slot.wanted)? {
            Ok(wanted) => self.want(&change.path, wanted, change.is_ignored),
            Err(reason) => {
                _ = self.conflicts.insert(change.path.clone(), Conflict { change, now: slot.wanted, reason })
            }
        }
        Ok(())
    }

    /// What a path that holds `now` is to hold without a change, or else why that cannot be said.
    fn reversed(
        &mut self,
        change: &Change,
        now: Option<State>,
    ) -> Result<std::result::Result<Option<State>, &'static str>> {
        let with_mode =
            |state: Option<State>| state.map(|state| State { mode: reversed_mode(change, now, state), ..state });
        if change.keeps_content() || State::same_content(now, change.before) {
            return Ok(Ok(with_mode(now)));
        }
        if State::same_content(now, change.after) {
            return Ok(Ok(with_mode(change.before)));
        }
        Ok(match (change.before, change.after, now) {
            (_, _, None) => Err("it has been deleted since"),
            (_, None, _) => Err("something else has been put there since"),
            (None, ..) => Err("it was created, and has been changed since"),
            (Some(before), Some(after), Some(now)) => {
                self.merged(before, after, now)?.map(|merged| with_mode(Some(merged)))
            }
        })
    }

    /// Merges the reversal of a change of content into a file, and saves the outcome.
    fn merged(&mut self, before: State, after: State, now: State) -> Result<std::result::Result<State, &'static str>> {
        let mut contents = Vec::new();
        for state in [after, before, now] {
            let hash = state.content.filter(|_| state.kind == Kind::File);
            contents.extend(hash.map(|hash| self.session.store.content(hash)).transpose()?.flatten());
        }
        let [base, ours, theirs] = &contents[..] else { return Ok(Err("it has been changed since")) };
        let Some(merged) = merge_lines(base, ours, theirs) else {
            return Ok(Err("it has been changed since, in the same place"));
        };
        let hash = blake3::hash(&merged);
        if !self.session.store.save(hash, &merged, &mut self.room)? {
            return Ok(Err("it has been changed since, and the store has no room for the merge"));
        }
        Ok(Ok(State { content: Some(hash), ..now }))
    }

    /// Sees that every path which is to exist has folders above it.
    fn provide_folders(&mut self) -> Result<()> {
        let existing = self.slots.iter().filter(|(_, slot)| slot.wanted.is_some());
        let existing: Vec<(PathBuf, Slot)> = existing.map(|(path, slot)| (path.clone(), *slot)).collect();
        for (path, slot) in existing {
            for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
                let above = self.slot(folder)?;
                if above.wanted.is_none() {
                    let present = above.on_disk.filter(|state| state.kind == Kind::Folder);
                    self.want(folder, present.or(Some(State::folder(PLAIN_FOLDER_MODE))), false);
                } else if !State::is_folder(above.wanted) {
                    self.refuse(&path, slot, "a file or a link stands where its folder should be");
                }
            }
        }
        Ok(())
    }

    /// Keeps each folder that was to go, but holds something that the undo does not remove.
    fn keep_occupied_folders(&mut self) -> Result<()> {
        let going =
            self.slots.iter().filter(|(_, slot)| State::is_folder(slot.on_disk) && !State::is_folder(slot.wanted));
        let going: Vec<(PathBuf, Slot)> = going.map(|(path, slot)| (path.clone(), *slot)).collect();
        for (folder, slot) in going.into_iter().rev() {
            match slot.wanted {
                _ if self.will_be_empty(&folder) => {}
                None => self.want(&folder, slot.on_disk, false),
                Some(_) => self.refuse(&folder, slot, "it is a folder now, and holds other files"),
            }
        }
        Ok(())
    }

    fn will_be_empty(&self, folder: &Path) -> bool {
        let will_go = |entry: fs::DirEntry| {
            let slot = self.slots.get(&folder.join(entry.file_name()));
            slot.is_some_and(|slot| slot.on_disk.is_some() && slot.wanted.is_none())
        };
        let entries = fs::read_dir(self.session.tree.root().join(folder));
        entries.is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(will_go)))
    }

    fn refuse(&mut self, path: &Path, slot: Slot, reason: &'static str) {
        let change =
            Change { path: path.to_owned(), before: None, after: None, is_ignored: slot.is_ignored, doubt: None };
        self.conflicts.entry(path.to_owned()).or_insert(Conflict { change, now: None, reason });
    }

    fn into_plan(self) -> Plan {
        let differing = self.slots.into_iter().filter(|(_, slot)| !State::same(slot.on_disk, slot.wanted));
        let changes = differing.map(|(path, Slot { on_disk, wanted, is_ignored })| Change {
            path,
            before: on_disk,
            after: wanted,
            is_ignored,
            doubt: None,
        });
        Plan {
            changes: changes.collect(),
            left: self.left.into_values().collect(),
            conflicts: self.conflicts.into_values().collect(),
        }
    }
}

/// The mode that `state` is to have: the present one, with the bits that the change flipped set back.
fn reversed_mode(change: &Change, now: Option<State>, state: State) -> u32 {
    match (change.before, change.after, now) {
        (Some(before), Some(after), Some(now)) if before.kind == after.kind && after.kind == now.kind => {
            let flipped = before.mode ^ after.mode;
            (now.mode & !flipped) | (before.mode & flipped)
        }
        _ => state.mode,
    }
}
