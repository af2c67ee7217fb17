//! The `terminal` and `process` tools, and the pool as tools see it.

mod meaning;
mod process;
mod sudo;
mod terminal;

use std::sync::Arc;

use async_trait::async_trait;
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Agent, BoxError, CallContext, Entry, Host, Lifecycle, Probe, WorkspaceSpec, tool_module};

use crate::jobs::Jobs;
use crate::{Pool, SandboxSpec, Script, Shell, credentials};

tool_module!("terminal", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let pool: Pool = host.require()?;
    for (name, value) in pool.setup().variables.iter().filter(|(name, _)| credentials::is_secret(name)) {
        host.add_secret(name, value);
    }
    for (name, value) in pool.provider().secrets() {
        host.add_secret(&name, &value);
    }
    let jobs = Jobs::new(pool.clone(), host);
    host.add_lifecycle(jobs.clone());
    let probe = pool.tool_probe();
    let process = process::ProcessTool { jobs: Arc::clone(&jobs), max_wait_seconds: pool.setup().settings.timeout };
    Ok(vec![
        Entry::new(terminal::Terminal { pool, jobs }).with_probe(probe.clone()),
        Entry::new(process).with_probe(probe),
    ])
}

impl Pool {
    /// Makes this the host's pool. Call it before the host discovers its tools.
    pub fn install(&self, host: &Host) {
        host.provide(self.clone());
        host.add_lifecycle(Arc::new(self.clone()));
    }

    /// The calling agent's shell. Slow steps are reported as progress, and cancelling the call ends the wait.
    pub async fn shell_for(&self, context: &CallContext) -> Result<Shell, ToolError> {
        let agent = context.agent();
        let lineage: Vec<&str> = std::iter::once(agent).chain(agent.ancestors()).map(Agent::id).collect();
        let listener = context.clone();
        let progress = Arc::new(move |step: &str| {
            tracing::info!("{step}");
            listener.report_progress(step);
        });
        let shell = context.cancellation().run_until_cancelled(self.shell_of(agent.task(), &lineage, progress)).await;
        Ok(shell.ok_or_else(|| tool_error("The call was cancelled before anything ran."))??)
    }

    /// An availability probe for a tool that needs the backend.
    pub fn tool_probe(&self) -> Probe {
        let pool = self.clone();
        Probe::new(move || {
            let pool = pool.clone();
            async move { pool.probe().await.map_err(|cause| cause.to_string()) }
        })
    }
}

impl Script {
    /// Ties the script to a call: it is cancelled with it, and reports progress to it every 10 s.
    #[must_use]
    pub fn for_call(self, context: &CallContext) -> Self {
        let listener = context.clone();
        self.cancellation(context.cancellation()).on_activity(move |elapsed| {
            listener.report_progress(&format!("still running after {} s", elapsed.as_secs()))
        })
    }
}

#[async_trait]
impl Lifecycle for Pool {
    async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        let spec = SandboxSpec { task: task.into(), image: spec.image.clone(), directory: spec.directory.clone() };
        Ok(Pool::open_workspace(self, spec).await?)
    }

    async fn close_workspace(&self, task: &str) {
        Pool::close_workspace(self, task).await;
    }

    async fn start_agent(&self, agent: &Agent) {
        let lineage: Vec<&str> = std::iter::once(agent).chain(agent.ancestors()).map(Agent::id).collect();
        self.inherit(agent.task(), &lineage);
    }

    async fn end_agent(&self, agent: &Agent) {
        Pool::end_agent(self, agent.task(), agent.id());
    }

    async fn shutdown(&self) {
        Pool::shutdown(self).await;
    }
}
