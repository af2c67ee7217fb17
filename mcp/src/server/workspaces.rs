//! Keeps the shell state, jobs and sandboxes of a server's clients apart.
//!
//! A workspace begins with the first call that names it, in the shared sandbox, or with `workspace_open`, in a sandbox
//! of its own. It lasts until it is closed. At the limit a newcomer is refused, unless one has been abandoned.
//!
//! A name can be used again once its workspace has ended. So `workspace_open` also returns a handle, `NAME@ID`, which
//! a client can send in place of the name, and which never leads to a later workspace.

mod listing;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{Agent, CallContext, CancellationToken, WorkspaceSpec};
use uuid::Uuid;

use crate::text::fingerprint;

/// A workspace that holds only a directory and variables counts as abandoned after this long without a call.
const ABANDONED_AFTER: Duration = Duration::from_secs(3_600);
/// How long closing a workspace waits for its cancelled calls to answer.
const LAST_CALLS: Duration = Duration::from_secs(10);
const OWNER_DIGITS: usize = 12;
/// What stands between the name and the id in a handle.
const HANDLE_SEPARATOR: char = '@';

/// Who sent a request.
#[derive(Debug, Clone, Copy)]
pub(super) struct Client {
    /// Which of the server's tokens they hold.
    pub token: usize,
    /// Only the older protocol era has sessions.
    pub session: Option<Uuid>,
}

/// Identifies a workspace. Clients with different tokens never share one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    Named { token: usize, name: String },
    Unnamed { token: usize, session: Option<Uuid> },
}

impl Key {
    fn named(token: usize, name: &str) -> Self {
        Self::Named { token, name: name.to_owned() }
    }

    fn token(&self) -> usize {
        match self {
            Self::Named { token, .. } | Self::Unnamed { token, .. } => *token,
        }
    }
}

/// Returns the name in a handle. A plain name is returned as it is.
pub(super) fn name_in(name_or_handle: &str) -> &str {
    name_or_handle.split_once(HANDLE_SEPARATOR).map_or(name_or_handle, |(name, _)| name)
}

fn handle_of(name: &str, id: Uuid) -> String {
    format!("{name}{HANDLE_SEPARATOR}{}", id.simple())
}

struct Workspace {
    /// Tells this workspace from earlier and later ones of the same name.
    id: Uuid,
    context: CallContext,
    /// What `workspace_open` asked for, or `None` for a workspace in the shared sandbox.
    sandbox: Option<WorkspaceSpec>,
    calls: TaskTracker,
    opened: Instant,
    last_call_ended: Arc<Mutex<Instant>>,
}

impl Workspace {
    fn is_abandoned(&self) -> bool {
        self.sandbox.is_none()
            && self.calls.is_empty()
            && self.last_call_ended.lock().elapsed() >= ABANDONED_AFTER
            && !self.context.host().holds_work_for(self.context.agent())
    }
}

/// Why a call that names a workspace does not simply begin one.
#[derive(Clone, Copy)]
enum Absence {
    /// The workspace was abandoned and made room for another. The client is told once, and then starts afresh.
    Displaced,
    /// The workspace was closed. Calls are refused until it is opened again.
    Closed,
    /// The workspace was to have a sandbox of its own, and got none. Calls are refused until an opening succeeds.
    NotOpened,
    /// The workspace's time to live has passed. Calls are refused until it is opened again.
    Expired,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Opening,
    Closing,
}

#[derive(Default)]
struct Table {
    open: HashMap<Key, Workspace>,
    /// The workspaces that are being opened or closed. They count towards the limit.
    changing: HashMap<Key, Change>,
    /// This goes by the hash of a key, to stay small. It never forgets, since a late call would then run elsewhere.
    absent: HashMap<u64, Absence>,
    hasher: RandomState,
}

/// A call's hold on its workspace, which is in use while one exists.
pub(super) struct Lease {
    context: CallContext,
    last_call_ended: Arc<Mutex<Instant>>,
    _call: TaskTrackerToken,
}

impl Lease {
    pub(super) fn context(&self) -> &CallContext {
        &self.context
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.last_call_ended.lock() = Instant::now();
    }
}

/// The workspaces of one server. Clones share them.
#[derive(Clone)]
pub(super) struct Workspaces {
    context: CallContext,
    /// The server's tasks, which it waits for when it ends.
    tasks: TaskTracker,
    /// For each token, a name that is the same in every run, so that a persistent sandbox is found again.
    owners: Arc<[String]>,
    limit: usize,
    table: Arc<Mutex<Table>>,
}

impl Workspaces {
    pub(super) fn new(context: CallContext, tasks: TaskTracker, tokens: &[String], limit: usize) -> Self {
        let owners = tokens.iter().map(|token| fingerprint(token, OWNER_DIGITS)).collect();
        Self { context, tasks, owners, limit: limit.max(1), table: Arc::default() }
    }

    pub(super) fn token_count(&self) -> usize {
        self.owners.len()
    }

    /// Returns the workspace of a call, which is made if this is its first.
    pub(super) fn enter(&self, client: Client, name_or_handle: Option<String>) -> Result<Lease, ToolError> {
        let mut table = self.table.lock();
        let key = match name_or_handle {
            Some(name_or_handle) => table.key_of(client.token, &name_or_handle)?,
            None => Key::Unnamed { token: client.token, session: client.session },
        };
        if !table.open.contains_key(&key) {
            table.check_settled_or_expired(&key)?;
            table.check_may_begin(&key)?;
            self.make_room(&mut table)?;
        }
        let workspace = table
            .open
            .entry(key)
            .or_insert_with(|| self.new_workspace(client.token, self.context.agent().task(), None));
        Ok(Lease {
            context: workspace.context.clone(),
            last_call_ended: Arc::clone(&workspace.last_call_ended),
            _call: workspace.calls.token(),
        })
    }

    /// Notes that a name is meant to have a sandbox of its own, so that its calls stay out of the shared one even if
    /// the opening is refused before [`Workspaces::open`] is reached.
    pub(super) fn expect_opening(&self, token: usize, name: &str) {
        let key = Key::named(token, name);
        let mut table = self.table.lock();
        if !table.open.contains_key(&key) {
            table.note_absence(&key, Absence::NotOpened);
        }
    }

    /// Gives a name a sandbox of its own, and returns its handle. Asking twice for the same is harmless.
    pub(super) async fn open(&self, token: usize, name: &str, spec: WorkspaceSpec) -> Result<String, ToolError> {
        let key = Key::named(token, name);
        {
            let mut table = self.table.lock();
            table.check_not_changing(&key)?;
            match table.open.get(&key) {
                Some(workspace) if workspace.sandbox.as_ref() == Some(&spec) => {
                    return Ok(handle_of(name, workspace.id));
                }
                Some(_) => return Err(conflict("That workspace is in use. Close it first, or pick another name.")),
                None => table.note_absence(&key, Absence::NotOpened),
            }
            self.make_room(&mut table)?;
            table.changing.insert(key.clone(), Change::Opening);
        }
        let task = format!("{name}-{}", self.owners.get(token).map_or("", String::as_str));
        // A task of its own finishes the opening, so that a caller who gives up does not leave the name changing.
        let id = self.tasks.spawn(self.clone().finish_opening(key, task, spec)).await??;
        Ok(handle_of(name, id))
    }

    async fn finish_opening(self, key: Key, task: String, spec: WorkspaceSpec) -> Result<Uuid, ToolError> {
        // The host would close the sandbox behind this table's back, so the time to live is kept here.
        let mut without_ttl = spec.clone();
        without_ttl.ttl = None;
        let opening = self.context.host().open_workspace(&task, &without_ttl);
        let opened = self.context.cancellation().run_until_cancelled(opening).await;
        let mut table = self.table.lock();
        table.changing.remove(&key);
        opened.ok_or_else(|| tool_error("The server is ending.").with_kind(ErrorKind::Cancelled))??;
        table.forget_absence(&key);
        let ttl = spec.ttl;
        let workspace = self.new_workspace(key.token(), &task, Some(spec));
        if let Some(ttl) = ttl {
            tokio::spawn(self.clone().expire(key.clone(), ttl, workspace.context.cancellation().clone()));
        }
        let id = workspace.id;
        table.open.insert(key, workspace);
        Ok(id)
    }

    /// Closes a workspace when its time to live has passed, unless it has been `closed` by then.
    async fn expire(self, key: Key, ttl: Duration, closed: CancellationToken) {
        closed.run_until_cancelled(tokio::time::sleep(ttl)).await;
        let mut table = self.table.lock();
        if !closed.is_cancelled() {
            self.begin_closing(&mut table, &key);
            table.note_absence(&key, Absence::Expired);
        }
    }

    /// Ends a workspace's calls, jobs and sandbox. That runs to its end even if this future is dropped.
    pub(super) async fn close(&self, token: usize, name_or_handle: &str) -> Result<(), ToolError> {
        let name = name_in(name_or_handle);
        let closing = {
            let mut table = self.table.lock();
            let key = table.key_of(token, name_or_handle)?;
            table.check_settled_or_expired(&key)?;
            let Some(closing) = self.begin_closing(&mut table, &key) else {
                return Err(tool_error(format!("No workspace named `{name}` is open.")).with_kind(ErrorKind::NotFound));
            };
            table.note_absence(&key, Absence::Closed);
            closing
        };
        Ok(closing.await?)
    }

    pub(super) fn end_session(&self, session: Uuid) {
        // A session's handler can be dropped as the runtime ends, when nothing can be spawned.
        if self.context.cancellation().is_cancelled() || tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let mut table = self.table.lock();
        for token in 0..self.token_count() {
            let key = Key::Unnamed { token, session: Some(session) };
            self.begin_closing(&mut table, &key);
            table.forget_absence(&key);
        }
    }

    pub(super) fn close_all(&self) {
        let mut table = self.table.lock();
        let keys: Vec<Key> = table.open.keys().cloned().collect();
        for key in keys {
            self.begin_closing(&mut table, &key);
            table.note_absence(&key, Absence::Closed);
        }
    }

    fn new_workspace(&self, token: usize, task: &str, sandbox: Option<WorkspaceSpec>) -> Workspace {
        let id = Uuid::new_v4();
        let agent = Agent::new(&format!("mcp-{}", id.simple())).in_task(task);
        let closed = self.context.cancellation().child_token();
        let owner = self.owners.get(token).map_or("", String::as_str);
        Workspace {
            id,
            context: self.context.clone().with_agent(agent).with_cancellation(closed).for_client(owner),
            sandbox,
            calls: TaskTracker::new(),
            opened: Instant::now(),
            last_call_ended: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// Fails unless one more workspace fits. At the limit, the one that was abandoned longest ago gives way.
    fn make_room(&self, table: &mut Table) -> Result<(), ToolError> {
        if table.open.len() + table.changing.len() < self.limit {
            return Ok(());
        }
        let abandoned = table.open.iter().filter(|(_, workspace)| workspace.is_abandoned());
        let oldest = abandoned.min_by_key(|(_, workspace)| *workspace.last_call_ended.lock());
        let Some(key) = oldest.map(|(key, _)| key.clone()) else {
            let refusal = format!(
                "The server has its limit of {} workspaces, so this one was not made and nothing was run. \
                 Close one with workspace_close, or raise mcp.http.max_idle_workspaces.",
                self.limit
            );
            return Err(tool_error(refusal).with_kind(ErrorKind::LimitReached));
        };
        tracing::warn!("there are {} workspaces, so one that has been unused for an hour is closed", self.limit);
        self.begin_closing(table, &key);
        table.note_absence(&key, Absence::Displaced);
        Ok(())
    }

    /// Takes a workspace out of the table, if it is there, and returns the task that closes it.
    fn begin_closing(&self, table: &mut Table, key: &Key) -> Option<JoinHandle<()>> {
        let Workspace { context, sandbox, calls, .. } = table.open.remove(key)?;
        if sandbox.is_some() {
            table.changing.insert(key.clone(), Change::Closing);
        }
        context.cancellation().cancel();
        calls.close();
        let table = Arc::clone(&self.table);
        let key = key.clone();
        Some(self.tasks.spawn(async move {
            _ = tokio::time::timeout(LAST_CALLS, calls.wait()).await;
            context.host().end_agent(context.agent()).await;
            if sandbox.is_some() {
                context.host().close_workspace(context.agent().task()).await;
                table.lock().changing.remove(&key);
            }
        }))
    }
}

impl Table {
    /// Returns the key that a name or a handle stands for. A handle is refused once its own workspace has ended.
    fn key_of(&self, token: usize, name_or_handle: &str) -> Result<Key, ToolError> {
        let name = name_in(name_or_handle);
        let key = Key::named(token, name);
        let is_its_handle = |workspace: &Workspace| handle_of(name, workspace.id) == name_or_handle;
        if name == name_or_handle || self.open.get(&key).is_some_and(is_its_handle) {
            return Ok(key);
        }
        let refusal = "The workspace of that handle was closed, or its time to live (ttl_seconds) has passed, so \
                       nothing was run. Open the workspace again, and use the new handle.";
        Err(tool_error(refusal).with_kind(ErrorKind::NotFound))
    }

    fn note_absence(&mut self, key: &Key, absence: Absence) {
        self.absent.insert(self.hasher.hash_one(key), absence);
    }

    fn forget_absence(&mut self, key: &Key) {
        self.absent.remove(&self.hasher.hash_one(key));
    }

    fn check_not_changing(&self, key: &Key) -> Result<(), ToolError> {
        if self.changing.contains_key(key) {
            return Err(conflict("That workspace is being opened or closed. Try again in a moment."));
        }
        Ok(())
    }

    /// Fails if the workspace is being opened or closed, unless its time is up. To a client that one is already gone,
    /// however long its sandbox takes to end.
    fn check_settled_or_expired(&self, key: &Key) -> Result<(), ToolError> {
        match self.absent.get(&self.hasher.hash_one(key)) {
            Some(Absence::Expired) => Ok(()),
            _ => self.check_not_changing(key),
        }
    }

    /// Fails if a call must not begin this workspace in the shared sandbox.
    fn check_may_begin(&mut self, key: &Key) -> Result<(), ToolError> {
        let Some(absence) = self.absent.get(&self.hasher.hash_one(key)).copied() else { return Ok(()) };
        let (kind, message) = match absence {
            Absence::Closed => (
                ErrorKind::NotFound,
                "That workspace was closed, so nothing was run. Call workspace_open to open it again.",
            ),
            Absence::NotOpened => (
                ErrorKind::NotFound,
                "That workspace is not open, since its workspace_open was refused or has not finished. \
                 Nothing was run. Call workspace_open again.",
            ),
            Absence::Expired => (
                ErrorKind::NotFound,
                "That workspace was closed when its time to live (ttl_seconds) had passed, so nothing was run. \
                 Call workspace_open to open it again.",
            ),
            Absence::Displaced => {
                self.forget_absence(key);
                (
                    ErrorKind::Lost,
                    "This workspace was unused for an hour and was closed to make room, so its directory and \
                     variables are gone. The call was not run. Repeat it to start afresh.",
                )
            }
        };
        Err(tool_error(message).with_kind(kind))
    }
}

fn conflict(message: &str) -> ToolError {
    tool_error(message).with_kind(ErrorKind::Conflict)
}
