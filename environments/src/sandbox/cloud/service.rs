//! What a cloud service has to do for toolyard.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::channel::RemoteCommand;
use super::record::SandboxRecord;
use crate::{ChannelKind, Error, Progress, SandboxInfo, SandboxSpec, Setup};

/// The label that marks every sandbox that toolyard makes.
pub(crate) const LABEL: &str = "toolyard";
/// The label that holds the key of the sandbox's record.
pub(crate) const KEY_LABEL: &str = "toolyard-key";
/// The values that `cloud_idle_seconds` may have.
pub(super) const IDLE_SECONDS: RangeInclusive<u64> = 60..=86_400;

/// One way of getting sandboxes.
#[async_trait]
pub(crate) trait Service: Send + Sync {
    fn name(&self) -> &'static str;

    /// Returns the service's address. Records made under another are left alone.
    fn place(&self) -> String;

    fn default_image(&self) -> &str;

    fn has_pty(&self) -> bool;

    fn secrets(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Refuses a workspace's cores or memory if the service cannot cap a sandbox at them.
    fn check_size(&self, spec: &SandboxSpec) -> Result<(), Error> {
        spec.refuse_resources()
    }

    async fn probe(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Attaches to the record's sandbox, resuming it if need be, or makes one and saves its id.
    async fn start(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Arc<dyn Sandbox>, Error>;

    /// Lists the sandboxes that the service knows to be toolyard's. A service that cannot list goes by `records`.
    async fn survey(&self, records: &[SandboxRecord]) -> Result<Vec<ListedSandbox>, Error>;

    /// Deletes the record's sandbox and saved files, and `strays`, which carry its key.
    async fn remove(&self, record: &SandboxRecord, strays: &[String]) -> Result<(), Error>;

    /// Lists the images that the service keeps, and bills, for toolyard.
    async fn images(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }

    /// Deletes those of [`Self::images`] that no sandbox uses, and returns them.
    async fn prune_images(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }
}

/// A sandbox as its service sees it.
#[derive(serde::Deserialize)]
pub(crate) struct ListedSandbox {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) state: String,
}

/// A sandbox that was running when last seen.
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Arc<dyn RemoteCommand>, SandboxError>;

    /// Puts off the end that the service would give an abandoned sandbox.
    async fn renew(&self) -> Result<(), SandboxError>;

    /// Ends the sandbox, saving its files first if the record is persistent.
    async fn release(&self, record: &mut SandboxRecord) -> Result<(), Error>;
}

/// Why a sandbox did not do as asked.
pub(crate) enum SandboxError {
    /// The sandbox is gone, and its files with it.
    Ended,
    Failed(Error),
}

impl From<Error> for SandboxError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// How long a sandbox runs on after the last toolyard process that held it has died.
pub(crate) fn idle_limit(setup: &Setup) -> Duration {
    Duration::from_secs(setup.settings.cloud_idle_seconds)
}
