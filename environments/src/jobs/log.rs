//! The latest settled output of a job.

const CAPACITY_BYTES: usize = 200_000;

/// The last 200 KB of a text. Offsets and line numbers count from the start of the whole text, so they stay put as
/// that start rolls away.
#[derive(Default)]
pub(crate) struct RollingLog {
    text: String,
    dropped_bytes: u64,
    dropped_lines: usize,
}

/// The end of a job's output, without trailing newlines.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Tail {
    pub(crate) text: String,
    /// Whether the job printed more before this.
    pub(crate) is_partial: bool,
}

/// Some whole lines of a job's output.
pub(crate) struct Page {
    pub(crate) text: String,
    /// The number of the first line, counted from 0.
    pub(crate) first_line: usize,
    pub(crate) lines: usize,
    pub(crate) total_lines: usize,
    /// How many of the first lines are no longer kept.
    pub(crate) dropped_lines: usize,
    /// Whether the job printed anything that the page does not show.
    pub(crate) is_partial: bool,
}

impl RollingLog {
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Adds text that nobody is searching, so the log may roll at once.
    pub(crate) fn push_and_roll(&mut self, text: &str) {
        self.push(text);
        if self.is_overfull() {
            self.roll();
        }
    }

    /// Whether it is time to roll. Rolling in large steps keeps a talkative job from moving the buffer for each line.
    pub(super) fn is_overfull(&self) -> bool {
        self.text.len() > 2 * CAPACITY_BYTES
    }

    /// Drops what exceeds the capacity, and with it the rest of that line unless the line is very long.
    pub(super) fn roll(&mut self) {
        if self.text.len() <= CAPACITY_BYTES {
            return;
        }
        let excess = self.text.len() - CAPACITY_BYTES;
        let cut = match memchr::memchr(b'\n', &self.text.as_bytes()[excess - 1..]) {
            Some(rest_of_line) if rest_of_line < CAPACITY_BYTES / 2 => excess + rest_of_line,
            _ => self.text.ceil_char_boundary(excess),
        };
        self.dropped_lines += memchr::memchr_iter(b'\n', &self.text.as_bytes()[..cut]).count();
        self.dropped_bytes += cut as u64;
        self.text.drain(..cut);
    }

    /// Frees the spare memory of a log that will not grow any more.
    pub(super) fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }

    /// The offset of the first byte that is still kept.
    pub(super) fn start(&self) -> u64 {
        self.dropped_bytes
    }

    /// The offset after the last byte.
    pub(super) fn end(&self) -> u64 {
        self.dropped_bytes + self.text.len() as u64
    }

    /// What is still kept of the text from an offset on.
    pub(super) fn text_from(&self, offset: u64) -> &str {
        let index = usize::try_from(offset.saturating_sub(self.dropped_bytes)).unwrap_or(usize::MAX);
        &self.text[self.text.ceil_char_boundary(index)..]
    }

    /// The last `max_chars` characters of the log followed by the `live` text.
    pub(super) fn tail(&self, live: &str, max_chars: usize) -> Tail {
        let whole = format!("{}{live}", self.text);
        let whole = whole.trim_end_matches('\n');
        let start = whole.char_indices().rev().take(max_chars).last().map_or(0, |(offset, _)| offset);
        Tail { text: whole[start..].to_owned(), is_partial: start > 0 || self.dropped_bytes > 0 }
    }

    /// `limit` lines of the log followed by the `live` text: from the line `offset`, or else the last ones.
    pub(super) fn page(&self, live: &str, offset: Option<usize>, limit: usize) -> Page {
        let whole = format!("{}{live}", self.text);
        let dropped_lines = self.dropped_lines;
        let total_lines = dropped_lines + whole.split_terminator('\n').count();
        let first_line = offset.unwrap_or(total_lines.saturating_sub(limit)).max(dropped_lines);
        let lines: Vec<&str> = whole.split_terminator('\n').skip(first_line - dropped_lines).take(limit).collect();
        let is_partial = lines.len() < total_lines || self.dropped_bytes > 0;
        Page { text: lines.join("\n"), first_line, lines: lines.len(), total_lines, dropped_lines, is_partial }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_survive_rolling() {
        let mut log = RollingLog::default();
        (0..100_000).for_each(|number| log.push(&format!("界{number}\n")));
        log.roll();
        assert_eq!(log.page("live", None, 2).text, "界99999\nlive");
        assert_eq!(log.page("", Some(90_000), 1).text, "界90000");
        let oldest = log.page("", Some(0), 1);
        assert_eq!(oldest.text, format!("界{}", oldest.dropped_lines));
        assert_eq!(oldest.total_lines, 100_000);
        assert!((CAPACITY_BYTES - 20..=CAPACITY_BYTES).contains(&log.text.len()));
        assert_eq!(log.tail("", 6), Tail { text: "界99999".into(), is_partial: true });
    }

    #[test]
    fn one_endless_line_keeps_its_end() {
        let mut log = RollingLog::default();
        log.push(&("界".repeat(CAPACITY_BYTES) + "end\n"));
        log.roll();
        let page = log.page("", None, 5);
        assert!(page.text.ends_with("界end") && page.text.len() <= CAPACITY_BYTES);
        assert_eq!(page.total_lines, 1);
        assert!(page.is_partial);
    }
}
