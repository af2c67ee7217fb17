//! A sandbox while this process holds it: its channels, its lease and its release.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::channel::Channels;
use super::record::{SandboxRecord, unlockable};
use super::service::{IDLE_SECONDS, Sandbox, SandboxError};
use crate::sandbox::locks::{Gate, Hold};
use crate::{ChannelKind, Error, Process, Transport};

/// With this many renewals in each lease, two can fail before the lease runs out.
const RENEWALS_PER_LEASE: u32 = 4;

pub(super) struct Held {
    shared: Arc<Shared>,
    /// This is `None` once the transport has been closed.
    upkeep: Mutex<Option<Upkeep>>,
}

struct Upkeep {
    hold: Hold,
    /// The task that renews the lease and saves the files in time.
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    sandbox: Arc<dyn Sandbox>,
    record: SandboxRecord,
    channels: Channels,
    /// Whether the sandbox was ended from outside, and its files with it.
    lost: AtomicBool,
    /// Whether the sandbox has neared the service's time limit, and is being saved.
    aged: AtomicBool,
}

impl Held {
    pub(super) fn new(sandbox: Arc<dyn Sandbox>, record: SandboxRecord, hold: Hold, lease: Duration) -> Self {
        // Another process may have given a shared sandbox a shorter lease than this one would.
        let lease = if record.persistent { Duration::from_secs(*IDLE_SECONDS.start()) } else { lease };
        let shared = Arc::new(Shared {
            sandbox,
            record,
            channels: Channels::default(),
            lost: AtomicBool::new(false),
            aged: AtomicBool::new(false),
        });
        let tended = Arc::clone(&shared);
        let tending = tokio::spawn(async move {
            tokio::join!(tended.keep_renewing(lease / RENEWALS_PER_LEASE), tended.save_before_its_end());
        });
        let upkeep = Upkeep { hold, _task: AbortOnDropHandle::new(tending) };
        Self { shared, upkeep: Mutex::new(Some(upkeep)) }
    }
}

impl Shared {
    async fn keep_renewing(&self, interval: Duration) {
        loop {
            sleep(interval).await;
            match timeout(interval, self.sandbox.renew()).await {
                Ok(Ok(())) => {}
                // The next command reports it.
                Ok(Err(SandboxError::Ended)) => return,
                Ok(Err(SandboxError::Failed(cause))) => tracing::warn!("could not renew a sandbox's lease: {cause}"),
                Err(_) => tracing::warn!("could not renew a sandbox's lease in time"),
            }
        }
    }

    /// Saves the files shortly before the service ends the sandbox. Every holder wakes for this at the same time.
    async fn save_before_its_end(&self) {
        let Some(wait) = self.record.time_until_saving().filter(|wait| !wait.is_zero()) else { return };
        sleep(wait).await;
        tracing::warn!(task = self.record.task, "{AGED}");
        self.aged.store(true, Ordering::Relaxed);
        self.channels.close().await;
        let saving = async {
            let gate = Gate::enter(self.record.folder()).await.map_err(unlockable)?;
            self.release(&gate).await
        };
        if let Err(cause) = saving.await {
            tracing::warn!("{cause}");
        }
    }

    /// Ends the sandbox, unless another process has done so. The caller shows that it holds the gate.
    async fn release(&self, _: &Gate) -> Result<(), Error> {
        let mut record = self.record.reload()?.unwrap_or_else(|| self.record.clone());
        if record.sandbox == self.record.sandbox {
            self.sandbox.release(&mut record).await?;
        }
        if record.persistent { Ok(()) } else { record.delete() }
    }
}

const AGED: &str = "The sandbox is near the service's time limit, so its processes are ended and its files saved. \
    The next command goes on with those files in a new sandbox.";

fn ended_from_outside(record: &SandboxRecord) -> Error {
    Error::Unavailable(format!(
        "The sandbox {} was ended from outside or reached a time limit, and the files written in it are lost. \
         Nothing was run. The next command asks for another sandbox.",
        record.sandbox.as_deref().unwrap_or_default()
    ))
}

#[async_trait]
impl Transport for Held {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let Shared { sandbox, record, channels, lost, aged } = &*self.shared;
        match sandbox.open(command, kind).await {
            _ if aged.load(Ordering::Relaxed) => Err(Error::Unavailable(AGED.into())),
            Ok(remote) => Ok(channels.connect(remote)),
            Err(SandboxError::Failed(error)) => Err(error),
            Err(SandboxError::Ended) => {
                lost.store(true, Ordering::Relaxed);
                Err(ended_from_outside(record))
            }
        }
    }

    fn has_ended(&self) -> bool {
        self.shared.lost.load(Ordering::Relaxed) || self.shared.aged.load(Ordering::Relaxed)
    }

    /// A persistent sandbox's record tells of the loss when it is opened again.
    fn loss(&self) -> Option<Error> {
        let Shared { record, lost, .. } = &*self.shared;
        (lost.load(Ordering::Relaxed) && !record.persistent).then(|| ended_from_outside(record))
    }

    async fn close(&self) -> Result<(), Error> {
        let Some(Upkeep { hold, _task }) = self.upkeep.lock().take() else { return Ok(()) };
        self.shared.channels.close().await;
        let gate = hold.leave().await.map_err(unlockable)?;
        // A lost sandbox stays on a persistent record, so that whoever opens it next hears of the loss.
        let stays_on_record = self.shared.lost.load(Ordering::Relaxed) && self.shared.record.persistent;
        if stays_on_record || gate.has_holders().map_err(unlockable)? {
            return Ok(());
        }
        self.shared.release(&gate).await
    }
}
