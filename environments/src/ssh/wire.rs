//! Calling libssh2 without blocking, on its terms.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use ssh2::BlockDirections;

use super::login::Link;

/// A descriptor and the events to wait for.
pub(super) fn interest(descriptor: &impl AsRawFd, events: i16) -> libc::pollfd {
    let fd: RawFd = descriptor.as_raw_fd();
    libc::pollfd { fd, events, revents: 0 }
}

/// Waits for any of the events, and fills in those that happened.
#[allow(unsafe_code)]
pub(super) fn poll(interests: &mut [libc::pollfd], longest: Duration) -> io::Result<()> {
    let milliseconds = i32::try_from(longest.as_micros().div_ceil(1000)).unwrap_or(i32::MAX);
    // SAFETY: the pointer and the length describe one live slice.
    if unsafe { libc::poll(interests.as_mut_ptr(), interests.len() as libc::nfds_t, milliseconds) } >= 0 {
        return Ok(());
    }
    Some(io::Error::last_os_error()).filter(|error| error.kind() != io::ErrorKind::Interrupted).map_or(Ok(()), Err)
}

/// A session in non-blocking mode.
pub(super) struct Wire {
    pub(super) link: Link,
    /// How long the server may leave us waiting.
    pub(super) patience: Duration,
}

impl Wire {
    /// Makes a call; `None` means that it needs more from the server.
    ///
    /// A call that has sent part of a packet is repeated, because libssh2 allows no other until that is out.
    pub(super) fn attempt<T, E: Into<io::Error>>(
        &self,
        mut call: impl FnMut() -> Result<T, E>,
    ) -> io::Result<Option<T>> {
        let deadline = Instant::now() + self.patience;
        loop {
            match call().map_err(Into::into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => match self.link.session.block_directions() {
                    BlockDirections::Outbound | BlockDirections::Both => self.wait(libc::POLLOUT, deadline)?,
                    BlockDirections::Inbound | BlockDirections::None => return Ok(None),
                },
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Repeats a call until the server has answered it.
    pub(super) fn complete<T, E: Into<io::Error>>(&self, mut call: impl FnMut() -> Result<T, E>) -> io::Result<T> {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.attempt(&mut call)? {
                Some(value) => return Ok(value),
                None => self.wait(libc::POLLIN, deadline)?,
            }
        }
    }

    /// libssh2 forgets a keepalive that it could send only in part, so there has to be room for it.
    pub(super) fn send_keepalive(&self) -> io::Result<()> {
        self.wait(libc::POLLOUT, Instant::now() + self.patience)?;
        Ok(self.link.session.keepalive_send().map(drop)?)
    }

    fn wait(&self, events: i16, deadline: Instant) -> io::Result<()> {
        let mut socket = [interest(&self.link.socket, events)];
        while socket[0].revents == 0 {
            poll(&mut socket, deadline.checked_duration_since(Instant::now()).ok_or_else(|| self.silence())?)?;
        }
        Ok(())
    }

    pub(super) fn silence(&self) -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, format!("the server was silent for {} s", self.patience.as_secs()))
    }
}
