//! The pool's link to whoever copies the project to sandboxes that cannot reach it.

use async_trait::async_trait;

use crate::{Error, Shell};

/// Keeps a sandbox's copy of the project in step with the host's folder.
#[doc(hidden)]
#[async_trait]
pub trait ProjectCopier: Send + Sync {
    /// An agent is about to use the shell, so the host's changes have to go over. An error fails its call.
    async fn before_use(&self, shell: &Shell) -> Result<(), Error>;

    /// The environment is closing, so its last changes have to come back. Only [`Shell::raw`] still runs scripts.
    async fn before_close(&self, shell: &Shell);
}
