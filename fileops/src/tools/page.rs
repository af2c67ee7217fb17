//! Cuts one page out of a text.

use std::fmt::Write;

use super::Settings;

pub(super) const CLIP_MARK: &str = "… [line truncated]";

#[derive(Clone, Copy)]
pub(super) struct Window {
    /// The number of the first line, from 1.
    pub(super) first: usize,
    pub(super) count: usize,
    pub(super) numbered: bool,
    pub(super) limits: Settings,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) content: String,
    pub(super) lines: usize,
    pub(super) clipped_lines: usize,
    /// It ended for want of room, not of lines.
    pub(super) full: bool,
}

/// Sizes are counted as the JSON text that a model receives.
fn json_length(text: &str) -> usize {
    let cost = |byte: u8| match byte {
        b'"' | b'\\' | b'\t' | b'\r' | b'\n' => 2,
        ..b' ' => 6,
        0x80..0xc0 => 0,
        _ => 1,
    };
    text.bytes().map(cost).sum()
}

impl Window {
    /// Takes the lines from the window's first on, each with its ending.
    pub(super) fn fill<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Page {
        let mut page = Page::default();
        let mut used = 0;
        for line in lines.take(self.count) {
            let text = line.strip_suffix('\n').map_or(line, |text| text.strip_suffix('\r').unwrap_or(text));
            let mut kept = clip(text, self.limits.max_line_length);
            if page.lines == 0 && json_length(kept) > self.limits.max_chars {
                kept = clip(kept, self.limits.max_chars / 6);
            }
            let start = page.content.len();
            if self.numbered {
                _ = write!(page.content, "{}{}|", if page.lines > 0 { "\n" } else { "" }, self.first + page.lines);
            }
            page.content.push_str(kept);
            page.content.push_str(if kept.len() < text.len() { CLIP_MARK } else { "" });
            page.content.push_str(if !self.numbered && line.ends_with('\n') { "\n" } else { "" });
            used += json_length(&page.content[start..]);
            if used > self.limits.max_chars && page.lines > 0 {
                page.content.truncate(start);
                page.full = true;
                break;
            }
            page.lines += 1;
            page.clipped_lines += usize::from(kept.len() < text.len());
        }
        page
    }
}

pub(super) fn clip(text: &str, characters: usize) -> &str {
    if text.len() <= characters {
        text
    } else {
        text.char_indices().nth(characters).map_or(text, |(at, _)| &text[..at])
    }
}
