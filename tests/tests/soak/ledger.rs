//! What the agents were told, to compare with what happened.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// A file that effects leave their numbers in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    /// Commands append to it.
    Tally,
    /// Patches insert into it.
    Shared(usize),
}

/// What a result said of its effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Done,
    Refused,
    Unknown,
}

pub(crate) const HIT: &str = "hit by a fault";

#[derive(Default)]
struct Entries {
    claims: Vec<(Place, usize, Fate)>,
    events: BTreeMap<&'static str, usize>,
    wrong: Vec<String>,
    torn: Vec<String>,
}

pub(crate) struct Ledger {
    planned: usize,
    calls: AtomicUsize,
    numbers: AtomicUsize,
    entries: Mutex<Entries>,
}

impl Ledger {
    pub(crate) fn new(planned: usize) -> Self {
        Self { planned, calls: AtomicUsize::new(0), numbers: AtomicUsize::new(0), entries: Mutex::default() }
    }

    pub(crate) fn count_call(&self) {
        self.calls.fetch_add(1, SeqCst);
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.calls() >= self.planned
    }

    /// Waits until this many hundredths of the calls have been made.
    pub(crate) async fn reach(&self, percent: usize) {
        while self.calls() * 100 < self.planned * percent {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Names one effect.
    pub(crate) fn new_number(&self) -> usize {
        self.numbers.fetch_add(1, SeqCst)
    }

    pub(crate) fn claim(&self, place: Place, number: usize, fate: Fate) {
        self.entries.lock().unwrap().claims.push((place, number, fate));
    }

    pub(crate) fn claims(&self) -> Vec<(Place, usize, Fate)> {
        self.entries.lock().unwrap().claims.clone()
    }

    pub(crate) fn note(&self, event: &'static str) {
        *self.entries.lock().unwrap().events.entry(event).or_default() += 1;
    }

    pub(crate) fn is_unscathed(&self) -> bool {
        !self.entries.lock().unwrap().events.contains_key(HIT)
    }

    pub(crate) fn wrong_answer(&self, what: String) {
        self.entries.lock().unwrap().wrong.push(what);
    }

    pub(crate) fn wrong_answers(&self) -> Vec<String> {
        self.entries.lock().unwrap().wrong.clone()
    }

    pub(crate) fn torn_read(&self, what: String) {
        self.entries.lock().unwrap().torn.push(what);
    }

    pub(crate) fn torn_reads(&self) -> Vec<String> {
        self.entries.lock().unwrap().torn.clone()
    }

    pub(crate) fn summary(&self) -> String {
        let entries = self.entries.lock().unwrap();
        let events = entries.events.iter().map(|(event, count)| format!(", {count} {event}"));
        format!("{} calls{}", self.calls(), events.collect::<String>())
    }
}
