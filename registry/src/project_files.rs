//! What the guard asks about a project, so that it need not ask a person about what undo can restore.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

/// The files of the project that an agent works on. A host with a project provides the service `Arc<dyn ProjectFiles>`.
#[doc(hidden)]
#[async_trait]
pub trait ProjectFiles: Send + Sync {
    /// The project's folder on this machine, with no link in its path.
    fn root(&self) -> &Path;

    /// Says of each path, which is relative to the project's folder, whether undo could bring it back.
    async fn coverage(&self, relative: &[PathBuf]) -> Vec<Coverage>;
}

/// Whether undo could bring a path back if it were deleted now.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// The present content of the file or link is saved, or the folder is tracked.
    Saved,
    /// The project's ignore rules exclude the path, and it is not saved.
    Ignored,
    /// The path is not saved for another reason, such as its size.
    Unsaved,
}
