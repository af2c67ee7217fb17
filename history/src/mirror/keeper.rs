//! The mirror's link to undo, which may be switched off.

use crate::following::Follower;

/// Undo, as one sandbox's copy uses it.
pub(super) struct Keeper {
    pub(super) undo: Option<Follower>,
    /// The task that owns the sandbox.
    pub(super) task: String,
}

impl Keeper {
    /// Runs writes to the host's folder, and has them count as the work of the calls and jobs that are under way.
    pub(super) fn attribute<T>(&self, writes: impl FnOnce() -> T) -> T {
        match &self.undo {
            Some(undo) => undo.attribute(&self.task, writes),
            None => writes(),
        }
    }

    /// Has the store save the files as they are, since what goes over now is the base of any later merge.
    pub(super) fn save_present_contents(&self) {
        self.attribute(|| ());
    }

    /// Returns an earlier content of a file, if the store still has it.
    pub(super) fn content(&self, hash: blake3::Hash) -> Option<Vec<u8>> {
        self.undo.as_ref()?.content(hash)
    }
}
