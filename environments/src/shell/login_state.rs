//! What logging in to an environment found out. Every shell of that environment starts from it.

use std::sync::Arc;

use crate::shell::state::ShellState;

/// The outcome of reading the login files, which is done once for each environment.
#[derive(Default)]
pub(crate) struct Login {
    /// What a new bash has before anything is replayed into it.
    pub(crate) fresh: ShellState,
    /// What an agent starts with.
    pub(crate) state: Arc<ShellState>,
    pub(crate) home: String,
    pub(crate) temp_dir: String,
    pub(crate) path: String,
    /// The project's folder as the sandbox names it.
    pub(crate) project: Option<String>,
    /// A random name for this login.
    pub(crate) id: String,
}
