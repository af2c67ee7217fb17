//! One output of a host process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep_until};

use crate::backend::throttle::Throttle;

/// Most commands print little, so a buffer has this size until a read fills it.
const FIRST_BUFFER_BYTES: usize = 4 << 10;
const FULL_BUFFER_BYTES: usize = 64 << 10;
/// The most that a pipe can hold. Anything past it was written after the shell ended.
const MAX_PIPE_BYTES: usize = 1 << 20;
/// The least that a read of unwanted output counts for, since being woken costs more than copying a few bytes.
const WAKE_COST_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
enum Pipe {
    /// Tokio does not know of the pipe yet, so a write to it does not wake this process.
    Unwatched(OwnedFd),
    Watched(Receiver),
    #[default]
    Ended,
}

/// Reads a pipe or a terminal. Dropping it before the end leaves a task that discards the rest.
#[derive(Debug, Default)]
pub(super) struct Reader {
    pipe: Pipe,
    watch_delay: Duration,
    watch_from: Option<Instant>,
    buffer: Vec<u8>,
    read_after_exit: usize,
}

impl Reader {
    /// Makes a reader that begins to watch its pipe `watch_delay` after the first call of [`Reader::read`].
    pub(super) fn new(pipe: OwnedFd, watch_delay: Duration) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let buffer = vec![0; FIRST_BUFFER_BYTES];
        Ok(Self { pipe: Pipe::Unwatched(pipe), watch_delay, watch_from: None, buffer, read_after_exit: 0 })
    }

    /// Waits for the next bytes, or returns `None` at the end.
    pub(super) async fn read(&mut self) -> Option<Bytes> {
        if matches!(self.pipe, Pipe::Unwatched(_)) && !self.watch_delay.is_zero() {
            let watch_from = self.watch_from.get_or_insert_with(|| Instant::now() + self.watch_delay);
            sleep_until(*watch_from).await;
        }
        self.watch();
        let Pipe::Watched(pipe) = &mut self.pipe else { return None };
        let read = read_past_false_end(pipe, &mut self.buffer).await;
        self.take_chunk(read)
    }

    /// Returns bytes that are in the pipe now, without waiting for a survivor that still holds it.
    pub(super) fn read_after_exit(&mut self) -> Option<Bytes> {
        if self.read_after_exit >= MAX_PIPE_BYTES {
            return None;
        }
        let pipe = match &self.pipe {
            Pipe::Unwatched(pipe) => pipe.as_fd(),
            Pipe::Watched(pipe) => pipe.as_fd(),
            Pipe::Ended => return None,
        };
        // Tokio would not read before it has heard that the pipe is ready, so this goes around it.
        let read = rustix::io::read(pipe, &mut self.buffer[..]);
        if read == Err(rustix::io::Errno::AGAIN) {
            return None;
        }
        let bytes = self.take_chunk(read.map_err(io::Error::from))?;
        self.read_after_exit += bytes.len();
        Some(bytes)
    }

    /// Gives up the pipe, unless its end has been read. This must be called inside a Tokio runtime.
    pub(super) fn take_open_pipe(&mut self) -> Option<Receiver> {
        self.watch();
        match std::mem::take(&mut self.pipe) {
            Pipe::Watched(pipe) => Some(pipe),
            Pipe::Unwatched(_) | Pipe::Ended => None,
        }
    }

    fn watch(&mut self) {
        self.pipe = match std::mem::take(&mut self.pipe) {
            Pipe::Unwatched(pipe) => Receiver::from_owned_fd_unchecked(pipe).map_or(Pipe::Ended, Pipe::Watched),
            other => other,
        };
    }

    /// Returns the bytes that a read put into the buffer, or notes the end of the pipe.
    fn take_chunk(&mut self, read: io::Result<usize>) -> Option<Bytes> {
        // A terminal reports its end as an error.
        let Ok(length @ 1..) = read else {
            self.pipe = Pipe::Ended;
            return None;
        };
        let bytes = Bytes::copy_from_slice(&self.buffer[..length]);
        if length == self.buffer.len() {
            self.buffer.resize(FULL_BUFFER_BYTES, 0);
        }
        Some(bytes)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if let Some(pipe) = self.take_open_pipe() {
            runtime.spawn(discard_output(pipe));
        }
    }
}

/// Reads a pipe to its end at a gentle pace. A survivor that holds the pipe would die of SIGPIPE if it were closed.
pub(crate) async fn discard_output(pipe: Receiver) {
    let mut throttle = Throttle::new();
    while pipe.readable().await.is_ok() {
        // The buffer is made for each read, so that a silent survivor costs no memory.
        let read = pipe.try_read_buf(&mut Vec::with_capacity(FULL_BUFFER_BYTES));
        match read {
            Ok(length @ 1..) => throttle.spend(length.max(WAKE_COST_BYTES)).await,
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => return,
        }
    }
}

/// Linux can report a terminal's end while its last output is still on the way. A read that starts later waits for it.
async fn read_past_false_end(source: &mut (impl AsyncRead + Unpin), buffer: &mut [u8]) -> io::Result<usize> {
    match source.read(buffer).await {
        Err(_) => source.read(buffer).await,
        read => read,
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::io::StreamReader;

    use super::*;

    #[tokio::test]
    async fn a_terminal_has_ended_only_when_it_says_so_twice() {
        let end = || Err(io::Error::from_raw_os_error(libc::EIO));
        let mut terminal = StreamReader::new(futures_util::stream::iter([end(), Ok(&b"last"[..]), end(), end()]));
        let mut buffer = [0; 4];
        assert_eq!(read_past_false_end(&mut terminal, &mut buffer).await.unwrap(), 4);
        assert_eq!(&buffer, b"last");
        assert!(read_past_false_end(&mut terminal, &mut buffer).await.is_err());
    }
}
