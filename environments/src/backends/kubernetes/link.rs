//! The way to one running pod: opening channels to it, and failing them if it falls silent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::api::{Api, OUTAGE_PATIENCE, PODS, describe, is_outage, is_throttling, pauses};
use super::exec::{End, Exec};
use super::status::{Pod, Stage};
use super::terminal::EndMark;
use super::watch::Tracker;
use crate::sandbox::greeting::{Attempt, await_greeting, with_greeting};
use crate::{ChannelKind, Error, ErrorKind, Event, Process, StdinWriter, Transport};

/// How long a pod may leave its pulse unanswered before its commands can fail. If it is cut off, its crash watchdog has
/// missed its own heartbeats and ended them by then, so none runs on after its failure has been reported.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long one attempt to open a channel may take. The new bash competes for CPU time with all else in the pod, and
/// the pulse ends the wait sooner if the pod is out of reach.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(170);
/// The exit code of a process that SIGKILL has ended, as every process is when its pod ends.
pub(super) const KILLED: i32 = 137;

pub(super) struct Link {
    api: Arc<Api>,
    pod: String,
    pub(super) tracker: Tracker,
    /// Whether some of the pod's files are on a claim, and so outlive it.
    has_claim: bool,
    /// Cancelled to fail every channel that is open, and then replaced.
    cut: Mutex<CancellationToken>,
    /// How often the pod has been silent for [`SILENCE_LIMIT`].
    lapses: AtomicUsize,
    /// The loss as it stood when the pod was let go of.
    final_loss: OnceLock<Option<Error>>,
}

impl Link {
    pub(super) fn new(api: Arc<Api>, pod: String, tracker: Tracker, has_claim: bool) -> Self {
        Self {
            api,
            pod,
            tracker,
            has_claim,
            cut: Mutex::default(),
            lapses: AtomicUsize::new(0),
            final_loss: OnceLock::new(),
        }
    }

    /// Returns the error that tells of the pod's end, if it has ended.
    pub(super) fn loss(&self) -> Option<Error> {
        if let Some(loss) = self.final_loss.get() {
            return loss.clone();
        }
        let cause = self.tracker.ending()?;
        let kept = if self.has_claim { ", apart from those in /workspace and the home folder" } else { "" };
        let message = format!(
            "The pod {} {cause}, so the files written in it are lost{kept}. Nothing was run. The next call gets a new \
             sandbox.",
            self.pod
        );
        Some(Error::new(ErrorKind::FilesLost, message))
    }

    /// Returns the error for a script that was running when the pod ended, if it has ended.
    pub(super) fn lost_contact(&self) -> Option<Error> {
        Some(Error::Lost(format!("the pod {} {}", self.pod, self.tracker.ending()?)))
    }

    /// Returns a token that is cancelled when the pod is next found to be silent.
    pub(super) fn next_silence(&self) -> CancellationToken {
        self.cut.lock().clone()
    }

    /// Says that the pod is being let go of, so that its deletion from now on is not taken for a loss.
    pub(super) fn note_closing(&self) {
        _ = self.final_loss.set(self.loss());
    }

    /// Counts a silence that was long enough for the pod's watchdog to have ended its commands.
    pub(super) fn note_lapse(&self) {
        self.lapses.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn lapses(&self) -> usize {
        self.lapses.load(Ordering::Relaxed)
    }

    /// Asks the API server whether the pod is ready. The watch cannot tell, since it may be cut off unnoticed.
    pub(super) async fn is_called_ready(&self) -> bool {
        let Ok(Some(pod)) = self.api.get::<Pod>(PODS, &self.pod).await else { return false };
        matches!(Stage::of(&pod), Stage::Running { is_ready: true, .. })
    }

    /// Fails every channel that is open, since the pod is out of reach.
    pub(super) fn cut_channels(&self) {
        std::mem::take(&mut *self.cut.lock()).cancel();
    }

    /// Starts a command, and waits for proof that it has begun. An attempt that certainly failed is repeated.
    pub(super) async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let has_ended = |stage: &Stage| matches!(stage, Stage::Ended(_));
        tokio::select! {
            biased;
            () = self.tracker.until(has_ended) => Err(self.loss().unwrap_or_else(Error::environment_closed)),
            opened = self.keep_trying(command, kind) => opened,
        }
    }

    async fn keep_trying(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let started = Instant::now();
        let mut pauses = pauses();
        loop {
            let attempt = timeout(ATTEMPT_DEADLINE, self.attempt(command, kind)).await;
            let complaint = match attempt.unwrap_or_else(|_| unanswered(kind))? {
                Attempt::Begun { process, .. } => return Ok(process),
                Attempt::Refused(complaint) => complaint,
            };
            if started.elapsed() >= OUTAGE_PATIENCE {
                return Err(Error::Unavailable(format!(
                    "Nothing was run, because the pod {} cannot be reached or cannot start bash: {complaint}. Try \
                     again, or look at `kubectl describe pod`.",
                    self.pod
                )));
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn attempt(&self, command: &[&str], kind: ChannelKind) -> Result<Attempt, Error> {
        let silence = self.next_silence();
        let command = with_greeting(&with_pods_score(command));
        let cause = match silence.run_until_cancelled(Exec::start(&self.api, &self.pod, &command, kind)).await {
            None => return unanswered(kind),
            Some(Ok(exec)) => {
                let channel = Channel { exec, kind, pod: self.pod.clone(), silence, end: None };
                return await_greeting(Box::new(channel), kind).await;
            }
            Some(Err(cause)) => cause,
        };
        if is_outage(&cause) || is_throttling(&cause) {
            return Ok(Attempt::Refused(describe(&cause)));
        }
        // The pod may have ended while the watch was down.
        match self.api.get::<Pod>(PODS, &self.pod).await {
            Ok(pod) => self.tracker.note_answer(pod.as_ref()),
            // An API server that has just started refuses everything, until it has read who may do what.
            Err(_) => return Ok(Attempt::Refused(describe(&cause))),
        }
        Err(self.loss().unwrap_or_else(|| self.api.failure("run a command", &cause)))
    }
}

/// Returns the words that run `command` with the pod's own score for the out-of-memory killer.
///
/// Some versions of crun give that score only to process 1. The kernel would then end the whole pod in place of the
/// command that took the memory.
fn with_pods_score<'a>(command: &[&'a str]) -> Vec<&'a str> {
    const TAKE_SCORE: &str = concat!(
        "{ read -r score </proc/1/oom_score_adj && echo \"$score\" >/proc/self/oom_score_adj; } 2>/dev/null; ",
        r#"exec "$@""#
    );
    [&["bash", "-pc", TAKE_SCORE, "bash"], command].concat()
}

/// Judges an attempt that got no answer. A command on a terminal begins by itself, where one on pipes waits for its
/// script.
fn unanswered(kind: ChannelKind) -> Result<Attempt, Error> {
    if kind == ChannelKind::Pty {
        return Err(Error::Lost("the pod gave no answer".into()));
    }
    Ok(Attempt::Refused("it gave no answer".into()))
}

#[async_trait]
impl Transport for Arc<Link> {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        if kind == ChannelKind::Pipes {
            return Link::open(self, command, kind).await;
        }
        let mark = EndMark::new();
        Ok(mark.ends(Link::open(self, &mark.after(command), kind).await?))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A stream to the pod, which fails if the pod falls silent.
struct Channel {
    exec: Exec,
    kind: ChannelKind,
    pod: String,
    silence: CancellationToken,
    end: Option<End>,
}

impl Channel {
    fn explain(&self, end: &End) -> Result<Event, Error> {
        let pod = &self.pod;
        Err(Error::Lost(match end {
            End::Exit(code) if self.kind == ChannelKind::Pty => return Ok(Event::Exit(*code)),
            End::Exit(code) => format!("the shell in the pod {pod} ended with status {code}"),
            End::Success => {
                format!("the stream from the pod {pod} ended early, as it does when a kubelet or a runtime is killed")
            }
            End::Fault(cause) => format!("the pod {pod} is out of reach: {cause}"),
        }))
    }
}

#[async_trait]
impl Process for Channel {
    async fn next(&mut self) -> Result<Event, Error> {
        if let Some(end) = &self.end {
            return self.explain(end);
        }
        let end = match self.silence.run_until_cancelled(self.exec.next()).await {
            Some(Ok(output)) => return Ok(output),
            Some(Err(end)) => end,
            None => End::Fault(format!("it has given no answer for over {} s", SILENCE_LIMIT.as_secs())),
        };
        self.end = Some(end.clone());
        self.explain(&end)
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.exec.take_stdin()
    }
}
