//! A host process as a [`Process`].

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::Command;

use super::reader::Reader;
#[cfg(all(feature = "confined", target_os = "linux"))]
use super::reported;
use super::session::{Pty, start_own_session};
#[cfg(target_os = "linux")]
use super::unforked;
use crate::{ChannelKind, Error, Event, Process, StdinWriter};

/// Bash reports its state on stderr a line at a time, and each line would wake this process. A short command has ended
/// after this long, and its report is then read in one go.
const SHELL_STDERR_DELAY: Duration = Duration::from_millis(4);

/// A host process in a session of its own, as a [`Process`] with a streaming stdin.
#[derive(Debug)]
pub struct ChildProcess {
    child: Child,
    streams: Streams,
    exit_code: Option<i32>,
}

/// This process's ends of a child's streams.
#[derive(Debug)]
struct Streams {
    stdin: Option<Sender>,
    stdout: Reader,
    stderr: Reader,
}

#[derive(Debug)]
enum Child {
    Forked(tokio::process::Child),
    #[cfg(target_os = "linux")]
    Unforked(unforked::Child),
    #[cfg(all(feature = "confined", target_os = "linux"))]
    Reported(Receiver),
}

impl ChildProcess {
    /// Starts the command on pipes or on a terminal. It must be called inside a Tokio runtime.
    pub fn spawn(command: Command, kind: ChannelKind) -> io::Result<Self> {
        // All that can fail comes before the child is started, so that no child is left without an owner.
        let (streams, child_ends) = match kind {
            ChannelKind::Pipes => Streams::on_pipes(Duration::ZERO)?,
            ChannelKind::Pty => Streams::on_pty()?,
        };
        Ok(Self { child: Child::fork(command, kind, child_ends)?, streams, exit_code: None })
    }

    /// Gives up the output pipes that have not been read to their end, which a survivor may still hold.
    pub(crate) fn take_open_pipes(&mut self) -> Vec<Receiver> {
        let Streams { stdout, stderr, .. } = &mut self.streams;
        stdout.take_open_pipe().into_iter().chain(stderr.take_open_pipe()).collect()
    }
}

#[cfg(all(feature = "confined", target_os = "linux"))]
impl ChildProcess {
    /// Follows a shell that another process has started, through this process's ends of its stdin, stdout and stderr.
    /// That process prints the shell's exit code on `report`. Only a sweep can kill such a shell.
    pub(crate) fn reported(ends: [OwnedFd; 3], report: Receiver) -> io::Result<Self> {
        Ok(Self {
            child: Child::Reported(report),
            streams: Streams::of_pipes(ends, SHELL_STDERR_DELAY)?,
            exit_code: None,
        })
    }

    /// Does what [`ChildProcess::reported`] does, for a shell on a terminal.
    pub(crate) fn reported_on_terminal(master: OwnedFd, report: Receiver) -> io::Result<Self> {
        Ok(Self { child: Child::Reported(report), streams: Streams::of_terminal(master)?, exit_code: None })
    }
}

#[async_trait]
impl Process for ChildProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        let Streams { stdout, stderr, .. } = &mut self.streams;
        loop {
            if let Some(code) = self.exit_code {
                if let Some(bytes) = stdout.read_after_exit() {
                    return Ok(Event::Stdout(bytes));
                }
                return Ok(stderr.read_after_exit().map_or(Event::Exit(code), Event::Stderr));
            }
            tokio::select! {
                Some(bytes) = stdout.read() => return Ok(Event::Stdout(bytes)),
                Some(bytes) = stderr.read() => return Ok(Event::Stderr(bytes)),
                status = self.child.wait() => {
                    let status = status.map_err(|cause| Error::Lost(cause.to_string()))?;
                    self.exit_code = Some(shell_code(status));
                }
            }
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        Some(Box::new(self.streams.stdin.take()?))
    }

    async fn kill(&mut self) {
        // The id is known only until the child is reaped, so it cannot be another process's by now.
        if let Some(group) = self.child.pid() {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Returns the code that a shell would give for the status: 128 plus the number of a signal.
fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// A shell that is started over and over with the same words and variables, as cheaply as the kernel allows.
pub(crate) struct Program {
    /// The program's path, and then its arguments.
    command: Vec<CString>,
    /// Each has the form `NAME=VALUE`.
    variables: Vec<CString>,
    #[cfg(target_os = "linux")]
    can_skip_fork: bool,
}

impl Program {
    /// Prepares the command, whose first word is the program's path. It fails if any text holds a NUL.
    pub(crate) fn new<'a>(
        command: &[&OsStr],
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> io::Result<Self> {
        let command = command.iter().map(|word| CString::new(word.as_bytes()));
        let variables = variables.into_iter().map(|(name, value)| CString::new(format!("{name}={value}")));
        Ok(Self {
            command: command.collect::<Result<_, _>>()?,
            variables: variables.collect::<Result<_, _>>()?,
            #[cfg(target_os = "linux")]
            can_skip_fork: unforked::is_supported(),
        })
    }

    /// Starts the shell on pipes. It may inherit this process's directory and its limit on open files.
    ///
    /// The kernel hands out the lowest free descriptor. So refusing any from `descriptor_ceiling` up, with the error
    /// for too many open files, leaves those to the rest of this process.
    pub(crate) fn start(&self, descriptor_ceiling: RawFd) -> io::Result<ChildProcess> {
        let (streams, child_ends) = Streams::on_pipes(SHELL_STDERR_DELAY)?;
        if child_ends.iter().any(|end| end.as_raw_fd() >= descriptor_ceiling) {
            return Err(rustix::io::Errno::MFILE.into());
        }
        Ok(ChildProcess { child: self.start_child(child_ends)?, streams, exit_code: None })
    }

    fn start_child(&self, child_ends: [OwnedFd; 3]) -> io::Result<Child> {
        #[cfg(target_os = "linux")]
        if self.can_skip_fork {
            return unforked::Child::spawn(&self.command, &self.variables, child_ends).map(Child::Unforked);
        }
        let mut words = self.command.iter().map(|word| OsStr::from_bytes(word.as_bytes()));
        let mut command = Command::new(words.next().ok_or(io::ErrorKind::InvalidInput)?);
        let variables = self.variables.iter().filter_map(|variable| variable.to_str().ok()?.split_once('='));
        command.args(words).env_clear().envs(variables);
        Child::fork(command, ChannelKind::Pipes, child_ends)
    }
}

impl Streams {
    /// Opens three pipes. Also returns the child's stdin, stdout and stderr.
    fn on_pipes(stderr_delay: Duration) -> io::Result<(Self, [OwnedFd; 3])> {
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let streams = Self::of_pipes([stdin.into(), stdout.into(), stderr.into()], stderr_delay)?;
        Ok((streams, [child_stdin.into(), child_stdout.into(), child_stderr.into()]))
    }

    /// Opens a terminal, all of whose output arrives as stdout. Also returns the child's stdin, stdout and stderr.
    fn on_pty() -> io::Result<(Self, [OwnedFd; 3])> {
        let Pty { master, terminal } = Pty::open()?;
        let child_ends = [terminal.try_clone()?, terminal.try_clone()?, terminal];
        Ok((Self::of_terminal(master)?, child_ends))
    }

    fn of_pipes([stdin, stdout, stderr]: [OwnedFd; 3], stderr_delay: Duration) -> io::Result<Self> {
        Ok(Self {
            stdin: Some(writer(stdin)?),
            stdout: Reader::new(stdout, Duration::ZERO)?,
            stderr: Reader::new(stderr, stderr_delay)?,
        })
    }

    fn of_terminal(master: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            stdin: Some(writer(master.try_clone()?)?),
            stdout: Reader::new(master, Duration::ZERO)?,
            stderr: Reader::default(),
        })
    }
}

fn writer(descriptor: OwnedFd) -> io::Result<Sender> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    Sender::from_owned_fd_unchecked(descriptor)
}

impl Child {
    fn fork(mut command: Command, kind: ChannelKind, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Self> {
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        start_own_session(&mut command, kind);
        toolyard_protocol::restore_open_file_limit(command.as_std_mut());
        command.spawn().map(Self::Forked)
    }

    /// The child's id, until it has been reaped.
    fn pid(&self) -> Option<Pid> {
        match self {
            Self::Forked(child) => Pid::from_raw(child.id()?.try_into().ok()?),
            #[cfg(target_os = "linux")]
            Self::Unforked(child) => child.pid(),
            #[cfg(all(feature = "confined", target_os = "linux"))]
            Self::Reported(_) => None,
        }
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Forked(child) => child.wait().await,
            #[cfg(target_os = "linux")]
            Self::Unforked(child) => child.wait().await,
            #[cfg(all(feature = "confined", target_os = "linux"))]
            Self::Reported(report) => reported::wait(report).await,
        }
    }
}
