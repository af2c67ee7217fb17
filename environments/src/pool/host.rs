//! The pool as tools and their host see it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use async_trait::async_trait;
use toolyard_protocol::{ErrorKind as ToolErrorKind, ToolError, tool_error};
use toolyard_registry::{Agent, CallContext, Host, Lifecycle, Probe, SandboxState, WorkspaceSpec};

use crate::{Error, ErrorKind, Pool, SandboxSpec, Shell};

impl Pool {
    /// Makes this the host's pool. Call it before the host discovers its tools.
    pub fn install(&self, host: &Host) {
        host.provide(self.clone());
        host.add_lifecycle(Arc::new(self.clone()));
    }

    /// Returns the calling agent's shell. Slow steps are reported as progress, and cancelling the call ends the wait.
    pub async fn shell_for(&self, context: &CallContext) -> Result<Shell, ToolError> {
        let agent = context.agent();
        let listener = context.clone();
        let progress = Arc::new(move |step: &str| {
            tracing::info!("{step}");
            listener.report_progress(step);
        });
        let lineage = lineage(agent);
        let opening = self.shell_of(agent.task(), &lineage, progress);
        match context.cancellation().run_until_cancelled(opening).await {
            Some(shell) => shell.map_err(Error::into_tool_error),
            None => Err(tool_error("The call was cancelled before anything ran.").with_kind(ToolErrorKind::Cancelled)),
        }
    }

    /// Returns the calling agent's shell for a command that may have a timeout of its own.
    ///
    /// This gives up on a backend that is silent for that long, or for 20 s if that is more. The start goes on.
    pub(crate) async fn shell_for_command(
        &self,
        context: &CallContext,
        timeout_seconds: Option<u64>,
    ) -> Result<Shell, ToolError> {
        let timeout_seconds = timeout_seconds.unwrap_or(self.setup().settings.timeout);
        let slot = self.slot(context.agent().task()).map_err(Error::into_tool_error)?;
        tokio::select! {
            biased;
            shell = self.shell_for(context) => shell,
            stall = slot.stall(timeout_seconds) => Err(stall.into_tool_error()),
        }
    }

    /// Returns an availability probe for a tool that needs the backend.
    pub fn tool_probe(&self) -> Probe {
        let pool = self.clone();
        Probe::new(move || {
            let pool = pool.clone();
            async move { pool.probe().await.map_err(|cause| cause.to_string()) }
        })
    }
}

impl Error {
    /// Turns the fault into a tool's error of the matching kind, with the fault as its source. A plain `?` would keep
    /// only the message.
    pub fn into_tool_error(self) -> ToolError {
        let kind = match self.kind() {
            ErrorKind::Unavailable => ToolErrorKind::Unavailable,
            ErrorKind::Lost | ErrorKind::FilesLost => ToolErrorKind::Lost,
            ErrorKind::Unsupported => ToolErrorKind::Unsupported,
            ErrorKind::OutputTooLarge | ErrorKind::Limit => ToolErrorKind::LimitReached,
            ErrorKind::InvalidInput => ToolErrorKind::InvalidArguments,
            ErrorKind::Closed => ToolErrorKind::NotFound,
            ErrorKind::Stalled => ToolErrorKind::TimedOut,
            ErrorKind::KillFailed => ToolErrorKind::Failed,
        };
        ToolError::from_source(kind, self)
    }
}

/// Returns an agent's part of a process marker. It starts with its parent's part, so one sweep finds a whole family.
pub(crate) fn owner(agent: &Agent) -> String {
    let parent = agent.ancestors().next().map(owner).unwrap_or_default();
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(agent.id());
    format!("{parent}a{hash:x}.")
}

/// Lists the ids of an agent and then of its ancestors, nearest first.
fn lineage(agent: &Agent) -> Vec<&str> {
    std::iter::once(agent).chain(agent.ancestors()).map(Agent::id).collect()
}

#[async_trait]
impl Lifecycle for Pool {
    async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        let spec = SandboxSpec {
            task: task.into(),
            image: spec.image.clone(),
            directory: spec.directory.clone(),
            millicpus: spec.millicpus,
            memory_mb: spec.memory_mb,
            network: spec.network,
            user: spec.user.clone(),
            env: spec.env.clone(),
        };
        self.propose_workspace(spec).await.map_err(Error::into_tool_error)
    }

    async fn workspace_accepted(&self, task: &str) {
        self.confirm_workspace(task).await;
    }

    async fn workspace_refused(&self, task: &str) {
        self.withdraw_workspace(task).await;
    }

    async fn close_workspace(&self, task: &str) {
        Pool::close_workspace(self, task).await;
    }

    fn sandbox_state(&self, task: &str) -> Option<SandboxState> {
        let slot = self.0.table.lock().own_slot(task)?;
        Some(slot.state())
    }

    async fn start_agent(&self, agent: &Agent) {
        if let Ok(slot) = self.slot(agent.task()) {
            slot.agents.lock().inherit(&lineage(agent));
        }
    }

    async fn stop_agent(&self, agent: &Agent) {
        let Ok(slot) = self.slot(agent.task()) else { return };
        if let Some(lease) = slot.lease_if_open().await {
            lease.reaper.kill_owned(&owner(agent)).await;
        }
    }

    /// As with jobs, what a sub-agent left running passes to its parent.
    async fn end_agent(&self, agent: &Agent) {
        if agent.ancestors().next().is_none() {
            self.stop_agent(agent).await;
        }
        Pool::end_agent(self, agent.task(), agent.id());
    }

    async fn shutdown(&self) {
        Pool::shutdown(self).await;
    }
}
