//! Sends a file or an archive to the sandbox, a piece at a time.
//!
//! Each piece is the input of a raw script. That works on every backend, keeps the channel for the next script, and
//! lets the far end tell the end of the data from a connection that broke. A small file takes one round trip.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::error::{FileError, FileFault};
use super::pace::{Kind, NO_TAR, Pace, Transferred, no_tar};
use super::staging::Staging;
use crate::{Ending, Error, Script, Shell, compact_script, quote, random_id};

static LOCATE: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("locate.sh")));
static UPLOAD: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("upload.sh")));

const PIECE_BYTES: usize = 4 << 20;
/// How long the last piece of a folder may take, which includes unpacking all of them.
const UNPACK_DEADLINE: Duration = Duration::from_secs(3_600);

/// An upload that has begun. Nothing has its real name until [`Upload::commit`], and a drop removes what was sent.
pub(super) struct Upload {
    shell: Shell,
    path: String,
    kind: Kind,
    mode: Option<u32>,
    pace: Pace,
    /// The bash that every piece and the cleanup start with.
    preamble: String,
    /// What has been read and not sent. The last piece waits here for the commit.
    piece: Vec<u8>,
    pieces_sent: u64,
    bytes_sent: u64,
    size: Option<u64>,
    /// Set from the first piece that is not the last.
    staging: Option<Staging>,
}

impl Upload {
    pub(super) fn new(shell: Shell, path: String, kind: Kind, mode: Option<u32>, pace: Pace) -> Self {
        let kind_word = if kind == Kind::File { "file" } else { "folder" };
        let preamble =
            format!("path={} kind={kind_word} name=.toolyard-{}.part\n{}", quote(&path), random_id(), *LOCATE);
        Self {
            shell,
            path,
            kind,
            mode,
            pace,
            preamble,
            piece: Vec::new(),
            pieces_sent: 0,
            bytes_sent: 0,
            size: None,
            staging: None,
        }
    }

    /// Sends all of `content` but its last piece. `size` is only for reports of progress.
    pub(super) async fn send(&mut self, content: impl AsyncRead + Unpin, size: Option<u64>) -> Result<(), FileError> {
        self.size = size;
        let sent = self.send_pieces(content).await;
        if sent.is_err() {
            self.discard().await;
        }
        sent
    }

    /// Removes what has been sent, and waits until that is done.
    pub(super) async fn discard(&mut self) {
        if let Some(staging) = self.staging.take() {
            staging.discard().await;
        }
    }

    /// Sends the last piece, and gives the upload its real name. That runs to its end even if this future is dropped.
    pub(super) async fn commit(mut self) -> Result<Transferred, FileError> {
        if self.pace.cancellation.is_cancelled() {
            self.discard().await;
            return Err(FileError::Cancelled);
        }
        let close_delay = self.shell.delay_close()?;
        let committing = tokio::spawn(async move {
            let committed = self.send_last_piece().await;
            drop(close_delay);
            committed
        });
        committing.await.unwrap_or_else(|panic| Err(Error::Lost(format!("the upload crashed: {panic}")).into()))
    }

    async fn send_pieces(&mut self, mut content: impl AsyncRead + Unpin) -> Result<(), FileError> {
        while self.fill_piece(&mut content).await? {
            if self.staging.is_none() {
                self.staging = Some(Staging::new(self.shell.lease.clone(), self.cleanup()));
            }
            let script = self.take_piece("is_last=false").timeout(self.pace.patience);
            self.run(script.cancellation(&self.pace.cancellation)).await?;
            // An upload that has needed one whole piece will probably need another.
            self.piece.reserve_exact(PIECE_BYTES);
        }
        Ok(())
    }

    /// Reads until the piece is full, and returns `false` if the content ends first.
    async fn fill_piece(&mut self, content: &mut (impl AsyncRead + Unpin)) -> Result<bool, FileError> {
        while self.piece.len() < PIECE_BYTES {
            let mut room = (&mut *content).take((PIECE_BYTES - self.piece.len()) as u64);
            match self.pace.step(room.read_buf(&mut self.piece)).await? {
                Ok(0) => return Ok(false),
                Ok(_) => {}
                Err(cause) => {
                    let reason = format!("Nothing was written, since the content could not be read: {cause}");
                    return Err(FileError::at(&self.path, FileFault::Other, reason));
                }
            }
        }
        Ok(true)
    }

    async fn send_last_piece(mut self) -> Result<Transferred, FileError> {
        let deadline = if self.kind == Kind::Folder { UNPACK_DEADLINE } else { self.pace.patience };
        let script = self.take_piece("is_last=true").timeout(deadline);
        if let Err(cause) = self.run(script).await {
            self.discard().await;
            return Err(cause);
        }
        if let Some(staging) = self.staging.take() {
            staging.release();
        }
        Ok(Transferred { path: self.path, kind: self.kind, bytes: self.bytes_sent })
    }

    /// Makes the script that carries the waiting piece, which then counts as sent.
    fn take_piece(&mut self, is_last: &str) -> Script {
        let piece = std::mem::take(&mut self.piece);
        let mode = self.mode.map(|mode| format!("{:04o}", mode & 0o7777)).unwrap_or_default();
        let position = format!("number={} offset={} length={}", self.pieces_sent, self.bytes_sent, piece.len());
        self.pieces_sent += 1;
        self.bytes_sent += piece.len() as u64;
        let source = format!("{}mode={mode} {position} {is_last}\n{}", self.preamble, *UPLOAD);
        Script::new(source).stdin(piece).after_kill(self.cleanup())
    }

    async fn run(&self, script: Script) -> Result<(), FileError> {
        let output = self.shell.raw(script).await.inspect_err(|cause| self.shell.lease.note_told(cause))?;
        match output.ending {
            Ending::Exited(0) => {
                (self.pace.progress)(self.bytes_sent, self.size);
                Ok(())
            }
            Ending::Exited(NO_TAR) => Err(no_tar()),
            Ending::Exited(_) => Err(FileError::from_stderr(&self.path, &output.stderr)),
            Ending::TimedOut => Err(self.pace.stalled()),
            Ending::Cancelled => Err(FileError::Cancelled),
        }
    }

    fn cleanup(&self) -> String {
        format!("{}discard", self.preamble)
    }
}
