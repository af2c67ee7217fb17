//! Whose a change is.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::presence::Trace;
use crate::store::{Reason, RunningCall};
use crate::tree::{Found, Kind};

/// A file's time can lag this many nanoseconds behind the clock.
const CLOCK_LAG: i64 = 20_000_000;

/// The paths that each running edit of this process has said it will write. An edit owns those changes alone, and no
/// others, whatever runs beside it.
pub(crate) type Claims = Arc<Mutex<HashMap<u64, Vec<PathBuf>>>>;

/// A call whose changes have not all been settled.
pub(super) struct Suspect {
    pub(super) call: RunningCall,
    /// What it had touched, if its process has died.
    pub(super) trace: Option<Trace>,
}

/// All that decides whose the changes of one pass are.
pub(super) struct Owners<'a> {
    pub(super) suspects: &'a [Suspect],
    pub(super) claims: &'a Claims,
    /// Paths that an undo has just written, which it has recorded itself.
    pub(super) exempt: &'a HashSet<PathBuf>,
}

/// The calls that a change belongs to. With none, it is the person's.
pub(super) struct Attribution<'a> {
    pub(super) calls: Vec<&'a RunningCall>,
    pub(super) doubt: Option<Reason>,
}

impl<'a> Owners<'a> {
    /// Attributes a change. `found` is what is at the path now, and `is_new` says that nothing was there before.
    pub(super) fn of(&self, path: &Path, found: Option<&Found>, is_new: bool) -> Attribution<'a> {
        let mut suspects = if self.exempt.contains(path) { Vec::new() } else { self.suspects_for(path) };
        let born = found.filter(|_| is_new).map(|found| found.born.unwrap_or(found.stamp.changed));
        let died_before =
            |suspect: &Suspect, time: i64| suspect.trace.as_ref().is_some_and(|trace| trace.last_alive < time);
        if let Some(born) = born {
            suspects.retain(|suspect| !died_before(suspect, born));
        }
        // A folder's time changes with its entries, so it says nothing about the folder itself.
        let changed = found.filter(|found| found.kind != Kind::Folder).map(|found| found.stamp.changed);
        let is_after_crash = changed.is_some_and(|time| suspects.iter().all(|suspect| died_before(suspect, time)));
        let is_older_than_calls = born.is_some_and(|born| {
            let is_hard_link = found.is_some_and(|found| found.has_other_names);
            !is_hard_link && suspects.iter().all(|suspect| born + CLOCK_LAG < suspect.call.started)
        });
        let doubt = match (is_after_crash, is_older_than_calls) {
            (true, _) => Some(Reason::AfterCrash),
            (false, true) => Some(Reason::MovedIn),
            (false, false) => None,
        };
        Attribution { calls: suspects.into_iter().map(|suspect| &suspect.call).collect(), doubt }
    }

    fn suspects_for(&self, path: &Path) -> Vec<&'a Suspect> {
        let claims = self.claims.lock();
        // The claim of a file covers the folders that are made for it.
        let has_claimed = |suspect: &&Suspect| {
            claims.get(&suspect.call.id).is_some_and(|claimed| claimed.iter().any(|file| file.starts_with(path)))
        };
        let claimants: Vec<&Suspect> = self.suspects.iter().filter(has_claimed).collect();
        if !claimants.is_empty() {
            return claimants;
        }
        let may_have_touched = |suspect: &&Suspect| match &suspect.trace {
            Some(trace) => trace.touched.include(path),
            None => !claims.contains_key(&suspect.call.id),
        };
        self.suspects.iter().filter(may_have_touched).collect()
    }
}
