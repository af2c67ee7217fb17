//! Watches a job's output for patterns, without flooding the agent.

use std::time::Duration;

use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(15);
const MAX_THROTTLED_WINDOWS: u32 = 3;
const MAX_LINE_BYTES: usize = 2_000;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Matched { pattern: String, line: String, suppressed: u64 },
    Disabled,
}

#[derive(Default)]
pub(super) struct Watch {
    patterns: Vec<String>,
    /// The unfinished line, so that a pattern split across reads is found, and whether it has matched.
    line: String,
    line_matched: bool,
    window_end: Option<Instant>,
    suppressed: u64,
    throttled_windows: u32,
}

impl Watch {
    pub(super) fn new(patterns: Vec<String>) -> Self {
        Self { patterns, ..Self::default() }
    }

    pub(super) fn scan(&mut self, text: &str, now: Instant) -> Vec<Notice> {
        let mut notices = Vec::new();
        for part in text.split_inclusive('\n') {
            if self.patterns.is_empty() {
                break;
            }
            self.line += part;
            let found = self.patterns.iter().find_map(|pattern| Some((pattern, self.line.find(pattern)?)));
            if let Some((pattern, at)) = found.filter(|_| !self.line_matched).map(|(pattern, at)| (pattern.clone(), at))
            {
                self.line_matched = true;
                notices.extend(self.matched(pattern, at, now));
            }
            if part.ends_with('\n') {
                self.line.clear();
                self.line_matched = false;
            }
            self.line.drain(..self.line.floor_char_boundary(self.line.len().saturating_sub(MAX_LINE_BYTES)));
        }
        notices
    }

    fn matched(&mut self, pattern: String, at: usize, now: Instant) -> Option<Notice> {
        if self.window_end.is_some_and(|end| now < end) {
            self.suppressed += 1;
            self.throttled_windows += u32::from(self.suppressed == 1);
            return (self.throttled_windows >= MAX_THROTTLED_WINDOWS).then(|| {
                self.patterns.clear();
                Notice::Disabled
            });
        }
        if self.suppressed == 0 || self.window_end.is_some_and(|end| now >= end + WINDOW) {
            self.throttled_windows = 0;
        }
        self.window_end = Some(now + WINDOW);
        let around = [at.saturating_sub(MAX_LINE_BYTES / 2), at + MAX_LINE_BYTES / 2]
            .map(|at| self.line.floor_char_boundary(at));
        let line = self.line[around[0]..around[1]].trim_end().to_owned();
        Some(Notice::Matched { pattern, line, suppressed: std::mem::take(&mut self.suppressed) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a match at each of these seconds gives: `m` a notice, `d` the fallback, `-` nothing.
    fn notices(seconds: &[u64]) -> String {
        let (mut watch, start) = (Watch::new(vec!["ERROR".into()]), Instant::now());
        let notice = |second: &u64| match watch.scan("an ERROR\n", start + Duration::from_secs(*second)).pop() {
            Some(Notice::Matched { .. }) => 'm',
            Some(Notice::Disabled) => 'd',
            None => '-',
        };
        seconds.iter().map(notice).collect()
    }

    #[test]
    fn three_throttled_windows_in_a_row_end_the_watch() {
        assert_eq!(notices(&[0, 1, 14, 15, 16, 30, 31, 45, 99]), "m--m-md--");
    }

    #[test]
    fn a_calm_window_or_a_pause_starts_the_count_again() {
        assert_eq!(notices(&[0, 1, 15, 16, 30, 45, 46, 60, 61]), "m-m-mm-m-");
        assert_eq!(notices(&[0, 1, 15, 16, 90, 91]), "m-m-m-");
    }

    #[test]
    fn a_prompt_split_across_reads_matches_once() {
        let (mut watch, now) = (Watch::new(vec!["ready".into()]), Instant::now());
        assert_eq!(watch.scan("x\nis rea", now), []);
        assert_eq!(
            watch.scan("dy> ", now),
            [Notice::Matched { pattern: "ready".into(), line: "is ready>".into(), suppressed: 0 }]
        );
        assert_eq!(watch.scan("more\n", now + WINDOW), []);
    }
}
