//! The local backend: a fresh bash per command, started a moment before it is needed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::launcher::{BASH_ARGUMENTS, STUB, StubInput, frame, spawn_on_pty};
use crate::{
    Backend, Capabilities, ChannelKind, ChildProcess, Error, Event, Process, Progress, Provider, SandboxSpec, Setup,
    SpawnRequest, Stdin, StdinWriter, Transport, credentials, lock,
};

/// These would change how every bash starts, the file tools' included.
const SHELL_OPTION_VARIABLES: [&str; 5] = ["BASH_ENV", "BASHOPTS", "ENV", "POSIXLY_CORRECT", "SHELLOPTS"];

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    Ok(Arc::new(LocalProvider(Arc::clone(setup))))
}

struct LocalProvider(Arc<Setup>);

impl LocalProvider {
    fn bash(&self) -> Result<PathBuf, Error> {
        let folders = std::env::split_paths(self.0.variable("PATH").unwrap_or_default());
        let folders = folders.filter(|folder| folder.is_absolute()).chain(["/bin".into(), "/usr/bin".into()]);
        folders.map(|folder| folder.join("bash")).find(|path| path.is_file()).ok_or_else(|| {
            Error::Unavailable("bash was not found on PATH or in /bin. Install it, or choose another --backend.".into())
        })
    }
}

#[async_trait]
impl Provider for LocalProvider {
    fn place(&self) -> String {
        // Machines can share a home folder, and with it the checkpoint.
        format!("local:{}", std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { stdin: true, pty: true, host: true, ..Capabilities::default() }
    }

    async fn probe(&self) -> Result<(), Error> {
        self.bash().map(drop)
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        let mut variables = self.0.variables.clone();
        variables.retain(|name, _| {
            !credentials::is_withheld(name, &self.0)
                && !SHELL_OPTION_VARIABLES.contains(&name.as_str())
                && !name.starts_with("BASH_FUNC_")
        });
        let directory = match self.0.settings.cwd.as_deref() {
            Some(directory) if directory.starts_with('~') => None,
            directory => std::path::absolute(directory.filter(|name| !name.is_empty()).unwrap_or(".")).ok(),
        };
        let bash = Arc::new(Bash { program: self.bash()?, variables });
        Ok(Arc::new(Local { bash, directory, spare: Arc::default() }))
    }
}

struct Bash {
    program: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Bash {
    fn start(&self, arguments: &[&str], kind: ChannelKind) -> Result<ChildProcess, Error> {
        let mut command = Command::new(&self.program);
        command.args(arguments).env_clear().envs(&self.variables).current_dir("/");
        ChildProcess::spawn(command, kind)
            .map_err(|cause| Error::Unavailable(format!("Could not start {}: {cause}", self.program.display())))
    }

    fn start_stub(&self) -> Result<ChildProcess, Error> {
        let stub = format!("cd /; {STUB}");
        let arguments = [&BASH_ARGUMENTS[1..], &["-c", &stub, "bash"]].concat();
        #[cfg(target_os = "linux")]
        if let Ok(child) = ChildProcess::spawn_shell(&self.program, &arguments, &self.variables) {
            return Ok(child);
        }
        self.start(&arguments, ChannelKind::Pipes)
    }
}

#[async_trait]
impl Transport for Bash {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        Ok(Box::new(self.start(&command[1..], kind)?))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[derive(Default)]
enum Spare {
    #[default]
    None,
    Starting,
    Ready(Box<ChildProcess>),
    Closed,
}

struct Local {
    bash: Arc<Bash>,
    directory: Option<PathBuf>,
    spare: Arc<Mutex<Spare>>,
}

impl Local {
    fn take_spare(&self) -> Option<ChildProcess> {
        let mut spare = lock(&self.spare);
        match std::mem::take(&mut *spare) {
            Spare::Ready(child) => return Some(*child),
            other => *spare = other,
        }
        None
    }

    fn start_spare(&self) {
        let mut spare = lock(&self.spare);
        if matches!(*spare, Spare::None) {
            *spare = Spare::Starting;
            let (bash, spare) = (Arc::clone(&self.bash), Arc::clone(&self.spare));
            tokio::task::spawn_blocking(move || {
                let started = bash.start_stub().map_or(Spare::None, |child| Spare::Ready(Box::new(child)));
                let mut spare = lock(&spare);
                if matches!(*spare, Spare::Starting) {
                    *spare = started;
                }
            });
        }
    }
}

/// Fails only if the stub is gone, in which case it has run nothing.
async fn hand_over(mut child: ChildProcess, framed: &[u8]) -> Result<(ChildProcess, StdinWriter), Error> {
    let gone = || Error::Unavailable("bash ended before it could read the command.".into());
    let mut stdin = child.take_stdin().ok_or_else(gone)?;
    stdin.write_all(framed).await.map_err(|_| gone())?;
    Ok((child, stdin))
}

#[async_trait]
impl Backend for Local {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if request.pty {
            return spawn_on_pty(self, &*self.bash, request).await;
        }
        let input = if matches!(request.stdin, Stdin::Empty) { StubInput::Null } else { StubInput::Rest };
        let framed = frame(&request.script, input);
        let from_spare = match self.take_spare() {
            Some(spare) => hand_over(spare, &framed).await.ok(),
            None => None,
        };
        let (child, mut writer) = match from_spare {
            Some(started) => started,
            None => hand_over(self.bash.start_stub()?, &framed).await?,
        };
        self.start_spare();
        let mut process = LocalProcess { child, stdin: None, feeder: None };
        match request.stdin {
            Stdin::Empty => {}
            Stdin::Stream => process.stdin = Some(writer),
            // A script may end without reading its input, so a failed write is no fault.
            Stdin::Bytes(bytes) => {
                process.feeder = Some(tokio::spawn(async move { _ = writer.write_all(&bytes).await }))
            }
        }
        Ok(Box::new(process))
    }

    fn start_directory(&self) -> Option<String> {
        self.directory.as_ref().map(|directory| directory.to_string_lossy().into_owned())
    }

    async fn close(&self) -> Result<(), Error> {
        let spare = std::mem::replace(&mut *lock(&self.spare), Spare::Closed);
        if let Spare::Ready(mut child) = spare {
            child.kill().await;
            while !matches!(child.next().await, Ok(Event::Exit(_)) | Err(_)) {}
        }
        Ok(())
    }
}

struct LocalProcess {
    child: ChildProcess,
    stdin: Option<StdinWriter>,
    feeder: Option<tokio::task::JoinHandle<()>>,
}

#[async_trait]
impl Process for LocalProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        self.child.next().await
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.child.kill().await;
    }
}

impl Drop for LocalProcess {
    fn drop(&mut self) {
        self.feeder.iter().for_each(tokio::task::JoinHandle::abort);
    }
}
