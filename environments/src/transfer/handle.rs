//! The [`Transfer`]: the options of a transfer, and the ways to start one.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;

use super::download::Download;
use super::error::FileError;
use super::host_files::{self, Source};
use super::pace::{Kind, Pace, Transferred};
use super::upload::Upload;
use crate::{Error, ErrorKind, Shell};

/// A short `terminal.timeout` must not rule out a slow connection.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(60);

/// Which permissions an uploaded file gets.
#[derive(Clone, Copy)]
enum Mode {
    /// Those of the file on this machine, if it comes from one.
    OfSource,
    /// Those of the file that it replaces, or else the usual ones.
    OfTarget,
    Given(u32),
}

/// Moves files and folders. [`Shell::transfer`] makes one, and it can be used any number of times.
///
/// A path in the sandbox names the file or folder itself, and a relative one starts at the workspace's directory.
/// Missing parents are made, and a folder is merged into one that exists.
#[derive(Clone)]
#[must_use]
pub struct Transfer {
    shell: Shell,
    user: Option<String>,
    mode: Mode,
    max_bytes: u64,
    pace: Pace,
}

impl Shell {
    /// Prepares to move files into and out of this shell's sandbox.
    pub fn transfer(&self) -> Transfer {
        let pace = Pace {
            cancellation: CancellationToken::new(),
            patience: Duration::from_secs(self.lease.setup.settings.timeout).max(SHORTEST_PATIENCE),
            progress: Arc::new(|_, _| {}),
        };
        let shell = Self::for_upkeep(self.lease.clone());
        Transfer { shell, user: None, mode: Mode::OfSource, max_bytes: u64::MAX, pace }
    }
}

impl Transfer {
    /// Reads and writes as the account with this name or number.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Gives an uploaded file these permissions, such as `0o755`.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Mode::Given(mode), ..self }
    }

    /// Gives a file from this machine the permissions of the one that it replaces, or the usual ones, and not its own.
    pub fn keep_mode(self) -> Self {
        Self { mode: Mode::OfTarget, ..self }
    }

    /// Makes a download of more than this fail with [`FileFault::TooLarge`](super::FileFault::TooLarge).
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Gives up when the token is cancelled. An upload that has all arrived is still put in place.
    pub fn cancellation(mut self, token: &CancellationToken) -> Self {
        self.pace.cancellation = token.clone();
        self
    }

    /// Calls back with the bytes moved so far, and with the size if it is known.
    pub fn on_progress(mut self, callback: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        self.pace.progress = Arc::new(callback);
        self
    }

    /// Copies a file or a folder of this machine into the sandbox.
    pub async fn upload(&self, host_path: impl AsRef<Path>, path: &str) -> Result<Transferred, FileError> {
        let source = Source::open(host_path.as_ref()).await?;
        let upload = self.begin_upload(path, source.kind(), source.file_mode()).await?;
        source.send(upload).await
    }

    /// Copies a file or a folder of the sandbox to this machine.
    pub async fn download(&self, path: &str, host_path: impl AsRef<Path>) -> Result<Transferred, FileError> {
        host_files::save(self.begin_download(path, None).await?, host_path.as_ref()).await
    }

    /// Writes a file in the sandbox. If reading `content` fails, nothing is written.
    pub async fn write(&self, content: impl AsyncRead + Unpin, path: &str) -> Result<Transferred, FileError> {
        self.write_as(Kind::File, content, path).await
    }

    /// Unpacks an uncompressed tar into a folder of the sandbox.
    pub async fn write_archive(&self, archive: impl AsyncRead + Unpin, path: &str) -> Result<Transferred, FileError> {
        self.write_as(Kind::Folder, archive, path).await
    }

    /// Begins to read a file of the sandbox.
    pub async fn read(&self, path: &str) -> Result<Download, FileError> {
        self.begin_download(path, Some(Kind::File)).await
    }

    /// Begins to read a folder of the sandbox as an uncompressed tar. The sandbox makes it, so it is untrusted.
    pub async fn read_archive(&self, path: &str) -> Result<Download, FileError> {
        self.begin_download(path, Some(Kind::Folder)).await
    }

    async fn write_as(&self, kind: Kind, bytes: impl AsyncRead + Unpin, path: &str) -> Result<Transferred, FileError> {
        let mut upload = self.begin_upload(path, kind, None).await?;
        upload.send(bytes, None).await?;
        upload.commit().await
    }

    async fn begin_upload(&self, path: &str, kind: Kind, source_mode: Option<u32>) -> Result<Upload, FileError> {
        let mode = match self.mode {
            Mode::OfSource => source_mode,
            Mode::OfTarget => None,
            Mode::Given(mode) => Some(mode),
        };
        let path = self.resolve(path)?;
        Ok(Upload::new(self.acting_shell().await?, path, kind, mode, self.pace.clone()))
    }

    async fn begin_download(&self, path: &str, wanted: Option<Kind>) -> Result<Download, FileError> {
        let path = self.resolve(path)?;
        let acting = self.acting_shell().await?;
        Download::begin(&acting, self.shell.clone(), path, wanted, self.max_bytes, self.pace.clone()).await
    }

    async fn acting_shell(&self) -> Result<Shell, FileError> {
        Ok(self.pace.step(self.shell.fresh_as(self.user.as_deref())).await??)
    }

    fn resolve(&self, path: &str) -> Result<String, Error> {
        if path.is_empty() || path.contains('\0') {
            return Err(Error::new(ErrorKind::InvalidInput, "A path cannot be empty or hold a NUL character."));
        }
        Ok(self.shell.resolve(path))
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transfer").field("shell", &self.shell).field("user", &self.user).finish_non_exhaustive()
    }
}
