//! Starts bash on this machine, and keeps one spare that is already waiting for its script.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::descriptors::{DescriptorQueue, is_shortage};
use super::survivor_pipes::SurvivorPipes;
use crate::backend::child::Program;
use crate::backend::stub::{BASH, STUB};
use crate::{ChannelKind, ChildProcess, Error, Event, Process, Role, StdinWriter};

/// What all of a provider's backends share.
pub(super) struct Shells {
    bash: PathBuf,
    variables: BTreeMap<String, String>,
    stub: Program,
    spare: Mutex<Spare>,
    pub(super) descriptors: Arc<DescriptorQueue>,
    pub(super) survivor_pipes: SurvivorPipes,
}

#[derive(Default)]
struct Spare {
    ready: Option<ChildProcess>,
    is_starting: bool,
    /// A spare is kept only while a backend is open.
    open_backends: usize,
}

impl Shells {
    pub(super) fn new(bash: PathBuf, variables: BTreeMap<String, String>) -> Result<Self, Error> {
        // The cheap way to start a process can set neither its directory nor its limits, so the stub does both.
        let mut source = String::from("cd /; ");
        if let Some(limit) = toolyard_protocol::original_open_file_limit() {
            source.push_str(&format!("ulimit -Sn {limit}; "));
        }
        source.push_str(&STUB);
        let mut command = vec![bash.as_os_str()];
        command.extend(BASH[1..].iter().chain(&["-c", &source, "bash"]).map(|word| OsStr::new(*word)));
        let stub = Program::new(&command, &variables).map_err(|cause| cannot_start(&bash, cause))?;
        Ok(Self {
            bash,
            variables,
            stub,
            spare: Mutex::default(),
            descriptors: Arc::default(),
            survivor_pipes: SurvivorPipes::default(),
        })
    }

    /// Hands a framed script to the spare stub or to a new one. Returns that bash and the rest of its stdin.
    pub(super) async fn run(self: &Arc<Self>, framed: &[u8], role: Role) -> Result<(ChildProcess, StdinWriter), Error> {
        let spare = self.spare.lock().ready.take();
        let mut started = match spare {
            Some(spare) => hand_over(spare, framed).await,
            None => None,
        };
        if started.is_none() {
            let stub = self.descriptors.open_with(role, |ceiling| self.stub.start(ceiling)).await;
            started = hand_over(stub.map_err(|cause| cannot_start(&self.bash, cause))?, framed).await;
        }
        self.start_spare();
        started.ok_or_else(|| Error::Unavailable("bash ended before it could read the command.".into()))
    }

    /// Starts a bash with these arguments, which is no stub.
    pub(super) async fn start_with(&self, arguments: &[&str], kind: ChannelKind) -> Result<ChildProcess, Error> {
        let start = |_ceiling| {
            let mut command = Command::new(&self.bash);
            command.args(arguments).env_clear().envs(&self.variables).current_dir("/");
            ChildProcess::spawn(command, kind)
        };
        self.descriptors.open_with(Role::User, start).await.map_err(|cause| cannot_start(&self.bash, cause))
    }

    pub(super) fn note_backend_opened(&self) {
        self.spare.lock().open_backends += 1;
    }

    /// Ends the spare if the last backend has closed.
    pub(super) async fn note_backend_closed(&self) {
        let unwanted = {
            let mut spare = self.spare.lock();
            spare.open_backends -= 1;
            if spare.open_backends == 0 { spare.ready.take() } else { None }
        };
        if let Some(mut stub) = unwanted {
            stub.kill().await;
            while let Ok(Event::Stdout(_) | Event::Stderr(_)) = stub.next().await {}
        }
    }

    /// Starts a spare on another thread, unless there is one or it would take descriptors from a waiting script.
    fn start_spare(self: &Arc<Self>) {
        let mut spare = self.spare.lock();
        if spare.ready.is_some() || spare.is_starting || self.descriptors.has_waiters() {
            return;
        }
        spare.is_starting = true;
        let shells = Arc::clone(self);
        tokio::task::spawn_blocking(move || {
            let started = shells.stub.start(shells.descriptors.ceiling()).ok();
            let mut spare = shells.spare.lock();
            spare.is_starting = false;
            // A stub that is dropped here sees the end of its input, and exits.
            if spare.open_backends > 0 {
                spare.ready = started;
            }
        });
    }
}

/// Writes the script to a stub. This fails only if the stub is gone, in which case it has run nothing.
async fn hand_over(mut stub: ChildProcess, framed: &[u8]) -> Option<(ChildProcess, StdinWriter)> {
    let mut stdin = stub.take_stdin()?;
    stdin.write_all(framed).await.ok()?;
    Some((stub, stdin))
}

fn cannot_start(bash: &Path, cause: io::Error) -> Error {
    if is_shortage(&cause) {
        let message = "Nothing was started: running commands and jobs hold all the open files that toolyard may have. \
                       Kill a job, or raise the hard limit (`ulimit -Hn`) before starting toolyard.";
        return Error::Unavailable(message.into());
    }
    Error::Unavailable(format!("Could not start {}: {cause}", bash.display()))
}
