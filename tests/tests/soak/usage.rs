//! This process's memory, descriptors and CPU time.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fmt, fs};

use crate::ledger::Ledger;

const SAMPLES: usize = 20;
/// What the allocator may add by itself, as a share and on top of that.
const SLACK_PERCENT: usize = 10;
/// A short run over SSH grows by up to 5 MB after half time, and a full one by less.
const SLACK_KB: usize = 8 << 10;

/// Resident memory in kB, at even steps through the calls.
pub(crate) struct Memory(Vec<usize>);

pub(crate) async fn watch_memory(ledger: &Ledger) -> Memory {
    let mut memory = Memory(Vec::new());
    for step in 1..=SAMPLES {
        ledger.reach(step * 100 / SAMPLES).await;
        memory.sample();
    }
    memory
}

impl Memory {
    pub(crate) fn sample(&mut self) {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        self.0.push(heap.trim_end_matches("kB").trim().parse().unwrap());
    }

    /// The peak of the first half, in which buffers and caches fill, and the median of the last quarter.
    fn early_and_late(&self) -> [usize; 2] {
        let mut last = self.0[self.0.len() - SAMPLES / 4..].to_vec();
        last.sort_unstable();
        [self.0[..SAMPLES / 2].iter().copied().max().unwrap(), last[last.len() / 2]]
    }

    pub(crate) fn growth(&self) -> Option<String> {
        let [early, late] = self.early_and_late();
        (late > early + early * SLACK_PERCENT / 100 + SLACK_KB).then(|| format!("kB: {:?}", self.0))
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [early, late] = self.early_and_late().map(|kilobytes| kilobytes as f64 / 1_024.0);
        write!(formatter, "heap {early:.1} MB early, {late:.1} MB late")
    }
}

/// Each open descriptor's number and what it leads to.
pub(crate) fn descriptors() -> BTreeSet<String> {
    let entries: Vec<_> = fs::read_dir("/proc/self/fd").unwrap().flatten().collect();
    let described = entries.iter().filter_map(|entry| Some((entry.file_name(), fs::read_link(entry.path()).ok()?)));
    let described = described.filter(|(_, target)| !target.ends_with("fd"));
    described.map(|(number, target)| format!("{} {}", number.display(), target.display())).collect()
}

/// The CPU time of this process's threads so far.
pub(crate) fn cpu_time() -> Duration {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    // The user and the system time are the 12th and 13th fields after the name, in hundredths of a second.
    let times = after_name.split(' ').skip(11).take(2);
    let hundredths: u64 = times.map(|time| time.parse::<u64>().unwrap()).sum();
    Duration::from_millis(10 * hundredths)
}
