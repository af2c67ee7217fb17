//! Writing to a job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::shell::foreground::END_OF_INPUT;
use crate::shell::output::Device;
use crate::{Error, ErrorKind, StdinWriter};

const WRITE_DEADLINE: Duration = Duration::from_secs(10);

/// A job's stdin.
pub(super) struct Input {
    device: Device,
    /// `None` once it is closed, and for a job that never had one.
    writer: Mutex<Option<StdinWriter>>,
    is_in_mid_line: AtomicBool,
    job_ended: CancellationToken,
}

impl Input {
    pub(super) fn new(device: Device, writer: Option<StdinWriter>, job_ended: CancellationToken) -> Self {
        Self { device, writer: Mutex::new(writer), is_in_mid_line: AtomicBool::new(false), job_ended }
    }

    /// Writes what an agent types.
    pub(super) async fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        self.send(bytes).await?;
        if let Some(last) = bytes.last() {
            self.is_in_mid_line.store(!matches!(*last, b'\r' | b'\n' | END_OF_INPUT), Ordering::Relaxed);
        }
        Ok(())
    }

    /// Writes bytes. If the job does not read them all in time, the error counts those that it got.
    pub(super) async fn send(&self, bytes: &[u8]) -> Result<(), Error> {
        let mut unsent = bytes;
        let sending = async {
            let mut writer = self.writer.lock().await;
            let writer = writer.as_mut()?;
            let written = writer.write_all_buf(&mut unsent).await;
            Some(written.and(writer.flush().await))
        };
        let reason = match self.job_ended.run_until_cancelled(timeout(WRITE_DEADLINE, sending)).await {
            Some(Ok(Some(Ok(())))) => return Ok(()),
            Some(Ok(Some(Err(cause)))) => cause.to_string(),
            Some(Ok(None)) => return Err(no_stdin()),
            Some(Err(_)) => format!("it read nothing more for {} s", WRITE_DEADLINE.as_secs()),
            None => "it ended".to_owned(),
        };
        let sent = bytes.len() - unsent.len();
        Err(Error::new(ErrorKind::Lost, format!("Only {sent} of {} bytes reached the process: {reason}.", bytes.len())))
    }

    /// Sends the end of input.
    pub(super) async fn close(&self) -> Result<(), Error> {
        if self.device == Device::Terminal {
            // The first Ctrl-D only ends an unfinished line.
            let presses = if self.is_in_mid_line.load(Ordering::Relaxed) { 2 } else { 1 };
            return self.write(&vec![END_OF_INPUT; presses]).await;
        }
        let closing = async {
            let writer = self.writer.lock().await.take();
            if let Some(mut writer) = writer {
                _ = writer.shutdown().await;
            }
        };
        let closed = timeout(WRITE_DEADLINE, closing).await;
        closed.map_err(|_| Error::new(ErrorKind::Stalled, "The process is not reading its stdin."))
    }

    /// Frees the descriptor of a job that has ended.
    pub(super) async fn release(&self) {
        *self.writer.lock().await = None;
    }
}

fn no_stdin() -> Error {
    let message = "The process has no stdin: it began in the foreground, its stdin was closed or did not survive a \
                   restart, or the backend has none. Start it again in the background to type into it.";
    Error::new(ErrorKind::Unsupported, message)
}
