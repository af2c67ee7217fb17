//! Finds out what has become of a pod when one of its scripts was killed or lost, before the caller is told.
//!
//! The watch hears of a pod's end some seconds after its scripts have died. And a script whose channel broke may still
//! be running, which only a pod that can be reached again lets the reaper put right. So the news waits until the pod
//! has run another script, has ended, or has been silent for so long that its watchdog has ended the script.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::link::{KILLED, Link, SILENCE_LIMIT};
use crate::{Backend, Error, ErrorKind, Event, Process, SpawnRequest, StdinWriter};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The exit code of a process that SIGTERM has ended.
const TERMINATED: i32 = 143;

/// The means to ask about the pod of one script.
#[derive(Clone)]
pub(super) struct Inquiry {
    link: Arc<Link>,
    launcher: Arc<dyn Backend>,
    /// Cancelled if the pod is found to be silent while the script runs.
    silence: CancellationToken,
    /// How many long silences the pod had been through when the script started.
    earlier_lapses: usize,
}

impl Inquiry {
    pub(super) fn new(link: &Arc<Link>, launcher: &Arc<dyn Backend>) -> Self {
        Self {
            link: Arc::clone(link),
            launcher: Arc::clone(launcher),
            silence: link.next_silence(),
            earlier_lapses: link.lapses(),
        }
    }

    /// Makes a started script, or its failure to start, wait for this inquiry if contact is lost.
    pub(super) async fn follow(self, spawned: Result<Box<dyn Process>, Error>) -> Result<Box<dyn Process>, Error> {
        match spawned {
            Ok(process) => Ok(Box::new(Followed { process, inquiry: self, outcome: None })),
            Err(cause) if cause.kind() == ErrorKind::Lost => Err(self.ending_of_pod().await.unwrap_or(cause)),
            Err(cause) => Err(cause),
        }
    }

    /// Returns the error that names the pod's end, if it turns out to have ended.
    async fn ending_of_pod(&self) -> Option<Error> {
        let contact = async {
            while self.link.loss().is_none() && self.run_nothing().await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
        };
        _ = timeout(2 * SILENCE_LIMIT, self.silence.run_until_cancelled(contact)).await;
        self.link.lost_contact()
    }

    /// Turns a death by signal into a loss if the pod fell silent meanwhile, since its watchdog may have sent it.
    fn blame_silence(&self, event: Result<Event, Error>) -> Result<Event, Error> {
        if matches!(event, Ok(Event::Exit(KILLED | TERMINATED))) && self.link.lapses() > self.earlier_lapses {
            let seconds = SILENCE_LIMIT.as_secs();
            return Err(Error::Lost(format!("the command was ended after the pod had been silent for {seconds} s")));
        }
        event
    }

    async fn run_nothing(&self) -> Result<(), Error> {
        let mut process = self.launcher.spawn(SpawnRequest::new(":")).await?;
        while !matches!(process.next().await?, Event::Exit(_)) {}
        Ok(())
    }
}

struct Followed {
    process: Box<dyn Process>,
    inquiry: Inquiry,
    /// The inquiry under way, which is kept here so that dropping a call of `next` loses nothing.
    outcome: Option<Shared<BoxFuture<'static, Result<Event, Error>>>>,
}

#[async_trait]
impl Process for Followed {
    async fn next(&mut self) -> Result<Event, Error> {
        if let Some(outcome) = &self.outcome {
            return outcome.clone().await;
        }
        let event = self.process.next().await;
        let event = self.inquiry.blame_silence(event);
        if !matches!(event, Ok(Event::Exit(KILLED)) | Err(_)) {
            return event;
        }
        let inquiry = self.inquiry.clone();
        let outcome = async move { inquiry.ending_of_pod().await.map_or(event, Err) };
        self.outcome.insert(outcome.boxed().shared()).clone().await
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}
