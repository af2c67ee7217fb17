//! Background jobs: the table of them, who may see which, and their recovery after a crash.

mod checkpoint;
mod follow;
mod job;
mod log;
mod watch;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolyard_registry::{Agent, CallContext, CompletionQueue, Host, Lifecycle};

use self::checkpoint::{Checkpoint, Record, Sandbox};
pub(crate) use self::job::Job;
use self::job::{End, now};
use crate::{Error, Pool, SandboxSpec, Script, Shell, lock, random_id};

const MAX_RUNNING: usize = 128;
const MAX_FINISHED: usize = 64;
const KEEP_FINISHED_SECONDS: i64 = 1_800;
/// How long an answer waits for an adopted job's state and output to be fetched.
const FIRST_LOOK_PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

/// When to wake the agent.
pub(crate) enum Wake {
    OnCompletion,
    OnPatterns(Vec<String>),
}

pub(crate) struct Jobs {
    pool: Pool,
    events: Arc<CompletionQueue>,
    checkpoint: Arc<Checkpoint>,
    table: Mutex<Vec<Arc<Job>>>,
    room: Arc<Semaphore>,
    recovered: OnceCell<()>,
    /// The adoption that a start sets off.
    adopter: Mutex<Option<JoinHandle<()>>>,
    followers: TaskTracker,
    /// Tells the followers of adopted jobs to leave them for the next start.
    released: CancellationToken,
}

impl Jobs {
    pub(crate) fn new(pool: Pool, host: &Host) -> Arc<Self> {
        let jobs = Arc::new(Self {
            events: Arc::clone(host.events()),
            checkpoint: Arc::new(Checkpoint::new(&pool.setup().home)),
            pool,
            table: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_RUNNING)),
            recovered: OnceCell::new(),
            adopter: Mutex::default(),
            followers: TaskTracker::new(),
            released: CancellationToken::new(),
        });
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !jobs.pool.setup().short_lived
            && jobs.checkpoint.exists()
        {
            let adopter = Arc::clone(&jobs);
            *lock(&jobs.adopter) = Some(runtime.spawn(async move { adopter.recover().await }));
        }
        jobs
    }

    /// `held` lives as long as the job.
    pub(crate) async fn start(
        self: &Arc<Self>,
        shell: Shell,
        script: Script,
        context: &CallContext,
        wake: Wake,
        held: impl Send + 'static,
    ) -> Result<Arc<Job>, Error> {
        let (place, agent) = (self.take_place()?, context.agent());
        let SandboxSpec { task, image, directory } = shell.lease.spec.clone();
        let mut record = Record {
            id: format!("proc_{}", random_id()),
            command: script.source.clone(),
            cwd: shell.resolve(script.workdir.as_deref().unwrap_or_default()),
            started_at: now(),
            agents: std::iter::once(agent).chain(agent.ancestors()).map(|agent| agent.id().to_owned()).collect(),
            task: agent.task().to_owned(),
            sandbox: Sandbox { place: self.pool.provider().place(), task, image, directory },
            ..Record::default()
        };
        context.host().secrets().mask_text(&mut record.command);
        match wake {
            Wake::OnCompletion => record.notify_on_complete = true,
            Wake::OnPatterns(patterns) => record.watch_patterns = patterns,
        }
        let follow::Started { mut running, pid, marks, spool, early } =
            follow::start(&shell, &record.id, script).await?;
        (record.pid, record.spool) = (pid, spool);
        let job = Arc::new(Job::new(record, running.take_stdin(), Arc::clone(&self.events)));
        job.runs_in(&shell, marks);
        job.receive(&early);
        job.sighted.cancel();
        self.insert(&job);
        let (recorded, on_disk) = tokio::sync::oneshot::channel();
        let (jobs, followed) = (Arc::clone(self), Arc::clone(&job));
        self.followers.spawn(async move {
            if followed.record.spool.is_some() {
                let record = followed.record.clone();
                jobs.on_checkpoint(move |checkpoint| checkpoint.add(record)).await;
            }
            _ = recorded.send(());
            let end = follow::stream(&followed, &shell, running, early.len() as u64).await;
            drop((held, place));
            jobs.conclude(&followed, &shell, end).await;
        });
        _ = on_disk.await;
        Ok(job)
    }

    /// The agent's own jobs and its children's, oldest first. An adopted job is shown to its task's top-level agents.
    pub(crate) async fn visible_to(self: &Arc<Self>, agent: &Agent) -> Vec<Arc<Job>> {
        self.recover().await;
        self.prune();
        let inherits = |job: &Job| job.adopted && job.record.task == agent.task() && agent.ancestors().next().is_none();
        let visible = self.select(|job| job.belongs_to(agent.id()) || inherits(job));
        _ = tokio::time::timeout(FIRST_LOOK_PATIENCE, join_all(visible.iter().map(|job| job.sighted.cancelled())))
            .await;
        visible
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit, Error> {
        Arc::clone(&self.room).try_acquire_owned().map_err(|_| {
            Error::Unavailable(format!("No more than {MAX_RUNNING} background processes can run. Kill one first."))
        })
    }

    fn select(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        lock(&self.table).iter().filter(|job| wanted(job)).cloned().collect()
    }

    fn insert(&self, job: &Arc<Job>) {
        self.prune();
        lock(&self.table).push(Arc::clone(job));
    }

    /// Goes by when jobs ended: the oldest job is often the long one that everything has waited for.
    fn prune(&self) {
        let mut table = lock(&self.table);
        let mut ends: Vec<_> = table.iter().filter_map(|job| job.ended_at()).collect();
        ends.sort_unstable();
        let oldest_kept = ends.iter().rev().nth(MAX_FINISHED - 1).copied();
        table.retain(|job| {
            job.ended_at().is_none_or(|at| Some(at) >= oldest_kept && now() - at.as_second() <= KEEP_FINISHED_SECONDS)
        });
    }

    /// A short-lived process leaves an adopted job, and its result, for one that can keep it.
    fn only_visits(&self, job: &Job) -> bool {
        self.pool.setup().short_lived && job.adopted && !job.stop.is_cancelled()
    }

    async fn conclude(&self, job: &Job, shell: &Shell, end: End) {
        let spool = job.record.spool.as_ref().filter(|_| !self.only_visits(job));
        if let Some(spool) = spool.filter(|_| end.completion_reason == "exited") {
            shell.lease.take_over(spool.marks()).await;
        }
        job.finish(end).await;
        let Some(spool) = spool else { return };
        follow::remove_spool(shell, &job.record.id, spool).await;
        let id = job.record.id.clone();
        self.on_checkpoint(move |checkpoint| checkpoint.remove(&id)).await;
    }

    async fn recover(self: &Arc<Self>) {
        let adopt_all = async {
            if !self.checkpoint.exists() {
                return;
            }
            let place = self.pool.provider().place();
            let orphans = self.on_checkpoint(move |checkpoint| checkpoint.claim_orphans(&place)).await;
            for record in orphans.unwrap_or_default() {
                let job = Arc::new(Job::adopt(record, Arc::clone(&self.events)));
                self.insert(&job);
                let (jobs, followed) = (Arc::clone(self), Arc::clone(&job));
                self.followers.spawn(async move { jobs.follow_adopted(&followed).await });
            }
        };
        self.recovered.get_or_init(|| adopt_all).await;
    }

    async fn follow_adopted(&self, job: &Job) {
        let Sandbox { task, image, directory, .. } = job.record.sandbox.clone();
        match self.pool.bare_shell(SandboxSpec { task, image, directory }).await {
            Ok(shell) => {
                job.record.spool.iter().for_each(|spool| job.runs_in(&shell, spool.marks()));
                if let Some(end) = self.released.run_until_cancelled(follow::poll(job, &shell, 0)).await {
                    self.conclude(job, &shell, end).await;
                }
            }
            // It stays in the checkpoint, for a start that can reach it.
            Err(cause) => {
                tracing::warn!("could not adopt the job {}: {cause}", job.record.id);
                job.finish(End::LOST).await;
            }
        }
    }

    /// A job runs on even if it cannot be recorded.
    async fn on_checkpoint<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Checkpoint) -> std::io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let checkpoint = Arc::clone(&self.checkpoint);
        let done = tokio::task::spawn_blocking(move || work(&checkpoint)).await.ok()?;
        done.inspect_err(|cause| tracing::warn!("jobs will not survive a crash; the checkpoint failed: {cause}")).ok()
    }
}

#[async_trait]
impl Lifecycle for Jobs {
    async fn close_workspace(&self, task: &str) {
        join_all(self.select(|job| job.record.task == task).iter().map(|job| job.kill("workspace_closed"))).await;
    }

    async fn stop_agent(&self, agent: &Agent) {
        join_all(self.select(|job| job.belongs_to(agent.id())).iter().map(|job| job.kill("agent_ended"))).await;
    }

    /// A sub-agent's jobs pass to its parent; a top-level agent's end with it.
    async fn end_agent(&self, agent: &Agent) {
        let abandoned = self.select(|job| job.belongs_to(agent.id()) && !job.outlive(agent.id()));
        join_all(abandoned.iter().map(|job| job.kill("agent_ended"))).await;
    }

    async fn shutdown(&self) {
        self.room.close();
        let adopter = lock(&self.adopter).take();
        if let Some(adopter) = adopter {
            _ = adopter.await;
        }
        self.recovered.get_or_init(|| async {}).await;
        join_all(self.select(|job| !self.only_visits(job)).iter().map(|job| job.kill("shutdown"))).await;
        self.released.cancel();
        self.followers.close();
        self.followers.wait().await;
        self.checkpoint.retire();
    }
}
