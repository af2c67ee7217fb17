//! Reads from a repository's index which files Git tracks. No Git is needed, and nothing is written.
//!
//! `gitformat-index(5)` describes the file. A command in a sandbox may have written it, so every size is checked.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub(super) const GIT_FOLDER: &str = ".git";
/// The most bytes of an index, and of all the names in it.
const MAX_BYTES: usize = 256 << 20;
const MAX_POINTER_BYTES: u64 = 8 << 10;
/// The lengths of SHA-1 and of SHA-256. An index does not say which it uses, but only one of them fits its layout.
const HASH_LENGTHS: [usize; 2] = [20, 32];
/// An entry starts with the file's times, inode, mode, owner and size.
const STATUS_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// The bits of an entry's flags that hold the length of its name. A longer name sets them all.
const NAME_LENGTH: u16 = 0xFFF;

type Name = Box<[u8]>;

/// The paths that one repository tracks.
#[derive(PartialEq)]
pub(super) struct GitIndex {
    work_tree: PathBuf,
    /// Relative to the work tree, and sorted by their bytes.
    names: Vec<Name>,
}

impl GitIndex {
    /// Reads an index. One that is missing or cannot be read tracks nothing.
    pub(super) fn read(work_tree: &Path, file: &Path) -> Self {
        let mut names = match read_names(file) {
            Ok(names) => names,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => {
                let file = file.display();
                tracing::warn!(
                    "{file} cannot be read, so files that Git tracks count as ignored if a rule matches: {cause}"
                );
                Vec::new()
            }
        };
        names.retain(|name| stays_inside(name));
        names.sort();
        Self { work_tree: work_tree.to_owned(), names }
    }

    /// Whether Git tracks exactly this absolute path: a file, a link or a submodule.
    pub(super) fn tracks(&self, path: &Path) -> bool {
        self.name_of(path).is_some_and(|name| self.has(name))
    }

    /// Whether Git tracks anything below this absolute path.
    pub(super) fn tracks_below(&self, folder: &Path) -> bool {
        let Some(name) = self.name_of(folder) else { return false };
        let prefix = [name, b"/"].concat();
        let first = self.names.partition_point(|known| **known < *prefix);
        self.names.get(first).is_some_and(|known| known.starts_with(&prefix))
    }

    /// The absolute paths that only one of two versions of an index tracks.
    pub(super) fn differences(&self, other: &Self) -> Vec<PathBuf> {
        let dropped = self.names.iter().filter(|name| !other.has(name));
        let added = other.names.iter().filter(|name| !self.has(name));
        dropped.chain(added).map(|name| self.work_tree.join(OsStr::from_bytes(name))).collect()
    }

    fn has(&self, name: &[u8]) -> bool {
        self.names.binary_search_by(|known| (**known).cmp(name)).is_ok()
    }

    fn name_of<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        Some(path.strip_prefix(&self.work_tree).ok()?.as_os_str().as_bytes())
    }
}

/// Finds the folder that a work tree's `.git` is or, as in a linked work tree or a submodule, points to.
pub(crate) fn git_folder(work_tree: &Path) -> Option<PathBuf> {
    let entrance = work_tree.join(GIT_FOLDER);
    if entrance.metadata().ok()?.is_dir() {
        return Some(entrance);
    }
    Some(work_tree.join(read_pointer(&entrance, "gitdir: ")?))
}

/// Reads a file of Git's that holds one path after a prefix.
pub(crate) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read_regular_file(file, MAX_POINTER_BYTES).ok()?;
    Some(OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}

fn read_regular_file(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > max_bytes {
        return Err(io::Error::other("it is too large, or no regular file"));
    }
    // Without `NONBLOCK`, a pipe that has just taken the file's place would hold the caller up for ever.
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn stays_inside(name: &[u8]) -> bool {
    name.split(|byte| *byte == b'/').all(|part| !matches!(part, b"" | b"." | b".."))
}

/// Reads the names in an index. A split one holds only its differences from a shared index beside it.
fn read_names(file: &Path) -> io::Result<Vec<Name>> {
    let Contents { mut names, split } = read_contents(file)?;
    if let Some(Split { shared_hash, deletions }) = split {
        let shared = read_contents(&file.with_file_name(format!("sharedindex.{shared_hash}")))?.names;
        let deleted = set_bits(&deletions, shared.len()).ok_or_else(malformed)?;
        names
            .extend(shared.into_iter().enumerate().filter(|(place, _)| !deleted.contains(place)).map(|(_, name)| name));
    }
    Ok(names)
}

fn read_contents(file: &Path) -> io::Result<Contents> {
    let bytes = read_regular_file(file, MAX_BYTES as u64)?;
    HASH_LENGTHS.into_iter().find_map(|hash_length| parse(&bytes, hash_length)).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("it is damaged, or of an unknown version")
}

struct Contents {
    names: Vec<Name>,
    split: Option<Split>,
}

struct Split {
    shared_hash: String,
    /// A compressed bitmap of the shared entries that no longer hold.
    deletions: Vec<u8>,
}

fn parse(bytes: &[u8], hash_length: usize) -> Option<Contents> {
    let without_checksum = bytes.get(..bytes.len().checked_sub(hash_length)?)?;
    let mut input = Input(without_checksum.strip_prefix(b"DIRC")?);
    let version = input.length().filter(|version| (2..=4).contains(version))?;
    let mut contents = Contents { names: Vec::new(), split: None };
    let mut name_bytes = 0;
    for _ in 0..input.length()? {
        let previous = contents.names.last().map_or(&[][..], |name| name);
        let name = input.entry(version, hash_length, previous)?;
        name_bytes += name.len();
        if name_bytes > MAX_BYTES {
            return None;
        }
        contents.names.push(name);
    }
    while !input.0.is_empty() {
        let signature = input.take(4)?;
        let length = input.length()?;
        let extension = input.take(length)?;
        if signature == b"link" {
            let (hash, bitmaps) = extension.split_at_checked(hash_length)?;
            let shared_hash = hash.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
            let has_shared_index = hash.iter().any(|byte| *byte != 0);
            contents.split = has_shared_index.then(|| Split { shared_hash, deletions: bitmaps.to_vec() });
        }
    }
    Some(contents)
}

/// Lists the bits below `limit` that are set in an EWAH bitmap. Each of its marker words announces a run of words
/// whose bits are all the same, and then a number of literal words.
fn set_bits(bitmap: &[u8], limit: usize) -> Option<BTreeSet<usize>> {
    let mut bits = BTreeSet::new();
    if bitmap.is_empty() {
        return Some(bits);
    }
    let mut input = Input(bitmap);
    let _bit_count = input.length()?;
    let word_count = input.length()?;
    let mut words = Input(input.take(word_count.checked_mul(8)?)?);
    let mut position: usize = 0;
    while position < limit
        && let Some(marker) = words.word()
    {
        let run_bits = usize::try_from(((marker >> 1) & u64::from(u32::MAX)) * 64).ok()?;
        let run_end = position.checked_add(run_bits)?.min(limit);
        if marker & 1 == 1 {
            bits.extend(position..run_end);
        }
        position = run_end;
        for _ in 0..marker >> 33 {
            let literal = words.word()?;
            let places = (0..64).filter(|bit| (literal >> bit) & 1 == 1).map(|bit| position + bit);
            bits.extend(places.filter(|place| *place < limit));
            position += 64;
        }
    }
    Some(bits)
}

/// The bytes that have not been read yet. Each method gives `None` if they are not what it expects.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    /// Reads an entry, and returns its name.
    fn entry(&mut self, version: usize, hash_length: usize, previous: &[u8]) -> Option<Name> {
        let length_before = self.0.len();
        self.take(STATUS_BYTES + hash_length)?;
        let flags = u16::from_be_bytes(self.take(2)?.try_into().ok()?);
        if flags & HAS_MORE_FLAGS != 0 {
            self.take(2)?;
        }
        // Version 4 says how much to drop from the end of the previous name. The others pad to eight bytes.
        let kept = if version == 4 { previous.len().checked_sub(self.varying_length()?)? } else { 0 };
        let ending = self.take(memchr::memchr(0, self.0)?)?;
        let terminator = if version == 4 { 1 } else { 8 - (length_before - self.0.len()) % 8 };
        self.take(terminator)?;
        let name = [&previous[..kept], ending].concat();
        (name.len().min(NAME_LENGTH.into()) == usize::from(flags & NAME_LENGTH)).then(|| name.into())
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn length(&mut self) -> Option<usize> {
        u32::from_be_bytes(self.take(4)?.try_into().ok()?).try_into().ok()
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(self.take(8)?.try_into().ok()?))
    }

    /// Reads a number that has seven bits in each byte. The high bit says that another byte follows, and adds one.
    fn varying_length(&mut self) -> Option<usize> {
        let mut number: usize = 0;
        loop {
            let byte = *self.0.split_off_first()?;
            number = number.checked_mul(128)?.checked_add(usize::from(byte & 0x7F))?;
            if byte & 0x80 == 0 {
                return Some(number);
            }
            number = number.checked_add(1)?;
        }
    }
}
