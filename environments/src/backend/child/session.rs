//! Gives a child process a session of its own, and a terminal if it wants one.

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::process::Command;

use crate::ChannelKind;

/// The signals that a child gets back at their defaults, since whoever started this process may have had them ignored.
pub(super) const RESET_SIGNALS: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGQUIT, libc::SIGTERM];

const TERMINAL_SIZE: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };

/// Makes the command start a session of its own, which keeps it away from the user's terminal and its Ctrl-C.
#[expect(unsafe_code, reason = "a session can only be started between fork and exec")]
pub(crate) fn start_own_session(command: &mut Command, kind: ChannelKind) {
    // SAFETY: the closure makes only async-signal-safe calls and allocates nothing. Descriptor 0 is open, because the
    // standard library has set up the child's streams by then.
    unsafe {
        command.pre_exec(move || {
            for signal in RESET_SIGNALS {
                libc::signal(signal, libc::SIG_DFL);
            }
            rustix::process::setsid()?;
            if kind == ChannelKind::Pty {
                rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?;
            }
            Ok(())
        });
    }
}

/// The two ends of a pseudo-terminal.
pub(crate) struct Pty {
    /// The end that this process reads and writes.
    pub(crate) master: OwnedFd,
    /// The end that the child sees as its terminal.
    pub(super) terminal: OwnedFd,
}

impl Pty {
    /// Opens both ends as close-on-exec. Those of `openpty` could leak into a shell that another thread starts.
    pub(super) fn open() -> io::Result<Self> {
        let open = |path: &CStr| rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
        let master = open(c"/dev/ptmx")?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let terminal = open(&pty::ptsname(&master, Vec::new())?)?;
        tcsetwinsize(&terminal, TERMINAL_SIZE)?;
        Ok(Self { master, terminal })
    }

    /// Opens a terminal among those of a sandbox, given its `/dev/pts`. Also returns the terminal's path there.
    #[cfg(all(feature = "confined", target_os = "linux"))]
    pub(crate) fn open_in(terminals: &OwnedFd) -> io::Result<(Self, String)> {
        let master =
            rustix::fs::openat(terminals, "ptmx", OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        pty::unlockpt(&master)?;
        let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
        let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
        tcsetwinsize(&terminal, TERMINAL_SIZE)?;
        let number = rustix::fs::minor(rustix::fs::fstat(&terminal)?.st_rdev);
        Ok((Self { master, terminal }, format!("/dev/pts/{number}")))
    }
}
