//! Starts jobs, and ends them with their agent, their workspace or the runtime.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolyard_protocol::Secrets;

use super::checkpoint::Checkpoint;
use super::event::{JobEnd, KillReason, Listener};
use super::handle::Job;
use super::launch::{Launched, launch};
use super::log::RollingLog;
use super::output::JobOutput;
use super::record::{Record, Sandbox};
use super::shared::{Conclusion, Origin, Parts, SharedJob};
use super::table::{Slot, Table};
use super::{follow, spool};
use crate::shell::foreground::{Foreground, HandedOver};
use crate::shell::output::{Device, Display, Excerpt, Form};
use crate::{Error, ErrorKind, Pool, Script, Shell, random_id};

/// How long a listing waits for the state and output of an adopted job to be fetched.
const FIRST_LOOK_PATIENCE: Duration = Duration::from_secs(10);
/// How much of the output is searched for signs that a job ran out of memory.
const DIAGNOSED_CHARS: usize = 2_000;

/// The background jobs of a [`Pool`]. Clones share them. Each top-level agent has its own limits.
///
/// ```
/// use toolyard_environments::{JobEnd, Jobs, Pool, Script, Settings, Setup};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let home = tempfile::tempdir()?;
/// let pool = Pool::new(Setup::new(Settings::default(), home.path(), std::env::vars().collect()))?;
/// let jobs = Jobs::new(pool.clone());
/// let job = jobs.start("default", "main", Script::new("read -r name; echo Hello, $name")).await?;
/// job.write(b"Ada\n").await?;
/// assert_eq!(job.wait().await, JobEnd::Exited(0));
/// assert_eq!(job.read_new().text, "Hello, Ada\n");
/// jobs.shutdown().await;
/// pool.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Jobs(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) pool: Pool,
    table: Mutex<Table>,
    pub(super) checkpoint: Checkpoint,
    audience: OnceLock<Audience>,
    pub(super) adoption: OnceCell<()>,
    /// The followers of jobs, and the adoption.
    pub(super) tasks: TaskTracker,
    pub(super) shutting_down: CancellationToken,
    /// Whether `toolyard jobs` may reach these jobs.
    pub(super) is_open_to_terminals: AtomicBool,
    /// Has run once the socket for that is made.
    pub(super) listening: Once,
}

/// Who hears of the jobs' events, and which secrets are masked in a job that brings none of its own.
struct Audience {
    listener: Arc<dyn Listener>,
    secrets: Arc<Secrets>,
}

/// Whose a job is to be, and how it is shown.
pub(crate) struct JobRequest {
    pub(crate) task: String,
    /// The agent that starts the job, then that agent's ancestors.
    pub(crate) agents: Vec<String>,
    pub(crate) wake: Wake,
    pub(crate) form: Form,
    pub(crate) secrets: Arc<Secrets>,
}

/// When a job wakes its agent.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Never,
    OnCompletion,
    OnPatterns(Vec<String>),
}

impl Jobs {
    /// Makes an empty table of jobs. Those that a crashed process has left in the pool's home are adopted on first use.
    pub fn new(pool: Pool) -> Self {
        Self(Arc::new(Inner {
            table: Mutex::default(),
            checkpoint: Checkpoint::new(&pool.setup().home),
            audience: OnceLock::new(),
            adoption: OnceCell::new(),
            tasks: TaskTracker::new(),
            shutting_down: CancellationToken::new(),
            is_open_to_terminals: AtomicBool::new(false),
            listening: Once::new(),
            pool,
        }))
    }

    /// Starts a job in an agent's directory and state, and changes neither. The script's timeout and input are ignored.
    pub async fn start(&self, task: &str, agent: &str, script: Script) -> Result<Job, Error> {
        let shell = self.0.pool.shell(task, agent).await?;
        let request = JobRequest {
            task: task.to_owned(),
            agents: vec![agent.to_owned()],
            wake: Wake::Never,
            form: Form::Seen,
            secrets: self.secrets(),
        };
        self.start_in(shell, script, request, ()).await
    }

    /// The jobs of a top-level agent and of its sub-agents, and the adopted jobs of its task, oldest first.
    pub async fn list(&self, task: &str, agent: &str) -> Vec<Job> {
        self.list_where(task, agent, |job| job.belongs_to(agent) || job.origin == Origin::Adopted).await
    }

    /// Kills every job and refuses new ones. Call it before [`Pool::shutdown`].
    pub async fn shutdown(&self) {
        self.0.shutting_down.cancel();
        // Every job is told before any is awaited, so that their processes are swept together.
        for job in self.all() {
            self.kill_if_shutting_down(&job);
        }
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.0.checkpoint.retire();
    }

    /// Says who hears of events, and adopts a crashed process's jobs now so that theirs are heard too.
    pub(crate) fn connect(&self, listener: Arc<dyn Listener>, secrets: Arc<Secrets>) {
        _ = self.0.audience.set(Audience { listener, secrets });
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.0.pool.setup().short_lived
            && self.0.checkpoint.exists()
        {
            let jobs = self.clone();
            self.0.tasks.spawn_on(async move { jobs.adopt_orphans_once().await }, &runtime);
        }
    }

    /// Takes one of a top-level agent's places for a running job.
    pub(crate) fn take_slot(&self, record: &Record) -> Result<Slot, Error> {
        if self.0.shutting_down.is_cancelled() {
            return Err(Error::new(ErrorKind::Closed, "toolyard is shutting down, so no job can start."));
        }
        self.0.table.lock().take_slot(record)
    }

    /// Starts a job. `companion` is dropped when the job ends.
    pub(crate) async fn start_in(
        &self,
        shell: Shell,
        script: Script,
        request: JobRequest,
        companion: impl Send + 'static,
    ) -> Result<Job, Error> {
        let device = Device::of(&script);
        let mut record = self.new_record(&shell, &script, &request);
        let slot = self.take_slot(&record)?;
        let Launched { mut running, pid, marks, spool, early_output, live_copy } =
            launch(&shell, &record.id, script).await?;
        record.pid = pid;
        record.spool = spool;

        let mut display = Display::new(device, request.form, Arc::clone(&request.secrets));
        let answers = display.answers();
        let job = SharedJob::new(Parts {
            record,
            origin: Origin::Ours,
            device,
            output: JobOutput::new(display, RollingLog::default()),
            stdin: running.take_stdin(),
            secrets: request.secrets,
            listener: self.listener(),
        });
        job.runs_in(&shell, marks);
        job.receive(&early_output);
        let handle = self.admit(&job);

        let (tell_recorded, recorded) = oneshot::channel();
        let jobs = self.clone();
        self.0.tasks.spawn(async move {
            if job.record.spool.is_some() {
                jobs.0.checkpoint.add(job.record.clone()).await;
            }
            _ = tell_recorded.send(());
            let following = async {
                let conclusion = follow::background(&job, &shell, running, early_output.len() as u64, live_copy).await;
                drop((companion, slot));
                jobs.conclude(&job, &shell, conclusion).await;
            };
            tokio::join!(following, follow::answer_queries(&job, answers));
        });
        // A job whose id the caller has been given must survive a crash.
        _ = recorded.await;
        Ok(handle)
    }

    /// Makes a job of a foreground command that is still running, and returns it with the output so far.
    /// `record` comes from [`Jobs::new_record`] at the command's start. Only `timeout` limits it from now on.
    pub(crate) async fn continue_as_job(
        &self,
        shell: Shell,
        command: Foreground,
        log: RollingLog,
        mut record: Record,
        timeout: Option<Duration>,
        companion: impl Send + 'static,
    ) -> (Job, Excerpt) {
        let HandedOver { mut execution, typist, display, shown } = command.hand_over().await;
        execution.detach_from_call(timeout);
        record.pid = execution.pid().unwrap_or_default();
        let job = SharedJob::new(Parts {
            record,
            origin: Origin::Ours,
            device: display.device(),
            secrets: display.secrets(),
            output: JobOutput::new(display, log),
            stdin: None,
            listener: self.listener(),
        });
        job.runs_in(&shell, execution.marks());
        let handle = self.admit(&job);
        // The caller shows the output so far.
        handle.read_new();

        let jobs = self.clone();
        self.0.tasks.spawn(async move {
            let conclusion = follow::handed_over(&job, execution).await;
            drop((companion, typist));
            jobs.conclude(&job, &shell, conclusion).await;
        });
        (handle, shown)
    }

    /// Describes a job that is about to start.
    pub(crate) fn new_record(&self, shell: &Shell, script: &Script, request: &JobRequest) -> Record {
        Record {
            id: format!("proc_{}", random_id()),
            command: request.secrets.masked(&script.source).into_owned(),
            cwd: shell.resolve(script.workdir.as_deref().unwrap_or_default()),
            pid: 0,
            started_at: Timestamp::now().as_second(),
            notify_on_complete: request.wake == Wake::OnCompletion,
            watch_patterns: match &request.wake {
                Wake::OnPatterns(patterns) => patterns.clone(),
                Wake::Never | Wake::OnCompletion => Vec::new(),
            },
            agents: request.agents.clone(),
            task: request.task.clone(),
            sandbox: Sandbox::new(self.0.pool.provider().place(), &shell.lease.spec),
            spool: None,
        }
    }

    /// The jobs of a sub-agent and of its own sub-agents, oldest first.
    pub(crate) async fn list_of_sub_agent(&self, task: &str, agent: &str) -> Vec<Job> {
        self.list_where(task, agent, |job| job.belongs_to(agent)).await
    }

    /// The ids of the jobs that will still tell this agent of their end.
    pub(crate) fn awaited_by(&self, task: &str, agent: &str) -> Vec<String> {
        self.select(task, |job| job.is_awaited_by(agent)).iter().map(|job| job.record.id.clone()).collect()
    }

    /// Whether the agent has a job that is running, or whose end it has not been shown.
    pub(crate) fn holds_work_for(&self, task: &str, agent: &str) -> bool {
        !self.select(task, |job| job.belongs_to(agent) && !job.is_result_read()).is_empty()
    }

    /// Kills and forgets the jobs of a workspace.
    pub(crate) async fn close_workspace(&self, task: &str) {
        let jobs = self.select(task, |_| true);
        kill_together(&jobs, KillReason::WorkspaceClosed).await;
        self.0.table.lock().forget_ended(task, &jobs);
    }

    /// Kills the jobs of an agent that was cut off, and those of its sub-agents.
    pub(crate) async fn stop_agent(&self, task: &str, agent: &str) {
        kill_together(&self.select(task, |job| job.belongs_to(agent)), KillReason::AgentEnded).await;
    }

    /// Passes an ended agent's jobs to its parent. Those of a top-level agent are killed and forgotten.
    pub(crate) async fn end_agent(&self, task: &str, agent: &str) {
        let mut abandoned = Vec::new();
        for job in self.select(task, |job| job.belongs_to(agent)) {
            if !job.outlives(agent) {
                abandoned.push(job);
            }
        }
        kill_together(&abandoned, KillReason::AgentEnded).await;
        self.0.table.lock().forget_ended(task, &abandoned);
    }

    pub(super) fn listener(&self) -> Option<Arc<dyn Listener>> {
        self.0.audience.get().map(|audience| Arc::clone(&audience.listener))
    }

    pub(super) fn secrets(&self) -> Arc<Secrets> {
        self.0.audience.get().map(|audience| Arc::clone(&audience.secrets)).unwrap_or_default()
    }

    /// The jobs of every task and agent.
    pub(super) fn all(&self) -> Vec<Arc<SharedJob>> {
        self.0.table.lock().all_jobs()
    }

    fn select(&self, task: &str, wanted: impl Fn(&SharedJob) -> bool) -> Vec<Arc<SharedJob>> {
        let mut jobs = self.0.table.lock().jobs_of(task);
        jobs.retain(|job| wanted(job));
        jobs
    }

    async fn list_where(&self, task: &str, agent: &str, wanted: impl Fn(&SharedJob) -> bool) -> Vec<Job> {
        self.adopt_orphans_once().await;
        let jobs = self.select(task, wanted);
        _ = timeout(FIRST_LOOK_PATIENCE, join_all(jobs.iter().map(|job| job.state_known.cancelled()))).await;
        jobs.into_iter().map(|job| Job::new(job, agent)).collect()
    }

    /// Puts a job into the table, and returns the handle of the agent that it belongs to.
    pub(super) fn admit(&self, job: &Arc<SharedJob>) -> Job {
        self.0.table.lock().insert(job);
        self.listen_for_terminals();
        self.kill_if_shutting_down(job);
        Job::new(Arc::clone(job), job.record.agents.first().map_or("", String::as_str))
    }

    fn kill_if_shutting_down(&self, job: &SharedJob) {
        if self.0.shutting_down.is_cancelled() && !self.leaves_for_next_start(job) {
            job.request_kill(KillReason::Shutdown);
        }
    }

    /// A short-lived process leaves an adopted job, and its result, for one that can keep it.
    pub(super) fn leaves_for_next_start(&self, job: &SharedJob) -> bool {
        self.0.pool.setup().short_lived && job.origin == Origin::Adopted && !job.stop.is_cancelled()
    }

    /// Records a job's end, and removes its spool and its entry in the checkpoint.
    pub(super) async fn conclude(&self, job: &SharedJob, shell: &Shell, mut conclusion: Conclusion) {
        // A job that may still be running stays on record, so that the next start finds it.
        let stays_on_record = self.leaves_for_next_start(job) || conclusion.end == JobEnd::KillFailed;
        let spool = job.record.spool.as_ref().filter(|_| !stays_on_record);
        if let JobEnd::Exited(code) = conclusion.end {
            let last_output = job.output().tail(DIAGNOSED_CHARS).text;
            conclusion.explanation = shell.memory_shortage(code, &last_output).await;
            if let Some(spool) = spool {
                shell.lease.reaper.take_over(spool.marks()).await;
            }
        }
        job.finish(conclusion).await;
        if let Some(spool) = spool {
            spool::remove(shell, &job.record.id, spool).await;
            self.0.checkpoint.remove(&job.record.id).await;
        }
    }
}

/// Kills jobs and waits for their ends. All are told first, so that their processes are swept together.
async fn kill_together(jobs: &[Arc<SharedJob>], reason: KillReason) {
    for job in jobs {
        job.request_kill(reason);
    }
    for job in jobs {
        job.ended.cancelled().await;
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Jobs").finish_non_exhaustive()
    }
}
