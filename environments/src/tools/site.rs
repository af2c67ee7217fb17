//! Lets the guard look at the files of the sandbox in which a command would run.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use toolyard_registry::{BoxError, Host, ProjectFiles, Site};

use crate::{Capability, Ending, Pool, Script, Shell, compact_script, quote};

/// A look that takes longer or prints more is given up, and the command then needs approval.
const DEADLINE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: usize = 32 << 20;

pub(super) struct ShellSite {
    pool: Pool,
    shell: Shell,
    project: Option<String>,
}

impl ShellSite {
    pub(super) fn new(pool: Pool, shell: Shell, host: &Host) -> Self {
        // Undo also tracks a Git work tree that was not given as the project, which only this machine's commands see.
        let tracked =
            host.service::<Arc<dyn ProjectFiles>>().filter(|_| shell.capabilities().has(Capability::HostFiles));
        let tracked_folder = tracked.as_ref().and_then(|files| files.root().to_str());
        let project = shell.project().or(tracked_folder).map(str::to_owned);
        Self { pool, shell, project }
    }
}

#[async_trait]
impl Site for ShellSite {
    fn machine(&self) -> String {
        self.pool.provider().place()
    }

    fn project(&self) -> Option<String> {
        self.project.clone()
    }

    async fn look(&self, script: &str, arguments: &[String]) -> Result<Vec<u8>, BoxError> {
        let quoted: Vec<String> = arguments.iter().map(quote).collect();
        let source = format!("set -- {}\n{}", quoted.join(" "), compact_script(script));
        let output = self.shell.raw(Script::new(source).timeout(DEADLINE).max_output(MAX_OUTPUT_BYTES)).await?;
        match output.ending {
            Ending::Exited(0) => Ok(output.stdout),
            ending => Err(format!("{ending:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
        }
    }
}
