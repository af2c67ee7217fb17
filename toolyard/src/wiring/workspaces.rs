//! Refuses a workspace whose directory is missing. Its shells would start elsewhere, and files would land there.

use toolyard_environments::{Error, Pool, Script};
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Lifecycle, WorkspaceSpec, async_trait};

const CHECKER: &str = "directory-check";

/// Must hear of a workspace after the pool does.
pub(super) struct DirectoryCheck(pub(super) Pool);

impl DirectoryCheck {
    async fn is_usable(&self, task: &str) -> Result<bool, Error> {
        let shell = self.0.shell(task, CHECKER).await?;
        let script = Script::new(r#"IFS= read -r -d '' directory; cd -- "$directory" && echo usable"#);
        Ok(shell.raw(script.stdin(shell.directory())).await?.stdout == b"usable\n")
    }
}

#[async_trait]
impl Lifecycle for DirectoryCheck {
    async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        let (pool, capabilities) = (&self.0, self.0.capabilities());
        // In a sandbox of its own the directory is made.
        let is_made = capabilities.isolated && !capabilities.host;
        let Some(directory) = spec.directory.as_ref().filter(|_| !is_made) else { return Ok(()) };
        let usable = self.is_usable(task).await;
        pool.end_agent(task, CHECKER);
        if matches!(usable, Ok(true)) {
            return Ok(());
        }
        pool.close_workspace(task).await;
        usable?;
        Err(tool_error(format!(
            "The directory {directory} does not exist or cannot be entered, so the workspace was not opened. \
             Make it first, or name another."
        )))
    }
}
