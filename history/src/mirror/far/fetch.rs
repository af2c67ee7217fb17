//! Brings the contents of far files to the host, in batches of a bounded size.
//!
//! They wait in an unnamed file, so that the project is changed in one short step once all have arrived.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use toolyard_environments::compact_script;

use super::listing::{Entry, Listing, split};
use super::script::{Far, calls, word};
use crate::mirror::error::SyncError;
use crate::mirror::state::{Kind, State};

const FETCH: &str = include_str!("fetch.sh");
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_FILES: usize = 5_000;
const LONGEST_LINK: usize = 4_096;

/// Where a file's bytes, or a link's target, lie in the spool.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Content {
    offset: u64,
    pub(crate) length: u64,
    pub(crate) hash: blake3::Hash,
}

/// What has arrived. A file that could not be read, or that shrank meanwhile, is missing from it.
pub(crate) struct Fetched {
    spool: File,
    spooled_bytes: u64,
    pub(crate) contents: BTreeMap<PathBuf, Content>,
    /// The paths of which the far end has confirmed that they no longer exist.
    pub(crate) gone: BTreeSet<PathBuf>,
}

impl Fetched {
    /// Returns the far end's state of a listed path, unless its content has not arrived.
    pub(crate) fn state_of(&self, path: &Path, entry: &Entry) -> Option<State> {
        match entry.kind {
            Kind::Folder => Some(State::without_content(Kind::Folder, entry.mode)),
            kind => Some(State::new(kind, entry.mode, self.contents.get(path)?.hash)),
        }
    }

    pub(crate) fn open(&self, content: &Content) -> io::Result<impl Read> {
        let mut spool = &self.spool;
        spool.seek(SeekFrom::Start(content.offset))?;
        Ok(spool.take(content.length))
    }

    fn add(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let content = Content { offset: self.spooled_bytes, length: bytes.len() as u64, hash: blake3::hash(bytes) };
        self.append(bytes)?;
        self.contents.insert(path.to_owned(), content);
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.spooled_bytes += bytes.len() as u64;
        self.spool.write_all(bytes)
    }
}

/// What one script is asked for.
#[derive(Default)]
struct Batch<'a> {
    /// Each file, with the size that it was listed with.
    files: Vec<(&'a Path, u64)>,
    links: Vec<&'a Path>,
    missing: &'a [PathBuf],
    bytes: u64,
}

impl Batch<'_> {
    fn len(&self) -> usize {
        self.files.len() + self.links.len() + self.missing.len()
    }
}

impl Far {
    /// Fetches the listed files and links into a spool, and asks whether the missing paths are really gone.
    pub(crate) fn fetch(&mut self, wanted: &Listing, missing: &[PathBuf], spool: File) -> Result<Fetched, SyncError> {
        let mut fetched = Fetched { spool, spooled_bytes: 0, contents: BTreeMap::new(), gone: BTreeSet::new() };
        let mut batch = Batch { missing, ..Batch::default() };
        for (path, entry) in wanted {
            match entry.kind {
                Kind::Folder => {}
                Kind::Link => batch.links.push(path),
                Kind::File if entry.size > BATCH_BYTES => self.fetch_in_pieces(path, entry, &mut fetched)?,
                Kind::File => {
                    batch.files.push((path, entry.size));
                    batch.bytes += entry.size;
                }
            }
            if batch.bytes >= BATCH_BYTES || batch.len() >= BATCH_FILES {
                self.fetch_batch(&std::mem::take(&mut batch), &mut fetched)?;
            }
        }
        if batch.len() > 0 {
            self.fetch_batch(&batch, &mut fetched)?;
        }
        Ok(fetched)
    }

    fn fetch_batch(&mut self, batch: &Batch<'_>, fetched: &mut Fetched) -> Result<(), SyncError> {
        let requests = [
            calls("send_files", batch.files.iter().map(|(path, _)| path)),
            calls("send_links", &batch.links),
            calls("confirm_gone", batch.missing),
        ];
        let mut parts = self.request_parts(&requests.concat(), batch.len())?.into_iter();
        for ((path, size), part) in batch.files.iter().zip(parts.by_ref()) {
            // Only as much is taken as was counted against the cap. What a job has added since comes with the next pull.
            if let Some(listed_part) = part.get(..*size as usize) {
                fetched.add(path, listed_part)?;
            }
        }
        for (path, part) in batch.links.iter().zip(parts.by_ref()) {
            if let Some(target) = part.strip_suffix(b"\n").filter(|target| target.len() <= LONGEST_LINK) {
                fetched.add(path, target)?;
            }
        }
        let confirmed = batch.missing.iter().zip(parts).filter(|(_, part)| part == b"gone");
        fetched.gone.extend(confirmed.map(|(path, _)| path.clone()));
        Ok(())
    }

    fn fetch_in_pieces(&mut self, path: &Path, entry: &Entry, fetched: &mut Fetched) -> Result<(), SyncError> {
        let start = fetched.spooled_bytes;
        let mut hasher = blake3::Hasher::new();
        for offset in (0..entry.size).step_by(BATCH_BYTES as usize) {
            let length = BATCH_BYTES.min(entry.size - offset);
            let piece = self.request_parts(&format!("send_piece {} {offset} {length}", word(path)), 1)?.concat();
            if piece.len() as u64 != length {
                return Ok(());
            }
            hasher.update(&piece);
            fetched.append(&piece)?;
        }
        fetched
            .contents
            .insert(path.to_owned(), Content { offset: start, length: entry.size, hash: hasher.finalize() });
        Ok(())
    }

    /// Runs calls of the functions in `fetch.sh`, which have to yield this many parts.
    fn request_parts(&mut self, requests: &str, count: usize) -> Result<Vec<Vec<u8>>, SyncError> {
        let boundary = uuid::Uuid::new_v4().to_string();
        let output = self.run_advancing(&format!("boundary={boundary}\n{}{requests}", compact_script(FETCH)), None)?;
        let mut parts: Vec<_> = split(&output, boundary.as_bytes()).take(count + 2).map(<[u8]>::to_vec).collect();
        parts.pop();
        if parts.len() == count { Ok(parts) } else { Err(SyncError::garbled()) }
    }
}
