//! Which task has which sandbox.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::slot::Slot;
use crate::{Error, ErrorKind};

/// The task of the shared sandbox.
pub(super) const DEFAULT_TASK: &str = "default";

#[derive(Default)]
pub(super) struct Table {
    slots: HashMap<String, Arc<Slot>>,
    /// For each opening that may yet be refused, the slot that it replaced, if there was one.
    replaced: HashMap<String, Option<Arc<Slot>>>,
    /// The slots whose environments are being closed.
    closing: Vec<Arc<Slot>>,
    /// The hashes of the tasks that ever asked for a workspace. They never fall back on the shared sandbox.
    ///
    /// None is ever forgotten, since a late call would then run in the wrong place. Each costs eight bytes.
    barred: HashSet<u64>,
    hasher: RandomState,
}

impl Table {
    /// Returns the slot of this very task.
    pub(super) fn own_slot(&self, task: &str) -> Option<Arc<Slot>> {
        self.slots.get(task).cloned()
    }

    /// Returns the task's own slot, making it if there is none.
    pub(super) fn own_slot_or(&mut self, task: &str, make: impl FnOnce() -> Arc<Slot>) -> Arc<Slot> {
        Arc::clone(self.slots.entry(task.to_owned()).or_insert_with(make))
    }

    /// Fails for a task that asked for a workspace and has none.
    pub(super) fn check_not_barred(&self, task: &str) -> Result<(), Error> {
        if self.slots.contains_key(task) || !self.barred.contains(&self.hasher.hash_one(task)) {
            return Ok(());
        }
        let message = format!(
            "The workspace of task `{task}` was closed, or its opening was refused or has not finished. \
             Nothing was run. Open the workspace to use it."
        );
        Err(Error::new(ErrorKind::Closed, message))
    }

    pub(super) fn bar_from_shared_sandbox(&mut self, task: &str) {
        if task != DEFAULT_TASK {
            self.barred.insert(self.hasher.hash_one(task));
        }
    }

    /// Gives a slot to its task, and keeps the previous one until [`Table::confirm`] or [`Table::revert`].
    ///
    /// Returns a slot to close, if an earlier opening of the task was neither confirmed nor reverted.
    #[must_use]
    pub(super) fn install(&mut self, slot: Arc<Slot>) -> Option<Arc<Slot>> {
        let task = slot.spec.task.clone();
        let previous = self.slots.insert(task.clone(), slot);
        self.replaced.insert(task, previous).flatten()
    }

    /// Makes the task's latest opening final, and returns the slot that it replaced.
    #[must_use]
    pub(super) fn confirm(&mut self, task: &str) -> Option<Arc<Slot>> {
        self.replaced.remove(task).flatten()
    }

    /// Takes back the task's latest opening, unless it is final, and returns the slot that it made.
    #[must_use]
    pub(super) fn revert(&mut self, task: &str) -> Option<Arc<Slot>> {
        match self.replaced.remove(task)? {
            Some(previous) => self.slots.insert(task.to_owned(), previous),
            None => self.slots.remove(task),
        }
    }

    /// Removes and returns whatever the task has.
    #[must_use]
    pub(super) fn remove(&mut self, task: &str) -> Vec<Arc<Slot>> {
        let replaced = self.confirm(task);
        self.slots.remove(task).into_iter().chain(replaced).collect()
    }

    /// Lists every slot that is not being closed.
    pub(super) fn all(&self) -> Vec<Arc<Slot>> {
        self.slots.values().chain(self.replaced.values().flatten()).cloned().collect()
    }

    pub(super) fn note_closing(&mut self, slot: &Arc<Slot>) {
        self.closing.push(Arc::clone(slot));
    }

    pub(super) fn note_closed(&mut self, slot: &Arc<Slot>) {
        self.closing.retain(|other| !Arc::ptr_eq(other, slot));
    }

    /// Lists the task's slots whose environments are still being closed.
    pub(super) fn closing(&self, task: &str) -> Vec<Arc<Slot>> {
        self.closing.iter().filter(|slot| slot.spec.task == task).cloned().collect()
    }
}
