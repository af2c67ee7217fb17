//! Sandboxes in the user's own Modal account. Files persist as snapshots of the whole disk.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::packages::{Bundle, Packages};
use super::sidecar::{SNAPSHOT_DEADLINE, Sidecar};
use crate::sandbox::cloud::{
    KEY_LABEL, LABEL, ListedSandbox, RemoteCommand, Sandbox, SandboxError, SandboxRecord, Service, Share, idle_limit,
};
use crate::{ChannelKind, Error, Progress, SandboxSpec, Setup};

pub(super) const NAME: &str = "modal";
const SDK: Bundle =
    Bundle { name: NAME, pins: include_str!("requirements.txt"), folder_variable: "TOOLYARD_MODAL_PACKAGES" };
/// The longest that Modal lets a sandbox live.
const LIFETIME: Duration = Duration::from_secs(86_400);
const LEASE_FILE: &str = "/.toolyard-lease";
/// The sandbox's main process, which ends it once the lease file stops coming back. Modal's own idle limit
/// is not enough: it counts a waiting launcher as activity.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
while ((SECONDS < $1)); do sleep 5; if rm "$2" 2>/dev/null; then SECONDS=0; fi; done"#;

pub(super) struct Direct {
    setup: Arc<Setup>,
    packages: Arc<Packages>,
    /// The open sandboxes share one sidecar, which ends with the last of them.
    sidecar: Mutex<Weak<Sidecar>>,
}

fn check_credentials(setup: &Setup) -> Result<(), String> {
    let config = setup.variable("MODAL_CONFIG_PATH").map(PathBuf::from);
    let config = config.or_else(|| Some(Path::new(setup.variable("HOME")?).join(".modal.toml")));
    let others = ["MODAL_ACCESS_TOKEN", "MODAL_OAUTH_REFRESH_TOKEN", "MODAL_OIDC_TOKEN_FILE"];
    if config.is_some_and(|path| path.is_file()) || others.iter().any(|name| setup.variable(name).is_some()) {
        return Ok(());
    }
    match (setup.variable("MODAL_TOKEN_ID"), setup.variable("MODAL_TOKEN_SECRET")) {
        (Some(_), Some(_)) => Ok(()),
        (Some(_), None) => Err("MODAL_TOKEN_ID is set but MODAL_TOKEN_SECRET is not; set both.".into()),
        (None, Some(_)) => Err("MODAL_TOKEN_SECRET is set but MODAL_TOKEN_ID is not; set both.".into()),
        (None, None) => Err("Set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or run `modal token new`.".into()),
    }
}

fn into_error(refusal: SandboxError) -> Error {
    match refusal {
        SandboxError::Ended => Error::Unavailable("The Modal sandbox has ended.".into()),
        SandboxError::Failed(error) => error,
    }
}

/// To Modal, a number is a reservation, and a pair is a reservation and a cap.
fn as_option<T: Serialize>(share: Share<T>) -> Value {
    if share.is_capped { json!([share.amount, share.amount]) } else { json!(share.amount) }
}

impl Direct {
    pub(super) fn new(setup: &Arc<Setup>) -> Result<Self, String> {
        check_credentials(setup)?;
        Ok(Self { setup: Arc::clone(setup), packages: Arc::new(Packages::new(setup, SDK)), sidecar: Mutex::default() })
    }

    fn sidecar(&self) -> Arc<Sidecar> {
        let mut shared = self.sidecar.lock();
        let sidecar = shared.upgrade().unwrap_or_else(|| Arc::new(Sidecar::new(&self.setup, &self.packages)));
        *shared = Arc::downgrade(&sidecar);
        sidecar
    }

    async fn create(&self, sidecar: &Sidecar, record: &SandboxRecord, progress: &Progress) -> Result<String, Error> {
        let idle = idle_limit(&self.setup).as_secs();
        let snapshot = record.snapshots.last();
        progress(&match snapshot {
            Some(_) => "Restoring the Modal sandbox from its snapshot".to_owned(),
            None => format!("Creating a Modal sandbox from {}; a new image takes minutes to build", record.image),
        });
        let options = json!({
            "timeout": LIFETIME.as_secs(),
            "idle_timeout": idle,
            "tags": {LABEL: "1", KEY_LABEL: record.key},
            "cpu": record.size.cores.map(as_option),
            "memory": record.size.memory_mb.map(as_option),
        });
        let command = ["bash", "-c", WATCHDOG, "watchdog", &idle.to_string(), LEASE_FILE];
        let request = json!({"image": record.image, "snapshot": snapshot, "command": command, "options": options});
        sidecar.call("create", request).await.map_err(|refusal| match (refusal, snapshot) {
            (SandboxError::Ended, Some(snapshot)) => record.missing(&format!("the Modal snapshot {snapshot}")),
            (refusal, _) => into_error(refusal),
        })
    }
}

#[async_trait]
impl Service for Direct {
    fn name(&self) -> &'static str {
        NAME
    }

    fn place(&self) -> String {
        let parts = ["MODAL_SERVER_URL", "MODAL_PROFILE", "MODAL_ENVIRONMENT"];
        format!("modal {}", parts.map(|name| self.setup.variable(name).unwrap_or_default()).join(" ")).trim_end().into()
    }

    fn default_image(&self) -> &str {
        &self.setup.settings.modal_image
    }

    fn has_pty(&self) -> bool {
        true
    }

    fn check_size(&self, _: &SandboxSpec) -> Result<(), Error> {
        Ok(())
    }

    async fn probe(&self) -> Result<(), Error> {
        self.packages.check().await
    }

    async fn start(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Arc<dyn Sandbox>, Error> {
        let sidecar = self.sidecar();
        sidecar.ensure(progress).await?;
        if let Some(id) = record.sandbox.clone() {
            let running = Running { sidecar, id };
            return match running.renew().await {
                Ok(()) => Ok(Arc::new(running)),
                Err(SandboxError::Ended) => Err(record.report_unsaved().await),
                Err(SandboxError::Failed(error)) => Err(error),
            };
        }
        let id = self.create(&sidecar, record, progress).await?;
        record.set_expiring_sandbox(&id, LIFETIME).await?;
        Ok(Arc::new(Running { sidecar, id }))
    }

    async fn survey(&self, _: &[SandboxRecord]) -> Result<Vec<ListedSandbox>, Error> {
        self.sidecar().call("survey", json!({"label": LABEL, "key_label": KEY_LABEL})).await.map_err(into_error)
    }

    async fn remove(&self, record: &SandboxRecord, strays: &[String]) -> Result<(), Error> {
        let sidecar = self.sidecar();
        for id in record.sandbox.iter().chain(strays) {
            sidecar.call::<()>("terminate", json!({"sandbox": id})).await.map_err(into_error)?;
        }
        for id in record.snapshots.iter().rev() {
            sidecar.call::<()>("delete_snapshot", json!({"snapshot": id})).await.map_err(into_error)?;
        }
        Ok(())
    }
}

struct Running {
    sidecar: Arc<Sidecar>,
    id: String,
}

#[async_trait]
impl Sandbox for Running {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Arc<dyn RemoteCommand>, SandboxError> {
        self.sidecar.exec(&self.id, command, kind).await
    }

    async fn renew(&self) -> Result<(), SandboxError> {
        let request = json!({"sandbox": self.id, "command": ["bash", "-c", r#": >"$0""#, LEASE_FILE]});
        match self.sidecar.call::<i32>("run", request).await? {
            0 => Ok(()),
            _ => {
                Err(Error::Unavailable(format!("The Modal sandbox cannot write {LEASE_FILE}; is its disk full?"))
                    .into())
            }
        }
    }

    async fn release(&self, record: &mut SandboxRecord) -> Result<(), Error> {
        if record.persistent {
            let request = json!({"sandbox": self.id, "seconds": SNAPSHOT_DEADLINE.as_secs()});
            let snapshot = self.sidecar.call("snapshot", request).await.map_err(|refusal| match refusal {
                SandboxError::Ended => into_error(refusal),
                SandboxError::Failed(cause) => record.not_saved(&cause),
            })?;
            record.snapshots.push(snapshot);
            record.set_sandbox(None).await?;
        }
        self.sidecar.call("terminate", json!({"sandbox": self.id})).await.map_err(into_error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_package_is_pinned() {
        assert!(SDK.pins.lines().any(|pin| pin.starts_with("modal==")));
        assert!(SDK.pins.lines().all(|pin| pin.contains("==") && !pin.contains([' ', '*', '/'])));
    }

    #[test]
    fn the_watchdog_ends_when_nobody_renews_the_lease() {
        let folder = tempfile::tempdir().unwrap();
        let lease = folder.path().join("lease");
        // Each sleep passes at once and moves bash's clock; the lease is renewed during the first three.
        let clock = r#"lease=$2; sleep() { ((SECONDS += 100, ++naps)); if ((naps <= 3)); then : >"$lease"; fi; }"#;
        let script = format!("{clock}\n{WATCHDOG}\necho $naps");
        let output = std::process::Command::new("bash").args(["-c", &script, "watchdog", "150"]).arg(lease).output();
        assert_eq!(output.unwrap().stdout, b"5\n");
    }
}
