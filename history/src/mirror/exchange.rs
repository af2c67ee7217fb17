//! One exchange with a copy that exists: the far end's changes come back, and then the host's go over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::error::SyncError;
use super::far::{Clock, Destination, Far, Fetched, Introduction, Listing};
use super::far_changes::{Comparison, FarChanges};
use super::host::{HostFolder, Occupant};
use super::keeper::Keeper;
use super::ledger::{Ledger, Progress};
use super::limits::{self, LARGEST_EDIT_BYTES};
use super::notes::{Notes, Remark};
use super::pull::{Bases, MAX_MERGED_BYTES, Pull};
use super::push::Push;
use super::sending::Sending;
use super::state::{Kind, is_ignore_file};

/// Each ignore file that comes back ahead of the rest may be 1 MiB long, so their number is limited.
const MOST_IGNORE_FILES: usize = 500;
/// With more pending paths than this, the whole copy is listed again instead.
const MOST_PENDING: usize = 1_000;
/// The most memory that the bases of one exchange's merges may take.
const MAX_BASES_BYTES: usize = 64 << 20;

pub(super) struct Exchange<'a> {
    pub(super) far: &'a mut Far,
    pub(super) ledger: &'a Ledger,
    pub(super) host: &'a mut HostFolder,
    pub(super) notes: &'a mut Notes,
    pub(super) keeper: &'a Keeper,
    pub(super) spool_folder: &'a Path,
}

impl Exchange<'_> {
    /// Fills a copy that has just been made.
    pub(super) fn fill(&mut self, made: Introduction) -> Result<(), SyncError> {
        self.host.doubt(Path::new(""));
        let arrival = self.send(Destination::Empty, BTreeSet::new())?;
        // Nothing runs in the copy before this has ended, so no earlier change can have been missed.
        let clock = arrival.unwrap_or(made.clock);
        Ok(self.ledger.set_progress(&Progress::at(&clock, made.marker, self.far.reached_generation))?)
    }

    /// Brings the far end's changes back, and returns the paths whose changes had to stay there.
    pub(super) fn pull(&mut self) -> Result<BTreeSet<PathBuf>, SyncError> {
        let earlier = self.ledger.progress()?;
        self.far.reached_generation = earlier.generation;
        self.far.generation = earlier.generation + 1;
        // What the far end made while it was ignored stays there when the user drops the rule, as an undo may. But if
        // the host has the same path, the two have to be brought together before a push could overwrite one.
        self.adopt_unignored(|host, path| host.tree.look(path).is_ok_and(|found| found.is_some()))?;
        let mut changes = self.look(&earlier)?;
        if self.take_rules_first(&changes)? {
            changes = self.look(&earlier)?;
        }
        // The ledger need not be written then, since a later survey finds the same from an earlier time.
        if changes.has_listed_nothing {
            return Ok(BTreeSet::new());
        }
        if changes.has_changed_git {
            self.notes.say(
                "What you changed in .git, such as a commit, stays in the sandbox: .git is never copied back. The \
                 user gets the files alone.",
            );
        }

        let mut held = limits::hold_what_is_too_much(&mut changes, self.ledger, self.notes)?;
        let fetched = self.fetch(&changes.changed, &changes.missing)?;
        let ledger = self.ledger;
        ledger.transaction(|| {
            held.extend(self.apply(&changes.missing, &changes.changed, &changes.clock, &fetched)?);
            self.record(&changes, &held)
        })?;
        Ok(held)
    }

    /// Sends the host's changes over, but for those that touch the held paths. A pull has to come first.
    pub(super) fn push(&mut self, held: BTreeSet<PathBuf>) -> Result<(), SyncError> {
        self.host.refresh()?;
        self.far.generation = self.far.reached_generation + 1;
        if let Some(arrival) = self.send(Destination::InUse, held)? {
            let generation = self.far.reached_generation;
            self.ledger.set_progress(&Progress { generation, seen: arrival.text, ..self.ledger.progress()? })?;
        }
        Ok(())
    }

    fn look(&mut self, progress: &Progress) -> Result<FarChanges, SyncError> {
        let comparison = Comparison::new(self.ledger, self.host)?;
        let survey = self.far.survey(progress.since, &comparison.pruned)?;
        // An older snapshot of the copy lacks later files, which must not be taken for deleted.
        if survey.generation < progress.generation {
            return Err(SyncError::CopyGone);
        }
        comparison.run(self.far, survey, progress)
    }

    /// Brings back changed ignore files, since they decide what else comes back. Returns whether there were any.
    fn take_rules_first(&mut self, changes: &FarChanges) -> Result<bool, SyncError> {
        let mut changed = Listing::new();
        for (path, entry) in changes.changed.iter().filter(|(path, _)| is_ignore_file(path)).take(MOST_IGNORE_FILES) {
            // A folder that takes the place of a file has to come first, with the rest.
            if entry.size <= LARGEST_EDIT_BYTES && self.host.obstacle_above(path)?.is_none() {
                changed.insert(path.clone(), entry.clone());
            }
        }
        let missing = self.ignore_files_in(&changes.missing)?;
        let fetched = self.fetch(&changed, &missing)?;
        if self.changed_ignore_files(&missing, &changed, &fetched)?.is_empty() {
            return Ok(false);
        }
        let ledger = self.ledger;
        ledger.transaction(|| {
            self.apply(&missing, &changed, &changes.clock, &fetched)?;
            self.adopt_unignored(|_, _| true)
        })?;
        Ok(true)
    }

    /// Lists the ignore files that the ledger has at and below these paths.
    fn ignore_files_in<'p>(&self, tops: impl IntoIterator<Item = &'p PathBuf>) -> Result<Vec<PathBuf>, SyncError> {
        let mut ignore_files = Vec::new();
        for top in tops {
            ignore_files.extend(self.ledger.tree(top)?.into_keys().filter(|path| is_ignore_file(path)));
        }
        Ok(ignore_files)
    }

    /// Lists the ignore files that these changes would add, alter or delete.
    fn changed_ignore_files(
        &self,
        missing: &[PathBuf],
        changed: &Listing,
        fetched: &Fetched,
    ) -> Result<Vec<PathBuf>, SyncError> {
        let mut ignore_files = self.ignore_files_in(missing)?;
        for (path, entry) in changed {
            let known = self.ledger.get(path)?.map(|row| row.state);
            if known.is_some_and(|known| known.kind == Kind::Folder && entry.kind != Kind::Folder) {
                ignore_files.extend(self.ignore_files_in([path])?);
            }
            if is_ignore_file(path) && fetched.state_of(path, entry) != known {
                ignore_files.push(path.clone());
            }
        }
        Ok(ignore_files)
    }

    /// Has the far end's paths that are no longer ignored, and that pass a test, looked at as new.
    fn adopt_unignored(&mut self, passes: impl Fn(&mut HostFolder, &Path) -> bool) -> Result<(), SyncError> {
        for (path, row) in self.ledger.ignored()? {
            if !self.host.is_ignored(&path, row.state.kind) && passes(self.host, &path) {
                self.ledger.add_pending(&path)?;
                self.ledger.remove_tree(&path)?;
            }
        }
        Ok(())
    }

    fn fetch(&mut self, changed: &Listing, missing: &[PathBuf]) -> Result<Fetched, SyncError> {
        self.far.fetch(changed, missing, tempfile::tempfile_in(self.spool_folder)?)
    }

    /// Changes the host's folder, and returns the paths for which that failed.
    fn apply(
        &mut self,
        missing: &[PathBuf],
        changed: &Listing,
        clock: &Clock,
        fetched: &Fetched,
    ) -> Result<BTreeSet<PathBuf>, SyncError> {
        let mut held = BTreeSet::new();
        if missing.is_empty() && changed.is_empty() {
            return Ok(held);
        }
        let ignore_files = self.changed_ignore_files(missing, changed, fetched)?;
        if !ignore_files.is_empty() {
            self.host.withhold_all_that_is_ignored()?;
        }
        let bases = self.bases_for(changed, fetched)?;
        let mut pull = Pull {
            ledger: self.ledger,
            host: self.host,
            notes: self.notes,
            fetched,
            bases: &bases,
            held: &mut held,
            side_folders: BTreeMap::new(),
        };
        self.keeper.attribute(|| pull.apply(missing, changed, clock))?;
        if !ignore_files.is_empty() {
            for path in self.host.withhold_only_the_exposed(ignore_files)? {
                self.notes.remark(Remark::Withheld, &path);
            }
        }
        Ok(held)
    }

    /// Gets the earlier contents of the files that both sides have changed.
    fn bases_for(&mut self, changed: &Listing, fetched: &Fetched) -> Result<Bases, SyncError> {
        let mut bases = Bases::new();
        let mut bytes = 0;
        for (path, _) in changed.iter().filter(|(_, entry)| entry.kind == Kind::File && entry.size <= MAX_MERGED_BYTES)
        {
            let Some(base) = self.ledger.get(path)?.map(|row| row.state.hash) else { continue };
            let is_changed_there = fetched.contents.get(path).is_some_and(|content| content.hash != base);
            if is_changed_there
                && bytes < MAX_BASES_BYTES
                && matches!(self.host.occupant(path), Ok(Occupant::Copied(ours)) if ours.hash != base)
                && let Some(content) = self.keeper.content(base)
            {
                bytes += content.len();
                bases.insert(base, content);
            }
        }
        Ok(bases)
    }

    fn record(&mut self, changes: &FarChanges, held: &BTreeSet<PathBuf>) -> Result<(), SyncError> {
        for (path, row) in &changes.rows {
            if row.is_ignored {
                self.notes.remark(Remark::Ignored, path);
                self.ledger.remove_tree(path)?;
                self.host.doubt(path);
            }
            self.ledger.put(path, row)?;
        }
        self.ledger.clear_pending()?;
        if held.len() > MOST_PENDING {
            self.ledger.add_pending(Path::new(""))?;
        } else {
            held.iter().try_for_each(|path| self.ledger.add_pending(path))?;
        }
        let progress = Progress::at(&changes.clock, changes.marker.clone(), self.far.reached_generation);
        Ok(self.ledger.set_progress(&progress)?)
    }

    fn send(&mut self, destination: Destination, held: BTreeSet<PathBuf>) -> Result<Option<Clock>, SyncError> {
        let push = Push::plan(self.ledger, self.host, self.notes)?;
        if !push.is_empty() {
            self.keeper.save_present_contents();
        }
        let Self { far, ledger, host, notes, spool_folder, .. } = self;
        Sending { far, ledger, host, notes, spool_folder, destination }.send(push, held)
    }
}
