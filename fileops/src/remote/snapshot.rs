//! What a probe found at a path.

use bytes::Bytes;

/// A larger file is paged where it lies, and cannot be edited.
pub(crate) const MAX_FILE_BYTES: usize = 16 << 20;

/// What a path leads to, once its links are followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PathKind {
    File,
    Missing,
    Directory,
    /// A pipe, socket or device.
    Special,
    Unreadable,
    /// One of its parents is not a directory.
    Blocked,
    /// Its links lead in a circle.
    Loop,
}

/// A path at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    /// The path as it was asked for, made absolute.
    pub(crate) path: String,
    /// The path with the links in its folders followed: the name that a move or a deletion acts on.
    pub(crate) entry: String,
    /// The path with every link followed: the file that a read or a write acts on.
    pub(crate) target: String,
    /// What the entry holds, if it is a symbolic link.
    pub(crate) link_text: Option<String>,
    /// A protected path that is the same file, perhaps through a hard link.
    pub(crate) same_as: Option<String>,
    pub(crate) kind: PathKind,
    /// The inode, the permission bits and the count of hard links are 0 unless the probe was for an edit.
    pub(crate) inode: u64,
    pub(crate) mode: u32,
    pub(crate) links: u64,
    pub(crate) size: u64,
    /// Where a commit would keep this file's scratch files.
    pub(crate) scratch_folder: String,
    /// The content, if this is a file within [`MAX_FILE_BYTES`].
    pub(crate) bytes: Option<Bytes>,
}

impl Snapshot {
    pub(crate) fn is_link(&self) -> bool {
        self.link_text.is_some()
    }
}

/// Returns the folder of an absolute path without a final slash, so that the root is the empty string.
pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Returns what follows `folder` in `path`, if the path is that folder or lies in it.
pub(crate) fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
