//! Keeps the shell state and jobs of an HTTP server's clients apart.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Agent, CallContext, WorkspaceSpec};
use uuid::Uuid;

use super::{Shared, WIND_DOWN};
use crate::{fingerprint, lock};

const REMEMBERED_ENDINGS: usize = 4_096;

/// Who sent a request.
#[derive(Debug, Clone, Copy)]
pub(super) struct Client {
    /// Which of the server's tokens they hold.
    pub token: usize,
    /// Only the older protocol era has sessions.
    pub session: Option<Uuid>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    Named(usize, String),
    Unnamed(usize, Option<Uuid>),
}

#[derive(Clone)]
struct Workspace {
    context: CallContext,
    sandbox: Option<WorkspaceSpec>,
    calls: TaskTracker,
    last_use: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The client is told once, and then starts afresh.
    StateLost,
    /// Calls are refused until it is opened again, or they would land outside the sandbox.
    SandboxClosed,
}

#[derive(Default)]
struct Table {
    open: HashMap<Key, Workspace>,
    /// Sandboxes that are being opened or closed.
    changing: Vec<Key>,
    ended: VecDeque<(Key, Ending)>,
    clock: u64,
}

/// A call's hold on its workspace, which is not idle while one exists.
pub(super) struct Lease {
    context: CallContext,
    _call: TaskTrackerToken,
}

impl Lease {
    pub(super) fn context(&self) -> &CallContext {
        &self.context
    }
}

pub(super) struct Workspaces {
    context: CallContext,
    tasks: TaskTracker,
    /// For each token, a name that is the same in every run, so that a persistent sandbox is found again.
    owners: Vec<String>,
    max_idle: usize,
    table: Arc<Mutex<Table>>,
}

impl Workspaces {
    pub(super) fn new(shared: &Shared, tokens: &[String], max_idle: usize) -> Self {
        let owner = |token: &String| fingerprint(token, 12);
        let (context, tasks) = (shared.context.clone(), shared.tasks.clone());
        Self { context, tasks, owners: tokens.iter().map(owner).collect(), max_idle, table: Arc::default() }
    }

    /// The workspace for a call, made on first use.
    pub(super) fn enter(&self, client: Client, name: Option<String>) -> Result<Lease, ToolError> {
        let key = name.map_or(Key::Unnamed(client.token, client.session), |name| Key::Named(client.token, name));
        let mut table = lock(&self.table);
        if !table.open.contains_key(&key) {
            table.check_settled(&key)?;
            table.check_not_ended(&key)?;
            self.make_room(&mut table);
        }
        table.clock += 1;
        let now = table.clock;
        let workspace = table.open.entry(key).or_insert_with(|| self.workspace(self.context.agent().task(), None));
        workspace.last_use = now;
        Ok(Lease { context: workspace.context.clone(), _call: workspace.calls.token() })
    }

    /// Gives a name a sandbox of its own. Asking twice for the same is harmless.
    pub(super) async fn open(&self, client: Client, name: &str, spec: WorkspaceSpec) -> Result<(), ToolError> {
        let key = Key::Named(client.token, name.to_owned());
        {
            let mut table = lock(&self.table);
            table.check_settled(&key)?;
            match table.open.get(&key) {
                Some(workspace) if workspace.sandbox.as_ref() == Some(&spec) => return Ok(()),
                Some(_) => return Err(tool_error("That workspace is in use. Close it first, or pick another name.")),
                None => table.changing.push(key.clone()),
            }
        }
        let task = format!("{name}-{}", self.owners.get(client.token).map_or("", String::as_str));
        let opened = self.context.host().open_workspace(&task, &spec).await;
        let mut table = lock(&self.table);
        table.changing.retain(|other| *other != key);
        opened?;
        self.make_room(&mut table);
        table.ended.retain(|(other, _)| *other != key);
        table.clock += 1;
        let workspace = Workspace { last_use: table.clock, ..self.workspace(&task, Some(spec)) };
        table.open.insert(key, workspace);
        Ok(())
    }

    /// Ends a workspace's calls, jobs and sandbox.
    pub(super) async fn close(&self, client: Client, name: &str) -> Result<(), ToolError> {
        let ending = self.remove(&mut lock(&self.table), &Key::Named(client.token, name.to_owned()));
        Ok(ending.ok_or_else(|| tool_error(format!("No workspace named `{name}` is open.")))?.await?)
    }

    pub(super) fn end_session(&self, session: Uuid) {
        // A session's handler can be dropped as the runtime ends, when nothing can be spawned.
        if self.context.cancellation().is_cancelled() || tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let mut table = lock(&self.table);
        for token in 0..self.owners.len() {
            self.remove(&mut table, &Key::Unnamed(token, Some(session)));
        }
    }

    pub(super) fn close_all(&self) {
        let mut table = lock(&self.table);
        for key in table.open.keys().cloned().collect::<Vec<_>>() {
            self.remove(&mut table, &key);
        }
    }

    fn workspace(&self, task: &str, sandbox: Option<WorkspaceSpec>) -> Workspace {
        let agent = Agent::new(&format!("mcp-{}", Uuid::new_v4().simple())).in_task(task);
        let closed = self.context.cancellation().child_token();
        let context = self.context.clone().with_agent(agent).with_cancellation(closed);
        Workspace { context, sandbox, calls: TaskTracker::new(), last_use: 0 }
    }

    /// Ends the idle workspaces that were used longest ago, so that one more fits.
    fn make_room(&self, table: &mut Table) {
        let idle = table.open.iter().filter(|(_, workspace)| workspace.calls.is_empty());
        let mut idle: Vec<_> = idle.map(|(key, workspace)| (workspace.last_use, key.clone())).collect();
        idle.sort_by_key(|(last_use, _)| *last_use);
        idle.truncate((idle.len() + 1).saturating_sub(self.max_idle));
        for (_, key) in idle {
            tracing::warn!("more than {} workspaces are idle, so the oldest is closed", self.max_idle);
            if table.open.get(&key).is_some_and(|workspace| workspace.sandbox.is_none()) {
                table.remember(key.clone(), Ending::StateLost);
            }
            self.remove(table, &key);
        }
    }

    fn remove(&self, table: &mut Table, key: &Key) -> Option<tokio::task::JoinHandle<()>> {
        let Workspace { context, sandbox, calls, .. } = table.open.remove(key)?;
        if sandbox.is_some() {
            table.changing.push(key.clone());
            table.remember(key.clone(), Ending::SandboxClosed);
        }
        context.cancellation().cancel();
        calls.close();
        let (table, key) = (Arc::clone(&self.table), key.clone());
        Some(self.tasks.spawn(async move {
            tokio::time::timeout(WIND_DOWN, calls.wait()).await.ok();
            context.host().end_agent(context.agent()).await;
            if sandbox.is_some() {
                context.host().close_workspace(context.agent().task()).await;
                lock(&table).changing.retain(|other| *other != key);
            }
        }))
    }
}

impl Table {
    fn remember(&mut self, key: Key, ending: Ending) {
        if self.ended.len() >= REMEMBERED_ENDINGS {
            self.ended.pop_front();
        }
        self.ended.push_back((key, ending));
    }

    fn check_settled(&self, key: &Key) -> Result<(), ToolError> {
        if self.changing.contains(key) {
            return Err(tool_error("That workspace is being opened or closed. Try again in a moment."));
        }
        Ok(())
    }

    fn check_not_ended(&mut self, key: &Key) -> Result<(), ToolError> {
        let Some(index) = self.ended.iter().position(|(other, _)| other == key) else { return Ok(()) };
        if self.ended[index].1 == Ending::SandboxClosed {
            return Err(tool_error("That workspace's sandbox was closed. Call workspace_open to open it again."));
        }
        self.ended.remove(index);
        Err(tool_error(
            "This workspace sat idle and was closed to make room, so its directory, variables and jobs are gone. \
             The call was not run. Repeat it to start afresh.",
        ))
    }
}
