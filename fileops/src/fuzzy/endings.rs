//! Line endings for an exact match. A model is shown LF and types LF, whatever the file has.

use std::borrow::Cow;
use std::iter::Peekable;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::change::Change;

/// The file as the model's strings see it, and the way back to its own offsets and endings.
pub(super) struct Endings<'a> {
    original: &'a str,
    /// The CRLFs that the view shows as LF and that lie past the offsets asked for so far.
    crlfs: Option<Peekable<memmem::FindIter<'a, 'static>>>,
    crlfs_passed: usize,
    /// The new text, for a file whose view is the file itself.
    new: String,
    /// The lines of both strings, for a file whose view is not.
    pieces: Change<'a>,
    /// The first newline past the latest match. It is remembered, since one long line can hold many matches.
    next_newline: Option<usize>,
    last_newline: Option<usize>,
}

impl<'a> Endings<'a> {
    /// Returns the text to search. It has LF for CRLF, unless the edit is about the endings themselves.
    pub(super) fn view(text: &'a str, old: &'a str, new: &'a str) -> (Cow<'a, str>, Self) {
        let unix_new = new.replace("\r\n", "\n");
        let is_about_endings = old.contains('\r') || unix_new == old;
        let hides_crlf = !is_about_endings && text.contains("\r\n");
        let new_as_written = if is_windows_edit(old, new) {
            new.replace('\n', "\r\n")
        } else if is_about_endings || !text.contains('\n') {
            new.to_owned()
        } else {
            unix_new
        };
        let endings = Self {
            original: text,
            crlfs: hides_crlf.then(|| memmem::find_iter(text.as_bytes(), "\r\n").peekable()),
            crlfs_passed: 0,
            new: new_as_written,
            pieces: if hides_crlf { pieces(old, new) } else { Change::default() },
            next_newline: memchr(b'\n', text.as_bytes()),
            last_newline: memrchr(b'\n', text.as_bytes()),
        };
        let view = if hides_crlf { text.replace("\r\n", "\n").into() } else { text.into() };
        (view, endings)
    }

    /// The file's offset for one of the view. Offsets must be asked for in ascending order.
    pub(super) fn original_offset(&mut self, offset: usize) -> usize {
        if let Some(crlfs) = &mut self.crlfs {
            while crlfs.next_if(|at| at - self.crlfs_passed < offset).is_some() {
                self.crlfs_passed += 1;
            }
        }
        offset + self.crlfs_passed
    }

    /// The new text for a range of the file. Each line gets the ending of the line it came from, or of its neighbour.
    pub(super) fn new_text(&mut self, range: Range<usize>) -> Cow<'_, str> {
        if self.crlfs.is_none() || !self.new.contains('\n') {
            return self.new.as_str().into();
        }
        let endings = self.endings_of_lines(range);
        let mut text = String::new();
        let mut old_line = 0;
        for row in &self.pieces.rows {
            old_line = row.old().unwrap_or(old_line);
            let Some(new) = row.new_line() else { continue };
            text.push_str(self.pieces.new[new]);
            if new + 1 < self.pieces.new.len() {
                text.push_str(endings[old_line]);
            }
        }
        text.into()
    }

    /// The ending of each line that a range touches. A last line that has none gets that of the line before.
    fn endings_of_lines(&mut self, range: Range<usize>) -> Vec<&'static str> {
        let bytes = self.original.as_bytes();
        if self.next_newline.is_some_and(|at| at < range.end) {
            self.next_newline = memchr(b'\n', &bytes[range.end..]).map(|at| range.end + at);
        }
        let inner = memchr_iter(b'\n', &bytes[range.clone()]).map(|at| range.start + at);
        let newlines = inner.chain(self.next_newline.or(self.last_newline));
        newlines.map(|at| if bytes[..at].ends_with(b"\r") { "\r\n" } else { "\n" }).collect()
    }
}

/// Whether the old text was quoted with the file's CRLF, and the new one, though no mere conversion, typed with LF.
fn is_windows_edit(old: &str, new: &str) -> bool {
    let crlfs = old.matches("\r\n").count();
    let all_crlf = crlfs > 0 && crlfs == old.matches('\n').count() && crlfs == old.matches('\r').count();
    all_crlf && !new.contains('\r') && old.replace("\r\n", "\n") != new
}

/// Splits both strings at their line breaks, and pairs the pieces.
fn pieces<'a>(old: &'a str, new: &'a str) -> Change<'a> {
    let mut new: Vec<&str> = new.split('\n').collect();
    let terminated = new.len() - 1;
    for line in &mut new[..terminated] {
        *line = line.strip_suffix('\r').unwrap_or(line);
    }
    let mut change = Change { old: old.split('\n').collect(), new, ..Change::default() };
    change.align(0..change.old.len(), 0..change.new.len());
    change
}
