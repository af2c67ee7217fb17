//! Sees to it that an upload which is never finished leaves nothing in the sandbox.

use crate::pool::environment::Lease;
use crate::reaper::tree::{AfterCrash, Tree};

/// The promise to run a cleanup: when this is dropped, when the environment closes, or if this process is killed.
///
/// Between two pieces of an upload no script runs, so the reaper is given a tree that has only a cleanup.
pub(super) struct Staging {
    lease: Lease,
    /// `None` once there is nothing left to remove.
    tree: Option<Tree>,
}

impl Staging {
    pub(super) fn new(lease: Lease, cleanup: String) -> Self {
        let (mut tree, _) = lease.reaper.mark("", AfterCrash::Killed);
        tree.cleanup = cleanup;
        lease.reaper.track(&tree);
        Self { lease, tree: Some(tree) }
    }

    /// Says that the upload is in place.
    pub(super) fn release(mut self) {
        if let Some(tree) = self.tree.take() {
            self.lease.reaper.forget(&tree);
        }
    }

    /// Runs the cleanup and waits for it. A failure is logged.
    pub(super) async fn discard(self) {
        if let Some(tree) = &self.tree {
            _ = self.lease.reaper.kill(tree).await;
        }
        self.release();
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take() {
            drop(self.lease.reaper.start_kill(tree.clone(), None));
            self.lease.reaper.forget(&tree);
        }
    }
}
