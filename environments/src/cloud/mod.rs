//! What the cloud backends share: one life for every sandbox, whichever service runs it.
//!
//! A sandbox is on record before it is made, so a crash leaves nothing that `prune` cannot find.
//! It runs on a lease that this process renews, so a crash leaves nothing running for long.
//! Files that are lost are reported; an empty disk never takes their place silently.

mod channel;
mod held;
pub(crate) mod http;
mod progress;
mod record;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use self::channel::{Far, Input, Output};
use self::held::Held;
pub(crate) use self::record::{Record, digest};
use crate::holders::Gate;
use crate::{Backend, Capabilities, ChannelKind, Error, Launcher, Progress, Provider, SandboxInfo, SandboxSpec, Setup};

/// Marks every sandbox that toolyard makes.
pub(crate) const LABEL: &str = "toolyard";
/// Holds the key of the sandbox's record.
pub(crate) const KEY_LABEL: &str = "toolyard-key";
const IDLE_SECONDS: RangeInclusive<u64> = 60..=86_400;

/// One way of getting sandboxes.
#[async_trait]
pub(crate) trait Service: Send + Sync {
    fn name(&self) -> &'static str;

    /// The service's address. Records made under another are left alone.
    fn place(&self) -> String;

    fn default_image(&self) -> &str;

    fn has_pty(&self) -> bool;

    fn secrets(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    async fn probe(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Attaches to the record's sandbox, resuming it if need be, or makes one and saves its id.
    async fn start(&self, record: &mut Record, progress: &Progress) -> Result<Arc<dyn Sandbox>, Error>;

    /// The sandboxes that the service knows to be toolyard's. `records` serves one that cannot list.
    async fn survey(&self, records: &[Record]) -> Result<Vec<Sighting>, Error>;

    /// Deletes the record's sandbox and saved files, and `strays`, which carry its key.
    async fn remove(&self, record: &Record, strays: &[String]) -> Result<(), Error>;
}

/// A sandbox as its service sees it.
#[derive(serde::Deserialize)]
pub(crate) struct Sighting {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) state: String,
}

/// A sandbox that was running when last seen.
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Arc<dyn Far>, Refusal>;

    /// Puts off the end that the service would give an abandoned sandbox.
    async fn renew(&self) -> Result<(), Refusal>;

    /// Ends the sandbox, saving its files first if the record is persistent.
    async fn release(&self, record: &mut Record) -> Result<(), Error>;
}

/// Why a sandbox did not do as asked.
pub(crate) enum Refusal {
    /// It is gone, and its files with it.
    Ended,
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn unlockable(cause: std::io::Error) -> Error {
    Error::Unavailable(format!("Cannot use the sandbox folder: {cause}. Check TERMINAL_SANDBOX_DIR and TOOLYARD_HOME."))
}

/// How long a sandbox runs on after the last toolyard process that held it has died.
pub(crate) fn idle_limit(setup: &Setup) -> Duration {
    Duration::from_secs(setup.settings.cloud_idle_seconds)
}

fn check_settings(setup: &Setup, image: &str) -> Result<(), Error> {
    let (seconds, cores) = (setup.settings.cloud_idle_seconds, setup.settings.container_cpu);
    let problem = if !IDLE_SECONDS.contains(&seconds) {
        let (least, most) = IDLE_SECONDS.into_inner();
        format!("terminal.cloud_idle_seconds is {seconds}; set it to between {least} and {most}.")
    } else if !(cores.is_finite() && cores >= 0.0) {
        format!("terminal.container_cpu is {cores}; set it to a number of cores, or to 0 for the service's default.")
    } else if image.is_empty() || image.contains(char::is_whitespace) {
        // Modal writes the reference into a Dockerfile.
        format!("{image:?} is not an image reference. Name one like `debian:bookworm`.")
    } else {
        return Ok(());
    };
    Err(Error::Unavailable(problem))
}

/// A backend made of services, of which the settings and credentials choose one.
pub(crate) struct Cloud {
    pub(crate) setup: Arc<Setup>,
    pub(crate) chosen: Result<Arc<dyn Service>, Error>,
    /// All that may have sandboxes to list.
    pub(crate) services: Vec<Arc<dyn Service>>,
    /// The name of each service, whether or not it has credentials.
    pub(crate) names: &'static [&'static str],
}

#[async_trait]
impl Provider for Cloud {
    fn place(&self) -> String {
        self.chosen.as_ref().map(|service| service.place()).unwrap_or_default()
    }

    fn capabilities(&self) -> Capabilities {
        let pty = self.chosen.as_ref().is_ok_and(|service| service.has_pty());
        Capabilities { stdin: true, pty, isolated: true, file_sync: true, images: true, ..Capabilities::default() }
    }

    fn secrets(&self) -> Vec<(String, String)> {
        self.services.iter().flat_map(|service| service.secrets()).collect()
    }

    async fn probe(&self) -> Result<(), Error> {
        let service = self.chosen.clone()?;
        check_settings(&self.setup, service.default_image())?;
        service.probe().await
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        let service = self.chosen.clone()?;
        let wanted = Record::new(&self.setup, &*service, spec);
        check_settings(&self.setup, &wanted.image)?;
        service.probe().await?;
        let held = progress::with_reminders(progress, |progress| self.hold(&*service, wanted, progress)).await?;
        Ok(Arc::new(Launcher::new(held)))
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        self.check_reach()?;
        let mut listed = Vec::new();
        for service in &self.services {
            let (records, sightings) = self.survey(&**service).await?;
            for record in &records {
                let in_use = Gate::of_unused(record.folder()).map_err(unlockable)?.is_none();
                listed.extend(describe(&**service, record, &sightings).map(|info| SandboxInfo { in_use, ..info }));
            }
            let foreign = sightings.into_iter().filter(|seen| records.iter().all(|record| record.key != seen.key));
            listed.extend(foreign.map(|Sighting { id, state, .. }| {
                let state = format!("{state}, made elsewhere");
                SandboxInfo { backend: service.name().into(), id, state, ..SandboxInfo::default() }
            }));
        }
        Ok(listed)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        self.check_reach()?;
        let mut removed = Vec::new();
        for service in &self.services {
            let (records, sightings) = self.survey(&**service).await?;
            for record in records {
                let Some(_gate) = Gate::of_unused(record.folder()).map_err(unlockable)? else { continue };
                let Some(record) = record.reload()? else { continue };
                let strays = sightings.iter().filter(|seen| seen.key == record.key).map(|seen| seen.id.clone());
                let strays: Vec<_> = strays.filter(|id| Some(id) != record.sandbox.as_ref()).collect();
                service.remove(&record, &strays).await?;
                record.delete()?;
                removed.extend(describe(&**service, &record, &sightings));
            }
        }
        Ok(removed)
    }
}

impl Cloud {
    async fn hold(&self, service: &dyn Service, wanted: Record, progress: Progress) -> Result<Held, Error> {
        let gate = Gate::enter(wanted.folder()).await.map_err(unlockable)?;
        let mut record = wanted.load_or_save()?;
        let mut sandbox = service.start(&mut record, &progress).await?;
        if record.time_until_saving().is_some_and(|wait| wait.is_zero()) {
            progress("Saving the files of a sandbox that is near its time limit");
            if let Err(cause) = sandbox.release(&mut record).await {
                tracing::warn!("{cause}");
            }
            sandbox = service.start(&mut record, &progress).await?;
        }
        Ok(Held::new(sandbox, record, gate.hold().map_err(unlockable)?, idle_limit(&self.setup)))
    }

    /// Sandboxes that these settings cannot reach may still cost money, so they are never passed over in silence.
    fn check_reach(&self) -> Result<(), Error> {
        for name in self.names {
            let service = self.services.iter().find(|service| service.name() == *name);
            let count = Record::count_beyond(&self.setup, name, service.map(|service| &**service));
            if count > 0 && self.services.is_empty() {
                return self.chosen.clone().map(drop);
            } else if count > 0 {
                tracing::warn!("left out {count} of {name}'s sandboxes, made with other credentials or another URL");
            }
        }
        Ok(())
    }

    /// A service that this home folder has never used is not contacted.
    async fn survey(&self, service: &dyn Service) -> Result<(Vec<Record>, Vec<Sighting>), Error> {
        let Some(records) = Record::all(&self.setup, service)? else { return Ok(Default::default()) };
        let sightings = service.survey(&records).await?;
        Ok((records, sightings))
    }
}

/// A row for each sandbox of the record, or else for what it has saved.
fn describe(service: &dyn Service, record: &Record, sightings: &[Sighting]) -> impl Iterator<Item = SandboxInfo> {
    let seen = sightings.iter().filter(|seen| seen.key == record.key);
    let mut rows: Vec<_> = seen.map(|seen| (seen.id.clone(), seen.state.clone())).collect();
    if rows.is_empty() {
        let saved = record.snapshots.last().map(|id| (id.clone(), "snapshot".to_owned()));
        rows.extend(saved.or_else(|| record.sandbox.clone().map(|id| (id, "ended".to_owned()))));
    }
    rows.into_iter().map(|(id, state)| SandboxInfo {
        backend: service.name().into(),
        id,
        task: record.task.clone(),
        image: record.image.clone(),
        state,
        in_use: false,
    })
}
