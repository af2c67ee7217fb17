//! One round trip that resolves paths and fetches files. The header of `probe.sh` describes the answer.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem;
use toolyard_environments::{Ending, RawOutput, Script, compact_script, quote};

use super::script::{complaint, quote_all, random_word, temp_dir_settings};
use super::snapshot::{MAX_FILE_BYTES, PathKind, Snapshot};

/// The most names that are fetched of one folder.
const MAX_NAMES: usize = 20_000;

static PROBE: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("probe.sh")));
static LOOK: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("look.sh")));

/// Why files are fetched.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    Edit,
    /// A read of one path, which also fetches this page if the file is large, and names if there is no file.
    Read(PageRequest),
}

/// The lines to fetch of a file that is too large to fetch whole.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PageRequest {
    /// The number of the first line, from 1.
    pub(crate) first_line: usize,
    pub(crate) line_count: usize,
    /// Each line is cut after this many bytes.
    pub(crate) line_bytes: usize,
    pub(crate) total_bytes: usize,
}

/// A page of a file that is too large to fetch whole.
pub(crate) struct LargePage<'a> {
    /// The file's first bytes.
    pub(crate) start: &'a [u8],
    pub(crate) total_lines: usize,
    /// The lines that were asked for, in UTF-8 if the file is UTF-16.
    pub(crate) lines: &'a [u8],
}

/// The names in a folder.
pub(crate) struct Names {
    /// The first names in the order of their bytes. That of a folder ends in a slash.
    pub(crate) first: Vec<String>,
    pub(crate) total: usize,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProbeError {
    #[error("gave an answer that makes no sense. Does it lead to a name that is not UTF-8?")]
    Garbled,
    #[error("timed out.")]
    TimedOut,
    #[error("was cancelled.")]
    Cancelled,
    #[error("failed: {0}")]
    Failed(String),
}

/// One question to the far end.
pub(crate) struct Probe<'a> {
    /// The paths that the policy protects, which the far end resolves as well.
    protected: &'a [String],
    /// The absolute paths to fetch.
    paths: &'a [String],
    purpose: Purpose,
    boundary: String,
}

/// The answer to a [`Probe`].
pub(crate) struct Probed {
    pub(crate) umask: u32,
    /// Where each protected path really is. It is empty for one that does not exist.
    pub(crate) protected: Vec<String>,
    /// One snapshot for each path.
    pub(crate) files: Vec<Snapshot>,
    /// The folders in which a dead commit has left something.
    pub(crate) untidy_folders: BTreeSet<String>,
    /// Existing paths that may be another spelling of a missing file, or of one of its folders.
    pub(crate) spellings: Vec<String>,
    /// What `look.sh` printed.
    parts: Vec<Bytes>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(protected: &'a [String], paths: &'a [String], purpose: Purpose) -> Self {
        Self { protected, paths, purpose, boundary: format!("<{}>", random_word()) }
    }

    pub(crate) fn script(&self, temp_dir: &str) -> Script {
        let purpose = match self.purpose {
            Purpose::Edit => "edit",
            Purpose::Read(_) => "read",
        };
        let mut source = temp_dir_settings(temp_dir);
        _ = writeln!(source, "purpose={purpose} size_limit={MAX_FILE_BYTES} boundary='{}'", self.boundary);
        _ = writeln!(source, "{}\nprint_protected {}", *PROBE, quote_all(self.protected));
        for (number, path) in (1..).zip(self.paths) {
            let launch = if number == self.paths.len() { "exec" } else { "" };
            _ = writeln!(source, "print_file {} {launch}", quote(path));
        }
        if let Purpose::Read(PageRequest { first_line, line_count, line_bytes, total_bytes }) = self.purpose {
            _ = writeln!(source, "first_line={first_line} line_count={line_count} max_names={MAX_NAMES}");
            _ = writeln!(source, "line_bytes={line_bytes} total_bytes={total_bytes}\n{}", *LOOK);
        }
        Script::new(source)
    }

    /// Makes sense of what the script printed.
    pub(crate) fn answer(&self, output: RawOutput) -> Result<Probed, ProbeError> {
        match output.ending {
            Ending::Exited(0) => self.parse(output.stdout.into()).ok_or(ProbeError::Garbled),
            Ending::TimedOut => Err(ProbeError::TimedOut),
            Ending::Cancelled => Err(ProbeError::Cancelled),
            _ => Err(ProbeError::Failed(complaint(&output.stderr))),
        }
    }

    fn parse(&self, output: Bytes) -> Option<Probed> {
        let mut reader = AnswerReader { rest: output, boundary: memmem::Finder::new(&self.boundary) };
        let umask = u32::from_str_radix(&reader.text_until(b'\n')?, 8).ok()?;
        // A protected path that leads to a name that is not UTF-8 can equal no path of ours.
        let protected = self.protected.iter().map(|_| reader.field().unwrap_or_default()).collect();
        let mut files = Vec::new();
        let mut untidy_folders = BTreeSet::new();
        let mut spellings = Vec::new();
        for (number, path) in (1..).zip(self.paths) {
            let mut file = reader.snapshot(path)?;
            let folders = reader.list()?;
            untidy_folders.extend(folders.iter().map(|folder| folder.trim_end_matches('/').to_owned()));
            spellings.extend(reader.list()?);
            let bytes = match reader.part() {
                Some(bytes) => bytes,
                None if number == self.paths.len() => std::mem::take(&mut reader.rest),
                None => return None,
            };
            let fetched_size = bytes.len() as u64;
            if file.kind == PathKind::File && file.size.max(fetched_size) <= MAX_FILE_BYTES as u64 {
                file.size = fetched_size;
                file.bytes = Some(bytes);
            }
            files.push(file);
        }
        let parts = std::iter::from_fn(|| reader.part()).collect();
        Some(Probed { umask, protected, files, untidy_folders, spellings, parts })
    }
}

impl Probed {
    /// Returns the page of a read whose file is too large to fetch whole.
    pub(crate) fn large_page(&self) -> Option<LargePage<'_>> {
        let [start, newlines, last_byte, lines] = &self.parts[..] else { return None };
        let has_unended_line = last_byte[..] != *b"\n";
        Some(LargePage { start, total_lines: parse_count(newlines)? + usize::from(has_unended_line), lines })
    }

    /// Returns the names in the directory that was read, or beside the missing file, if they could be listed.
    pub(crate) fn names(&self) -> Option<Names> {
        let [total, names] = &self.parts[..] else { return None };
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        let first = names.map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Some(Names { first, total: parse_count(total)? })
    }
}

/// Takes the pieces of an answer from its front.
struct AnswerReader<'a> {
    rest: Bytes,
    boundary: memmem::Finder<'a>,
}

impl AnswerReader<'_> {
    fn bytes_until(&mut self, end: u8) -> Option<Bytes> {
        let length = memchr::memchr(end, &self.rest)?;
        Some(self.rest.split_to(length + 1).slice(..length))
    }

    fn text_until(&mut self, end: u8) -> Option<String> {
        String::from_utf8(self.bytes_until(end)?.to_vec()).ok()
    }

    fn field(&mut self) -> Option<String> {
        self.text_until(0)
    }

    /// Takes a list, without those of its items that are not UTF-8.
    fn list(&mut self) -> Option<Vec<String>> {
        let mut items = Vec::new();
        loop {
            let item = self.bytes_until(0)?;
            if item.is_empty() {
                return Some(items);
            }
            items.extend(String::from_utf8(item.to_vec()).ok());
        }
    }

    fn part(&mut self) -> Option<Bytes> {
        let length = self.boundary.find(&self.rest)?;
        Some(self.rest.split_to(length + self.boundary.needle().len()).slice(..length))
    }

    /// Takes the fields of one file, in the order in which they are named here.
    fn snapshot(&mut self, path: &str) -> Option<Snapshot> {
        let unless_empty = |field: String| Some(field).filter(|field| !field.is_empty());
        Some(Snapshot {
            path: path.to_owned(),
            kind: parse_kind(&self.field()?)?,
            entry: self.field()?,
            target: self.field()?,
            link_text: unless_empty(self.field()?),
            same_as: unless_empty(self.field()?),
            inode: self.field()?.parse().ok()?,
            mode: parse_mode(&self.field()?),
            links: self.field()?.parse().ok()?,
            size: self.field()?.parse().ok()?,
            scratch_folder: self.field()?,
            bytes: None,
        })
    }
}

fn parse_count(digits: &[u8]) -> Option<usize> {
    std::str::from_utf8(digits).ok()?.trim().parse().ok()
}

fn parse_kind(name: &str) -> Option<PathKind> {
    match name {
        "file" => Some(PathKind::File),
        "missing" => Some(PathKind::Missing),
        "directory" => Some(PathKind::Directory),
        "special" => Some(PathKind::Special),
        "unreadable" => Some(PathKind::Unreadable),
        "blocked" => Some(PathKind::Blocked),
        "loop" => Some(PathKind::Loop),
        _ => None,
    }
}

/// Turns a mode as `ls` shows it, such as `-rwxr-s---`, into its bits.
fn parse_mode(shown: &str) -> u32 {
    let mut mode = 0;
    for (position, letter) in shown.chars().skip(1).take(9).enumerate() {
        if matches!(letter, 'r' | 'w' | 'x' | 's' | 't') {
            mode |= 0o400 >> position;
        }
        // The set-user, set-group and sticky bits show in the place of the three execute bits.
        if matches!(letter, 's' | 'S' | 't' | 'T') {
            mode |= 0o4000 >> (position / 3);
        }
    }
    mode
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_read_as_ls_shows_them() {
        let shown = ["-rw-r--r--", "-rwxr-s---+", "-r-Srw---t", "0"];
        assert_eq!(shown.map(parse_mode), [0o644, 0o2750, 0o5461, 0]);
    }
}
