//! A pod's pulse: a line that is sent to a shell in the pod every few seconds, and that the shell answers.
//!
//! The line renews the pod's lease. The answer is the only proof that the pod can still be reached, because the API
//! server goes on answering pings for a node that has been cut off.
//!
//! A late answer proves nothing, though, since a pod may get almost no CPU time. So a silent pod's commands fail only
//! when Kubernetes no longer vouches for it, when a new stream works and the old one does not, or after minutes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use super::link::{Link, SILENCE_LIMIT};
use super::status::Stage;
use crate::backend::stub::BASH;
use crate::shell::compact::compact_to_one_line;
use crate::{ChannelKind, Event, Process, StdinWriter};

const PULSE: &str = include_str!("pulse.sh");
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// How long a pod may be silent although Kubernetes calls it ready.
const SLOWNESS_LIMIT: Duration = Duration::from_secs(300);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Returns the time between two beats, of which a few may be missed before the lease runs out.
pub(super) fn interval(lease: Duration) -> Duration {
    (lease / 5).min(LONGEST_INTERVAL)
}

pub(super) struct Pulse {
    link: Arc<Link>,
    channel: Option<(Box<dyn Process>, StdinWriter)>,
}

/// What has become of a beat that is overdue.
enum Verdict {
    /// The pod was only slow, and its channels are sound.
    Answered,
    OutOfReach,
}

impl Pulse {
    fn new(link: &Arc<Link>) -> Self {
        Self { link: Arc::clone(link), channel: None }
    }

    /// Beats for as long as the future is polled, starting after `delay`.
    pub(super) async fn run(link: Arc<Link>, delay: Duration, interval: Duration) {
        let mut pulse = Self::new(&link);
        sleep(delay).await;
        loop {
            if let Verdict::OutOfReach = pulse.beat_patiently().await {
                pulse.outlast_silence().await;
            }
            sleep(interval).await;
        }
    }

    /// Waits for the answer to one beat, for as long as nothing but its lateness speaks against the pod.
    async fn beat_patiently(&mut self) -> Verdict {
        let link = Arc::clone(&self.link);
        let mut beat = pin!(self.beat());
        if timeout(SILENCE_LIMIT, &mut beat).await.is_ok() {
            return Verdict::Answered;
        }
        link.note_lapse();
        tokio::select! {
            biased;
            () = beat => Verdict::Answered,
            () = until_nobody_vouches(&link) => Verdict::OutOfReach,
            () = until_overtaken(&link) => Verdict::OutOfReach,
            () = sleep(SLOWNESS_LIMIT - SILENCE_LIMIT) => Verdict::OutOfReach,
        }
    }

    /// Fails the commands of a silent pod, and returns if it answers again.
    ///
    /// Silence alone may be a fault between here and the API server, which the pod and its files would outlive. So
    /// the pod is given up only when Kubernetes has lost touch with it too.
    async fn outlast_silence(&mut self) {
        let link = Arc::clone(&self.link);
        let is_unready = |stage: &Stage| matches!(stage, Stage::Running { is_ready: false, .. });
        loop {
            if let Stage::Running { node, is_ready: false } = link.tracker.stage() {
                link.tracker.update(Stage::Ended(format!("was lost with its node {node}, which no longer answers")));
            }
            link.cut_channels();
            self.channel = None;
            tokio::select! {
                () = self.beat() => return,
                () = link.tracker.until(is_unready) => {}
                () = sleep(SILENCE_LIMIT) => {}
            }
        }
    }

    /// Returns once the pod has answered, on a new channel if the old one has closed.
    async fn beat(&mut self) {
        while self.exchange().await.is_none() {
            self.channel = None;
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn exchange(&mut self) -> Option<()> {
        if self.channel.is_none() {
            let script = compact_to_one_line(PULSE);
            let mut process = self.link.open(&[&BASH[..], &["-c", &script]].concat(), ChannelKind::Pipes).await.ok()?;
            let input = process.take_stdin()?;
            self.channel = Some((process, input));
        }
        let (process, input) = self.channel.as_mut()?;
        input.write_all(b"\n").await.ok()?;
        loop {
            match process.next().await.ok()? {
                Event::Stdout(_) => return Some(()),
                Event::Stderr(_) => {}
                Event::Exit(_) => return None,
            }
        }
    }
}

/// Returns once Kubernetes has lost touch with the pod's node, or cannot be asked about it.
async fn until_nobody_vouches(link: &Link) {
    let is_doubted = |stage: &Stage| !matches!(stage, Stage::Running { is_ready: true, .. });
    let until_unanswered = async {
        while timeout(SILENCE_LIMIT, link.is_called_ready()).await == Ok(true) {
            sleep(LONGEST_INTERVAL).await;
        }
    };
    tokio::select! {
        () = link.tracker.until(is_doubted) => {}
        () = until_unanswered => {}
    }
}

/// Returns if a new shell in the pod answers well before the pulse's own, which shows that the old streams are dead.
async fn until_overtaken(link: &Arc<Link>) {
    Pulse::new(link).beat().await;
    sleep(SILENCE_LIMIT / 2).await;
}
