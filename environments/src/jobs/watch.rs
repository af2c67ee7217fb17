//! Watches a job's output for patterns, without flooding the agent.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use toolyard_protocol::{MaskingStream, Secrets};

use super::event::JobEvent;
use crate::shell::output::{Scanner, Token, Utf8Decoder};

/// After an event, further matches are held back for this long.
const WINDOW: Duration = Duration::from_secs(15);
/// After this many windows in a row with matches held back, the watch ends.
const MAX_THROTTLED_WINDOWS: u32 = 3;
const MAX_LINE_BYTES: usize = 2_000;

/// Finds patterns in everything that a job prints, even in text that it erases at once.
pub(super) struct Watch {
    patterns: Vec<String>,
    decoder: Utf8Decoder,
    scanner: Scanner,
    masking: MaskingStream,
    /// The unfinished line, so that a pattern split across reads is found.
    line: String,
    line_has_matched: bool,
    window_end: Option<Instant>,
    suppressed: u64,
    throttled_windows: u32,
}

impl Watch {
    pub(super) fn new(patterns: Vec<String>, secrets: Arc<Secrets>) -> Self {
        Self {
            patterns,
            decoder: Utf8Decoder::default(),
            scanner: Scanner::default(),
            masking: MaskingStream::new(secrets),
            line: String::new(),
            line_has_matched: false,
            window_end: None,
            suppressed: 0,
            throttled_windows: 0,
        }
    }

    /// Reads the job's next bytes, and returns the events that they cause.
    pub(super) fn scan(&mut self, bytes: &[u8], now: Instant) -> Vec<JobEvent> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let mut text = String::new();
        self.scanner.scan(&self.decoder.decode(bytes), |token| match token {
            Token::Text(part) => text.push_str(part),
            Token::CarriageReturn => text.push('\n'),
            Token::Backspace | Token::Escape(_) => {}
        });
        let masked = self.masking.push(&text);

        let mut events = Vec::new();
        for part in masked.split_inclusive('\n') {
            self.line.push_str(part);
            events.extend(self.check_line(now));
            if part.ends_with('\n') {
                self.line.clear();
                self.line_has_matched = false;
            }
            let excess = self.line.len().saturating_sub(MAX_LINE_BYTES);
            self.line.drain(..self.line.floor_char_boundary(excess));
        }
        // The end of a prompt may be held back as the possible start of a secret.
        events.extend(self.check_line(now));
        events
    }

    fn check_line(&mut self, now: Instant) -> Option<JobEvent> {
        if self.line_has_matched {
            return None;
        }
        let held_back = if self.line.ends_with('\n') { "" } else { self.masking.held_back() };
        let searched = format!("{}{held_back}", self.line);
        let (pattern, offset) = self.patterns.iter().find_map(|pattern| Some((pattern, searched.find(pattern)?)))?;
        let pattern = pattern.clone();
        self.line_has_matched = true;
        if self.window_end.is_some_and(|end| now < end) {
            return self.suppress();
        }

        let last_window_was_calm = self.suppressed == 0 || self.window_end.is_some_and(|end| now >= end + WINDOW);
        if last_window_was_calm {
            self.throttled_windows = 0;
        }
        self.window_end = Some(now + WINDOW);
        let shown_end = self.line.len().max(offset + pattern.len()).min(offset + MAX_LINE_BYTES / 2);
        let start = searched.floor_char_boundary(offset.saturating_sub(MAX_LINE_BYTES / 2));
        let line = searched[start..searched.floor_char_boundary(shown_end)].trim_end().to_owned();
        Some(JobEvent::Matched { pattern, line, suppressed: std::mem::take(&mut self.suppressed) })
    }

    /// Holds a match back, and ends the watch if that keeps happening.
    fn suppress(&mut self) -> Option<JobEvent> {
        if self.suppressed == 0 {
            self.throttled_windows += 1;
        }
        self.suppressed += 1;
        if self.throttled_windows < MAX_THROTTLED_WINDOWS {
            return None;
        }
        self.patterns.clear();
        Some(JobEvent::WatchDisabled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a match at each of these seconds gives: `m` a match, `d` the end of the watch, `-` nothing.
    fn events_at(seconds: &[u64]) -> String {
        let mut watch = Watch::new(vec!["ERROR".into()], Arc::default());
        let start = Instant::now();
        let event = |second: &u64| match watch.scan(b"an ERROR\n", start + Duration::from_secs(*second)).pop() {
            Some(JobEvent::Matched { .. }) => 'm',
            Some(_) => 'd',
            None => '-',
        };
        seconds.iter().map(event).collect()
    }

    #[test]
    fn three_throttled_windows_in_a_row_end_the_watch() {
        assert_eq!(events_at(&[0, 1, 14, 15, 16, 30, 31, 45, 99]), "m--m-md--");
    }

    #[test]
    fn a_calm_window_or_a_pause_starts_the_count_again() {
        assert_eq!(events_at(&[0, 1, 15, 16, 30, 45, 46, 60, 61]), "m-m-mm-m-");
        assert_eq!(events_at(&[0, 1, 15, 16, 90, 91]), "m-m-m-");
    }

    #[test]
    fn a_prompt_split_across_reads_matches_once_even_if_it_ends_as_a_secret_begins() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "y-made-up");
        let mut watch = Watch::new(vec!["ready".into()], Arc::new(secrets));
        let now = Instant::now();
        assert_eq!(watch.scan(b"x\ny-made-up is \x1b[1mrea", now), []);
        let matched =
            JobEvent::Matched { pattern: "ready".into(), line: "[masked KEY] is ready".into(), suppressed: 0 };
        assert_eq!(watch.scan(b"dy", now), [matched]);
        assert_eq!(watch.scan(b" more\n", now + WINDOW), []);
    }
}
