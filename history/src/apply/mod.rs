//! Writes the changes of an undo into a project: all of them or none, and never through a link.
//!
//! 1. New contents are staged under hidden names. This is the only step that needs room on the disk.
//! 2. Each old file is renamed to a hidden name and checked there, so that a write at the last moment is not lost.
//!    The staged file then takes its place.
//! 3. Once the store has noted that all are in place, the old files are removed.
//!
//! The hidden names follow from the changes, which are in the store before step 1. So any process can roll the work
//! back after a crash, in the same way as this one does after an error.

mod disk;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use self::disk::Disk;
use crate::store::{Change, State, StepId, Store};
use crate::tree::{Kind, STAGING_PREFIX, Tree, name_of, unless_absent};

/// What a folder's owner needs in order to change its entries.
const OWNER_ACCESS: u32 = 0o700;
/// Ends the name under which a file is kept if the store has no copy of it.
const KEPT_SUFFIX: &str = ".before-undo";

/// Why a path could not be changed.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub(crate) struct Failure {
    path: PathBuf,
    cause: io::Error,
}

/// The changes of one undo, on their way into a project.
pub(crate) struct Application<'a> {
    disk: Disk<'a>,
    /// Sorted by path, so a folder comes before what it holds.
    items: Vec<Item<'a>>,
}

/// One change, and the hidden paths of its new and its old file.
struct Item<'a> {
    change: &'a Change,
    staged: PathBuf,
    set_aside: PathBuf,
}

impl Item<'_> {
    /// The old state, if it has to make way.
    fn outgoing(&self) -> Option<State> {
        self.change.before.filter(|_| !self.change.keeps_content())
    }

    /// The new state, if it has to be made.
    fn incoming(&self) -> Option<State> {
        self.change.after.filter(|_| !self.change.keeps_content())
    }

    fn outgoing_file(&self) -> Option<State> {
        self.outgoing().filter(|state| state.kind != Kind::Folder)
    }

    fn incoming_file(&self) -> Option<State> {
        self.incoming().filter(|state| state.kind != Kind::Folder)
    }

    fn failure(&self, cause: io::Error) -> Failure {
        Failure { path: self.change.path.clone(), cause }
    }
}

impl<'a> Application<'a> {
    /// Prepares the changes of a step, which are sorted by path.
    pub(crate) fn new(tree: &'a Tree, step: StepId, changes: &'a [Change]) -> Self {
        let passing = changes.iter().filter(|change| State::is_folder(change.before) != State::is_folder(change.after));
        let passing_folders: HashSet<&Path> = passing.map(|change| change.path.as_path()).collect();
        let mut items = Vec::new();
        for (number, change) in changes.iter().enumerate() {
            // The hidden files wait in the nearest folder that is there both before and after.
            let lasting = change.path.ancestors().skip(1).find(|folder| !passing_folders.contains(folder));
            let hidden = |ending| {
                lasting.unwrap_or(Path::new("")).join(format!("{STAGING_PREFIX}undo-{step}-{number}.{ending}"))
            };
            items.push(Item { change, staged: hidden("in"), set_aside: hidden("out") });
        }
        Self { disk: Disk(tree), items }
    }

    /// Puts every change in place. After a failure, call [`roll_back`](Self::roll_back).
    pub(crate) fn apply(&self, store: &Store) -> Result<(), Failure> {
        let forward = |work: &dyn Fn(&Item<'_>) -> io::Result<()>| {
            self.items.iter().try_for_each(|item| work(item).map_err(|cause| item.failure(cause)))
        };
        let backward = |work: &dyn Fn(&Item<'_>) -> io::Result<()>| {
            self.items.iter().rev().try_for_each(|item| work(item).map_err(|cause| item.failure(cause)))
        };
        forward(&|item| self.open_up(&item.change.path, item.change.before))?;
        forward(&|item| self.stage(item, store))?;
        backward(&|item| self.take_out(item))?;
        forward(&|item| self.put_in(item))?;
        backward(&|item| self.set_mode(item, item.change.after))
    }

    /// Restores what was there before, from however far the work had got. Returns remarks on what it could not.
    pub(crate) fn roll_back(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let mut note = |item: &Item<'_>, outcome: io::Result<Option<String>>| match unless_absent(outcome) {
            Ok(remark) => remarks.extend(remark.flatten()),
            Err(cause) => remarks.push(format!("{}, so it was not put back.", item.failure(cause))),
        };
        for item in &self.items {
            // If this fails and matters, a later step fails too.
            self.open_up(&item.change.path, item.change.after).ok();
        }
        for item in self.items.iter().rev() {
            note(item, self.withdraw(item).map(|()| None));
        }
        for item in &self.items {
            note(item, self.put_back(item));
        }
        for item in self.items.iter().rev() {
            note(item, self.set_mode(item, item.change.before).map(|()| None));
        }
        remarks
    }

    /// Removes the old files. One of which the store has no copy is kept, and the remarks say where.
    pub(crate) fn tidy(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for item in &self.items {
            let Some(old) = item.outgoing_file() else { continue };
            let outcome = match old.unsaved {
                Some(_) => self.keep_in_sight(item).map(Some),
                None => self.disk.remove_file(&item.set_aside).map(|()| None),
            };
            match unless_absent(outcome) {
                Ok(remark) => remarks.extend(remark.flatten()),
                Err(cause) => remarks.push(format!("{} was not removed: {cause}.", item.set_aside.display())),
            }
        }
        remarks
    }

    /// Lets the owner into a folder whose mode is about to change anyway.
    fn open_up(&self, path: &Path, state: Option<State>) -> io::Result<()> {
        match state {
            Some(state) if state.kind == Kind::Folder && state.mode & OWNER_ACCESS != OWNER_ACCESS => {
                self.disk.change_mode(path, State::folder(state.mode | OWNER_ACCESS))
            }
            _ => Ok(()),
        }
    }

    fn stage(&self, item: &Item<'_>, store: &Store) -> io::Result<()> {
        let Some(new @ State { content: Some(hash), .. }) = item.incoming_file() else { return Ok(()) };
        let content = store.content(hash).map_err(io::Error::other)?;
        let content = content.ok_or_else(|| io::Error::other("its content is no longer in the store"))?;
        self.disk.create(&item.staged, new, &content, &item.change.path)
    }

    /// Clears a path that will hold nothing, or something of another kind.
    fn take_out(&self, item: &Item<'_>) -> io::Result<()> {
        match item.outgoing() {
            Some(old) if old.kind == Kind::Folder => self.disk.remove_folder(&item.change.path),
            Some(old) if item.incoming_file().is_none() => self.set_aside(item, old),
            _ => Ok(()),
        }
    }

    fn put_in(&self, item: &Item<'_>) -> io::Result<()> {
        let Some(new) = item.incoming() else { return Ok(()) };
        if new.kind == Kind::Folder {
            return self.disk.make_folder(&item.change.path);
        }
        // A file that is replaced goes only now, so that its path is empty for no more than a moment.
        if let Some(old) = item.outgoing_file() {
            self.set_aside(item, old)?;
        }
        self.disk.rename_to_free_name(&item.staged, &item.change.path)
    }

    fn set_aside(&self, item: &Item<'_>, expected: State) -> io::Result<()> {
        self.disk.rename_to_free_name(&item.change.path, &item.set_aside)?;
        if !self.disk.has_content(&item.set_aside, expected)? {
            return Err(io::Error::other("it changed during the undo; try again"));
        }
        Ok(())
    }

    /// Gives a folder its mode, or a file that has kept its content. A new file has had its mode from the start.
    fn set_mode(&self, item: &Item<'_>, state: Option<State>) -> io::Result<()> {
        match state {
            Some(state) if state.kind == Kind::Folder || item.change.keeps_content() => {
                self.disk.change_mode(&item.change.path, state)
            }
            _ => Ok(()),
        }
    }

    /// Removes what the undo has made, unless somebody has changed it since.
    fn withdraw(&self, item: &Item<'_>) -> io::Result<()> {
        let path = &item.change.path;
        match item.incoming() {
            Some(new) if new.kind == Kind::Folder => match self.disk.remove_folder(path) {
                Err(cause) if cause.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => removed,
            },
            Some(_) if self.disk.status(&item.staged)?.is_some() => self.disk.remove_file(&item.staged),
            // With no staged file, this one has either been put in place or never been staged.
            Some(new) if self.disk.has_content(path, new)? && self.was_cleared(item)? => self.disk.remove_file(path),
            _ => Ok(()),
        }
    }

    /// Whether the file that was at a path has been set aside, if there was one.
    fn was_cleared(&self, item: &Item<'_>) -> io::Result<bool> {
        Ok(item.outgoing_file().is_none() || self.disk.status(&item.set_aside)?.is_some())
    }

    fn put_back(&self, item: &Item<'_>) -> io::Result<Option<String>> {
        let Some(old) = item.outgoing() else { return Ok(None) };
        let restored = match old.kind {
            Kind::Folder => self.disk.make_folder(&item.change.path),
            _ if self.disk.status(&item.set_aside)?.is_none() => return Ok(None),
            _ => self.disk.rename_to_free_name(&item.set_aside, &item.change.path),
        };
        match restored {
            Ok(()) => Ok(None),
            Err(cause) if old.kind == Kind::Folder && cause.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(cause) if old.kind == Kind::Folder => Err(cause),
            Err(_) => self.keep_in_sight(item).map(Some),
        }
    }

    /// Gives a file that was set aside a visible name, and returns a remark that says so.
    fn keep_in_sight(&self, item: &Item<'_>) -> io::Result<String> {
        let mut name = OsString::from(name_of(&item.change.path));
        loop {
            name.push(KEPT_SUFFIX);
            let kept = item.set_aside.with_file_name(&name);
            match self.disk.rename_to_free_name(&item.set_aside, &kept) {
                Ok(()) => {
                    return Ok(format!("What was in {} is kept as {}.", item.change.path.display(), kept.display()));
                }
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(cause),
            }
        }
    }
}
