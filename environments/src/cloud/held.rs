//! A sandbox while this process holds it: its channels, its lease and its release.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::channel::Channels;
use super::{IDLE_SECONDS, Record, Refusal, Sandbox, unlockable};
use crate::holders::{Gate, Hold};
use crate::{ChannelKind, Error, Process, Transport, lock};

/// Two renewals can fail before the lease runs out.
const RENEWALS_PER_LEASE: u32 = 4;

pub(super) struct Held {
    shared: Arc<Shared>,
    tenancy: Mutex<Option<(Hold, AbortOnDropHandle<()>)>>,
}

struct Shared {
    sandbox: Arc<dyn Sandbox>,
    record: Record,
    channels: Channels,
    /// It ended from outside, and its files with it.
    lost: AtomicBool,
    /// It neared the service's time limit, and is being saved.
    aged: AtomicBool,
}

impl Held {
    pub(super) fn new(sandbox: Arc<dyn Sandbox>, record: Record, hold: Hold, lease: Duration) -> Self {
        // Another process may have given a shared sandbox a shorter lease than this one would.
        let lease = if record.persistent { Duration::from_secs(*IDLE_SECONDS.start()) } else { lease };
        let (channels, lost, aged) = Default::default();
        let shared = Arc::new(Shared { sandbox, record, channels, lost, aged });
        let tended = Arc::clone(&shared);
        let tending = tokio::spawn(async move {
            tokio::join!(tended.keep_renewing(lease / RENEWALS_PER_LEASE), tended.save_before_its_end());
        });
        Self { shared, tenancy: Mutex::new(Some((hold, AbortOnDropHandle::new(tending)))) }
    }
}

impl Shared {
    async fn keep_renewing(&self, interval: Duration) {
        loop {
            sleep(interval).await;
            match timeout(interval, self.sandbox.renew()).await {
                Ok(Ok(())) => {}
                // The next command reports it.
                Ok(Err(Refusal::Ended)) => return,
                Ok(Err(Refusal::Failed(cause))) => tracing::warn!("could not renew a sandbox's lease: {cause}"),
                Err(_) => tracing::warn!("could not renew a sandbox's lease in time"),
            }
        }
    }

    /// The service would end the processes too, and take the files with them. Every holder wakes at the same time.
    async fn save_before_its_end(&self) {
        let Some(wait) = self.record.time_until_saving().filter(|wait| !wait.is_zero()) else { return };
        sleep(wait).await;
        tracing::warn!(task = self.record.task, "{AGED}");
        self.aged.store(true, Ordering::Relaxed);
        self.channels.close().await;
        let saving = async { self.release(&Gate::enter(self.record.folder()).await.map_err(unlockable)?).await };
        if let Err(cause) = saving.await {
            tracing::warn!("{cause}");
        }
    }

    /// Does nothing if another process has done it.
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

fn ended_from_outside(record: &Record) -> Error {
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
            Ok(far) => Ok(channels.connect(far)),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::Ended) => {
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
        let Some((hold, _tending)) = lock(&self.tenancy).take() else { return Ok(()) };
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
