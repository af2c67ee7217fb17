//! Reads what ripgrep and `stat` print, as it arrives and in bounded memory.

use memchr::{memchr, memchr2, memmem};

use super::error::SearchError;
use super::hits::{Hits, LineKind};
use super::page::{Modified, Page, RelativePath};
use super::snippet::Window;

const MAX_PATH_BYTES: usize = 64 << 10;
/// The most files that are taken from one list of paths.
const MAX_PATHS: usize = 200_000;
const GARBLED_RIPGREP: SearchError = SearchError::Garbled("rg");
const GARBLED_STAT: SearchError = SearchError::Garbled("stat");

/// Takes a program's output piece by piece.
pub(super) trait Reader: Send {
    fn push(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<(), SearchError>;

    /// Adds what was held back to the page, once the output has ended.
    fn finish(&mut self, page: &mut Page<'_>) -> Result<(), SearchError>;
}

/// Reads `./PATH NUL LINE:COLUMN:TEXT` for a match, `./PATH NUL LINE-TEXT` for context, and `./PATH NUL COUNT`.
#[derive(Default)]
pub(super) struct MatchReader {
    field: Field,
    path: Vec<u8>,
    record: Record,
    /// The file whose lines are arriving. Ripgrep prints each file's lines together.
    file: Option<(RelativePath, Hits)>,
}

/// The part of a record that the next byte belongs to.
#[derive(Default, Clone, Copy)]
enum Field {
    #[default]
    Path,
    Number,
    Column,
    Text,
}

/// What follows the path in the record being read.
#[derive(Default)]
struct Record {
    number: usize,
    /// Where the match starts, from 1. A line of context has none.
    column: Option<usize>,
    window: Vec<u8>,
    line_length: usize,
}

impl Reader for MatchReader {
    fn push(&mut self, mut bytes: &[u8], page: &mut Page<'_>) -> Result<(), SearchError> {
        while !bytes.is_empty() {
            let used = match self.field {
                Field::Path => self.read_path(bytes, page)?,
                Field::Number | Field::Column => self.read_digit(bytes[0]).map(|()| 1)?,
                Field::Text => self.read_text(bytes, page),
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }

    fn finish(&mut self, page: &mut Page<'_>) -> Result<(), SearchError> {
        let Some((path, hits)) = self.file.take() else { return Ok(()) };
        page.add_hits(path, hits)
    }
}

impl MatchReader {
    /// Returns how many bytes it used.
    fn read_path(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<usize, SearchError> {
        let used = memchr2(0, b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        self.path.extend_from_slice(&bytes[..used]);
        if let Some(path) = self.path.strip_suffix(b"\0") {
            let path = path.strip_prefix(b"./").ok_or(GARBLED_RIPGREP)?;
            if self.file.as_ref().is_none_or(|(current, _)| current != path) {
                let path = path.to_vec();
                self.finish(page)?;
                let hits = Hits::new(page.quota_for(&path));
                self.file = Some((path, hits));
            }
            self.path.clear();
            self.record = Record::default();
            self.field = Field::Number;
        } else if self.path.ends_with(b"\n") {
            self.read_notice();
        }
        if self.path.len() > MAX_PATH_BYTES { Err(GARBLED_RIPGREP) } else { Ok(used) }
    }

    /// A line without a NUL is a separator, a notice that a file is binary, or the start of a path with a newline in it.
    fn read_notice(&mut self) {
        let line = self.path.trim_ascii_end();
        let says_binary = line.ends_with(b")") && memmem::find(line, b"byte around offset ").is_some();
        if says_binary {
            self.file.take_if(|(path, _)| line.starts_with(&[b"./", &path[..], b": "].concat()));
        }
        if says_binary || line == b"--" {
            self.path.clear();
        }
    }

    fn read_digit(&mut self, byte: u8) -> Result<(), SearchError> {
        let record = &mut self.record;
        match (self.field, byte) {
            (Field::Number, b'0'..=b'9') => record.number = with_digit(record.number, byte)?,
            (Field::Column, b'0'..=b'9') => record.column = Some(with_digit(record.column.unwrap_or(0), byte)?),
            (Field::Number, b':') => self.field = Field::Column,
            (Field::Number, b'-') | (Field::Column, b':') => self.field = Field::Text,
            (Field::Number, b'\r') => {}
            // A number that ends its line is a count.
            (Field::Number, b'\n') => {
                if let Some((_, hits)) = &mut self.file {
                    hits.count = record.number;
                }
                self.field = Field::Path;
            }
            _ => return Err(GARBLED_RIPGREP),
        }
        Ok(())
    }

    /// Keeps the part of the line that can be shown. Returns how many bytes it used.
    fn read_text(&mut self, bytes: &[u8], page: &Page<'_>) -> usize {
        let record = &mut self.record;
        let newline = memchr(b'\n', bytes);
        let piece = &bytes[..newline.map_or(bytes.len(), |at| at + 1)];
        let column = record.column.unwrap_or(0).saturating_sub(1);
        let wanted = page.clipper.window_range(column);
        let in_piece = |offset: usize| offset.saturating_sub(record.line_length).min(piece.len());
        record.window.extend_from_slice(&piece[in_piece(wanted.start)..in_piece(wanted.end)]);
        record.line_length += piece.len();
        if newline.is_none() {
            return piece.len();
        }
        if let Some((_, hits)) = &mut self.file {
            let kind = if record.column.is_some() { LineKind::Match } else { LineKind::Context };
            let window = Window { bytes: &record.window, column, line_length: record.line_length };
            hits.push(record.number as u64, kind, &window, &page.clipper);
        }
        self.field = Field::Path;
        piece.len()
    }
}

/// Appends a decimal digit to a number. No real line or column comes near the size at which this fails.
fn with_digit(number: usize, digit: u8) -> Result<usize, SearchError> {
    if number > usize::MAX / 100 {
        return Err(GARBLED_RIPGREP);
    }
    Ok(number * 10 + usize::from(digit - b'0'))
}

/// Reads `./PATH NUL`, again and again.
#[derive(Default)]
pub(super) struct PathReader {
    unfinished: Vec<u8>,
    pub(super) paths: Vec<RelativePath>,
}

impl Reader for PathReader {
    fn push(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<(), SearchError> {
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            self.unfinished.extend_from_slice(piece);
            let Some(record) = self.unfinished.strip_suffix(b"\0") else { break };
            let path = record.strip_prefix(b"./").ok_or(GARBLED_RIPGREP)?.to_vec();
            if self.paths.len() < MAX_PATHS {
                self.paths.push(path);
            } else if page.unfetched.len() < MAX_PATHS {
                page.unfetched.insert(path);
            }
            self.unfinished.clear();
        }
        if self.unfinished.len() > MAX_PATH_BYTES { Err(GARBLED_RIPGREP) } else { Ok(()) }
    }

    fn finish(&mut self, _: &mut Page<'_>) -> Result<(), SearchError> {
        self.paths.sort_unstable();
        Ok(())
    }
}

/// Reads `SECONDS[.FRACTION] ./PATH`, a line for each file. A line of another form continues a name that has a newline.
#[derive(Default)]
pub(super) struct NameReader {
    line: Vec<u8>,
    entry: Option<(RelativePath, Modified)>,
}

impl Reader for NameReader {
    fn push(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<(), SearchError> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.pop_if(|last| *last == b'\n').is_none() {
                break;
            }
            let line = std::mem::take(&mut self.line);
            match (stat_entry(&line), &mut self.entry) {
                (Some(entry), _) => {
                    self.finish(page)?;
                    self.entry = Some(entry);
                }
                (None, Some((path, _))) if path.len() < MAX_PATH_BYTES => path.extend([b"\n", &line[..]].concat()),
                (None, _) => return Err(GARBLED_STAT),
            }
        }
        if self.line.len() > MAX_PATH_BYTES { Err(GARBLED_STAT) } else { Ok(()) }
    }

    fn finish(&mut self, page: &mut Page<'_>) -> Result<(), SearchError> {
        match self.entry.take() {
            // The empty path is the directory itself, which stat.sh always lists.
            Some((path, modified)) if !path.is_empty() => page.add_name(path, modified),
            _ => Ok(()),
        }
    }
}

fn stat_entry(line: &[u8]) -> Option<(RelativePath, Modified)> {
    let (time, path) = line.split_at(memchr(b' ', line)?);
    let time = str::from_utf8(time).ok()?;
    let (seconds, nanoseconds) = time.split_once('.').unwrap_or((time, "0"));
    let modified = Modified { seconds: seconds.parse().ok()?, nanoseconds: nanoseconds.parse().ok()? };
    Some((path.strip_prefix(b" ./")?.to_vec(), modified))
}
