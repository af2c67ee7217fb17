//! Starts a process in a session of its own without copying this one, which the standard library cannot yet do.
//! A fork takes a fifth of the time of a short command.
#![expect(unsafe_code, reason = "only libc can ask posix_spawn for a session, or open a pidfd")]

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use tokio::net::unix::pipe::Receiver;

use super::RESET_SIGNALS;

/// A child that has yet to be reaped, until `wait` returns.
#[derive(Debug)]
pub(super) struct Child(Option<Unreaped>);

#[derive(Debug)]
struct Unreaped {
    id: libc::pid_t,
    ended: Receiver,
}

/// Whether the kernel can report a child's end through a descriptor.
pub(super) fn is_supported() -> bool {
    open_pidfd(std::process::id().cast_signed()).is_ok()
}

impl Child {
    pub(super) fn spawn(
        program: &Path,
        arguments: &[&str],
        variables: &BTreeMap<String, String>,
        streams: [OwnedFd; 3],
    ) -> io::Result<Self> {
        let words = [program.as_os_str().as_bytes()].into_iter().chain(arguments.iter().map(|word| word.as_bytes()));
        let words: Vec<_> = words.map(CString::new).collect::<Result<_, _>>()?;
        let variables = variables.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
        let id = posix_spawn(&words, &variables.collect::<Result<Vec<_>, _>>()?, &streams)?;
        // A pidfd becomes readable as a pipe does.
        let ended = open_pidfd(id).and_then(Receiver::from_owned_fd_unchecked).inspect_err(|_| {
            // SAFETY: the child is ours and unreaped, and waitpid allows a null status.
            unsafe {
                libc::kill(id, libc::SIGKILL);
                libc::waitpid(id, std::ptr::null_mut(), 0);
            }
        })?;
        Ok(Self(Some(Unreaped { id, ended })))
    }

    pub(super) fn id(&self) -> Option<u32> {
        self.0.as_ref().map(|child| child.id.cast_unsigned())
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.0.as_ref().ok_or(io::ErrorKind::NotFound)?.wait().await;
        self.0 = None;
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let (Some(child), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { child.wait().await });
        }
    }
}

impl Unreaped {
    async fn wait(&self) -> io::Result<ExitStatus> {
        let reap = || {
            let mut status = 0;
            // SAFETY: the pointer is to a live local.
            match unsafe { libc::waitpid(self.id, &mut status, libc::WNOHANG) } {
                -1 => Err(io::Error::last_os_error()),
                0 => Err(io::ErrorKind::WouldBlock.into()),
                _ => Ok(ExitStatus::from_raw(status)),
            }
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

fn open_pidfd(id: libc::pid_t) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers, and nobody else owns the descriptor that it returns.
    unsafe {
        match libc::syscall(libc::SYS_pidfd_open, id, 0) {
            -1 => Err(io::Error::last_os_error()),
            pidfd => Ok(OwnedFd::from_raw_fd(pidfd as c_int)),
        }
    }
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// The first word is the program's path.
fn posix_spawn(words: &[CString], variables: &[CString], streams: &[OwnedFd; 3]) -> io::Result<libc::pid_t> {
    let pointers = |texts: &[CString]| -> Vec<*mut c_char> {
        texts.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
    };
    let (argv, envp) = (pointers(words), pointers(variables));
    let flags =
        (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as libc::c_short | libc::POSIX_SPAWN_SETSID;
    let (mut actions, mut attributes, mut signals) =
        (MaybeUninit::zeroed(), MaybeUninit::zeroed(), MaybeUninit::zeroed());
    let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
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
            check(libc::posix_spawnattr_setflags(attributes, flags))?;
            let mut id = 0;
            check(libc::posix_spawn(&mut id, argv[0], actions, attributes, argv.as_ptr(), envp.as_ptr())).map(|()| id)
        });
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        spawned
    }
}
