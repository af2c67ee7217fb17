//! Stamps: numbers that scripts set as their limit on file locks, which Linux ignores but hands to every descendant.
//!
//! The marker variable shows in `/proc` only once a program has been started with it, so it misses a subshell and
//! `env -i`. A stamp misses neither. It has eleven digits for the environment, one that says whether it is a job's, and
//! a serial of seven. There is no room for the owner, so this file remembers which stamps each owner was given.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;

pub(super) const STAMP_DIGITS: usize = 19;
pub(super) const ENVIRONMENT_DIGITS: usize = 11;
const NOT_A_JOB: char = '0';
/// An adopted job keeps the stamp that an earlier version gave it, so this digit must not change.
const JOB: char = '2';
const SERIALS: u64 = 10_000_000;
/// What was started under a forgotten stamp ends with the environment instead of with its owner.
const MAX_OWNERS: usize = 16_384;
const MAX_JOBS_PER_OWNER: usize = 1_024;

/// Whether this process, which has these variables, was started by a command, job or script of some toolyard.
pub fn descends_from_a_command(variables: &BTreeMap<String, String>) -> bool {
    variables.contains_key("TOOLYARD_CALL") || own_limit_on_locks().is_some_and(|limit| is_stamp(&limit.to_string()))
}

#[cfg(target_os = "linux")]
fn own_limit_on_locks() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Locks).current
}

#[cfg(not(target_os = "linux"))]
fn own_limit_on_locks() -> Option<u64> {
    None
}

/// The stamps of one environment.
pub(super) struct Stamps {
    environment: u64,
    issued: Mutex<Issued>,
}

#[derive(Default)]
struct Issued {
    last_serial: u64,
    by_owner: BTreeMap<String, Owned>,
}

/// The serials that one owner has been given.
struct Owned {
    /// The serial that all the owner's commands share, since they are too many to remember singly.
    commands: u64,
    jobs: VecDeque<u64>,
}

impl Stamps {
    pub(super) fn new() -> Self {
        // The first digit is neither 0 nor 9, so that a stamp has a fixed length and fits 63 bits.
        let environment = 10_000_000_000 + uuid::Uuid::new_v4().as_u64_pair().1 % 80_000_000_000;
        Self { environment, issued: Mutex::default() }
    }

    /// Returns a new stamp for a script that has no owner.
    pub(super) fn for_script(&self) -> String {
        self.stamp(NOT_A_JOB, self.issued.lock().next_serial())
    }

    /// Returns the stamp that all of the owner's commands share.
    pub(super) fn for_commands_of(&self, owner: &str) -> String {
        self.stamp(NOT_A_JOB, self.issued.lock().owned_by(owner).commands)
    }

    /// Returns a new stamp for one of the owner's jobs.
    pub(super) fn for_job_of(&self, owner: &str) -> String {
        let mut issued = self.issued.lock();
        let serial = issued.next_serial();
        let jobs = &mut issued.owned_by(owner).jobs;
        if jobs.len() == MAX_JOBS_PER_OWNER {
            jobs.pop_front();
        }
        jobs.push_back(serial);
        self.stamp(JOB, serial)
    }

    /// Returns and forgets the stamps of an owner and its descendants, whose names start with the owner's.
    pub(super) fn withdraw(&self, owner: &str) -> Vec<String> {
        let by_owner = &mut self.issued.lock().by_owner;
        let from_owner = by_owner.range(owner.to_owned()..).map(|(name, _)| name);
        let family: Vec<String> = from_owner.take_while(|name| name.starts_with(owner)).cloned().collect();
        let mut stamps = Vec::new();
        for owned in family.iter().filter_map(|name| by_owner.remove(name)) {
            stamps.push(self.stamp(NOT_A_JOB, owned.commands));
            stamps.extend(owned.jobs.iter().map(|serial| self.stamp(JOB, *serial)));
        }
        stamps
    }

    /// What all of this environment's stamps start with.
    pub(super) fn start_of_all(&self) -> String {
        self.environment.to_string()
    }

    /// What all of this environment's stamps start with, except for those of jobs.
    pub(super) fn start_of_all_but_jobs(&self) -> String {
        format!("{}{NOT_A_JOB}", self.environment)
    }

    fn stamp(&self, kind: char, serial: u64) -> String {
        format!("{}{kind}{:07}", self.environment, serial % SERIALS)
    }
}

impl Issued {
    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn owned_by(&mut self, owner: &str) -> &mut Owned {
        if self.by_owner.len() >= MAX_OWNERS && !self.by_owner.contains_key(owner) {
            self.forget_oldest_owner();
        }
        self.by_owner.entry(owner.to_owned()).or_insert_with(|| {
            self.last_serial += 1;
            Owned { commands: self.last_serial, jobs: VecDeque::new() }
        })
    }

    fn forget_oldest_owner(&mut self) {
        let oldest = self.by_owner.iter().min_by_key(|(_, owned)| owned.commands).map(|(name, _)| name.clone());
        if let Some(oldest) = oldest {
            self.by_owner.remove(&oldest);
        }
    }
}

/// Whether the text has the form of a whole stamp.
pub(crate) fn is_stamp(text: &str) -> bool {
    text.len() == STAMP_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn withdrawing_an_owner_yields_its_familys_stamps_and_nobody_elses() {
        let stamps = Stamps::new();
        let family = [stamps.for_commands_of("a1."), stamps.for_job_of("a1."), stamps.for_commands_of("a1.a2.")];
        for stranger in 0..2_000 {
            stamps.for_commands_of(&format!("a1{stranger}."));
        }
        assert_eq!(stamps.for_commands_of("a1."), family[0]);
        assert!(family.iter().all(|stamp| is_stamp(stamp) && stamp.starts_with(&stamps.start_of_all())));
        assert!(!family[1].starts_with(&stamps.start_of_all_but_jobs()));
        assert_eq!(stamps.withdraw("a1."), family);
        assert!(stamps.withdraw("a1.").is_empty());
    }
}
