//! A job's latest output.

const CAPACITY: usize = 200_000;

/// The last 200 KB of text, with line numbers that stay put as the start rolls away.
#[derive(Default)]
pub(crate) struct RollingLog {
    text: String,
    dropped_lines: usize,
}

pub(crate) struct Page {
    pub(crate) text: String,
    /// Counted from 0.
    pub(crate) first_line: usize,
    pub(crate) lines: usize,
    pub(crate) total_lines: usize,
    pub(crate) dropped_lines: usize,
}

impl RollingLog {
    pub(super) fn push(&mut self, text: &str) {
        self.text += text;
        // Rolling in large steps keeps a talkative job from moving the whole buffer for each line.
        if self.text.len() > 2 * CAPACITY {
            self.roll();
        }
    }

    fn roll(&mut self) {
        let Some(excess @ 1..) = self.text.len().checked_sub(CAPACITY) else { return };
        let line_end =
            memchr::memchr(b'\n', &self.text.as_bytes()[excess - 1..]).filter(|length| *length < CAPACITY / 2);
        let cut = line_end.map_or_else(|| self.text.ceil_char_boundary(excess), |length| excess + length);
        self.dropped_lines += memchr::memchr_iter(b'\n', &self.text.as_bytes()[..cut]).count();
        self.text.drain(..cut);
    }

    pub(crate) fn tail(&self, chars: usize) -> String {
        let text = self.text.trim_end_matches('\n');
        text[text.char_indices().rev().take(chars).last().map_or(0, |(at, _)| at)..].to_owned()
    }

    /// `limit` lines from `offset`, or the last ones without it.
    pub(crate) fn page(&mut self, offset: Option<usize>, limit: usize) -> Page {
        self.roll();
        let dropped_lines = self.dropped_lines;
        let total_lines = dropped_lines + self.text.split_terminator('\n').count();
        let first_line = offset.unwrap_or(total_lines.saturating_sub(limit)).max(dropped_lines);
        let lines: Vec<&str> = self.text.split_terminator('\n').skip(first_line - dropped_lines).take(limit).collect();
        Page { text: lines.join("\n"), first_line, lines: lines.len(), total_lines, dropped_lines }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_survive_rolling() {
        let mut log = RollingLog::default();
        (0..100_000).for_each(|number| log.push(&format!("界{number}\n")));
        assert_eq!(log.page(None, 2).text, "界99998\n界99999");
        assert_eq!(log.page(Some(90_000), 1).text, "界90000");
        let oldest = log.page(Some(0), 1);
        assert_eq!((oldest.text, oldest.total_lines), (format!("界{}", oldest.dropped_lines), 100_000));
        assert!((CAPACITY - 20..=CAPACITY).contains(&log.text.len()));
        assert_eq!(log.tail(6), "界99999");
    }

    #[test]
    fn one_endless_line_keeps_its_end() {
        let mut log = RollingLog::default();
        log.push(&("界".repeat(CAPACITY) + "end\n"));
        let page = log.page(None, 5);
        assert!(page.text.ends_with("界end") && page.text.len() <= CAPACITY && page.total_lines == 1);
    }
}
