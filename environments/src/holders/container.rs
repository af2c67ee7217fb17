//! What Docker and Apptainer have in common: a container that is held, revived and let go.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Gate, Hold};
use crate::launcher::ProcessLimit;
use crate::{Backend, ChannelKind, Error, Event, Launcher, Process, StdinWriter, Transport, lock};

/// Prints [`GREETING`] before the command begins. Without it, an engine's complaint looks like output.
const GREETER: [&str; 4] = ["bash", "-pc", r#"printf '\6' && exec "$@""#, "bash"];
const GREETING: u8 = 6;
const MAX_COMPLAINT: usize = 1_000;
/// An engine takes a moment to notice that a container has died.
const REVIVAL_PAUSES_MS: [u64; 5] = [0, 100, 300, 1_000, 2_000];

/// Whether any process, this one included, has been holding the container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenancy {
    Held,
    Vacant,
}

/// One sandbox of a container engine. An error is a sentence for the user.
#[async_trait]
pub(crate) trait Container: Send + Sync + 'static {
    fn lock_folder(&self) -> &Path;

    /// Creates or restarts it if need be. Called inside the gate.
    async fn ensure_running(&self, tenancy: Tenancy) -> Result<(), String>;

    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, String>;

    /// The last holder has left. Called inside the gate.
    async fn release(&self) -> Result<(), String>;

    fn start_directory(&self) -> Option<String> {
        None
    }

    fn process_limit(&self) -> Option<Arc<dyn ProcessLimit>> {
        None
    }
}

/// Becomes a holder of the container, starting it if nobody has.
pub(crate) async fn attach(container: impl Container) -> Result<Arc<dyn Backend>, Error> {
    let gate = Gate::enter(container.lock_folder()).await.map_err(lock_failure)?;
    let tenancy = if gate.has_holders().map_err(lock_failure)? { Tenancy::Held } else { Tenancy::Vacant };
    container.ensure_running(tenancy).await.map_err(Error::Unavailable)?;
    let hold = Mutex::new(Some(gate.hold().map_err(lock_failure)?));
    let limit = container.process_limit();
    Ok(Arc::new(Launcher::within(Attached { container, hold }, limit)))
}

pub(crate) fn lock_failure(cause: io::Error) -> Error {
    Error::Unavailable(format!("{cause}. Set TERMINAL_SANDBOX_DIR to a writable folder that supports file locks."))
}

/// This process's user and group.
#[expect(unsafe_code)]
pub(crate) fn host_ids() -> (u32, u32) {
    // SAFETY: neither call takes an argument or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

/// This machine's name, for telling apart machines that share a home folder or an engine.
#[expect(unsafe_code)]
pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the pointer and the length describe the buffer.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

struct Attached<C> {
    container: C,
    hold: Mutex<Option<Hold>>,
}

impl<C: Container> Attached<C> {
    /// The inner error says why the command certainly did not begin.
    async fn start(&self, command: &[&str], kind: ChannelKind) -> Result<Result<Box<dyn Process>, String>, Error> {
        let mut process = match self.container.exec(&[&GREETER, command].concat(), kind).await {
            Ok(process) => process,
            refused => return Ok(refused),
        };
        let mut complaint = String::new();
        loop {
            let bytes = match process.next().await {
                Ok(Event::Stdout(bytes)) => match memchr::memchr(GREETING, &bytes) {
                    Some(at) => return Ok(Ok(Box::new(Greeted { early: bytes.slice(at + 1..), process }))),
                    None => bytes,
                },
                Ok(Event::Stderr(bytes)) => bytes,
                // A command on a terminal begins by itself, so the greeting may be what was lost.
                Err(cause) if kind == ChannelKind::Pty && complaint.is_empty() => return Err(cause),
                Ok(Event::Exit(_)) | Err(_) => return Ok(Err(complaint.trim().to_owned())),
            };
            if complaint.len() < MAX_COMPLAINT {
                complaint += &String::from_utf8_lossy(&bytes);
            }
        }
    }

    fn cannot_start(&self, complaint: &str) -> Error {
        let room = self
            .container
            .process_limit()
            .map(|limit| format!(" If commands have left all its {} processes running, restart it.", limit.usual()));
        Error::Unavailable(format!(
            "Bash does not start in the container. The image needs bash and the core utilities.{} {complaint}",
            room.unwrap_or_default()
        ))
    }

    async fn revive(&self) -> Result<(), Error> {
        let _gate = Gate::enter(self.container.lock_folder()).await.map_err(lock_failure)?;
        if lock(&self.hold).is_none() {
            return Err(Error::Unavailable("The environment has been closed.".into()));
        }
        self.container.ensure_running(Tenancy::Held).await.map_err(Error::Unavailable)
    }
}

#[async_trait]
impl<C: Container> Transport for Attached<C> {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut pauses = REVIVAL_PAUSES_MS.into_iter();
        loop {
            let complaint = match self.start(command, kind).await? {
                Ok(process) => return Ok(process),
                Err(complaint) => complaint,
            };
            let Some(pause) = pauses.next() else {
                return Err(self.cannot_start(&complaint));
            };
            tokio::time::sleep(Duration::from_millis(pause)).await;
            self.revive().await?;
        }
    }

    fn start_directory(&self) -> Option<String> {
        self.container.start_directory()
    }

    async fn close(&self) -> Result<(), Error> {
        let Some(hold) = lock(&self.hold).take() else { return Ok(()) };
        let gate = hold.leave().await.map_err(lock_failure)?;
        if gate.has_holders().map_err(lock_failure)? {
            return Ok(());
        }
        self.container.release().await.map_err(Error::Unavailable)
    }
}

struct Greeted {
    /// Output that came with the greeting.
    early: Bytes,
    process: Box<dyn Process>,
}

#[async_trait]
impl Process for Greeted {
    async fn next(&mut self) -> Result<Event, Error> {
        if self.early.is_empty() {
            self.process.next().await
        } else {
            Ok(Event::Stdout(std::mem::take(&mut self.early)))
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}
