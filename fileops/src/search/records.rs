//! Reads what ripgrep and `stat` print, as it arrives and in bounded memory.

use memchr::{memchr, memchr2};
use toolyard_protocol::{ToolError, tool_error};

use super::page::{Hits, Modified, Page, Quota, clip, window};

const MAX_PATH_BYTES: usize = 64 << 10;

/// Prints `SECONDS[.FRACTION] PATH` for its arguments. The first entry only keeps the list from being empty.
pub(super) const STAT: &str =
    "if stat -c %Y / >/dev/null 2>&1; then stat=(stat -c '%.9Y %n' ./); else stat=(stat -f '%Fm %N' ./); fi";

fn garbled() -> ToolError {
    tool_error("The search printed something unexpected. Check that `rg` on the login PATH is ripgrep.")
}

/// Reads `./PATH NUL LINE:COLUMN:TEXT` for a match, `./PATH NUL LINE-TEXT` for context, and `./PATH NUL COUNT`.
#[derive(Default)]
pub(super) struct MatchReader {
    field: Field,
    path: Vec<u8>,
    number: u64,
    column: Option<usize>,
    text: Vec<u8>,
    text_length: usize,
    /// Ripgrep prints each file's lines together.
    file: Option<(Vec<u8>, Hits, Quota)>,
}

#[derive(Default, Clone, Copy)]
enum Field {
    #[default]
    Path,
    Number,
    Column,
    Text,
}

impl MatchReader {
    pub(super) fn push(&mut self, mut bytes: &[u8], page: &mut Page<'_>) -> Result<(), ToolError> {
        while !bytes.is_empty() {
            let used = match self.field {
                Field::Path => self.read_path(bytes, page)?,
                Field::Number | Field::Column => self.read_digit(bytes[0]).map(|()| 1)?,
                Field::Text => self.read_text(bytes),
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, page: &mut Page<'_>) -> Result<(), ToolError> {
        self.file.take().map_or(Ok(()), |(path, hits, _)| page.add_hits(path, hits))
    }

    fn read_path(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<usize, ToolError> {
        let used = memchr2(0, b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        self.path.extend_from_slice(&bytes[..used]);
        if let Some(path) = self.path.strip_suffix(b"\0") {
            let path = path.strip_prefix(b"./").ok_or_else(garbled)?;
            if self.file.as_ref().is_none_or(|(current, ..)| current != path) {
                let next = (path.to_vec(), Hits::default(), page.quota_for(path));
                self.finish(page)?;
                self.file = Some(next);
            }
            (self.field, self.number, self.column, self.text_length) = (Field::Number, 0, None, 0);
            self.path.clear();
        } else if self.path.ends_with(b"\n") {
            self.read_notice();
        }
        if self.path.len() > MAX_PATH_BYTES { Err(garbled()) } else { Ok(used) }
    }

    /// A line without a NUL is a separator, a notice, or the start of a path with a newline in it.
    fn read_notice(&mut self) {
        let line = self.path.trim_ascii_end();
        let is_binary = line.ends_with(b")") && memchr::memmem::find(line, b"byte around offset ").is_some();
        if is_binary {
            let names = |path: &[u8]| {
                line.strip_prefix(b"./")
                    .and_then(|line| line.strip_prefix(path))
                    .is_some_and(|rest| rest.starts_with(b": "))
            };
            self.file.take_if(|(path, ..)| names(path));
        }
        if is_binary || line == b"--" {
            self.path.clear();
        }
    }

    fn read_digit(&mut self, byte: u8) -> Result<(), ToolError> {
        let digit = byte.wrapping_sub(b'0');
        match (self.field, byte, &mut self.column) {
            (Field::Number, b'0'..=b'9', _) => {
                self.number = self.number.saturating_mul(10).saturating_add(digit.into())
            }
            (Field::Column, b'0'..=b'9', Some(column)) => {
                *column = column.checked_mul(10).filter(|tens| *tens < usize::MAX / 2).ok_or_else(garbled)?
                    + usize::from(digit);
            }
            (Field::Number, b':', _) => (self.field, self.column) = (Field::Column, Some(0)),
            (Field::Number, b'-', _) | (Field::Column, b':', _) => self.field = Field::Text,
            (Field::Number, b'\r', _) => {}
            (Field::Number, b'\n', _) => {
                if let Some((_, hits, _)) = &mut self.file {
                    *hits = Hits::counted(self.number as usize);
                }
                self.field = Field::Path;
            }
            _ => return Err(garbled()),
        }
        Ok(())
    }

    fn read_text(&mut self, bytes: &[u8]) -> usize {
        let end = memchr(b'\n', bytes);
        let piece = &bytes[..end.map_or(bytes.len(), |end| end + 1)];
        let column = self.column.unwrap_or(0).saturating_sub(1);
        let [from, to] =
            [window(column).start, window(column).end].map(|at| at.saturating_sub(self.text_length).min(piece.len()));
        self.text.extend_from_slice(&piece[from..to]);
        self.text_length += piece.len();
        if end.is_some() {
            if let Some((_, hits, quota)) = &mut self.file {
                hits.push(*quota, self.number, self.column.is_some(), || clip(&self.text, column));
            }
            self.text.clear();
            self.field = Field::Path;
        }
        piece.len()
    }
}

/// Reads the output of [`STAT`]. A line of another form continues a name that has a newline in it.
#[derive(Default)]
pub(super) struct NameReader {
    line: Vec<u8>,
    entry: Option<(Vec<u8>, Modified)>,
}

impl NameReader {
    pub(super) fn push(&mut self, bytes: &[u8], page: &mut Page<'_>) -> Result<(), ToolError> {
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
                (None, _) => return Err(garbled()),
            }
        }
        if self.line.len() > MAX_PATH_BYTES { Err(garbled()) } else { Ok(()) }
    }

    pub(super) fn finish(&mut self, page: &mut Page<'_>) -> Result<(), ToolError> {
        self.entry
            .take()
            .filter(|(path, _)| !path.is_empty())
            .map_or(Ok(()), |(path, modified)| page.add_name(path, modified))
    }
}

fn stat_entry(line: &[u8]) -> Option<(Vec<u8>, Modified)> {
    let (time, path) = line.split_at(memchr(b' ', line)?);
    let time = str::from_utf8(time).ok()?;
    let (seconds, nanoseconds) = time.split_once('.').unwrap_or((time, "0"));
    Some((path.strip_prefix(b" ./")?.to_vec(), (seconds.parse().ok()?, nanoseconds.parse().ok()?)))
}
