//! The steps that a commit is made of.

use bytes::Bytes;
use crc::{CRC_32_CKSUM, Crc, Table};

use crate::remote::snapshot::{Snapshot, folder_of};

static CKSUM: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_CKSUM);

/// One change, to paths whose links are resolved. `old` is what the file must still hold.
#[derive(Debug, Clone)]
pub(crate) enum Step {
    /// Puts a new file at a vacant path.
    Create { path: String, new: Bytes },
    /// Gives a file new content. `links` counts its hard links. `scratch_folder` is its own folder, or the user's
    /// private folder if its own cannot be written. The script gets this step as a `replace` or as an `overwrite`.
    Replace { path: String, old: Bytes, new: Bytes, links: u64, scratch_folder: String },
    /// Removes a file or a link. Without `old` its content is not checked.
    Remove { path: String, old: Option<Bytes> },
    /// Moves a file or a link to a vacant path.
    Rename { from: String, to: String },
}

impl Step {
    /// Makes the step that gives new content to the file that a path leads to.
    pub(crate) fn replace(file: &Snapshot, old: Bytes, new: Bytes) -> Self {
        let scratch_folder = file.scratch_folder.clone();
        Self::Replace { path: file.target.clone(), old, new, links: file.links, scratch_folder }
    }

    pub(super) fn path(&self) -> &str {
        match self {
            Self::Create { path, .. } | Self::Replace { path, .. } | Self::Remove { path, .. } => path,
            Self::Rename { to, .. } => to,
        }
    }

    pub(super) fn new_content(&self) -> Option<&Bytes> {
        match self {
            Self::Create { new, .. } | Self::Replace { new, .. } => Some(new),
            Self::Remove { .. } | Self::Rename { .. } => None,
        }
    }

    /// Returns the folders that the step needs locked, which are also those that get a journal.
    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.scratch_folder()).chain(self.source().map(folder_of))
    }

    /// Returns the arguments of `add_step` in `steps.sh`.
    pub(super) fn arguments(&self) -> [String; 6] {
        let (kind, old) = match self {
            Self::Create { .. } => ("create", None),
            Self::Replace { old, .. } if self.must_be_in_place() => ("overwrite", Some(old)),
            Self::Replace { old, .. } => ("replace", Some(old)),
            Self::Remove { old, .. } => ("remove", old.as_ref()),
            Self::Rename { .. } => ("rename", None),
        };
        let source = self.source().unwrap_or_default();
        let new_sum = self.new_content().map(|new| cksum(new)).unwrap_or_default();
        let old_sum = old.map(|old| cksum(old)).unwrap_or_default();
        [kind.into(), self.path().into(), source.into(), self.scratch_folder().into(), new_sum, old_sum]
    }

    fn source(&self) -> Option<&str> {
        match self {
            Self::Rename { from, .. } => Some(from),
            Self::Create { .. } | Self::Replace { .. } | Self::Remove { .. } => None,
        }
    }

    fn scratch_folder(&self) -> &str {
        match self {
            Self::Replace { scratch_folder, .. } => scratch_folder,
            Self::Create { .. } | Self::Remove { .. } | Self::Rename { .. } => folder_of(self.path()),
        }
    }

    /// A rename would part a file from its other hard links, and cannot be made in a folder that is not writable.
    fn must_be_in_place(&self) -> bool {
        let has_other_names = matches!(self, Self::Replace { links: 2.., .. });
        has_other_names || self.scratch_folder() != folder_of(self.path())
    }
}

/// Returns what POSIX `cksum` prints, which is the one checksum that every system has.
fn cksum(bytes: &[u8]) -> String {
    let mut digest = CKSUM.digest();
    digest.update(bytes);
    // The length is summed too, lowest byte first and without leading zeros.
    let mut length = bytes.len();
    while length > 0 {
        digest.update(&[length as u8]);
        length >>= 8;
    }
    format!("{} {}", digest.finalize(), bytes.len())
}
