//! This machine's side of a transfer: the file or folder that is read, or the one that is written.
//!
//! Archives are written and read on a thread of their own, which a pipe joins to the transfer.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, BufReader, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::net::unix::pipe;
use tokio::task::{JoinHandle, spawn_blocking};

use super::download::Download;
use super::error::{AtPath, FileError, FileFault};
use super::pace::{Kind, Transferred};
use super::pack::pack;
use super::unfinished::{self, UnfinishedFile};
use super::unpack::Unpacked;
use super::upload::Upload;

const PIPE_BUFFER_BYTES: usize = 64 << 10;

/// A file or folder of this machine that is to be uploaded.
pub(super) struct Source {
    path: PathBuf,
    metadata: Metadata,
}

impl Source {
    pub(super) async fn open(path: &Path) -> Result<Self, FileError> {
        let metadata = tokio::fs::metadata(path).await.at(path)?;
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(FileError::at(path, FileFault::Other, "It is neither a regular file nor a folder"));
        }
        Ok(Self { path: path.to_owned(), metadata })
    }

    pub(super) fn kind(&self) -> Kind {
        if self.metadata.is_dir() { Kind::Folder } else { Kind::File }
    }

    pub(super) fn file_mode(&self) -> Option<u32> {
        self.metadata.is_file().then(|| self.metadata.permissions().mode())
    }

    pub(super) async fn send(self, mut upload: Upload) -> Result<Transferred, FileError> {
        let Self { path, metadata } = self;
        if metadata.is_file() {
            upload.send(tokio::fs::File::open(&path).await.at(&path)?, Some(metadata.len())).await?;
            return upload.commit().await;
        }
        let (reader, writer) = io::pipe().at(&path)?;
        let reader = pipe::Receiver::from_owned_fd(reader.into()).at(&path)?;
        let folder = path.clone();
        let packing = spawn_blocking(move || pack(&folder, BufWriter::with_capacity(PIPE_BUFFER_BYTES, writer)));
        upload.send(reader, None).await?;
        // A failure to pack only ends the pipe early, so it has to be asked for before the commit.
        if let Err(cause) = joined(packing, &path).await {
            upload.discard().await;
            return Err(cause);
        }
        upload.commit().await
    }
}

/// Writes a download to this machine. `target` is never followed if it is a link, unless it ends in `/`.
pub(super) async fn save(download: Download, target: &Path) -> Result<Transferred, FileError> {
    let existing = fs::symlink_metadata(target).ok();
    let refusal = match (download.kind(), &existing) {
        (_, Some(existing)) if existing.is_symlink() => {
            Some((FileFault::Other, "It is a link, and nothing is written through one. Name what it leads to"))
        }
        (Kind::File, Some(existing)) if existing.is_dir() => Some((FileFault::IsDirectory, "Is a directory")),
        (Kind::File, Some(existing)) if !existing.is_file() => {
            Some((FileFault::Other, "It is not a regular file, so it was not replaced"))
        }
        (Kind::Folder, Some(existing)) if !existing.is_dir() => Some((FileFault::NotDirectory, "Not a directory")),
        _ => None,
    };
    if let Some((fault, reason)) = refusal {
        return Err(FileError::at(target, fault, reason));
    }
    let target = std::path::absolute(target).at(target)?;
    let parent = target.parent().unwrap_or(&target);
    fs::create_dir_all(parent).at(parent)?;
    match download.mode() {
        Some(mode) => save_file(download, mode, parent, &target).await,
        // A folder that exists may be another file system than its parent, so the download waits inside it.
        None if existing.is_some() => save_folder(download, &target, &target).await,
        None => save_folder(download, parent, &target).await,
    }
}

async fn save_file(download: Download, mode: u32, parent: &Path, target: &Path) -> Result<Transferred, FileError> {
    let staging = UnfinishedFile::create_in(parent).at(target)?;
    let writer = tokio::fs::File::from_std(staging.file().try_clone().at(target)?);
    let transferred = download.write_to(writer).await?;
    staging.file().set_permissions(Permissions::from_mode(mode)).at(target)?;
    staging.finish(target).at(target)?;
    Ok(transferred)
}

async fn save_folder(download: Download, staging_parent: &Path, target: &Path) -> Result<Transferred, FileError> {
    let (staging, lock) = unfinished::folder_in(staging_parent).at(target)?;
    let (reader, writer) = io::pipe().at(target)?;
    let writer = pipe::Sender::from_owned_fd(writer.into()).at(target)?;
    let folder = target.to_owned();
    let unpacking =
        spawn_blocking(move || Unpacked::read(BufReader::with_capacity(PIPE_BUFFER_BYTES, reader), staging, &folder));
    let received = download.write_to(writer).await;
    let (transferred, unpacked) = match (received, joined(unpacking, target).await) {
        (Ok(transferred), Ok(unpacked)) => (transferred, unpacked),
        // If the unpacking gives up first, the download fails only because its pipe has no reader.
        (Err(cause), Err(first)) if is_broken_pipe(&cause) => return Err(first),
        (Err(cause), _) | (_, Err(cause)) => return Err(cause),
    };
    // The commit runs on if this future is dropped, so its thread keeps the lock.
    let commit = move || {
        let _lock = lock;
        unpacked.commit()
    };
    joined(spawn_blocking(commit), target).await?;
    Ok(transferred)
}

fn is_broken_pipe(error: &FileError) -> bool {
    let broken_pipe = io::Error::from_raw_os_error(libc::EPIPE).to_string();
    matches!(error, FileError::Path { reason, .. } if *reason == broken_pipe)
}

async fn joined<T>(thread: JoinHandle<Result<T, FileError>>, path: &Path) -> Result<T, FileError> {
    thread.await.map_err(io::Error::other).at(path)?
}
