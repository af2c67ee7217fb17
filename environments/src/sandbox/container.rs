//! A container that several processes hold: it is started for the first, revived if it dies, and released by the last.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::greeting::{Attempt, await_greeting, with_greeting};
use super::locks::{Gate, Hold, lock_failure};
use super::opening::{Opening, progress_to_log};
use crate::backend::launcher::ProcessLimit;
use crate::backend::user::{SWITCH_REFUSED, as_user};
use crate::{Backend, ChannelKind, Error, ErrorKind, Launcher, Process, Transport};

/// The pauses before each attempt to revive a container. An engine takes a moment to notice that one has died.
const REVIVAL_PAUSES_MS: [u64; 5] = [0, 100, 300, 1_000, 2_000];

/// Whether any process, this one included, has been holding a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    /// Somebody is using the container, so it must not be replaced.
    Held,
    /// Nobody is using it. If it exists, it was kept from earlier or left by a crash.
    Vacant,
}

/// Which files a container loses when it is stopped and started again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartLoss {
    /// No file is lost that a caller needs to hear of, so the container is simply started again.
    Nothing,
    /// The files in the container's temporary folders are lost.
    TemporaryFiles,
    /// Every file that is not in a mounted folder is lost.
    AllFiles,
}

/// Why a container no longer runs commands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outage {
    /// The container has stopped. The text completes "The container ...", as "ran out of memory" does.
    Stopped(String),
    /// The container no longer exists.
    Removed,
}

/// One sandbox of a container engine. [`attach`] makes a [`Backend`] of it.
#[async_trait]
pub trait Container: Send + Sync + 'static {
    /// Returns a folder on this machine for the container's locks. It must be the same in every process, and no
    /// other container's. The kit makes the folder, and removes it again if nothing else is in it.
    fn lock_folder(&self) -> &Path;

    /// Creates or restarts the container, unless it is running. The caller holds its [`Gate`].
    ///
    /// Call [`Opening::commit`] just before making anything, so that a shutdown waits to release it.
    async fn ensure_running(&self, tenancy: Tenancy, opening: &Opening) -> Result<(), Error>;

    /// Starts a program in the container, with a streaming stdin. An error means that it certainly did not start.
    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error>;

    /// Starts a program as the user with this number. Unless overridden, this switches users inside the container.
    async fn exec_as(&self, uid: u32, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.exec(&as_user(&uid.to_string(), command), kind).await
    }

    /// Stops or removes the container, since its last holder has left. The caller holds its [`Gate`].
    async fn release(&self) -> Result<(), Error>;

    /// Says which files a restart costs. If it costs any, the next call fails and names the cause.
    fn restart_loss(&self) -> RestartLoss;

    /// Says what has happened to the container, or returns `None` if it is running or the engine cannot tell.
    ///
    /// This is asked when a container that used to run commands no longer does, before it is revived.
    async fn outage(&self) -> Option<Outage>;

    /// Returns where shells start, if the container overrules the `cwd` setting.
    fn start_directory(&self) -> Option<String> {
        None
    }
}

/// Becomes a holder of the container, and starts it if nobody has.
pub async fn attach(container: impl Container, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
    attach_within(container, None, opening).await
}

/// Attaches to a container whose commands have to take turns to stay within a limit on processes.
pub(crate) async fn attach_within(
    container: impl Container,
    limit: Option<Arc<dyn ProcessLimit>>,
    opening: &Opening,
) -> Result<Arc<dyn Backend>, Error> {
    let gate = opening.wait_for(Gate::enter(container.lock_folder())).await?.map_err(lock_failure)?;
    let tenancy = if gate.has_holders().map_err(lock_failure)? { Tenancy::Held } else { Tenancy::Vacant };
    container.ensure_running(tenancy, opening).await?;
    let attached = Attached {
        container,
        hold: Mutex::new(Some(gate.hold().map_err(lock_failure)?)),
        process_limit: limit.as_ref().map(|limit| limit.usual()),
        runs: Mutex::default(),
        loss: OnceLock::new(),
    };
    Ok(Arc::new(Launcher::within(attached, limit)))
}

struct Attached<C> {
    container: C,
    /// This is `None` once the transport has been closed.
    hold: Mutex<Option<Hold>>,
    process_limit: Option<usize>,
    runs: Mutex<Runs>,
    /// Set once all the files are known to be gone. Nothing runs after that, and the pool opens another backend.
    loss: OnceLock<Error>,
}

/// The runs of a container, each from a start to a stop, in which it has run commands of ours.
#[derive(Default)]
struct Runs {
    start_times: Vec<String>,
    /// Whether the latest run has yet to be found over.
    is_latest_live: bool,
    /// What the end of each run has cost, where the container has gone on.
    partial_losses: Vec<String>,
}

impl<C: Container> Attached<C> {
    async fn start_or_revive(
        &self,
        uid: Option<u32>,
        command: &[&str],
        kind: ChannelKind,
    ) -> Result<Box<dyn Process>, Error> {
        let mut pauses = REVIVAL_PAUSES_MS.into_iter();
        loop {
            if let Some(loss) = self.loss() {
                return Err(loss);
            }
            let complaint = match self.try_start(uid, command, kind).await? {
                Attempt::Begun { process, container_start } => {
                    self.note_run(container_start)?;
                    return Ok(process);
                }
                Attempt::Refused(complaint) => complaint,
            };
            let Some(pause) = pauses.next().filter(|_| !complaint.contains(SWITCH_REFUSED)) else {
                return Err(self.cannot_start(&complaint));
            };
            tokio::time::sleep(Duration::from_millis(pause)).await;
            self.revive().await?;
        }
    }

    async fn start_if_running(&self, uid: Option<u32>, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        match self.try_start(uid, command, ChannelKind::Pipes).await? {
            Attempt::Begun { process, container_start } => self.note_run(container_start).map(|()| process),
            Attempt::Refused(complaint) => Err(self.cannot_start(&complaint)),
        }
    }

    /// Starts a command once, as the container's own user unless `uid` names another.
    async fn try_start(&self, uid: Option<u32>, command: &[&str], kind: ChannelKind) -> Result<Attempt, Error> {
        let command = with_greeting(command);
        let started = match uid {
            Some(uid) => self.container.exec_as(uid, &command, kind).await,
            None => self.container.exec(&command, kind).await,
        };
        match started {
            Ok(process) => await_greeting(process, kind).await,
            Err(refusal) => Ok(Attempt::Refused(refusal.to_string())),
        }
    }

    /// Notes the run that a command has begun in. Fails if somebody else has restarted the container, and that has
    /// cost it all its files.
    fn note_run(&self, container_start: String) -> Result<(), Error> {
        let mut runs = self.runs.lock();
        if !runs.start_times.contains(&container_start) {
            self.note_end_of_run(&mut runs, Outage::Stopped("was restarted".into()));
            runs.start_times.push(container_start);
            runs.is_latest_live = true;
        }
        self.loss().map_or(Ok(()), Err)
    }

    /// Records what an outage has cost. Many commands may meet the same one, and it counts once.
    fn note_end_of_run(&self, runs: &mut Runs, outage: Outage) {
        let was_live = std::mem::take(&mut runs.is_latest_live);
        if runs.start_times.is_empty() {
            return;
        }
        let (cause, loss) = match outage {
            Outage::Stopped(cause) => (cause, self.container.restart_loss()),
            Outage::Removed => ("was removed from outside".into(), RestartLoss::AllFiles),
        };
        match loss {
            RestartLoss::TemporaryFiles if was_live => runs.partial_losses.push(format!(
                "The container {cause}, so its processes have ended and the files in its temporary folders, such as \
                 /tmp, are lost. The next call finds its other files."
            )),
            RestartLoss::TemporaryFiles | RestartLoss::Nothing => {}
            RestartLoss::AllFiles => {
                let message = format!(
                    "The container {cause}, so the files written in it are lost, apart from any in a mounted folder. \
                     Nothing was run. The next call gets a new sandbox."
                );
                self.loss.get_or_init(|| Error::new(ErrorKind::FilesLost, message));
            }
        }
    }

    async fn revive(&self) -> Result<(), Error> {
        let _gate = Gate::enter(self.container.lock_folder()).await.map_err(lock_failure)?;
        if self.hold.lock().is_none() {
            return Err(Error::Unavailable("The environment has been closed.".into()));
        }
        let has_run_commands = !self.runs.lock().start_times.is_empty();
        if has_run_commands && let Some(outage) = self.container.outage().await {
            self.note_end_of_run(&mut self.runs.lock(), outage);
        }
        if let Some(loss) = self.loss() {
            return Err(loss);
        }
        self.container.ensure_running(Tenancy::Held, &Opening::new(progress_to_log())).await
    }

    fn cannot_start(&self, complaint: &str) -> Error {
        let crowding = match self.process_limit {
            Some(limit) => format!(" If commands have left all its {limit} processes running, restart it."),
            None => String::new(),
        };
        Error::Unavailable(format!(
            "Bash does not start in the container. The image needs bash and the core utilities.{crowding} {complaint}"
        ))
    }
}

#[async_trait]
impl<C: Container> Transport for Attached<C> {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.start_or_revive(None, command, kind).await
    }

    async fn open_if_running(&self, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.start_if_running(None, command).await
    }

    async fn open_as(&self, uid: u32, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.start_or_revive(Some(uid), command, kind).await
    }

    async fn open_as_if_running(&self, uid: u32, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.start_if_running(Some(uid), command).await
    }

    fn start_directory(&self) -> Option<String> {
        self.container.start_directory()
    }

    fn has_ended(&self) -> bool {
        self.loss.get().is_some()
    }

    fn loss(&self) -> Option<Error> {
        self.loss.get().cloned()
    }

    fn partial_losses(&self) -> Option<Vec<String>> {
        let can_happen = self.container.restart_loss() == RestartLoss::TemporaryFiles;
        can_happen.then(|| self.runs.lock().partial_losses.clone())
    }

    async fn close(&self) -> Result<(), Error> {
        let Some(hold) = self.hold.lock().take() else { return Ok(()) };
        let gate = hold.leave().await.map_err(lock_failure)?;
        if gate.has_holders().map_err(lock_failure)? {
            return Ok(());
        }
        self.container.release().await
    }
}
