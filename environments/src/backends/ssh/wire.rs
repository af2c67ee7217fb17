//! Calling libssh2 without blocking, on its terms.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use ssh2::BlockDirections;

use super::login::Link;

/// Waits for any of the events, and fills in those that happened. A signal may end the wait early.
pub(super) fn poll(interests: &mut [PollFd<'_>], longest: Duration) -> io::Result<()> {
    let longest = Timespec::try_from(longest).map_err(io::Error::other)?;
    match rustix::event::poll(interests, Some(&longest)) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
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
                    BlockDirections::Outbound | BlockDirections::Both => self.wait(PollFlags::OUT, deadline)?,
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
                None => self.wait(PollFlags::IN, deadline)?,
            }
        }
    }

    /// Sends a keepalive once there is room for it, since libssh2 forgets one that it could send only in part.
    pub(super) fn send_keepalive(&self) -> io::Result<()> {
        self.wait(PollFlags::OUT, Instant::now() + self.patience)?;
        Ok(self.link.session.keepalive_send().map(drop)?)
    }

    fn wait(&self, events: PollFlags, deadline: Instant) -> io::Result<()> {
        let mut socket = [PollFd::new(&self.link.socket, events)];
        while socket[0].revents().is_empty() {
            let time_left = deadline.checked_duration_since(Instant::now()).ok_or_else(|| self.silence())?;
            poll(&mut socket, time_left)?;
        }
        Ok(())
    }

    pub(super) fn silence(&self) -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, format!("the server was silent for {} s", self.patience.as_secs()))
    }
}
