//! The side of the process that owns the jobs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::socket::Sockets;
use super::wire::{JobSummary, Reply, Request, receive, send};
use crate::jobs::engine::Jobs;
use crate::jobs::event::{JobEnd, KillReason};
use crate::jobs::handle::Job;
use crate::jobs::output::Bookmark;
use crate::jobs::shared::SharedJob;

/// How many terminals are served at once. Further ones wait.
const MAX_CONNECTIONS: usize = 64;
const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
/// A talkative job's output is sent no more often than this. It is also the pause after a failure to accept.
const INTERVAL: Duration = Duration::from_millis(20);
const MAX_COMMAND_CHARS: usize = 4_000;
/// The agent of the handles that are made here. They never count anything as seen.
const ONLOOKER: &str = "";

impl Jobs {
    /// Lets `toolyard jobs` reach these jobs from another terminal, until [`Jobs::shutdown`].
    #[doc(hidden)]
    pub fn open_to_other_terminals(&self) {
        self.0.is_open_to_terminals.store(true, Ordering::Relaxed);
        if !self.all().is_empty() {
            self.listen_for_terminals();
        }
    }

    /// Starts to listen, if that is wanted and has not happened yet. A process without jobs thus makes no socket.
    pub(in crate::jobs) fn listen_for_terminals(&self) {
        if !self.0.is_open_to_terminals.load(Ordering::Relaxed) {
            return;
        }
        self.0.listening.call_once(|| match Sockets::in_home(&self.0.pool.setup().home).listen() {
            Ok((listener, path)) => {
                let jobs = self.clone();
                self.0.tasks.spawn(async move {
                    jobs.0.shutting_down.run_until_cancelled(accept_all(&jobs, listener)).await;
                    _ = std::fs::remove_file(path);
                });
            }
            Err(cause) => tracing::warn!("`toolyard jobs` will not see the jobs of this process: {cause}"),
        });
    }
}

async fn accept_all(jobs: &Jobs, listener: UnixListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(INTERVAL).await;
            continue;
        };
        let jobs = jobs.clone();
        // A shutdown does not wait for this task, since a terminal that has stopped reading would hold it up.
        tokio::spawn(async move {
            if let Err(cause) = serve(&jobs, stream).await {
                tracing::debug!("a connection from `toolyard jobs` broke off: {cause}");
            }
            drop(place);
        });
    }
}

async fn serve(jobs: &Jobs, stream: UnixStream) -> io::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let Some(request) = timeout(REQUEST_DEADLINE, receive(&mut reader)).await?? else { return Ok(()) };
    let with_id = |id: String| jobs.all().into_iter().find(|job| job.record.id == id);
    match request {
        Request::List => {
            for job in jobs.all() {
                send(&mut writer, &Reply::Job(summary_of(&job))).await?;
            }
            Ok(())
        }
        Request::Follow(id) => {
            let Some(job) = with_id(id) else { return Ok(()) };
            tokio::select! {
                followed = follow(&job, &mut writer) => followed,
                // The terminal sends nothing more, so this returns only once it has left.
                _ = reader.read_u8() => Ok(()),
            }
        }
        Request::Kill(id) => {
            let Some(job) = with_id(id) else { return Ok(()) };
            let reply = match Job::new(Arc::clone(&job), ONLOOKER).kill_for(KillReason::Person).await {
                Ok(()) => Reply::Job(summary_of(&job)),
                Err(cause) => Reply::Failed(cause.to_string()),
            };
            send(&mut writer, &reply).await
        }
    }
}

/// Sends a job's output as it comes, and then how the job ended. The agent's unread output stays unread.
async fn follow(job: &Arc<SharedJob>, writer: &mut OwnedWriteHalf) -> io::Result<()> {
    let mut changes = job.changes();
    let mut sent = Bookmark::default();
    loop {
        // The end is read first, so that the output covers the job's last words.
        let has_ended = job.conclusion().is_some();
        let new = job.output().read_on(&mut sent);
        send(writer, &Reply::Output { text: new.text, lost_bytes: new.lost_bytes }).await?;
        if has_ended {
            return send(writer, &Reply::Job(summary_of(job))).await;
        }
        _ = changes.changed().await;
        sleep(INTERVAL).await;
    }
}

fn summary_of(shared: &Arc<SharedJob>) -> JobSummary {
    let job = Job::new(Arc::clone(shared), ONLOOKER);
    let (status, exit_code) = match job.end() {
        None => ("running", None),
        Some(JobEnd::Exited(code)) => ("exited", Some(code)),
        Some(JobEnd::Killed) => ("killed", None),
        Some(JobEnd::TimedOut) => ("timed_out", None),
        Some(JobEnd::KillFailed) => ("kill_failed", None),
        Some(JobEnd::Lost) => ("lost", None),
    };
    let record = job.record();
    JobSummary {
        id: record.id.clone(),
        status: status.to_owned(),
        exit_code,
        command: record.command.chars().take(MAX_COMMAND_CHARS).collect(),
        directory: record.cwd.clone(),
        place: record.sandbox.place.clone(),
        agent: record.agents.first().cloned().unwrap_or_default(),
        started_at: record.started_at,
        seconds: job.uptime_seconds(),
        toolyard_pid: std::process::id(),
    }
}
