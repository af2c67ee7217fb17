//! One output of a host process.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep_until};

use super::non_blocking;

const CHUNK: usize = 64 << 10;
/// The most that a pipe can hold. Anything past it was written after the shell ended.
const MAX_PIPE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Reader {
    /// The pipe, until it is watched. Each write to a watched pipe wakes this process.
    unwatched: Option<OwnedFd>,
    watched: Option<Receiver>,
    delay: Duration,
    watch_from: Option<Instant>,
    buffer: Vec<u8>,
    read_after_exit: usize,
}

impl Reader {
    /// The pipe is watched from `delay` after the first read.
    pub(super) fn new(pipe: Option<OwnedFd>, delay: Duration) -> io::Result<Self> {
        let unwatched = pipe.map(non_blocking).transpose()?;
        Ok(Self { unwatched, watched: None, delay, watch_from: None, buffer: vec![0; 4_096], read_after_exit: 0 })
    }

    pub(super) async fn read(&mut self) -> Option<Bytes> {
        if self.unwatched.is_some() && !self.delay.is_zero() {
            sleep_until(*self.watch_from.get_or_insert_with(|| Instant::now() + self.delay)).await;
        }
        self.watch();
        let read = read_past_false_end(self.watched.as_mut()?, &mut self.buffer).await;
        self.chunk(read)
    }

    /// What is in the pipe now, without waiting for whoever else holds it.
    pub(super) fn rest(&mut self) -> Option<Bytes> {
        let pipe = self.watched.as_ref().map(AsFd::as_fd).or(self.unwatched.as_ref().map(AsFd::as_fd));
        // Tokio would not read before it has heard that the pipe is ready, so this goes through a copy.
        let copy = pipe.filter(|_| self.read_after_exit < MAX_PIPE_BYTES)?.try_clone_to_owned();
        match copy.and_then(|copy| File::from(copy).read(&mut self.buffer)) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => None,
            read => self.chunk(read).inspect(|bytes| self.read_after_exit += bytes.len()),
        }
    }

    fn watch(&mut self) {
        if let Some(pipe) = self.unwatched.take() {
            self.watched = Receiver::from_owned_fd_unchecked(pipe).ok();
        }
    }

    fn chunk(&mut self, read: io::Result<usize>) -> Option<Bytes> {
        // A terminal reports its end as an error.
        let Ok(length @ 1..) = read else {
            (self.unwatched, self.watched) = (None, None);
            return None;
        };
        let bytes = Bytes::copy_from_slice(&self.buffer[..length]);
        if length == self.buffer.len() {
            self.buffer.resize(CHUNK, 0);
        }
        Some(bytes)
    }
}

/// Linux can report a terminal's end while its last output is still on the way. A read that starts later waits for it.
async fn read_past_false_end(source: &mut (impl AsyncRead + Unpin), buffer: &mut [u8]) -> io::Result<usize> {
    match source.read(buffer).await {
        Err(_) => source.read(buffer).await,
        read => read,
    }
}

impl Drop for Reader {
    /// A descendant that still holds the pipe would die of SIGPIPE if nobody read it.
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        self.watch();
        if let Some(mut pipe) = self.watched.take() {
            let mut buffer = std::mem::take(&mut self.buffer);
            runtime.spawn(async move { while let Ok(1..) = pipe.read(&mut buffer).await {} });
        }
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
