//! A running pod as a [`Backend`]: kept channels, behind the fence and beside the pulse.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::fence::Fence;
use super::held::HeldPod;
use super::inquiry::Inquiry;
use super::link::Link;
use super::plan::Plan;
use super::pulse::{self, Pulse};
use super::watch::PodWatch;
use crate::{Backend, Error, Launcher, Process, Role, SpawnRequest};

pub(super) struct PodBackend {
    link: Arc<Link>,
    launcher: Arc<dyn Backend>,
    fence: Arc<Fence>,
    /// This is `None` once the backend is closed, and in a backend that only acts as another user.
    upkeep: Mutex<Option<Upkeep>>,
}

/// What keeps the pod alive and in view.
struct Upkeep {
    pod: HeldPod,
    pulse: AbortOnDropHandle<()>,
    /// The pod's tracker hears nothing without the watch, which the provider may have dropped.
    _watch: Arc<PodWatch>,
}

impl PodBackend {
    pub(super) fn new(pod: HeldPod, plan: &Plan, watch: Arc<PodWatch>) -> Self {
        let link = Link::new(Arc::clone(&pod.api), pod.name.clone(), pod.tracker.clone(), plan.claim.is_some());
        let link = Arc::new(link);
        let interval = pulse::interval(plan.lease);
        // A new pod has its whole lease ahead, so its pulse need not compete with the first command.
        let delay = if pod.is_adopted { Duration::ZERO } else { interval };
        let pulse = AbortOnDropHandle::new(tokio::spawn(Pulse::run(Arc::clone(&link), delay, interval)));
        Self {
            launcher: Arc::new(Launcher::new(Arc::clone(&link))),
            link,
            fence: Arc::default(),
            upkeep: Mutex::new(Some(Upkeep { pod, pulse, _watch: watch })),
        }
    }
}

#[async_trait]
impl Backend for PodBackend {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if let Some(loss) = self.link.loss() {
            return Err(loss);
        }
        match request.role {
            Role::User | Role::Tool => {
                let inquiry = Inquiry::new(&self.link, &self.launcher);
                inquiry.follow(self.fence.spawn(&*self.launcher, request).await).await
            }
            Role::Reaper => {
                self.fence.settle().await;
                self.launcher.spawn(request).await
            }
            Role::Watchdog => {
                // containerd ends a program's input once either output is closed, and the watchdog closes its stderr.
                let script = format!("exec 9>&2; {}", request.script);
                self.launcher.spawn(SpawnRequest { script, ..request }).await
            }
        }
    }

    fn as_user(&self, uid: u32) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Self {
            link: Arc::clone(&self.link),
            launcher: self.launcher.as_user(uid)?,
            fence: Arc::clone(&self.fence),
            upkeep: Mutex::default(),
        }))
    }

    fn spawn_deadline(&self) -> Option<Duration> {
        self.launcher.spawn_deadline()
    }

    fn has_ended(&self) -> bool {
        self.link.loss().is_some()
    }

    fn loss(&self) -> Option<Error> {
        self.link.loss()
    }

    /// A pod never loses only some files. Answering with a list still makes a call that has lost contact wait until
    /// what is left of its command has been killed.
    fn partial_losses(&self) -> Option<Vec<String>> {
        Some(Vec::new())
    }

    async fn close(&self) -> Result<(), Error> {
        self.launcher.close().await?;
        let Some(upkeep) = self.upkeep.lock().take() else { return Ok(()) };
        upkeep.pulse.abort();
        self.link.note_closing();
        upkeep.pod.release().await
    }
}
