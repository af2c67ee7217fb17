//! The one place that starts a process on the host for a backend.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

use crate::{ChannelKind, Error, Event, Process, StdinWriter};

const CHUNK: usize = 64 << 10;
/// The most that a pipe can hold. Anything past it was written after the shell ended.
const MAX_PIPE_BYTES: usize = 1 << 20;

/// A host process in a session of its own, as a [`Process`] with a streaming stdin.
#[derive(Debug)]
pub struct ChildProcess {
    child: Child,
    stdin: Option<Sender>,
    stdout: Reader,
    stderr: Reader,
    exit_code: Option<i32>,
}

impl ChildProcess {
    /// Starts the command on pipes or on a terminal. It must be called inside a Tokio runtime.
    pub fn spawn(mut command: Command, kind: ChannelKind) -> io::Result<Self> {
        let (stdin, stdout, stderr) = match kind {
            ChannelKind::Pipes => {
                let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
                command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
                (stdin.1.into(), Reader::new(stdout.0.into())?, Reader::new(stderr.0.into())?)
            }
            ChannelKind::Pty => {
                let (master, terminal) = open_pty()?;
                command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(Stdio::from(terminal));
                (master.try_clone()?, Reader::new(master)?, Reader::default())
            }
        };
        let stdin = Some(Sender::from_owned_fd_unchecked(non_blocking(stdin)?)?);
        start_own_session(&mut command, kind);
        Ok(Self { child: command.spawn()?, stdin, stdout, stderr, exit_code: None })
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
            for ignored_by_a_parent in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                libc::signal(ignored_by_a_parent, libc::SIG_DFL);
            }
            if libc::setsid() == -1 || (kind == ChannelKind::Pty && libc::ioctl(0, libc::TIOCSCTTY as _, 0) == -1) {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
}

#[expect(unsafe_code)]
fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut master, mut terminal) = (0, 0);
    let mut size = libc::winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are to live locals or null, and on success nobody else owns the two descriptors.
    let (master, terminal) = unsafe {
        if libc::openpty(&mut master, &mut terminal, std::ptr::null_mut(), std::ptr::null_mut(), &raw mut size) == -1 {
            return Err(io::Error::last_os_error());
        }
        (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(terminal))
    };
    // Clones are close-on-exec, which the originals are not.
    Ok((master.try_clone()?, terminal.try_clone()?))
}

#[expect(unsafe_code)]
fn non_blocking(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is open, and this fcntl takes no pointers.
    if unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(descriptor)
}

#[derive(Debug, Default)]
struct Reader {
    open: Option<Receiver>,
    buffer: Vec<u8>,
    read_after_exit: usize,
}

impl Reader {
    fn new(descriptor: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            open: Some(Receiver::from_owned_fd_unchecked(non_blocking(descriptor)?)?),
            buffer: vec![0; 4_096],
            read_after_exit: 0,
        })
    }

    async fn read(&mut self) -> Option<Bytes> {
        let read = self.open.as_mut()?.read(&mut self.buffer).await;
        self.chunk(read)
    }

    /// What is in the pipe now, without waiting for whoever else holds it.
    fn rest(&mut self) -> Option<Bytes> {
        // Tokio would not read before it has heard that the pipe is ready, so this goes through a copy.
        let copy = self.open.as_ref().filter(|_| self.read_after_exit < MAX_PIPE_BYTES)?.as_fd().try_clone_to_owned();
        match copy.and_then(|copy| File::from(copy).read(&mut self.buffer)) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => None,
            read => self.chunk(read).inspect(|bytes| self.read_after_exit += bytes.len()),
        }
    }

    fn chunk(&mut self, read: io::Result<usize>) -> Option<Bytes> {
        // A terminal reports its end as an error.
        let Ok(length @ 1..) = read else {
            self.open = None;
            return None;
        };
        let bytes = Bytes::copy_from_slice(&self.buffer[..length]);
        if length == self.buffer.len() {
            self.buffer.resize(CHUNK, 0);
        }
        Some(bytes)
    }
}

impl Drop for Reader {
    /// A descendant that still holds the pipe would die of SIGPIPE if nobody read it.
    fn drop(&mut self) {
        if let (Some(mut pipe), Ok(runtime)) = (self.open.take(), tokio::runtime::Handle::try_current()) {
            let mut buffer = std::mem::take(&mut self.buffer);
            runtime.spawn(async move { while let Ok(1..) = pipe.read(&mut buffer).await {} });
        }
    }
}
