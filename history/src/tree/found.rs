//! What a look at one path finds.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

const SECOND: i64 = 1_000_000_000;
/// File times advance in steps. This is well over the step of a file system that keeps fractions of a second.
const FINE_STEP: i64 = SECOND / 20;
/// The longest step of a file system that keeps only whole seconds.
const COARSE_STEP: i64 = 2 * SECOND;

/// What sort of thing is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Link,
    Folder,
    /// An ignored folder or a `.git`. It is known to be there, and is never looked into.
    Untracked,
}

/// A file, link or folder of the project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
    /// The permission bits.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) stamp: Stamp,
    pub(crate) is_ignored: bool,
    /// Whether the file has other names, through hard links.
    pub(crate) has_other_names: bool,
    /// When the file was made, if the file system knows. A move does not change that.
    pub(crate) born: Option<i64>,
}

/// Tells that a file is unchanged without reading it. Times are in nanoseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) inode: u64,
    pub(crate) modified: i64,
    /// When the content or the metadata last changed. Unlike `modified`, no program can set it.
    pub(crate) changed: i64,
    /// Whether the last change was so long before the look that any later one gets another time.
    pub(crate) is_settled: bool,
}

impl Found {
    /// Describes a file, link or folder. Anything else gives `None`.
    pub(crate) fn new(path: PathBuf, metadata: &Metadata, is_ignored: bool) -> Option<Self> {
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_dir() => Kind::Folder,
            _ => return None,
        };
        Some(Self {
            path,
            kind,
            mode: metadata.mode() & 0o7777,
            size: metadata.len(),
            stamp: Stamp::of(metadata),
            is_ignored,
            has_other_names: kind == Kind::File && metadata.nlink() > 1,
            born: metadata.created().ok().map(nanoseconds),
        })
    }
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let changed = metadata.ctime().saturating_mul(SECOND).saturating_add(metadata.ctime_nsec());
        let step = if metadata.ctime_nsec() == 0 { COARSE_STEP } else { FINE_STEP };
        Self {
            inode: metadata.ino(),
            modified: metadata.mtime().saturating_mul(SECOND).saturating_add(metadata.mtime_nsec()),
            changed,
            is_settled: nanoseconds(SystemTime::now()).saturating_sub(changed) > step,
        }
    }

    /// Whether a file that had the stamp `earlier` is certain not to have changed since.
    pub(crate) fn is_unchanged_since(&self, earlier: &Self) -> bool {
        earlier.is_settled && self == earlier
    }

    /// Stands for the content of a file that is not read. It changes when the file is written, not when it is moved.
    pub(crate) fn stand_in_hash(&self, size: u64) -> blake3::Hash {
        let facts = [size, self.inode, self.modified.cast_unsigned()].map(u64::to_le_bytes);
        blake3::derive_key("toolyard: a file that was not read", facts.as_flattened()).into()
    }
}

/// A time in nanoseconds since 1970.
pub(crate) fn nanoseconds(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX)
}
