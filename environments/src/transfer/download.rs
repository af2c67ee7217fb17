//! Reads a file or an archive from the sandbox, as fast as its reader takes it.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::error::{FileError, FileFault};
use super::pace::{Kind, NO_TAR, Pace, Transferred, no_tar};
use crate::{Ending, Output, Running, Script, Shell, compact_script, quote};

static DOWNLOAD: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("download.sh")));

const MAX_HEADER_BYTES: usize = 100;
const MAX_COMPLAINT_BYTES: usize = 16 << 10;

/// The bytes of a file, or of a folder's archive, on their way from the sandbox. Dropping this ends the transfer.
pub struct Download {
    running: Running,
    /// Keeps the sandbox open while another user's script reads from it.
    _sandbox: Shell,
    path: String,
    header: Header,
    /// The bytes that arrived together with the header.
    first_bytes: Bytes,
    bytes_read: u64,
    max_bytes: u64,
    complaint: Vec<u8>,
    pace: Pace,
}

/// What the first line of `download.sh` says. A folder has neither a mode nor a size.
#[derive(Default)]
struct Header {
    mode: Option<u32>,
    size: Option<u64>,
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        if line == "folder" {
            return Some(Self::default());
        }
        let (mode, size) = line.strip_prefix("file ")?.split_once(' ')?;
        Some(Self { mode: Some(u32::from_str_radix(mode, 8).ok()?), size: Some(size.parse().ok()?) })
    }
}

impl Download {
    /// Starts to read as the user of `acting`, and waits until the path is known to be readable.
    pub(super) async fn begin(
        acting: &Shell,
        sandbox: Shell,
        path: String,
        wanted: Option<Kind>,
        max_bytes: u64,
        pace: Pace,
    ) -> Result<Self, FileError> {
        let wanted = match wanted {
            Some(Kind::File) => "file",
            Some(Kind::Folder) => "folder",
            None => "either",
        };
        let script = Script::new(format!("path={} wanted={wanted}\n{}", quote(&path), *DOWNLOAD));
        let started = pace.step(acting.start_raw(script.timeout(Duration::MAX))).await?;
        let mut download = Self {
            running: started.inspect_err(|cause| sandbox.lease.note_told(cause))?,
            _sandbox: sandbox,
            path,
            header: Header::default(),
            first_bytes: Bytes::new(),
            bytes_read: 0,
            max_bytes,
            complaint: Vec::new(),
            pace,
        };
        download.read_header().await?;
        download.check_size(download.header.size.unwrap_or_default())?;
        Ok(download)
    }

    /// The absolute path in the sandbox.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether the bytes are a file's, or a folder's archive.
    pub fn kind(&self) -> Kind {
        if self.header.mode.is_some() { Kind::File } else { Kind::Folder }
    }

    /// A file's permissions, without any set-user-id, set-group-id or sticky bit.
    pub fn mode(&self) -> Option<u32> {
        self.header.mode.map(|mode| mode & 0o777)
    }

    /// Returns the next bytes, or `None` once all have arrived. After an error, those so far are not the whole.
    pub async fn next(&mut self) -> Result<Option<Bytes>, FileError> {
        let mut bytes = std::mem::take(&mut self.first_bytes);
        if bytes.is_empty() {
            let Some(more) = self.next_output().await? else { return Ok(None) };
            bytes = more;
        }
        self.bytes_read += bytes.len() as u64;
        self.check_size(self.bytes_read)?;
        (self.pace.progress)(self.bytes_read, self.header.size);
        Ok(Some(bytes))
    }

    /// Reads all the bytes into memory.
    pub async fn into_bytes(mut self) -> Result<Vec<u8>, FileError> {
        let mut all = Vec::new();
        while let Some(bytes) = self.next().await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }

    /// Writes all the bytes to `writer`, and flushes it.
    pub async fn write_to(mut self, mut writer: impl AsyncWrite + Unpin) -> Result<Transferred, FileError> {
        let path = self.path.clone();
        let unwritable = |cause| FileError::from_io(format!("the copy of {path}"), &cause);
        while let Some(bytes) = self.next().await? {
            self.pace.step(writer.write_all(&bytes)).await?.map_err(unwritable)?;
        }
        self.pace.step(writer.flush()).await?.map_err(unwritable)?;
        Ok(Transferred { kind: self.kind(), path: self.path, bytes: self.bytes_read })
    }

    async fn read_header(&mut self) -> Result<(), FileError> {
        let mut seen = Vec::new();
        while seen.len() < MAX_HEADER_BYTES {
            let Some(bytes) = self.next_output().await? else { break };
            seen.extend_from_slice(&bytes);
            let Some(end) = memchr::memchr(b'\n', &seen) else { continue };
            let Some(header) = Header::parse(&String::from_utf8_lossy(&seen[..end])) else { break };
            self.header = header;
            self.first_bytes = seen.split_off(end + 1).into();
            return Ok(());
        }
        Err(FileError::at(&self.path, FileFault::Other, "The sandbox's answer is garbled"))
    }

    /// Returns the script's next stdout, or `None` if it has ended well.
    async fn next_output(&mut self) -> Result<Option<Bytes>, FileError> {
        loop {
            match self.pace.step(self.running.next()).await?? {
                Output::Stdout(bytes) => return Ok(Some(bytes)),
                Output::Stderr(bytes) if self.complaint.len() < MAX_COMPLAINT_BYTES => self.complaint.extend(bytes),
                Output::Stderr(_) => {}
                Output::End(Ending::Exited(0)) => return Ok(None),
                Output::End(Ending::Exited(NO_TAR)) => return Err(no_tar()),
                Output::End(Ending::Exited(code)) if self.complaint.is_empty() => {
                    let reason = format!("The program that read it ended with status {code}");
                    return Err(FileError::at(&self.path, FileFault::Other, reason));
                }
                Output::End(Ending::Exited(_)) => return Err(FileError::from_stderr(&self.path, &self.complaint)),
                Output::End(Ending::TimedOut | Ending::Cancelled) => return Err(FileError::Cancelled),
            }
        }
    }

    fn check_size(&self, bytes: u64) -> Result<(), FileError> {
        if bytes <= self.max_bytes {
            return Ok(());
        }
        Err(FileError::at(&self.path, FileFault::TooLarge, format!("It is over the limit of {} bytes", self.max_bytes)))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Download").field("path", &self.path).finish_non_exhaustive()
    }
}
