//! Packs what goes over to a copy: a tar archive in an unnamed file, and the list of what it changes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};
use toolyard_environments::quote;

use super::script::word;
use crate::mirror::state::Kind;

const TAR_BLOCK_BYTES: u64 = 512;

pub(crate) struct Parcel {
    archive: tar::Builder<File>,
    /// The paths to remove, with all that is below them, before anything is added.
    pub(super) removed: Vec<PathBuf>,
    /// The paths that must not have been written since the survey.
    pub(super) guarded: Vec<PathBuf>,
    /// The folders to make or to give a mode, by that mode.
    pub(super) folders: BTreeMap<u32, Vec<PathBuf>>,
    /// The files and links, by the folder that they are in.
    pub(super) files: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// Bash that unpacks the files and links without `tar`. It is written only for a far end that has none.
    pub(super) extraction: Option<String>,
}

/// What an archive says of a file beside its content.
#[derive(Clone, Copy)]
pub(crate) struct FileFacts {
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) modified_seconds: u64,
}

impl FileFacts {
    pub(crate) fn new(mode: u32, size: u64, modified_seconds: i64) -> Self {
        Self { mode: Kind::File.copied_mode(mode), size, modified_seconds: modified_seconds.try_into().unwrap_or(0) }
    }
}

impl Parcel {
    pub(super) fn new(spool: File, extraction: Option<String>) -> Self {
        Self {
            archive: tar::Builder::new(spool),
            removed: Vec::new(),
            guarded: Vec::new(),
            folders: BTreeMap::new(),
            files: BTreeMap::new(),
            extraction,
        }
    }

    pub(crate) fn remove(&mut self, path: &Path) {
        if self.removed.last().is_none_or(|earlier| !path.starts_with(earlier)) {
            self.removed.push(path.to_owned());
        }
    }

    pub(crate) fn guard(&mut self, path: &Path) {
        self.guarded.push(path.to_owned());
    }

    pub(crate) fn add_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        self.folders.entry(mode).or_default().push(path.to_owned());
        self.archive.append_data(&mut header(EntryType::Directory, mode), path, io::empty())
    }

    pub(crate) fn add_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let bytes = target.as_os_str().as_bytes();
        let mut header = header(EntryType::Symlink, 0o777);
        // `append_link` would tidy a short target, and a link has to arrive as it was written.
        match header.set_link_name_literal(bytes) {
            Ok(()) => self.archive.append_data(&mut header, path, io::empty())?,
            Err(_) => self.archive.append_link(&mut header, path, target)?,
        }
        self.note_file(path, || format!("ln -s -- {} {}\n", quote(bytes), word(path)));
        Ok(())
    }

    /// Adds a file, and returns the hash of what was packed.
    ///
    /// A file that shrinks meanwhile is padded, which keeps the archive whole. It goes over again like any changed file.
    pub(crate) fn add_file(&mut self, path: &Path, facts: FileFacts, content: impl Read) -> io::Result<blake3::Hash> {
        let FileFacts { mode, size, modified_seconds } = facts;
        let mut header = header(EntryType::Regular, mode);
        header.set_size(size);
        header.set_mtime(modified_seconds);
        let mut content = Hashing { reader: content.chain(io::repeat(0)).take(size), hasher: blake3::Hasher::new() };
        self.archive.append_data(&mut header, path, &mut content)?;
        let offset = self.archive.get_mut().stream_position()? - size.next_multiple_of(TAR_BLOCK_BYTES);
        self.note_file(path, || format!("extract {offset} {size} {mode:o} {}\n", word(path)));
        Ok(content.hasher.finalize())
    }

    fn note_file(&mut self, path: &Path, extraction_line: impl FnOnce() -> String) {
        let folder = path.parent().unwrap_or(path).to_owned();
        self.files.entry(folder).or_default().push(path.to_owned());
        if let Some(extraction) = &mut self.extraction {
            extraction.push_str(&extraction_line());
        }
    }

    /// Ends the archive, and returns it ready to be read, with its size.
    pub(super) fn seal(&mut self) -> io::Result<(File, u64)> {
        self.archive.finish()?;
        let mut file = self.archive.get_ref().try_clone()?;
        let size = file.stream_position()?;
        file.rewind()?;
        Ok((file, size))
    }
}

fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
    header
}

struct Hashing<R> {
    reader: R,
    hasher: blake3::Hasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
