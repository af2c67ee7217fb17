//! Handles that own a workspace or an agent, so that neither outlives its use by mistake.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use toolyard_environments::{Pool, Shell};
use toolyard_protocol::{CompletionEvent, ErrorKind, ToolError, ToolOutput, tool_error};
use toolyard_registry::{Agent, CallContext, WorkspaceSpec};

/// What keeps the handles of one runtime apart.
#[derive(Debug, Default)]
pub(crate) struct Handles {
    /// The names of the workspaces that a handle owns.
    workspaces: Mutex<BTreeSet<String>>,
    agents_made: AtomicU64,
}

impl Handles {
    /// Opens a workspace whose agents have the scope and the approver of `context`.
    pub(crate) async fn open_workspace(
        self: &Arc<Self>,
        context: CallContext,
        name: &str,
        spec: &WorkspaceSpec,
    ) -> Result<Workspace, ToolError> {
        let claim = Claim::new(self, name)?;
        let spec = spec.clone();
        // If the caller stops waiting, the task still makes the handle, and dropping that closes the workspace.
        let opening = tokio::spawn(async move {
            context.host().open_workspace(&claim.name, &spec).await?;
            Ok(Workspace { context, claim, is_closed: false })
        });
        opening.await.map_err(|cause| ToolError::from_source(ErrorKind::Cancelled, cause))?
    }

    /// Makes an agent in a task. Its id is `name` with a number, so no two agents ever share one.
    pub(crate) fn agent(&self, context: &CallContext, task: &str, name: &str) -> AgentHandle {
        let number = self.agents_made.fetch_add(1, Ordering::Relaxed) + 1;
        let agent = Agent::new(&format!("{name}#{number}")).in_task(task);
        let cancellation = context.cancellation().child_token();
        AgentHandle { context: context.clone().with_agent(agent).with_cancellation(cancellation), has_ended: false }
    }
}

/// A workspace's name, held so that no second handle can own, and close, a workspace of that name.
#[derive(Debug)]
struct Claim {
    handles: Arc<Handles>,
    name: String,
}

impl Claim {
    fn new(handles: &Arc<Handles>, name: &str) -> Result<Self, ToolError> {
        let is_free = handles.workspaces.lock().insert(name.to_owned());
        if !is_free {
            let error = tool_error(format!("The workspace `{name}` is open. Close it first, or use another name."));
            return Err(error.with_kind(ErrorKind::Conflict));
        }
        Ok(Self { handles: Arc::clone(handles), name: name.to_owned() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.handles.workspaces.lock().remove(&self.name);
    }
}

/// An open workspace: a sandbox of its own for the agents that are made in it.
///
/// Dropping the handle closes the workspace in the background. Outside Tokio a drop can only cancel its agents' calls,
/// and leaves the rest to the runtime's shutdown.
#[derive(Debug)]
pub struct Workspace {
    context: CallContext,
    claim: Claim,
    is_closed: bool,
}

impl Workspace {
    /// The name that the workspace was opened with, which is the task of its agents.
    pub fn name(&self) -> &str {
        &self.claim.name
    }

    /// Makes an agent that works in this workspace. Its id is `name` with a number.
    pub fn agent(&self, name: &str) -> AgentHandle {
        self.claim.handles.agent(&self.context, self.name(), name)
    }

    /// Returns a shell of the harness's own, for [`Shell::exec`] and [`Shell::transfer`], and starts the sandbox if need
    /// be. Using it is no tool call, so no hook, approver or observer hears of it.
    pub async fn shell(&self) -> Result<Shell, ToolError> {
        let pool: Pool = self.context.host().require().map_err(tool_error)?;
        // The ids of the workspace's agents end in a number, so none of them has this one.
        let harness = Agent::new(&format!("{}#harness", self.name())).in_task(self.name());
        pool.shell_for(&self.context.clone().with_agent(harness)).await
    }

    /// Cancels the calls of the workspace's agents, and ends its sandbox and what runs in it.
    pub async fn close(mut self) {
        self.close_in_place().await;
    }

    async fn close_in_place(&mut self) {
        self.context.cancellation().cancel();
        self.is_closed = true;
        self.context.host().close_workspace(self.name()).await;
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.context.cancellation().cancel();
        if !self.is_closed {
            leave_running(self.close_in_place());
        }
    }
}

/// An agent: a caller of tools that has its own shell state, jobs and events.
///
/// Dropping the handle ends the agent in the background. Outside Tokio a drop can only cancel its calls, and leaves
/// the rest to the runtime's shutdown.
#[derive(Debug)]
pub struct AgentHandle {
    context: CallContext,
    has_ended: bool,
}

impl AgentHandle {
    /// Calls a tool as this agent. Every failure is a result.
    pub async fn call(&self, tool: &str, arguments: Value) -> ToolOutput {
        self.context.invoke(tool, arguments).await
    }

    /// The agent's context, from which to derive a narrower scope, or to reach
    /// [`Runtime::files`](crate::Runtime::files).
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// Waits until one of the agent's jobs or sub-agents has news. Dropping the future loses none.
    pub async fn next_event(&self) -> CompletionEvent {
        self.context.host().events().next_for(self.context.agent().id()).await
    }

    /// Cancels the agent's calls, ends its processes and frees its shell state.
    pub async fn end(mut self) {
        self.end_in_place().await;
    }

    async fn end_in_place(&mut self) {
        self.context.cancellation().cancel();
        self.has_ended = true;
        self.context.host().end_agent(self.context.agent()).await;
    }
}

impl Drop for AgentHandle {
    fn drop(&mut self) {
        self.context.cancellation().cancel();
        if !self.has_ended {
            leave_running(self.end_in_place());
        }
    }
}

/// Starts one of the host's endings and does not wait for it. Its first poll moves it to a task of its own, which
/// needs Tokio.
fn leave_running(ending: impl Future<Output = ()>) {
    if tokio::runtime::Handle::try_current().is_ok() {
        ending.now_or_never();
    }
}
