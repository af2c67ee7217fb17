//! How agents, workspaces and the runtime come and go, and who hears of it.
//!
//! Openings reach the listeners in the order in which they were added, and endings in the reverse order. Each ending
//! runs in a task of its own, so that it reaches every listener even if its caller stops waiting.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::agent::Agent;
use crate::failure::panic_message;
use crate::workspace::{SandboxState, WorkspaceInfo, WorkspaceSpec};

/// How long a shutdown waits for the openings and endings that were under way, once its own work is done.
const CHANGES_DEADLINE: Duration = Duration::from_secs(60);

/// Hears when agents, workspaces and the runtime come and go, so that it can free what it holds for them.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// The task is to have a sandbox of its own. An error refuses that.
    ///
    /// A later listener may still refuse. So destroy nothing of an earlier workspace of the task until
    /// [`workspace_accepted`](Self::workspace_accepted) is called.
    async fn open_workspace(&self, _task: &str, _spec: &WorkspaceSpec) -> Result<(), ToolError> {
        Ok(())
    }

    /// Every listener has agreed to open the task's workspace. It replaces any earlier one.
    async fn workspace_accepted(&self, _task: &str) {}

    /// A listener has refused to open the task's workspace, so whatever was done for it is to be undone.
    /// Every listener hears this, even one that had not been asked yet.
    async fn workspace_refused(&self, _task: &str) {}

    /// The task is over.
    async fn close_workspace(&self, _task: &str) {}

    /// Says how the task's own sandbox stands, if this listener is the one that holds it.
    fn sandbox_state(&self, _task: &str) -> Option<SandboxState> {
        None
    }

    /// The sub-agent has been given its work. What it inherits is what its parent has now.
    async fn start_agent(&self, _agent: &Agent) {}

    /// The agent was cut off, so what it and its sub-agents started is to end and not pass to its parent.
    async fn stop_agent(&self, _agent: &Agent) {}

    /// The agent will make no more calls.
    async fn end_agent(&self, _agent: &Agent) {}

    /// Whether ending the agent now would lose work of its, such as a running job or an unread result.
    fn holds_work_for(&self, _agent: &Agent) -> bool {
        false
    }

    /// The runtime is ending.
    async fn shutdown(&self) {}
}

/// Knows about background jobs. Through it an agent loop learns whether to wait for an event, without calling a tool.
pub trait JobSource: Send + Sync {
    /// The ids of the agent's jobs that will still send it a completion event.
    /// A job counts until its event is in the queue, so that a loop which checks this and then the queue misses none.
    fn awaited_jobs(&self, agent: &Agent) -> Vec<String>;
}

/// An ending that the listeners are told of.
pub(crate) enum Ending {
    CloseWorkspace(String),
    StopAgent(Agent),
    EndAgent(Agent),
    Shutdown,
}

/// A host's listeners, and the changes of which they are being told.
#[derive(Clone, Default)]
pub(crate) struct Listeners {
    all: Arc<RwLock<Vec<Arc<dyn Lifecycle>>>>,
    /// The openings and endings under way, which a shutdown waits for.
    changes: TaskTracker,
    /// The closings under way, by task. A new workspace for the same task waits for them.
    closings: Arc<Mutex<HashMap<String, TaskTracker>>>,
    /// The open workspaces, by task.
    open: Arc<Mutex<BTreeMap<String, OpenWorkspace>>>,
}

struct OpenWorkspace {
    spec: WorkspaceSpec,
    /// Dropping this calls off the end of the workspace's time to live.
    _expiry: Option<DropGuard>,
}

impl Listeners {
    pub(crate) fn add(&self, listener: Arc<dyn Lifecycle>) {
        self.all.write().push(listener);
    }

    /// A copy of the list, so that no lock is held while a listener runs.
    pub(crate) fn snapshot(&self) -> Vec<Arc<dyn Lifecycle>> {
        self.all.read().clone()
    }

    /// Asks every listener to open a workspace, and then tells them all whether it was accepted.
    pub(crate) async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        let closing = self.closings.lock().get(task).cloned();
        if let Some(closing) = closing {
            closing.wait().await;
        }
        let listeners = self.snapshot();
        let task = task.to_owned();
        let spec = spec.clone();
        let this = self.clone();
        let opening = async move {
            let verdict = ask_to_open(&listeners, &task, &spec).await;
            for listener in listeners.iter().rev() {
                let telling = match verdict {
                    Ok(()) => listener.workspace_accepted(&task),
                    Err(_) => listener.workspace_refused(&task),
                };
                caught(telling).await.ok();
            }
            if verdict.is_ok() {
                this.note_open(task, spec);
            }
            verdict
        };
        let verdict = run_to_end(self.changes.track_future(opening)).await;
        verdict.unwrap_or_else(|| Err(tool_error("The runtime is ending.").with_kind(ErrorKind::Cancelled)))
    }

    /// Lists a workspace, and starts its time to live. Opening it again with the same spec does not extend that.
    fn note_open(&self, task: String, spec: WorkspaceSpec) {
        let mut open = self.open.lock();
        if open.get(&task).is_some_and(|workspace| workspace.spec == spec) {
            return;
        }
        let expiry = spec.ttl.map(|ttl| self.close_after(ttl, task.clone()));
        open.insert(task, OpenWorkspace { spec, _expiry: expiry });
    }

    /// Closes a workspace after this long, unless the returned guard is dropped first.
    fn close_after(&self, ttl: Duration, task: String) -> DropGuard {
        let called_off = CancellationToken::new();
        let expiry = called_off.clone().run_until_cancelled_owned(tokio::time::sleep(ttl));
        let this = self.clone();
        tokio::spawn(async move {
            if expiry.await.is_some() {
                tracing::info!(task, "closing a workspace whose time to live has passed");
                this.close_workspace(&task).await;
            }
        });
        called_off.drop_guard()
    }

    pub(crate) fn workspaces(&self) -> Vec<WorkspaceInfo> {
        let listeners = self.snapshot();
        let specs: Vec<_> = self.open.lock().iter().map(|(task, open)| (task.clone(), open.spec.clone())).collect();
        let describe = |(task, spec): (String, WorkspaceSpec)| {
            let sandbox = listeners.iter().find_map(|listener| listener.sandbox_state(&task)).unwrap_or_default();
            WorkspaceInfo { task, spec, sandbox }
        };
        specs.into_iter().map(describe).collect()
    }

    pub(crate) async fn close_workspace(&self, task: &str) {
        self.open.lock().remove(task);
        let under_way = {
            let mut closings = self.closings.lock();
            closings.retain(|_, closing| !closing.is_empty());
            let closing = closings.entry(task.to_owned()).or_default();
            closing.close();
            closing.token()
        };
        self.end(Ending::CloseWorkspace(task.to_owned()), move || drop(under_way)).await;
    }

    /// Tells every listener of an ending, and then runs `afterwards`.
    pub(crate) async fn end(&self, ending: Ending, afterwards: impl FnOnce() + Send + 'static) {
        let listeners = self.snapshot();
        let telling = async move {
            tell(&listeners, &ending).await;
            afterwards();
        };
        run_to_end(self.changes.track_future(telling)).await;
    }

    /// Tells every listener of the shutdown, and then waits for the changes that were under way.
    /// The listeners go first, since their shutdown is what ends a sandbox that an opening still waits for.
    pub(crate) async fn shutdown(&self) {
        self.open.lock().clear();
        let listeners = self.snapshot();
        let changes = self.changes.clone();
        run_to_end(async move {
            tell(&listeners, &Ending::Shutdown).await;
            changes.close();
            if !changes.is_empty() && tokio::time::timeout(CHANGES_DEADLINE, changes.wait()).await.is_err() {
                tracing::error!("the shutdown stopped waiting for {} workspaces or agents to end", changes.len());
            }
        })
        .await;
    }
}

async fn ask_to_open(listeners: &[Arc<dyn Lifecycle>], task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
    for listener in listeners {
        caught(listener.open_workspace(task, spec)).await??;
    }
    Ok(())
}

async fn tell(listeners: &[Arc<dyn Lifecycle>], ending: &Ending) {
    for listener in listeners.iter().rev() {
        let telling = match ending {
            Ending::CloseWorkspace(task) => listener.close_workspace(task),
            Ending::StopAgent(agent) => listener.stop_agent(agent),
            Ending::EndAgent(agent) => listener.end_agent(agent),
            Ending::Shutdown => listener.shutdown(),
        };
        caught(telling).await.ok();
    }
}

/// Turns a listener's panic into a logged error, so that the other listeners still free what they hold.
async fn caught<T>(work: impl Future<Output = T>) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let error = tool_error(format!("A lifecycle listener crashed: {}", panic_message(&*panic)));
        tracing::error!("{error}");
        error.with_kind(ErrorKind::Crashed)
    })
}

/// Runs work in a task of its own and waits for it. Returns `None` if the Tokio runtime ended first.
async fn run_to_end<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    match Handle::try_current() {
        Ok(runtime) => runtime.spawn(work).await.ok(),
        Err(_) => Some(work.await),
    }
}
