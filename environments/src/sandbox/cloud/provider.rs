//! The provider of a cloud backend: it starts, lists and prunes sandboxes through a [`Service`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;

use super::held::Held;
use super::progress::with_reminders;
use super::record::{SandboxRecord, digest, unlockable};
use super::service::{IDLE_SECONDS, ListedSandbox, Sandbox, Service, idle_limit};
use crate::sandbox::{Gate, Opening};
use crate::{
    Backend, Capabilities, Capability, Error, Launcher, Progress, Provider, Retention, SandboxInfo, SandboxOutline,
    SandboxSpec, Setup,
};

/// How long an abandoned start may go on. One that finishes in this time is released in the usual way.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// How long it may take to remove what an abandoned start has made.
const UNDO_DEADLINE: Duration = Duration::from_secs(5);

fn check_settings(setup: &Setup, image: &str) -> Result<(), Error> {
    let seconds = setup.settings.cloud_idle_seconds;
    let cores = setup.settings.container_cpu;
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
    /// The services that have credentials, and so may have sandboxes to list.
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
        let common = Capabilities::default().in_isolation().with(Capability::NeedsHeartbeat);
        let common = common.with(Capability::Stdin).with(Capability::FileSync).with(Capability::Images);
        let has_pty = self.chosen.as_ref().is_ok_and(|service| service.has_pty());
        if has_pty { common.with(Capability::Pty) } else { common }
    }

    fn check_spec(&self, spec: &SandboxSpec) -> Result<(), Error> {
        // A lack of credentials is reported when the sandbox is started.
        if let Ok(service) = &self.chosen {
            service.check_size(spec)?;
        }
        spec.refuse_no_network()
    }

    fn retention(&self, _: &SandboxSpec) -> Retention {
        if self.setup.settings.container_persistent { Retention::Kept } else { Retention::Lost }
    }

    fn outline(&self) -> SandboxOutline {
        match &self.chosen {
            Ok(service) => SandboxOutline::default().with_image(service.default_image()),
            Err(_) => SandboxOutline::default(),
        }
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
        self.start(spec, &Opening::new(progress)).await
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        let service = self.chosen.clone()?;
        let image = spec.image.as_deref().unwrap_or(service.default_image());
        check_settings(&self.setup, image)?;
        opening.wait_for(service.probe()).await??;
        let wanted = SandboxRecord::new(&self.folder_of(&*service), spec, image, &self.setup.settings);
        let held =
            with_reminders(opening.progress(), |progress| self.hold(&*service, wanted, progress, opening)).await?;
        Ok(Arc::new(Launcher::new(held)))
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        self.check_reach()?;
        let mut listed = Vec::new();
        for service in &self.services {
            let Some((records, listing)) = self.survey(&**service).await? else { continue };
            for record in &records {
                let in_use = Gate::of_unused(record.folder()).map_err(unlockable)?.is_none();
                let rows = describe(&**service, record, &listing);
                listed.extend(rows.into_iter().map(|info| SandboxInfo { in_use, ..info }));
            }
            let foreign = listing.into_iter().filter(|seen| records.iter().all(|record| record.key != seen.key));
            for ListedSandbox { id, state, .. } in foreign {
                listed.push(SandboxInfo::new(service.name(), id, "").with_state(format!("{state}, made elsewhere")));
            }
            listed.extend(service.images().await?);
        }
        Ok(listed)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        self.check_reach()?;
        let mut removed = Vec::new();
        for service in &self.services {
            let Some((records, listing)) = self.survey(&**service).await? else { continue };
            for record in records {
                let Some(_gate) = Gate::of_unused(record.folder()).map_err(unlockable)? else { continue };
                let Some(record) = record.reload()? else { continue };
                service.remove(&record, &strays(&record, &listing)).await?;
                record.delete()?;
                removed.extend(describe(&**service, &record, &listing));
            }
            removed.extend(service.prune_images().await?);
        }
        Ok(removed)
    }
}

impl Cloud {
    /// Returns the folder of the records that were made with this service at its present address.
    fn folder_of(&self, service: &dyn Service) -> PathBuf {
        self.setup.sandbox_dir().join(service.name()).join(digest(&[&service.place()]))
    }

    /// Becomes a holder of the wanted sandbox, and starts it if it is not running.
    async fn hold(
        &self,
        service: &dyn Service,
        wanted: SandboxRecord,
        progress: Progress,
        opening: &Opening,
    ) -> Result<Held, Error> {
        let gate = opening.wait_for(Gate::enter(wanted.folder())).await?.map_err(unlockable)?;
        opening.commit()?;
        let mut record = wanted.load_or_save().await?;
        let mut starting = Box::pin(start_with_time_to_spare(service, &mut record, &progress));
        let started = match opening.wait_for(&mut starting).await {
            Err(abandoned) => timeout(LAST_CHANCE, &mut starting).await.map_err(|_| abandoned),
            finished => finished,
        };
        drop(starting);
        let sandbox = match started {
            Ok(outcome) => outcome?,
            Err(abandoned) => {
                undo_start(service, &record).await;
                return Err(abandoned);
            }
        };
        let hold = gate.hold().map_err(unlockable)?;
        Ok(Held::new(sandbox, record, hold, idle_limit(&self.setup)))
    }

    /// Warns of sandboxes that these settings cannot reach, since they may still cost money.
    ///
    /// If no service has credentials, that is an error, because an empty list would be a false answer.
    fn check_reach(&self) -> Result<(), Error> {
        for name in self.names {
            let service = self.services.iter().find(|service| service.name() == *name);
            let reachable = service.map(|service| self.folder_of(&**service));
            let count = SandboxRecord::count_outside(&self.setup.sandbox_dir().join(name), reachable.as_deref());
            if count == 0 {
                continue;
            }
            if self.services.is_empty() {
                return self.chosen.clone().map(drop);
            }
            tracing::warn!("left out {count} of {name}'s sandboxes, made with other credentials or another URL");
        }
        Ok(())
    }

    /// Returns our records and the service's own list. A service that this home has never used is not contacted.
    async fn survey(&self, service: &dyn Service) -> Result<Option<(Vec<SandboxRecord>, Vec<ListedSandbox>)>, Error> {
        let Some(records) = SandboxRecord::all(&self.folder_of(service))? else { return Ok(None) };
        let listing = service.survey(&records).await?;
        Ok(Some((records, listing)))
    }
}

/// Starts the record's sandbox. One that is found near the service's time limit is saved and replaced first.
async fn start_with_time_to_spare(
    service: &dyn Service,
    record: &mut SandboxRecord,
    progress: &Progress,
) -> Result<Arc<dyn Sandbox>, Error> {
    let sandbox = service.start(record, progress).await?;
    if record.time_until_saving() != Some(Duration::ZERO) {
        return Ok(sandbox);
    }
    progress("Saving the files of a sandbox that is near its time limit");
    if let Err(cause) = sandbox.release(record).await {
        tracing::warn!("{cause}");
    }
    service.start(record, progress).await
}

/// Removes what an abandoned start has made of a throwaway sandbox.
///
/// A persistent sandbox may hold files, so it is left for its lease to stop. If nothing is found, the record stays,
/// because the service may still be making the sandbox, and `prune` finds that by the record's key.
async fn undo_start(service: &dyn Service, record: &SandboxRecord) {
    if record.persistent {
        return;
    }
    let removal = async {
        let listing = service.survey(std::slice::from_ref(record)).await?;
        let strays = strays(record, &listing);
        if record.sandbox.is_none() && strays.is_empty() {
            return Ok(());
        }
        service.remove(record, &strays).await?;
        record.delete()
    };
    if !matches!(timeout(UNDO_DEADLINE, removal).await, Ok(Ok(()))) {
        tracing::warn!(task = record.task, "a sandbox that was starting may run until its idle limit");
    }
}

/// Lists the sandboxes that carry the record's key and are not on it, as when the reply to a create was lost.
fn strays(record: &SandboxRecord, listing: &[ListedSandbox]) -> Vec<String> {
    let is_stray = |seen: &&ListedSandbox| seen.key == record.key && Some(&seen.id) != record.sandbox.as_ref();
    listing.iter().filter(is_stray).map(|seen| seen.id.clone()).collect()
}

/// Returns a row for each sandbox of the record, or else one for what it has saved.
fn describe(service: &dyn Service, record: &SandboxRecord, listing: &[ListedSandbox]) -> Vec<SandboxInfo> {
    let row = |id: &str, state: &str| {
        SandboxInfo::new(service.name(), id, &record.task).with_image(&record.image).with_state(state)
    };
    let own = listing.iter().filter(|seen| seen.key == record.key);
    let rows: Vec<_> = own.map(|seen| row(&seen.id, &seen.state)).collect();
    if !rows.is_empty() {
        return rows;
    }
    match (record.snapshots.last(), &record.sandbox) {
        (Some(snapshot), _) => vec![row(snapshot, "snapshot")],
        (None, Some(sandbox)) => vec![row(sandbox, "ended")],
        (None, None) => Vec::new(),
    }
}
