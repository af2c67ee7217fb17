//! One running sandbox, as a [`Backend`].

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::io::AsyncWriteExt;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolyard_registry::AllowedHosts;

use super::bubblewrap::{self, EXCHANGE, Programs, Started, explain_failure};
use super::calls::Calls;
use super::git::placeholders::Placeholders;
use super::git::program::Git;
use super::git::survey::Repositories;
use super::janitor::Janitor;
use super::layout::{Layout, real};
use super::namespaces::{Cover, Namespaces};
use super::sentry::rounds::Equipment;
use super::sentry::view::View;
use super::sentry::{Pass, Sentry};
use super::spawner::Spawner;
use super::storage::{STAGING, Storage};
use super::{caches, network, variables};
use crate::backend::pty::spawn_on_pty;
use crate::backend::stub::{ScriptInput, frame};
use crate::backends::local::SurvivorPipes;
use crate::{
    Backend, ChannelKind, ChildProcess, Error, Event, Process, Role, Setup, SpawnRequest, Stdin, StdinWriter, Transport,
};

/// How long the kernel may take to end the sandbox's processes.
const END_DEADLINE: Duration = Duration::from_secs(30);
/// How long a script may take to start, which includes a round of the sentry.
const SPAWN_DEADLINE: Duration = Duration::from_secs(180);

/// What a sandbox is made from. All of it outlives the sandbox, so one that is started again finds the same files.
pub(super) struct Foundation {
    pub(super) setup: Arc<Setup>,
    pub(super) layout: Arc<Layout>,
    pub(super) programs: Programs,
    pub(super) storage: Storage,
    pub(super) janitor: Arc<Janitor>,
    pub(super) allowed_hosts: Arc<AllowedHosts>,
    pub(super) calls: Arc<Calls>,
}

/// Dropping the last clone closes the stdin of process 1, which ends the sandbox.
#[derive(Clone)]
pub(super) struct Sandbox(Arc<Parts>);

struct Parts {
    layout: Arc<Layout>,
    spawner: Arc<Spawner>,
    sentry: Arc<Sentry>,
    doors: Mutex<JoinSet<()>>,
    survivor_pipes: SurvivorPipes,
    kill: Arc<dyn Fn() + Send + Sync>,
    /// Cancelled when every process of the sandbox has ended.
    ended: CancellationToken,
}

impl Sandbox {
    pub(super) async fn start(foundation: &Arc<Foundation>) -> Result<Self, Error> {
        let Foundation { setup, layout, programs, storage, .. } = &**foundation;
        // A command in an earlier sandbox may have put a link on the way to a folder that is about to be mounted.
        if let Some(moved) = layout.writable.iter().find(|folder| real(folder) != **folder) {
            let moved = moved.display();
            return Err(Error::Unavailable(format!(
                "{moved} now leads somewhere else. Check it, and restart toolyard."
            )));
        }
        let started = bubblewrap::start(programs, layout, storage, &variables::for_sandbox(setup, layout)).await?;
        Self::furnish(foundation, started).await.map_err(|cause| explain_failure(&cause.to_string()))
    }

    /// Adds all that bubblewrap cannot to a sandbox in which nothing has run yet.
    async fn furnish(foundation: &Arc<Foundation>, started: Started) -> io::Result<Self> {
        let Started { mut monitor, init_pid, orders } = started;
        let ended = CancellationToken::new();
        let announce_the_end = ended.clone().drop_guard();
        tokio::spawn(async move {
            _ = monitor.wait().await;
            drop(announce_the_end);
        });
        foundation.janitor.end_sandbox_later(init_pid)?;
        let kill = killer_of(init_pid)?;
        let namespaces = Arc::new(Namespaces::of_process(init_pid)?);
        let view = View::open(init_pid, Arc::clone(&namespaces))?;
        let spawner = Spawner::new(orders, view.open_folder(EXCHANGE)?, view.open_folder("/dev/pts")?, ended.clone());

        let Foundation { setup, layout, allowed_hosts, calls, .. } = &**foundation;
        let ports = &setup.settings.confined_ports;
        let doors = network::open(Arc::clone(&namespaces), Arc::clone(allowed_hosts), Arc::clone(calls), ports).await?;
        let mounting = spawn_blocking({
            let foundation = Arc::clone(foundation);
            let kill = Arc::clone(&kill);
            move || add_mounts(&foundation, view, &namespaces, kill)
        });
        let (sentry, cache_variables) = mounting.await??;
        for (name, value) in cache_variables {
            spawner.export(name, &value).await?;
        }
        Ok(Self(Arc::new(Parts {
            layout: Arc::clone(layout),
            spawner: Arc::new(spawner),
            sentry,
            doors: Mutex::new(doors),
            survivor_pipes: SurvivorPipes::default(),
            kill,
            ended,
        })))
    }

    /// Ends every process of the sandbox, closes its doors, and has the sentry make its last round.
    pub(super) async fn end(&self) {
        (self.0.kill)();
        if tokio::time::timeout(END_DEADLINE, self.0.ended.cancelled()).await.is_err() {
            tracing::warn!("the sandbox's processes have been killed, and have not all ended yet");
        }
        let mut doors = std::mem::take(&mut *self.0.doors.lock());
        doors.shutdown().await;
        let sentry = Arc::clone(&self.0.sentry);
        _ = spawn_blocking(move || sentry.dismiss()).await;
    }

    /// Has the sentry check the rules for a script, unless it is one of those that only end processes.
    async fn admit(&self, role: Role) -> Result<Option<Pass>, Error> {
        if matches!(role, Role::Reaper | Role::Watchdog) {
            return Ok(None);
        }
        match self.0.sentry.admit().await {
            Ok(pass) => Ok(Some(pass)),
            Err(cause) => {
                Err(Error::Unavailable(format!("Nothing was run, since the rules could not be kept: {cause}.")))
            }
        }
    }

    fn follow(&self, child: ChildProcess, stdin: Option<StdinWriter>, pass: Option<Pass>) -> ConfinedProcess {
        ConfinedProcess { child, stdin, feeder: None, pass, round: None, sandbox: self.clone() }
    }
}

/// Returns a function that kills process 1, and with it the sandbox. It cannot hit a later process with the same id.
fn killer_of(init_pid: u32) -> io::Result<Arc<dyn Fn() + Send + Sync>> {
    let pid = init_pid.try_into().ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    Ok(Arc::new(move || _ = pidfd_send_signal(&process, Signal::KILL)))
}

/// A variable that leads to a cache, and its value.
type CacheVariable = (&'static str, String);

/// Mounts the caches and then the covers, some of which lie on the caches, and posts the sentry. This blocks.
fn add_mounts(
    foundation: &Foundation,
    view: View,
    namespaces: &Namespaces,
    kill: Arc<dyn Fn() + Send + Sync>,
) -> io::Result<(Arc<Sentry>, Vec<CacheVariable>)> {
    let Foundation { setup, layout, storage, janitor, calls, .. } = foundation;
    let cache_variables = caches::set_up(setup, layout, storage, namespaces);
    view.restore([(Path::new(EXCHANGE), Cover::ReadOnly), (Path::new(STAGING), Cover::Hidden)])?;
    let equipment = Equipment {
        layout: Arc::clone(layout),
        view,
        git: Git::find(setup, layout),
        repositories: Repositories::new(layout, Placeholders::new(Arc::clone(janitor))),
        calls: Arc::clone(calls),
    };
    let calls = Arc::clone(calls);
    let alarm = move |cause: &io::Error| {
        kill();
        calls.note(format!("Everything in the sandbox was ended, since its rules could not be kept: {cause}."));
    };
    Ok((Sentry::post(equipment, Box::new(alarm))?, cache_variables))
}

fn cannot_start(cause: io::Error) -> Error {
    Error::Unavailable(format!("Could not start bash in the sandbox: {cause}. Nothing was run."))
}

#[async_trait]
impl Backend for Sandbox {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if request.pty {
            return spawn_on_pty(self, &Terminals(self.clone()), request).await;
        }
        let pass = self.admit(request.role).await?;
        let input = if matches!(request.stdin, Stdin::Empty) { ScriptInput::Nothing } else { ScriptInput::Everything };
        let (child, mut stdin) = self.0.spawner.run(&frame(&request.script, input)).await.map_err(cannot_start)?;
        let mut process = self.follow(child, None, pass);
        match request.stdin {
            Stdin::Empty => {}
            Stdin::Stream => process.stdin = Some(stdin),
            Stdin::Bytes(bytes) => {
                // A script may end without reading its input, so a failed write is no fault.
                let feed = async move { _ = stdin.write_all(&bytes).await };
                process.feeder = Some(AbortOnDropHandle::new(tokio::spawn(feed)));
            }
        }
        Ok(Box::new(process))
    }

    fn spawn_deadline(&self) -> Option<Duration> {
        Some(SPAWN_DEADLINE)
    }

    fn start_directory(&self) -> Option<String> {
        Some(self.0.layout.project.to_string_lossy().into_owned())
    }

    fn writable_folders(&self) -> Option<Vec<String>> {
        Some(self.0.layout.writable_names())
    }

    fn has_ended(&self) -> bool {
        self.0.ended.is_cancelled()
    }

    /// The sandbox is shared, and stays until its provider shuts down.
    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Starts bash on a terminal, for [`spawn_on_pty`].
struct Terminals(Sandbox);

#[async_trait]
impl Transport for Terminals {
    async fn open(&self, command: &[&str], _: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let sandbox = &self.0;
        let pass = sandbox.admit(Role::User).await?;
        let mut child = sandbox.0.spawner.run_on_terminal(command).await.map_err(cannot_start)?;
        let stdin = child.take_stdin();
        Ok(Box::new(sandbox.follow(child, stdin, pass)))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct ConfinedProcess {
    child: ChildProcess,
    stdin: Option<StdinWriter>,
    /// The task that writes input which was known in advance.
    feeder: Option<AbortOnDropHandle<()>>,
    pass: Option<Pass>,
    /// The round that follows the script. Its exit is reported only afterwards, so that the person's Git is safe to
    /// run as soon as a call has returned.
    round: Option<JoinHandle<()>>,
    sandbox: Sandbox,
}

#[async_trait]
impl Process for ConfinedProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        let event = self.child.next().await;
        if matches!(event, Ok(Event::Stdout(_) | Event::Stderr(_))) {
            return event;
        }
        if let Some(mut pass) = self.pass.take() {
            self.round = pass.hand_in();
        }
        if let Some(round) = &mut self.round {
            _ = round.await;
            self.round = None;
        }
        event
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }
}

impl Drop for ConfinedProcess {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.sandbox.0.survivor_pipes.adopt(self.child.take_open_pipes(), &runtime);
        }
    }
}
