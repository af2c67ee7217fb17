//! The `terminal` and `process` tools, and the pool as tools see it.

mod meaning;
mod process;
mod sudo;
mod terminal;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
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

/// An agent's part of a marker. It starts with its parent's, so one sweep finds a whole family.
fn owner(agent: &Agent) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(agent.id());
    format!("{}a{hash:x}.", agent.ancestors().next().map(owner).unwrap_or_default())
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

    async fn stop_agent(&self, agent: &Agent) {
        if let Some(lease) = self.lease_if_open(agent.task()).await {
            lease.kill_owned(&owner(agent)).await;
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
