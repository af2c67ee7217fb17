//! Why a copy could not be brought into step.

use std::io;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SyncError {
    /// The sandbox could not run a script.
    #[error(transparent)]
    Sandbox(#[from] toolyard_environments::Error),
    /// The sandbox does not have the copy that the ledger describes.
    #[error("the copy disappeared from the sandbox")]
    CopyGone,
    #[error("a script in the sandbox failed ({0})")]
    Script(String),
    #[error("on the user's machine: {0}")]
    Host(#[from] io::Error),
    #[error("the ledger of the copy cannot be used: {0}")]
    Ledger(#[from] rusqlite::Error),
}

impl SyncError {
    pub(super) fn garbled() -> Self {
        Self::Script("its answer makes no sense".into())
    }
}
