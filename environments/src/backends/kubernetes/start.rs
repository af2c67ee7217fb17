//! Gets a pod running: queues while the cluster has no room for it, and says what it is waiting for.

use std::time::Duration;

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::{Api, EVENTS, Kind, OUTAGE_PATIENCE, PODS, describe, is_outage, is_throttling, pauses, status_of};
use super::held::HeldPod;
use super::status::{Obstacle, Pod, Stage};
use crate::sandbox::Opening;
use crate::{Error, ErrorKind};

/// How many of those that were refused pause and try again at once. This bounds the load of any queue.
pub(super) const RETRIES_AT_ONCE: usize = 32;
/// How long a pull may go on failing. That leaves the kubelet time for a second attempt.
const PULL_PATIENCE: Duration = Duration::from_secs(25);
/// A pod that has not started after this long is asked about, and again after twice as long each time.
const FIRST_INQUIRY: Duration = Duration::from_secs(10);
const CONFLICT: u16 = 409;

/// One attempt to get a pod running.
pub(super) struct Start<'a> {
    pub(super) api: &'a Api,
    pub(super) opening: &'a Opening,
    /// The permits of [`RETRIES_AT_ONCE`], which all starts share.
    pub(super) retries: &'a Semaphore,
    pub(super) began: Instant,
    pub(super) patience: Duration,
}

impl Start<'_> {
    /// Creates an object, and waits in a queue for as long as a quota is full or the server is throttling us.
    pub(super) async fn create(&self, kind: Kind, manifest: &Value) -> Result<(), Error> {
        let mut pauses = pauses();
        let mut last_sign_of_life = Instant::now();
        let mut has_reported = false;
        loop {
            // The request is never dropped halfway, since the pod could then appear after it had been deleted.
            self.opening.commit()?;
            let Err(cause) = self.api.create(kind, manifest).await else { return Ok(()) };
            if is_lack_of_room(&cause) {
                last_sign_of_life = Instant::now();
                if self.began.elapsed() >= self.patience {
                    let message = self.too_late(&format!("found no room: {}", describe(&cause)));
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                if !std::mem::replace(&mut has_reported, true) {
                    self.opening.report(&format!("Waiting for room in the cluster: {}", describe(&cause)));
                }
            } else if !may_pass(&cause) || last_sign_of_life.elapsed() >= OUTAGE_PATIENCE {
                return Err(self.api.failure(&format!("create {}", kind.plural), &cause));
            }
            let pause = async {
                let _turn = self.retries.acquire().await;
                sleep(pauses.next().unwrap_or_default()).await;
            };
            self.opening.wait_for(pause).await?;
        }
    }

    /// Follows a pod until its container runs, and reports each thing that it waits for.
    pub(super) async fn await_running(&self, pod: &HeldPod) -> Result<(), Error> {
        let deadline = self.began + self.patience;
        let created = Instant::now();
        let mut next_inquiry = FIRST_INQUIRY;
        // The kubelet's later messages say only that it is backing off, so the first is kept, with its time.
        let mut failed_pull: Option<(Instant, String)> = None;
        loop {
            let stage = pod.tracker.stage();
            let problem = match &stage {
                Stage::Running { .. } => return Ok(()),
                Stage::Ended(cause) | Stage::Waiting(Obstacle::Lasting, cause) => return Err(did_not_start(cause)),
                Stage::Waiting(_, problem) => problem.as_str(),
                Stage::Unseen => "has been asked for",
            };
            self.opening.report(&format!("The pod {problem}"));
            if matches!(stage, Stage::Waiting(Obstacle::FailedPull, _)) {
                failed_pull.get_or_insert_with(|| (Instant::now(), problem.to_owned()));
            }
            tokio::select! {
                () = pod.tracker.until(|latest| *latest != stage) => {}
                () = sleep_until(created + next_inquiry) => {
                    next_inquiry *= 2;
                    self.inquire(pod).await;
                }
                cause = outwait(failed_pull.as_ref()) => return Err(did_not_start(cause)),
                () = sleep_until(deadline) => {
                    let warning = self.inquire(pod).await.filter(|warning| !problem.contains(warning.as_str()));
                    let warning = warning.map(|warning| format!(" ({warning})")).unwrap_or_default();
                    return Err(Error::Unavailable(self.too_late(&format!("{problem}{warning}"))));
                }
            }
        }
    }

    /// Asks about a slow pod, in case the watch is down, and returns the latest warning about it. Some causes, such as
    /// a volume that cannot be mounted, are told only in events.
    async fn inquire(&self, pod: &HeldPod) -> Option<String> {
        #[derive(Deserialize)]
        struct Warning {
            message: Option<String>,
        }

        pod.tracker.note_answer(self.api.get::<Pod>(PODS, &pod.name).await.ok()?.as_ref());
        let about_the_pod = ListParams::default().fields(&format!("involvedObject.name={},type=Warning", pod.name));
        let warning = self.api.list::<Warning>(EVENTS, &about_the_pod).await.ok()?.pop()?.message?;
        self.opening.report(&format!("Kubernetes warns: {warning}"));
        Some(warning)
    }

    fn too_late(&self, problem: &str) -> String {
        format!(
            "The pod did not start in {} s (terminal.kubernetes_start_timeout), so nothing was run. It {}.",
            self.patience.as_secs(),
            problem.trim_end_matches('.')
        )
    }
}

/// Returns the words of a failed pull once it has had its time to succeed, and never returns if there is none.
async fn outwait(failed_pull: Option<&(Instant, String)>) -> &str {
    let Some((since, cause)) = failed_pull else { return std::future::pending().await };
    sleep_until(*since + PULL_PATIENCE).await;
    cause
}

fn did_not_start(cause: &str) -> Error {
    Error::Unavailable(format!(
        "The pod {}. Nothing was run. Check the image (TERMINAL_KUBERNETES_IMAGE, or the workspace's) and the pod \
         template.",
        cause.trim_end_matches('.')
    ))
}

fn is_lack_of_room(cause: &kube::Error) -> bool {
    is_throttling(cause) || status_of(cause).is_some_and(|status| status.message.contains("exceeded quota"))
}

/// Whether the cause is an outage, a race for a quota, or a namespace that the cluster has not finished setting up.
fn may_pass(cause: &kube::Error) -> bool {
    const UNFINISHED: [&str; 2] = ["status unknown for quota", "serviceaccount \"default\" not found"];
    let is_passing = |status: &kube::core::Status| {
        status.code == CONFLICT || UNFINISHED.iter().any(|words| status.message.contains(words))
    };
    is_outage(cause) || status_of(cause).is_some_and(is_passing)
}
