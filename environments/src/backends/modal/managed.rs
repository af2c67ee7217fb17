//! Sandboxes behind the managed gateway, which keeps each task's snapshot itself.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Notify;

use super::gateway::{Exec, Gateway, LIFETIME, is_gone};
use super::relay::Relay;
use crate::sandbox::cloud::http::Failure;
use crate::sandbox::cloud::{ListedSandbox, RemoteCommand, Sandbox, SandboxError, SandboxRecord, Service, idle_limit};
use crate::{ChannelKind, Error, Progress, Settings, Setup};

pub(super) const NAME: &str = "modal-managed";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const SHORTEST_IDLE_LIMIT: Duration = Duration::from_secs(300);

pub(super) struct Managed {
    setup: Arc<Setup>,
    gateway: Arc<Gateway>,
}

fn unavailable(action: &str, failure: &Failure) -> Error {
    let advice = match failure.status {
        Some(401 | 403) => "Sign in again, or check TOOL_GATEWAY_USER_TOKEN.",
        _ if failure.unreached => "Check the network, and MODAL_GATEWAY_URL if it is set.",
        _ if failure.is_transient() => "Try again.",
        _ => "Check the terminal settings.",
    };
    Error::Unavailable(format!("The Modal gateway could not {action}: {failure}. {advice}"))
}

fn refusal(action: &str, failure: &Failure) -> SandboxError {
    if is_gone(failure) { SandboxError::Ended } else { unavailable(action, failure).into() }
}

impl Managed {
    pub(super) fn new(setup: &Arc<Setup>, gateway: Gateway) -> Self {
        Self { setup: Arc::clone(setup), gateway: Arc::new(gateway) }
    }

    fn idle_limit(&self) -> Duration {
        idle_limit(&self.setup).max(SHORTEST_IDLE_LIMIT)
    }

    fn running(&self, id: &str) -> Running {
        Running { gateway: Arc::clone(&self.gateway), id: id.into(), idle_limit: self.idle_limit() }
    }

    async fn create(&self, record: &SandboxRecord) -> Result<String, Error> {
        let settings = &self.setup.settings;
        let defaults = Settings::default();
        let mut body = json!({
            "image": record.image,
            "cwd": "/root",
            // The gateway needs both, and 0 asks for the default.
            "cpu": if settings.container_cpu > 0.0 { settings.container_cpu } else { defaults.container_cpu },
            "memoryMiB": if settings.container_memory > 0 { settings.container_memory } else { defaults.container_memory },
            "timeoutMs": LIFETIME.as_millis(),
            "idleTimeoutMs": self.idle_limit().as_millis(),
            "persistentFilesystem": record.persistent,
            "logicalKey": logical_key(record),
        });
        if settings.container_disk > 0 {
            body["diskMiB"] = json!(settings.container_disk);
        }
        self.gateway.create(&body).await.map_err(|failure| unavailable("create a sandbox", &failure))
    }
}

/// The name under which the gateway keeps the files. With the record's key in it, two images of one task never
/// overwrite each other's snapshot, and a pruned task starts empty.
fn logical_key(record: &SandboxRecord) -> String {
    format!("{}-{}", record.task, record.key)
}

#[async_trait]
impl Service for Managed {
    fn name(&self) -> &'static str {
        NAME
    }

    fn place(&self) -> String {
        self.gateway.origin.to_string()
    }

    fn default_image(&self) -> &str {
        &self.setup.settings.modal_image
    }

    fn has_pty(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<(String, String)> {
        vec![self.gateway.secret()]
    }

    async fn start(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Arc<dyn Sandbox>, Error> {
        if let Some(running) = record.sandbox.as_deref().map(|id| self.running(id)) {
            return match running.renew().await {
                Ok(()) => Ok(Arc::new(running)),
                Err(SandboxError::Ended) => Err(record.report_unsaved().await),
                Err(SandboxError::Failed(error)) => Err(error),
            };
        }
        progress(&format!("Starting a managed Modal sandbox from {}", record.image));
        let running = self.running(&self.create(record).await?);
        if !record.snapshots.is_empty() && !running.test(&format!("test -e {RESTORED_MARK}")).await? {
            running.terminate(Files::Discard).await?;
            return Err(record.missing("the gateway's snapshot"));
        }
        record.set_expiring_sandbox(&running.id, LIFETIME).await?;
        Ok(Arc::new(running))
    }

    /// The gateway has no way to list or describe, and running a command to find out would keep a sandbox alive.
    async fn survey(&self, records: &[SandboxRecord]) -> Result<Vec<ListedSandbox>, Error> {
        let to_listed = |record: &SandboxRecord| {
            Some(ListedSandbox { id: record.sandbox.clone()?, key: record.key.clone(), state: "started".into() })
        };
        Ok(records.iter().filter_map(to_listed).collect())
    }

    async fn remove(&self, record: &SandboxRecord, _: &[String]) -> Result<(), Error> {
        let Some(id) = &record.sandbox else { return Ok(()) };
        self.running(id).terminate(Files::Discard).await
    }
}

/// The gateway does not say whether it restored a snapshot, so each is given a file that tells.
const RESTORED_MARK: &str = "/.toolyard-snapshot";

#[derive(Clone, Copy, PartialEq)]
enum Files {
    Save,
    Discard,
}

struct Running {
    gateway: Arc<Gateway>,
    id: String,
    idle_limit: Duration,
}

impl Running {
    async fn run(&self, command: &str) -> Result<Option<i32>, Failure> {
        let id = uuid::Uuid::new_v4().to_string();
        let exec = Exec { id, sandbox: &self.id, command: command.into(), stdin: None, timeout: COMMAND_TIMEOUT };
        Ok(self.gateway.run(&exec, &Notify::new()).await?.returncode)
    }

    /// Runs a command that answers yes with the code 0, or no with 1.
    async fn test(&self, command: &str) -> Result<bool, Error> {
        match self.run(command).await {
            Ok(Some(code @ (0 | 1))) => Ok(code == 0),
            Ok(_) => Err(unavailable("run a command", &Failure::silence("it did not finish"))),
            Err(failure) => Err(unavailable("run a command", &failure)),
        }
    }

    async fn terminate(&self, files: Files) -> Result<(), Error> {
        match self.gateway.terminate(&self.id, &json!({"snapshotBeforeTerminate": files == Files::Save})).await {
            Err(failure) if files == Files::Save => Err(unavailable("save the sandbox's files", &failure)),
            Err(failure) if !is_gone(&failure) => Err(unavailable("end the sandbox", &failure)),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Sandbox for Running {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Arc<dyn RemoteCommand>, SandboxError> {
        if kind == ChannelKind::Pty {
            return Err(Error::Unsupported("a PTY").into());
        }
        let relay = Relay::start(&self.gateway, &self.id, command, self.idle_limit).await;
        Ok(Arc::new(relay.map_err(|failure| refusal("start a shell", &failure))?))
    }

    async fn renew(&self) -> Result<(), SandboxError> {
        self.run("true").await.map(drop).map_err(|failure| refusal("reach the sandbox", &failure))
    }

    async fn release(&self, record: &mut SandboxRecord) -> Result<(), Error> {
        if !record.persistent {
            return self.terminate(Files::Discard).await;
        }
        let marked = self.test(&format!("touch {RESTORED_MARK}")).await?;
        self.terminate(Files::Save).await.map_err(|cause| record.not_saved(&cause))?;
        record.snapshots = if marked { vec![logical_key(record)] } else { Vec::new() };
        record.set_sandbox(None).await
    }
}
