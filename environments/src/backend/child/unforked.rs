//! Starts a process in a session of its own without copying this one, which the standard library cannot yet do.
//! A fork takes a fifth of the time of a short command.

use std::ffi::{CString, c_char, c_int, c_short};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, getpid, kill_process, pidfd_open, waitpid};
use tokio::net::unix::pipe::Receiver;

use super::session::RESET_SIGNALS;

/// A child process. Dropping it leaves a task to reap it.
#[derive(Debug)]
pub(super) struct Child {
    /// `None` once the child has been reaped.
    unreaped: Option<Unreaped>,
}

#[derive(Debug)]
struct Unreaped {
    pid: Pid,
    /// The child's pidfd. It becomes readable, as a pipe does, when the child ends.
    ended: Receiver,
}

/// Whether the kernel can report a child's end through a descriptor.
pub(super) fn is_supported() -> bool {
    pidfd_open(getpid(), PidfdFlags::empty()).is_ok()
}

impl Child {
    /// Starts `command`, whose first word is the program's path. Each variable has the form `NAME=VALUE`.
    pub(super) fn spawn(command: &[CString], variables: &[CString], streams: [OwnedFd; 3]) -> io::Result<Self> {
        let pid = posix_spawn(command, variables, &streams)?;
        drop(streams);
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).map_err(io::Error::from);
        match pidfd.and_then(Receiver::from_owned_fd_unchecked) {
            Ok(ended) => Ok(Self { unreaped: Some(Unreaped { pid, ended }) }),
            Err(cause) => {
                _ = kill_process(pid, Signal::KILL);
                _ = waitpid(Some(pid), WaitOptions::empty());
                Err(cause)
            }
        }
    }

    /// The child's id, until it has been reaped.
    pub(super) fn pid(&self) -> Option<Pid> {
        self.unreaped.as_ref().map(|child| child.pid)
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.unreaped.as_ref().ok_or(io::ErrorKind::NotFound)?.wait().await;
        self.unreaped = None;
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let (Some(child), Ok(runtime)) = (self.unreaped.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { child.wait().await });
        }
    }
}

impl Unreaped {
    async fn wait(&self) -> io::Result<ExitStatus> {
        let reap = || match waitpid(Some(self.pid), WaitOptions::NOHANG)? {
            Some((_, status)) => Ok(ExitStatus::from_raw(status.as_raw())),
            None => Err(io::ErrorKind::WouldBlock.into()),
        };
        loop {
            self.ended.readable().await?;
            match self.ended.try_io(reap) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                reaped => return reaped,
            }
        }
    }
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// Lists pointers to the texts, with a null pointer at the end.
fn pointers_to(texts: &[CString]) -> Vec<*mut c_char> {
    texts.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}

#[expect(unsafe_code, reason = "only libc can ask posix_spawn for a session")]
fn posix_spawn(command: &[CString], variables: &[CString], streams: &[OwnedFd; 3]) -> io::Result<Pid> {
    const FLAGS: c_short =
        (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as c_short | libc::POSIX_SPAWN_SETSID;

    let program = command.first().ok_or(io::ErrorKind::InvalidInput)?.as_ptr();
    let argv = pointers_to(command);
    let envp = pointers_to(variables);
    let mut actions = MaybeUninit::<libc::posix_spawn_file_actions_t>::zeroed();
    let mut attributes = MaybeUninit::<libc::posix_spawnattr_t>::zeroed();
    let mut signals = MaybeUninit::<libc::sigset_t>::zeroed();
    let actions = actions.as_mut_ptr();
    let attributes = attributes.as_mut_ptr();
    let signals = signals.as_mut_ptr();
    let mut pid = 0;
    // SAFETY: every pointer is to a local that outlives the block and is initialised by libc before its use.
    // Both lists end in null, and posix_spawn writes to neither.
    unsafe {
        check(libc::posix_spawn_file_actions_init(actions))?;
        let spawned = check(libc::posix_spawnattr_init(attributes)).and_then(|()| {
            for (stream, number) in streams.iter().zip(0..) {
                check(libc::posix_spawn_file_actions_adddup2(actions, stream.as_raw_fd(), number))?;
            }
            libc::sigemptyset(signals);
            check(libc::posix_spawnattr_setsigmask(attributes, signals))?;
            for signal in RESET_SIGNALS {
                libc::sigaddset(signals, signal);
            }
            check(libc::posix_spawnattr_setsigdefault(attributes, signals))?;
            check(libc::posix_spawnattr_setflags(attributes, FLAGS))?;
            check(libc::posix_spawn(&mut pid, program, actions, attributes, argv.as_ptr(), envp.as_ptr()))
        });
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        spawned?;
    }
    Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidData.into())
}
