//! Lays out one page of a file.

use toolyard_protocol::{estimate_tokens, head_within_tokens};
use toolyard_registry::{CallContext, ResultFormat};

use super::settings::Settings;
use crate::engine::cut::{CUT_MARK, first_chars};
use crate::engine::{Extent, Lines, ReadRequest, Text};

/// JSON takes this many characters for a control character, as in `\u0001`.
const LONGEST_ESCAPE: usize = 6;
const MAX_UTF8_BYTES: usize = 4;

/// Whether each line of a page starts with its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    Numbered,
    Plain,
}

/// How a page is laid out, and how much it may hold.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The number of the first line, from 1.
    pub(super) first_line: usize,
    pub(super) max_lines: usize,
    pub(super) numbering: Numbering,
    pub(super) max_line_chars: usize,
    /// This counts the characters of the page as a JSON string.
    pub(super) max_chars: usize,
    /// Only a page that will be shown as plain text has a limit on tokens.
    pub(super) max_tokens: Option<usize>,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) content: String,
    pub(super) lines: usize,
    /// How many of the lines were too long to be shown whole.
    pub(super) cut_lines: usize,
}

impl Page {
    /// Returns how much of a file an agent has seen, once it is shown this page of the file's `text`.
    pub(super) fn extent_of(&self, text: &Text) -> Extent {
        let shows_all = text.is_whole_file && self.lines == text.total_lines && self.cut_lines == 0;
        if shows_all { Extent::Whole } else { Extent::Partial }
    }
}

impl Layout {
    /// Lays out the largest page that the settings allow, from the first line.
    pub(super) fn new(settings: &Settings, numbering: Numbering, results: ResultFormat) -> Self {
        let max_line_chars = match numbering {
            Numbering::Numbered => settings.max_line_length,
            // Text without numbers is for a program to parse, so only the page limits a line.
            Numbering::Plain => settings.max_chars,
        };
        Self {
            first_line: 1,
            max_lines: settings.max_lines,
            numbering,
            max_line_chars,
            max_chars: settings.max_chars,
            max_tokens: (results == ResultFormat::Text).then(|| settings.max_tokens()),
        }
    }

    /// Starts the page at another line, and gives it at most `count` lines.
    pub(super) fn of_lines(self, first_line: usize, count: usize) -> Self {
        Self { first_line, max_lines: self.max_lines.min(count), ..self }
    }

    /// Asks for enough of a file to fill the page.
    pub(super) fn request(&self, context: &CallContext) -> ReadRequest {
        let secrets = context.host().secrets();
        // More than is shown of a line is fetched, to tell that there was more and to see all of a secret at the cut.
        let line_bytes = MAX_UTF8_BYTES * (self.max_line_chars + 2) + secrets.longest();
        let total_bytes = MAX_UTF8_BYTES * self.max_chars + 2 * line_bytes;
        ReadRequest { lines: Lines::new(self.first_line, self.max_lines), line_bytes, total_bytes, secrets }
    }

    /// Fills a page with as many of a text's lines as fit. It takes the first line, or a part of it, in any case.
    pub(super) fn fill(&self, text: &str) -> Page {
        let mut page = Page::default();
        let mut chars = 0;
        let mut tokens = 0;
        for line in text.split_inclusive('\n').take(self.max_lines) {
            let whole = without_ending(line);
            let mut shown = first_chars(whole, self.max_line_chars);
            if page.lines == 0 {
                shown = self.part_that_fits_alone(shown);
            }
            let is_cut = shown.len() < whole.len();
            let mark = if is_cut { CUT_MARK } else { "" };
            let entry = match self.numbering {
                Numbering::Numbered if page.lines == 0 => format!("{}|{shown}{mark}", self.first_line),
                Numbering::Numbered => format!("\n{}|{shown}{mark}", self.first_line + page.lines),
                Numbering::Plain if line.ends_with('\n') => format!("{shown}{mark}\n"),
                Numbering::Plain => format!("{shown}{mark}"),
            };

            chars += json_length(&entry);
            if self.max_tokens.is_some() {
                tokens += estimate_tokens(&entry);
            }
            let is_full = chars > self.max_chars || self.max_tokens.is_some_and(|max_tokens| tokens > max_tokens);
            if is_full && page.lines > 0 {
                break;
            }
            page.content.push_str(&entry);
            page.lines += 1;
            page.cut_lines += usize::from(is_cut);
        }
        page
    }

    /// Returns as much of a line as an empty page has room for.
    fn part_that_fits_alone<'a>(&self, mut line: &'a str) -> &'a str {
        if json_length(line) > self.max_chars {
            line = first_chars(line, self.max_chars / LONGEST_ESCAPE);
        }
        self.max_tokens.map_or(line, |max_tokens| head_within_tokens(line, max_tokens))
    }
}

fn without_ending(line: &str) -> &str {
    line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line)
}

/// Returns how many characters a text takes inside a JSON string.
fn json_length(text: &str) -> usize {
    let length = |byte: u8| match byte {
        b'"' | b'\\' | b'\t' | b'\r' | b'\n' => 2,
        ..b' ' => LONGEST_ESCAPE,
        // This byte continues a character that has been counted.
        0x80..0xc0 => 0,
        _ => 1,
    };
    text.bytes().map(length).sum()
}
