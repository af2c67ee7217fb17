//! A job's output, and how much of it each agent has seen.
//!
//! The output is the settled text in the log, followed by the live text that the job may still redraw. An offset alone
//! cannot say what was seen of text that changes, so a [`Bookmark`] also holds a copy of the live text.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::log::{Page, RollingLog, Tail};
use crate::shell::output::{Device, Display, Form};

/// What a job has printed since an agent last looked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewOutput {
    /// The text as a person would see it. If the job has redrawn lines that were seen, it starts at the first of them.
    pub text: String,
    /// How many bytes before `text` were not kept, because the job printed over 200 KB between two looks.
    pub lost_bytes: u64,
    /// Whether the job overwrote or erased some text.
    pub frames_dropped: bool,
}

/// The state of a job's output at one moment.
#[derive(Clone, Default)]
pub(crate) struct Bookmark {
    /// Where the log ended.
    offset: u64,
    live: String,
    erased_characters: usize,
    last_clearing: Clearing,
}

/// A clearing of the screen. What is printed after it is new, even if the same text stood there before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Clearing {
    /// Which one it was, counted from 1.
    number: usize,
    /// Where the log ended.
    offset: u64,
}

/// What has changed since a bookmark.
struct Change {
    new: NewOutput,
    /// How many bytes at the start of the text only repeat the unchanged start of a redrawn line.
    repeated_bytes: usize,
}

impl Change {
    /// Whether the change has brought this text. A prompt does not count if only the rest of its line has changed.
    fn brings(&self, wanted: &str) -> bool {
        let text = &self.new.text;
        // A line that was erased back to its prompt shows that prompt anew.
        let was_only_erased = self.repeated_bytes == text.len();
        let start = if was_only_erased { 0 } else { (self.repeated_bytes + 1).saturating_sub(wanted.len()) };
        text[text.ceil_char_boundary(start)..].contains(wanted)
    }
}

/// A text that an agent is waiting for. The log may roll before the agent looks again, so it is searched first.
pub(super) struct Search {
    text: String,
    /// Where the unseen output begins.
    offset: u64,
    was_in_rolled_text: AtomicBool,
}

enum Source {
    Running(Box<Display>),
    /// The job has ended, and its emulator has been freed.
    Ended {
        screen: String,
        erased_characters: usize,
    },
}

pub(super) struct JobOutput {
    source: Source,
    form: Form,
    log: RollingLog,
    last_clearing: Clearing,
    /// What each agent has seen, by its id.
    seen: HashMap<String, Bookmark>,
    searches: Vec<Weak<Search>>,
}

impl JobOutput {
    /// `log` holds what `display` has returned so far.
    pub(super) fn new(display: Display, log: RollingLog) -> Self {
        Self {
            form: display.form(),
            last_clearing: Clearing { number: display.times_cleared(), offset: log.end() },
            source: Source::Running(Box::new(display)),
            log,
            seen: HashMap::new(),
            searches: Vec::new(),
        }
    }

    pub(super) fn form(&self) -> Form {
        self.form
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let Source::Running(display) = &mut self.source else { return };
        self.log.push(&display.push(bytes));
        if display.times_cleared() > self.last_clearing.number {
            self.last_clearing = Clearing { number: display.times_cleared(), offset: self.log.end() };
        }
        if self.log.is_overfull() {
            self.roll();
        }
    }

    pub(super) fn finish(&mut self) {
        let Source::Running(display) = &mut self.source else { return };
        self.log.push(&display.finish());
        let screen = if display.device() == Device::Terminal { display.screen() } else { String::new() };
        self.source = Source::Ended { screen, erased_characters: display.erased_characters() };
        self.roll();
        self.log.shrink();
    }

    fn roll(&mut self) {
        for search in self.searches.iter().filter_map(Weak::upgrade) {
            if self.log.text_from(search.offset).contains(&search.text) {
                search.was_in_rolled_text.store(true, Ordering::Relaxed);
            }
        }
        self.log.roll();
    }

    fn live(&self) -> String {
        match &self.source {
            Source::Running(display) => display.live(),
            Source::Ended { .. } => String::new(),
        }
    }

    pub(super) fn screen(&self) -> String {
        match &self.source {
            Source::Running(display) => display.screen(),
            Source::Ended { screen, .. } => screen.clone(),
        }
    }

    pub(super) fn tail(&self, max_chars: usize) -> Tail {
        self.log.tail(&self.live(), max_chars)
    }

    pub(super) fn page(&mut self, offset: Option<usize>, limit: usize) -> Page {
        self.roll();
        self.log.page(&self.live(), offset, limit)
    }

    pub(super) fn bookmark(&self) -> Bookmark {
        let erased_characters = match &self.source {
            Source::Running(display) => display.erased_characters(),
            Source::Ended { erased_characters, .. } => *erased_characters,
        };
        Bookmark { offset: self.log.end(), live: self.live(), erased_characters, last_clearing: self.last_clearing }
    }

    /// What has been printed or redrawn since an earlier moment.
    pub(super) fn since(&self, earlier: &Bookmark) -> NewOutput {
        self.change_since(earlier).new
    }

    /// Returns what is new since a bookmark, and moves the bookmark to now.
    pub(super) fn read_on(&self, bookmark: &mut Bookmark) -> NewOutput {
        let Change { mut new, repeated_bytes } = self.change_since(bookmark);
        // A redrawn line is given whole, so it must not be joined to the old one that a reader has printed.
        if repeated_bytes > 0 {
            new.text.insert(0, '\n');
        }
        *bookmark = self.bookmark();
        new
    }

    fn change_since(&self, earlier: &Bookmark) -> Change {
        let now = self.bookmark();
        let mut seen = earlier.live.as_str();
        if now.last_clearing != earlier.last_clearing {
            let above_the_screen = now.last_clearing.offset.saturating_sub(earlier.offset);
            seen = &seen[..seen.floor_char_boundary(usize::try_from(above_the_screen).unwrap_or(usize::MAX))];
        }
        let rolled_away = self.log.start().saturating_sub(earlier.offset);
        let seen_and_kept = usize::try_from(rolled_away).ok().and_then(|start| seen.get(start..));
        let current = format!("{}{}", self.log.text_from(earlier.offset), now.live);
        let (text, repeated_bytes) = unseen_part(seen_and_kept.unwrap_or_default(), &current);
        let new = NewOutput {
            text: text.to_owned(),
            lost_bytes: rolled_away.saturating_sub(earlier.live.len() as u64),
            frames_dropped: now.erased_characters > earlier.erased_characters,
        };
        Change { new, repeated_bytes }
    }

    pub(super) fn unseen_by(&self, agent: &str) -> NewOutput {
        self.since(self.seen.get(agent).unwrap_or(&Bookmark::default()))
    }

    pub(super) fn mark_seen_by(&mut self, agent: &str) {
        self.seen.insert(agent.to_owned(), self.bookmark());
    }

    /// Begins a search of what the agent has not seen. It lasts as long as the returned value.
    pub(super) fn begin_search(&mut self, agent: &str, text: &str) -> Arc<Search> {
        let offset = self.seen.get(agent).map_or(0, |seen| seen.offset + seen.live.len() as u64);
        let search = Arc::new(Search { text: text.to_owned(), offset, was_in_rolled_text: AtomicBool::new(false) });
        self.searches.retain(|other| other.strong_count() > 0);
        self.searches.push(Arc::downgrade(&search));
        search
    }

    pub(super) fn has_found(&self, agent: &str, search: &Search) -> bool {
        if search.was_in_rolled_text.load(Ordering::Relaxed) {
            return true;
        }
        self.change_since(self.seen.get(agent).unwrap_or(&Bookmark::default())).brings(&search.text)
    }
}

/// The part of `current` that a reader of `seen` does not know: what was added, or else all from the first changed line.
/// The number says how many of its first bytes are unchanged.
fn unseen_part<'a>(seen: &str, current: &'a str) -> (&'a str, usize) {
    if let Some(added) = current.strip_prefix(seen) {
        return (added, 0);
    }
    let same_bytes = seen.bytes().zip(current.bytes()).take_while(|(old, new)| old == new).count();
    let changed_line = memchr::memrchr(b'\n', &current.as_bytes()[..same_bytes]).map_or(0, |newline| newline + 1);
    (&current[changed_line..], same_bytes - changed_line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty_output() -> JobOutput {
        JobOutput::new(Display::new(Device::Pipe, Form::Seen, Arc::default()), RollingLog::default())
    }

    fn look(output: &mut JobOutput, printed: &str) -> NewOutput {
        output.push(printed.as_bytes());
        let new = output.unseen_by("agent");
        output.mark_seen_by("agent");
        new
    }

    #[test]
    fn each_look_returns_what_was_added_or_redrawn() {
        let mut output = empty_output();
        assert_eq!(look(&mut output, "one\n> ").text, "one\n> ");
        assert_eq!(look(&mut output, "two\n10%").text, "two\n10%");
        let redrawn = look(&mut output, "\r15%");
        assert_eq!(redrawn, NewOutput { text: "15%".into(), lost_bytes: 0, frames_dropped: true });
        let many_lines = "\nline".repeat(500);
        assert_eq!(
            look(&mut output, &many_lines),
            NewOutput { text: many_lines, lost_bytes: 0, frames_dropped: false }
        );
        output.finish();
        assert_eq!(look(&mut output, "").text, "");
        assert!(output.unseen_by("another").text.starts_with("one\n> two\n15%\nline"));
    }

    #[test]
    fn text_that_is_printed_again_on_a_cleared_screen_is_new() {
        let mut output = empty_output();
        look(&mut output, &"scrolls away\n".repeat(150));
        for _ in 0..2 {
            assert_eq!(look(&mut output, "\x1b[H\x1b[2J3 passed\n").text, "3 passed\n");
        }
        assert_eq!(look(&mut output, "").text, "");
    }

    #[test]
    fn the_prompt_of_a_redrawn_line_is_not_found_again() {
        let mut output = empty_output();
        look(&mut output, "In: suggestion");
        let [prompt, line] = ["In: ", "In: typed"].map(|text| output.begin_search("agent", text));
        output.push(b"\r\x1b[KIn: typed\n");
        assert!(!output.has_found("agent", &prompt));
        assert!(output.has_found("agent", &line));
        output.push(b"In: ");
        assert!(output.has_found("agent", &prompt));

        look(&mut output, "slip");
        output.push(b"\x1b[4D\x1b[K");
        assert!(output.has_found("agent", &prompt));
    }

    #[test]
    fn what_rolls_away_unseen_is_counted_and_still_found() {
        let mut output = empty_output();
        look(&mut output, "stale\n");
        let [ready, stale] = ["ready", "stale"].map(|text| output.begin_search("agent", text));
        let flood = format!("ready\n{}", "noise\n".repeat(100_000));
        output.push(flood.as_bytes());
        assert!(output.has_found("agent", &ready));
        assert!(!output.has_found("agent", &stale));
        let new = output.unseen_by("agent");
        assert!(new.lost_bytes > 0);
        assert_eq!(new.lost_bytes + new.text.len() as u64, flood.len() as u64);
    }
}
