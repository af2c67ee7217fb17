//! The one place that starts a process on the host for a backend.

mod reader;
#[cfg(target_os = "linux")]
mod unforked;

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use rustix::fs::{self, Mode, OFlags};
use rustix::pty;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::net::unix::pipe::Sender;
use tokio::process::Command;

use self::reader::Reader;
use crate::{ChannelKind, Error, Event, Process, StdinWriter};

/// A parent may have had these ignored.
const RESET_SIGNALS: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGQUIT, libc::SIGTERM];

/// A host process in a session of its own, as a [`Process`] with a streaming stdin.
#[derive(Debug)]
pub struct ChildProcess {
    child: Child,
    stdin: Option<Sender>,
    stdout: Reader,
    stderr: Reader,
    exit_code: Option<i32>,
}

#[derive(Debug)]
enum Child {
    Forked(tokio::process::Child),
    #[cfg(target_os = "linux")]
    Unforked(unforked::Child),
}

impl Child {
    fn id(&self) -> Option<u32> {
        match self {
            Self::Forked(child) => child.id(),
            #[cfg(target_os = "linux")]
            Self::Unforked(child) => child.id(),
        }
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Forked(child) => child.wait().await,
            #[cfg(target_os = "linux")]
            Self::Unforked(child) => child.wait().await,
        }
    }
}

impl ChildProcess {
    /// Starts the command on pipes or on a terminal. It must be called inside a Tokio runtime.
    pub fn spawn(mut command: Command, kind: ChannelKind) -> io::Result<Self> {
        let (stdin, stdout, stderr) = match kind {
            ChannelKind::Pipes => {
                let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
                command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
                (stdin.1.into(), stdout.0.into(), Some(stderr.0.into()))
            }
            ChannelKind::Pty => {
                let (master, terminal) = open_pty()?;
                command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(Stdio::from(terminal));
                (master.try_clone()?, master, None)
            }
        };
        start_own_session(&mut command, kind);
        Self::start(stdin, stdout, Reader::new(stderr, Duration::ZERO)?, || command.spawn().map(Child::Forked))
    }

    /// A cheaper start for a shell that runs one script, where the kernel allows it. The directory is inherited.
    #[cfg(target_os = "linux")]
    pub(crate) fn spawn_shell(
        program: &std::path::Path,
        arguments: &[&str],
        variables: &std::collections::BTreeMap<String, String>,
    ) -> io::Result<Self> {
        /// Bash reports its state a line at a time, and a short command has ended by then.
        const STDERR_DELAY: Duration = Duration::from_millis(4);

        if !unforked::is_supported() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let streams = [stdin.0.into(), stdout.1.into(), stderr.1.into()];
        let spawn = || unforked::Child::spawn(program, arguments, variables, streams).map(Child::Unforked);
        Self::start(stdin.1.into(), stdout.0.into(), Reader::new(Some(stderr.0.into()), STDERR_DELAY)?, spawn)
    }

    /// All that can fail comes before `spawn`, so that no child is left without an owner.
    fn start(
        stdin: OwnedFd,
        stdout: OwnedFd,
        stderr: Reader,
        spawn: impl FnOnce() -> io::Result<Child>,
    ) -> io::Result<Self> {
        let stdin = Some(Sender::from_owned_fd_unchecked(non_blocking(stdin)?)?);
        let stdout = Reader::new(Some(stdout), Duration::ZERO)?;
        Ok(Self { child: spawn()?, stdin, stdout, stderr, exit_code: None })
    }
}

#[async_trait]
impl Process for ChildProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(code) = self.exit_code {
                let rest = self.stdout.rest().map(Event::Stdout).or_else(|| self.stderr.rest().map(Event::Stderr));
                return Ok(rest.unwrap_or(Event::Exit(code)));
            }
            tokio::select! {
                Some(bytes) = self.stdout.read() => return Ok(Event::Stdout(bytes)),
                Some(bytes) = self.stderr.read() => return Ok(Event::Stderr(bytes)),
                status = self.child.wait() => {
                    self.exit_code = Some(shell_code(status.map_err(|cause| Error::Lost(cause.to_string()))?));
                }
            }
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        Some(Box::new(self.stdin.take()?))
    }

    #[expect(unsafe_code)]
    async fn kill(&mut self) {
        // The id is known only until the child is reaped, so it cannot be another process's by now.
        if let Some(group) = self.child.id().and_then(|id| i32::try_from(id).ok()) {
            // SAFETY: killpg takes no pointers.
            unsafe { libc::killpg(group, libc::SIGKILL) };
        }
    }
}

fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// A session of its own keeps the child away from the user's terminal and its Ctrl-C.
#[expect(unsafe_code)]
fn start_own_session(command: &mut Command, kind: ChannelKind) {
    // SAFETY: between fork and exec the closure makes only async-signal-safe calls, with no pointers.
    unsafe {
        command.pre_exec(move || {
            for signal in RESET_SIGNALS {
                libc::signal(signal, libc::SIG_DFL);
            }
            if libc::setsid() == -1 || (kind == ChannelKind::Pty && libc::ioctl(0, libc::TIOCSCTTY as _, 0) == -1) {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
}

/// Both ends are close-on-exec from the start. Those of `openpty` could leak into a shell that another thread starts.
fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let open = |path: &CStr| fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
    let master = open(c"/dev/ptmx")?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let terminal = open(&pty::ptsname(&master, Vec::new())?)?;
    tcsetwinsize(&terminal, Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((master, terminal))
}

fn non_blocking(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    fs::fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
    Ok(descriptor)
}
