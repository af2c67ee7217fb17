//! A built runtime.

use std::sync::Arc;

use serde_json::Value;
use toolyard_environments::{Jobs, Pool};
use toolyard_fileops::Files;
use toolyard_protocol::{ToolError, ToolOutput};
use toolyard_registry::{CallContext, Host, LateTools, LoadFailure, WorkspaceSpec};
use toolyard_toolsets::{Catalog, Format};

use crate::handles::{AgentHandle, Handles, Workspace};
use crate::settings::Settings;
use crate::shutdown::Shutdown;
use crate::wiring::Engines;

/// Tools, the sandboxes they run in, and the dispatcher that leads to them. [`Runtime::builder`] makes one.
///
/// Call [`shutdown`](Self::shutdown) before dropping it. A drop cancels the calls in flight and stops the sub-agents,
/// but cannot wait for them.
#[derive(Debug)]
pub struct Runtime {
    pub(crate) context: CallContext,
    pub(crate) settings: Settings,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) engines: Engines,
    #[cfg(feature = "mcp")]
    pub(crate) mcp: toolyard_mcp::Clients,
    pub(crate) load_failures: Vec<LoadFailure>,
    pub(crate) handles: Arc<Handles>,
    pub(crate) shutdown: Shutdown,
}

impl Runtime {
    /// Calls a tool as the agent `main`. Every failure is a result.
    pub async fn call(&self, tool: &str, arguments: Value) -> ToolOutput {
        self.context.invoke(tool, arguments).await
    }

    /// The tools to show a model, in its provider's format. In OpenAI's formats they also fold behind tool search when
    /// they are more than it accepts.
    pub async fn definitions(&self, format: Format) -> Vec<Value> {
        let definitions = match format {
            Format::OpenAi | Format::OpenAiResponses => {
                self.catalog.lasting_definitions(self.context.scope(), LateTools::Unexpected).await
            }
            _ => self.context.definitions().await,
        };
        format.render_all(&definitions)
    }

    /// A result as a model is to be shown it: JSON or plain text, as the setting `results` says.
    pub fn render(&self, output: &ToolOutput) -> String {
        self.context.results().render(&output.without_repetition())
    }

    /// Access to the enabled tools, from which to derive another agent or a narrower scope.
    /// Cancelling its token cancels the calls made through it, and no others.
    pub fn context(&self) -> CallContext {
        self.context.clone().with_cancellation(self.context.cancellation().child_token())
    }

    /// Makes an agent that works in the shared sandbox. Its id is `name` with a number.
    pub fn agent(&self, name: &str) -> AgentHandle {
        self.handles.agent(&self.context, self.context.agent().task(), name)
    }

    /// Opens a workspace, whose sandbox starts on first use.
    /// It fails if another handle has the name, or if the backend cannot meet the spec.
    pub async fn open_workspace(&self, name: &str, spec: &WorkspaceSpec) -> Result<Workspace, ToolError> {
        self.handles.open_workspace(self.context(), name, spec).await
    }

    /// The typed file engine, acting for the agent of `context` in that agent's sandbox and directory.
    ///
    /// It shares with the file tools their locks and their record of what each agent has read. Using it is no tool
    /// call, so no hook, approver or observer hears of it.
    pub async fn files(&self, context: &CallContext) -> Result<Files, ToolError> {
        let shell = self.engines.pool.shell_for(context).await?;
        let files = Files::new(self.host(), shell, Arc::clone(&self.engines.file_state));
        Ok(files.for_call(context))
    }

    /// The typed job engine, which also holds the jobs that `terminal` started.
    /// Starting a job with it is no tool call, so the command guard is not asked.
    pub fn jobs(&self) -> &Jobs {
        &self.engines.jobs
    }

    /// The changes that calls have made to the project, if undo is [on](crate::RuntimeBuilder::history).
    #[cfg(feature = "history")]
    pub fn undo(&self) -> Option<toolyard_history::Undo> {
        self.host().service()
    }

    /// The sandboxes, and the shells in them.
    pub fn pool(&self) -> &Pool {
        &self.engines.pool
    }

    /// The outside MCP servers. They connect in the background; [`Clients::ready`](toolyard_mcp::Clients::ready) waits
    /// for them.
    #[cfg(feature = "mcp")]
    pub fn mcp(&self) -> toolyard_mcp::Clients {
        // A host may have replaced the servers since, with `Clients::install`.
        self.host().service().unwrap_or_else(|| self.mcp.clone())
    }

    /// Has the MCP servers that are started from now on offer the tools of a harness, as the toolset `workspaces` does.
    #[cfg(feature = "mcp")]
    pub fn offer_workspace_tools(&self) {
        crate::wiring::harness::offer(self.host(), &self.settings, self.pool());
    }

    /// The registry, the services, the completion queue, and the lifecycle of agents and workspaces.
    pub fn host(&self) -> &Arc<Host> {
        self.context.host()
    }

    /// The settings that the runtime was built with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The enabled tools that cannot work now, each with the reason.
    pub async fn unavailable_tools(&self) -> Vec<(String, String)> {
        self.catalog.unavailable(self.context.scope()).await
    }

    /// The outside modules of tools that were skipped. A built-in tool that cannot be made fails the build instead.
    pub fn load_failures(&self) -> &[LoadFailure] {
        &self.load_failures
    }

    /// Cancels the calls in flight and lets each return its result so far. Then ends what the tools started, and
    /// removes their scratch files. Once polled, this runs to its end even if the future is dropped.
    pub async fn shutdown(&self) {
        self.context.cancellation().cancel();
        self.shutdown.run().await;
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.shutdown.stop_work();
        self.context.cancellation().cancel();
    }
}
