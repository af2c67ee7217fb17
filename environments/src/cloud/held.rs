//! A sandbox while this process holds it: its channels, its lease and its release.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::channel::Channels;
use super::{Record, Refusal, Sandbox, unlockable};
use crate::holders::Hold;
use crate::{ChannelKind, Error, Process, Transport, lock};

/// Several renewals can fail before the lease runs out.
const RENEWALS_PER_LEASE: u32 = 5;

pub(super) struct Held {
    sandbox: Arc<dyn Sandbox>,
    record: Record,
    channels: Channels,
    ended: AtomicBool,
    tenancy: Mutex<Option<(Hold, AbortOnDropHandle<()>)>>,
}

impl Held {
    pub(super) fn new(sandbox: Arc<dyn Sandbox>, record: Record, hold: Hold, lease: Duration) -> Self {
        let renewing = tokio::spawn(keep_renewing(Arc::clone(&sandbox), lease));
        let tenancy = Mutex::new(Some((hold, AbortOnDropHandle::new(renewing))));
        Self { sandbox, record, channels: Channels::default(), ended: AtomicBool::new(false), tenancy }
    }
}

async fn keep_renewing(sandbox: Arc<dyn Sandbox>, lease: Duration) {
    let interval = lease / RENEWALS_PER_LEASE;
    loop {
        tokio::time::sleep(interval).await;
        match tokio::time::timeout(interval, sandbox.renew()).await {
            Ok(Ok(())) => {}
            // The next command reports it.
            Ok(Err(Refusal::Ended)) => return,
            Ok(Err(Refusal::Failed(cause))) => tracing::warn!("could not renew a sandbox's lease: {cause}"),
            Err(_) => tracing::warn!("could not renew a sandbox's lease in time"),
        }
    }
}

#[async_trait]
impl Transport for Held {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        match self.sandbox.open(command, kind).await {
            Ok(far) => Ok(self.channels.connect(far)),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::Ended) => {
                self.ended.store(true, Ordering::Relaxed);
                Err(Error::Unavailable(format!(
                    "The sandbox {} was ended from outside or reached a time limit, and the files written in it are \
                     lost. Nothing was run. The next command asks for another sandbox.",
                    self.record.sandbox.as_deref().unwrap_or_default()
                )))
            }
        }
    }

    fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    async fn close(&self) -> Result<(), Error> {
        let Some((hold, _renewing)) = lock(&self.tenancy).take() else { return Ok(()) };
        self.channels.close().await;
        let gate = hold.leave().await.map_err(unlockable)?;
        let mut record = self.record.reload()?.unwrap_or_else(|| self.record.clone());
        // An ended sandbox stays on a persistent record, so that whoever opens it next hears of the loss.
        if gate.has_holders().map_err(unlockable)? || (self.has_ended() && record.persistent) {
            return Ok(());
        }
        if record.sandbox == self.record.sandbox {
            self.sandbox.release(&mut record).await?;
        }
        if record.persistent { Ok(()) } else { record.delete() }
    }
}
