//! Comparing the files with the ledger, and a flaw for every check to find.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use toolyard_tests::eventually;

use crate::ledger::{Fate, Ledger, Place};
use crate::site::{FILES, SLEEP, Site, anchor, docker, is_whole};
use crate::usage::Memory;

const SHOWN: usize = 8;

/// Each check, and what it found.
#[derive(Default)]
pub(crate) struct Findings(Vec<(&'static str, Vec<String>)>);

impl Findings {
    pub(crate) fn add(&mut self, check: &'static str, found: impl IntoIterator<Item = String>) {
        self.0.push((check, found.into_iter().collect()));
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(check, _)| *check).collect()
    }

    pub(crate) fn failed(&self) -> Vec<&str> {
        self.0.iter().filter(|(_, found)| !found.is_empty()).map(|(check, _)| *check).collect()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (check, found) in &self.0 {
            match found.len() {
                0 => writeln!(formatter, "  ok      {check}")?,
                count => writeln!(formatter, "  FAILED  {check}: {count} found")?,
            }
            found.iter().take(SHOWN).try_for_each(|one| writeln!(formatter, "            {one:.600}"))?;
        }
        Ok(())
    }
}

/// Looks again until nothing is found or patience runs out, since ending things takes a moment.
pub(crate) async fn settled(patience: Duration, look: impl AsyncFn() -> Vec<String>) -> Vec<String> {
    let deadline = Instant::now() + patience;
    loop {
        let found = look().await;
        if found.is_empty() || Instant::now() >= deadline {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

/// Compares what the files hold with what the agents were told.
pub(crate) async fn contents(site: &Site, ledger: &Ledger, agents: usize, findings: &mut Findings) {
    let listing = site.run("grep -aH '' tally shared-? whole-?").await;
    let mut files: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, line) in listing.lines().filter_map(|line| line.split_once(':')) {
        files.entry(name).or_default().push(line);
    }
    let lines = |name: &str| files.get(name).into_iter().flatten().copied();
    let numbers = |name: &str| lines(name).filter_map(|line| line.parse::<usize>().ok());

    let mut counts = BTreeMap::<_, usize>::new();
    let mut torn = ledger.torn_reads();
    for number in numbers("tally") {
        *counts.entry((Place::Tally, number)).or_default() += 1;
    }
    for file in 0..FILES {
        let shared = format!("shared-{file}");
        for number in numbers(&shared) {
            *counts.entry((Place::Shared(file), number)).or_default() += 1;
        }
        let anchors_found = lines(&shared).filter(|line| line.parse::<usize>().is_err());
        if !anchors_found.eq((0..agents).map(anchor)) {
            torn.push(shared);
        }
        let whole = format!("whole-{file}");
        if !is_whole(lines(&whole)) {
            torn.push(whole);
        }
    }

    let mut edits = Vec::new();
    let mut repeated = Vec::new();
    let mut skipped = Vec::new();
    for (place, number, fate) in ledger.claims() {
        let count = counts.get(&(place, number)).copied().unwrap_or(0);
        let list = match (place, fate, count) {
            (_, Fate::Done, 1) | (_, Fate::Refused, 0) | (_, Fate::Unknown, 0 | 1) => continue,
            (Place::Shared(_), ..) => &mut edits,
            (Place::Tally, _, 0) => &mut skipped,
            (Place::Tally, ..) => &mut repeated,
        };
        list.push(format!("{number} was reported as {fate:?}, and is in {place:?} {count} times"));
    }
    findings.add("no edit is lost, doubled or made though refused", edits);
    findings.add("no file is torn", torn);
    findings.add("no command ran twice", repeated);
    findings.add("every command that succeeded ran", skipped);
}

/// Spoils the state that the checks look at. The flaws last as long as the returned value.
pub(crate) async fn plant(site: &Site, ledger: &Ledger, memory: &mut Memory) -> impl Sized + use<> {
    let done = ledger.claims().into_iter().filter(|(.., fate)| *fate == Fate::Done);
    let (ran, edited): (Vec<_>, Vec<_>) = done.partition(|(place, ..)| *place == Place::Tally);
    let (_, twice, _) = ran[0];
    let (_, never, _) = ran[1];
    let (_, lost, _) = edited[0];
    site.run(&format!(
        "echo {twice} >>tally; sed -i '/^{never}$/d' tally; sed -i '/^{lost}$/d' shared-?; \
         truncate -s 5000 whole-0; : >.whole-0.new"
    ))
    .await;
    let process = site.bash(&format!("exec {SLEEP}")).await.spawn().unwrap();
    eventually("the planted process to start", async || !site.sleepers().await.is_empty()).await;
    if site.backend == "docker" {
        docker(&["create", "--label", &site.label(), &site.variables["TERMINAL_DOCKER_IMAGE"], "true"]).await.unwrap();
    }
    ledger.wrong_answer("planted".into());
    let hoard = std::hint::black_box(vec![1_u8; 32 << 20]);
    (0..3).for_each(|_| memory.sample());
    (process, hoard, tempfile::tempfile().unwrap())
}
