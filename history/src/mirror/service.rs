//! The [`Mirror`]: when each sandbox's copy is brought into step, and how the model hears of it.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};
use toolyard_environments::{Error, Job, Pool, ProjectCopier, Retention, SandboxSpec, Shell};
use toolyard_protocol::ToolResult;
use toolyard_registry::{Bracket, CallContext, Effect, Entry, Host};

use super::copy::{Occasion, ProjectCopy, SHORTEST_REST};
use super::error::SyncError;
use super::far::Far;
use super::host::HostFolder;
use super::keeper::Keeper;
use super::shelf::Shelf;
use crate::following::{Follower, job_started_by};
use crate::tree::Tree;

/// The field of a result that holds the notes.
const NOTE_FIELD: &str = "project_note";
/// Each exchange takes a thread that may block, and backends need some of those too.
const EXCHANGES_AT_ONCE: usize = 64;

type SharedCopy = Arc<AsyncMutex<ProjectCopy>>;

/// Keeps a copy of the project in each sandbox that cannot reach the host's folder.
pub struct Mirror {
    project: PathBuf,
    pool: Pool,
    undo: Option<Follower>,
    /// The copies, by the task that owns the sandbox.
    copies: Mutex<HashMap<String, SharedCopy>>,
    turns: Arc<Semaphore>,
    myself: Weak<Self>,
}

impl Mirror {
    /// Has the pool's project copied to its sandboxes, if it needs that. Call it after undo has been set up.
    pub fn install(host: &Host, pool: &Pool) {
        let Some(project) = pool.setup().project.clone().filter(|_| pool.copies_project()) else { return };
        let mirror = Arc::new_cyclic(|myself| Self {
            project,
            pool: pool.clone(),
            undo: host.service(),
            copies: Mutex::default(),
            turns: Arc::new(Semaphore::new(EXCHANGES_AT_ONCE)),
            myself: Weak::clone(myself),
        });
        pool.set_project_copier(mirror.myself.clone());
        if let Some(undo) = &mirror.undo {
            let mirror = Arc::downgrade(&mirror);
            undo.before_job_closes(move |context| {
                Box::pin(Self::collect_for_job(mirror.clone(), context.agent().task().to_owned(), Occasion::AfterWork))
            });
        }
        host.add_bracket(mirror);
    }

    fn new_copy(&self, shell: &Shell) -> SharedCopy {
        let home = &self.pool.setup().home;
        let shelf = Shelf::new(home, &self.pool.provider().place(), shell.project().unwrap_or_default());
        let host = HostFolder::new(Tree::new(self.project.clone(), home.clone()), shelf.withheld(&self.project));
        let keeper = Keeper { undo: self.undo.clone(), task: shell.environment_id().to_owned() };
        Arc::new(AsyncMutex::new(ProjectCopy::new(host, shelf, keeper)))
    }

    /// Returns the copy in a task's sandbox, if that is open and has been used.
    async fn open_copy(&self, task: &str) -> Option<(Shell, SharedCopy)> {
        let shell = self.pool.shell_if_open(task).await?;
        let copy = self.copies.lock().get(shell.environment_id()).cloned()?;
        Some((shell, copy))
    }

    /// Brings a copy into step. Once it has begun, that runs to its end even if this future is dropped.
    async fn synchronise(&self, shell: &Shell, copy: &SharedCopy, occasion: Occasion) -> Result<(), Error> {
        let mut copy = Arc::clone(copy).lock_owned().await;
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let mut far = Far::new(shell.clone(), Handle::current());
        let exchange = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let outcome = copy.synchronise(&mut far, occasion);
            outcome.or_else(|cause| report(cause, &mut copy, &far.shell, occasion))
        });
        exchange.await.unwrap_or_else(|panic| Err(Error::Unavailable(format!("Copying the project crashed: {panic}"))))
    }

    async fn collect_for_job(mirror: Weak<Self>, task: String, occasion: Occasion) {
        if let Some(mirror) = mirror.upgrade()
            && let Some((shell, copy)) = mirror.open_copy(&task).await
        {
            mirror.synchronise(&shell, &copy, occasion).await.ok();
        }
    }

    /// Keeps the copy in step while a job runs, and once more at its end. The runtime's shutdown ends every job.
    async fn follow(mirror: Weak<Self>, task: String, job: Job) {
        while tokio::time::timeout(SHORTEST_REST, job.wait()).await.is_err() {
            if mirror.strong_count() == 0 {
                return;
            }
            Self::collect_for_job(mirror.clone(), task.clone(), Occasion::DuringJob).await;
        }
        Self::collect_for_job(mirror, task, Occasion::AfterWork).await;
    }
}

/// Turns a failed exchange into a note, so that an agent can still make room on a full disk. It is an error only before
/// a call that has no copy to work in, or no sandbox.
fn report(cause: SyncError, copy: &mut ProjectCopy, shell: &Shell, occasion: Occasion) -> Result<(), Error> {
    tracing::warn!("the project and its copy in the sandbox are out of step: {cause}");
    let can_go_on = copy.is_ready_in(shell.opening_id()) && !matches!(cause, SyncError::Sandbox(_));
    if occasion != Occasion::BeforeCall || can_go_on {
        copy.notes.say(format!(
            "The latest changes may not have been copied between the sandbox and the user's folder. That is tried \
             again with the next call. The cause: {cause}"
        ));
        return Ok(());
    }
    Err(match cause {
        SyncError::Sandbox(cause) if !cause.may_have_run() => cause,
        _ => Error::Unavailable(format!("The project could not be copied to the sandbox, so nothing was run: {cause}")),
    })
}

#[async_trait]
impl ProjectCopier for Mirror {
    async fn before_use(&self, shell: &Shell) -> Result<(), Error> {
        let task = shell.environment_id().to_owned();
        let copy = Arc::clone(self.copies.lock().entry(task).or_insert_with(|| self.new_copy(shell)));
        self.synchronise(shell, &copy, Occasion::BeforeCall).await
    }

    async fn before_close(&self, shell: &Shell) {
        let task = shell.environment_id();
        let Some(copy) = self.copies.lock().remove(task) else { return };
        self.synchronise(shell, &copy, Occasion::Closing).await.ok();
        let mut copy = copy.lock().await;
        if let Some(note) = copy.notes.take() {
            tracing::info!("{note}");
        }
        let may_be_found_again = self.pool.setup().settings.container_persistent;
        if !may_be_found_again && self.pool.provider().retention(&SandboxSpec::new(task)) == Retention::Lost {
            copy.forget();
        }
    }
}

#[async_trait]
impl Bracket for Mirror {
    async fn around(&self, entry: &Entry, context: &CallContext, handler: BoxFuture<'_, ToolResult>) -> ToolResult {
        let result = handler.await;
        if matches!(entry.effect(), Effect::Fetches | Effect::Records) {
            return result;
        }
        let Some((shell, copy)) = self.open_copy(context.agent().task()).await else { return result };
        let is_ready = copy.lock().await.is_ready_in(shell.opening_id());
        if is_ready && entry.effect() != Effect::Reads {
            self.synchronise(&shell, &copy, Occasion::AfterWork).await.ok();
        }
        if let Some(job) = job_started_by(entry, context, &result).await {
            tokio::spawn(Self::follow(self.myself.clone(), context.agent().task().to_owned(), job));
        }
        // No model reads the result of a script's call, so the notes wait for that of the script.
        let is_made_by_script = context.parent_call_id().is_some() && context.agent().ancestors().next().is_none();
        if is_made_by_script {
            return result;
        }
        with_note(result, &mut *copy.lock().await)
    }
}

/// Adds the copy's notes to a result. They wait for a later one if this has no fields.
fn with_note(result: ToolResult, copy: &mut ProjectCopy) -> ToolResult {
    match result {
        Ok(mut output) => {
            if let Value::Object(fields) = &mut output.value
                && let Some(note) = copy.notes.take()
            {
                fields.insert(NOTE_FIELD.into(), note.into());
            }
            Ok(output)
        }
        Err(error) => match copy.notes.take() {
            Some(note) => Err(error.with(NOTE_FIELD, note)),
            None => Err(error),
        },
    }
}

impl fmt::Debug for Mirror {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mirror").field("project", &self.project).finish_non_exhaustive()
    }
}
