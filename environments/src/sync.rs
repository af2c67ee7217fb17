//! Copies host folders to backends that have no bind mounts.

use crate::{Setup, Shell};

/// One environment's record of what has been copied.
pub(crate) struct FileSync;

impl FileSync {
    pub(crate) fn new(_: &Setup) -> Self {
        Self
    }

    /// Runs whenever an agent takes its shell, on backends that declare `file_sync`.
    pub(crate) async fn before_command(&self, _: &Shell) {}
}
