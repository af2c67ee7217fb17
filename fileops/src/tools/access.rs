//! Gives each call its own handle on the files.

use std::sync::Arc;

use toolyard_environments::Pool;
use toolyard_protocol::ToolError;
use toolyard_registry::CallContext;

use super::echo::check_not_an_echo;
use crate::engine::{FileStateRegistry, Files};

/// What the tools that read and edit files share.
#[derive(Clone)]
pub(crate) struct FileAccess {
    pub(crate) pool: Pool,
    pub(crate) state: Arc<FileStateRegistry>,
}

impl FileAccess {
    /// Returns the files as the calling agent's shell sees them.
    pub(super) async fn files_for(&self, context: &CallContext) -> Result<Files, ToolError> {
        let shell = self.pool.shell_for(context).await?;
        let files = Files::new(context.host(), shell, Arc::clone(&self.state));
        Ok(files.for_call(context).with_content_check(check_not_an_echo))
    }
}
