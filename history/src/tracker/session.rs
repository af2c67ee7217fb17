//! Exclusive use of a project's part of the store.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use toolyard_registry::CancellationToken;

use super::owners::{Claims, Owners, Suspect};
use super::pass::{NewStep, Pass};
use super::presence::{self, Presence};
use super::reading::Reader;
use crate::apply::Application;
use crate::record::Record;
use crate::settings::Settings;
use crate::store::{Entry, Project, Result, Room, Stage, StepId, Store, listed};
use crate::tree::Tree;

/// A project whose lock this process holds.
pub(crate) struct Session<'a> {
    pub(crate) tree: &'a mut Tree,
    pub(crate) store: &'a Store,
    pub(crate) project: Project,
    pub(crate) record: Option<&'a Record>,
    pub(super) settings: &'a Settings,
    pub(super) presence: &'a Presence,
    pub(super) claims: &'a Claims,
    pub(super) ending: &'a CancellationToken,
}

impl Session<'_> {
    /// Finishes any undo that a crash has cut short, and brings the store's picture up to date.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        for step in self.store.unfinished_steps(self.project)? {
            tracing::warn!("an undo in {} was cut short, and is being put right", self.tree.root().display());
            self.conclude(step.id, step.stage)?;
        }
        self.settle(&HashSet::new())
    }

    /// Takes an undo from a stage to its end: back if it was still being applied, and forward if it was not.
    /// Returns a remark on each old file that has been kept, or could not be dealt with.
    pub(crate) fn conclude(&mut self, step: StepId, stage: Stage) -> Result<Vec<String>> {
        let changes = self.store.changes_of(step)?;
        let application = Application::new(self.tree, step, &changes);
        let remarks = if stage == Stage::Applying { application.roll_back() } else { application.tidy() };
        self.settle(&changes.into_iter().map(|change| change.path).collect())?;
        match stage {
            Stage::Applying => self.store.remove_step(step)?,
            Stage::Tidying | Stage::Done => self.store.set_stage(step, Stage::Done)?,
        }
        self.store.commit()?;
        Ok(remarks)
    }

    /// Reads what is at a path now, even in an ignored folder, and saves it if it can.
    pub(crate) fn read_now(&mut self, path: &Path, room: &mut Room) -> Result<Option<Entry>> {
        let Some(found) = self.tree.look_past_rules(path)? else { return Ok(None) };
        let old = self.store.entry(self.project, path)?;
        let reader = Reader { store: self.store, settings: self.settings };
        if old.is_some_and(|old| reader.is_current(&old, &found, room)) {
            return Ok(old);
        }
        reader.entry(self.tree, &found, old.as_ref(), room)
    }

    /// Saves what has changed, as the work of the running calls, apart from the `exempt` paths.
    fn settle(&mut self, exempt: &HashSet<PathBuf>) -> Result<()> {
        let suspects = self.suspects()?;
        let changes = self.tree.changes();
        self.presence.note(&changes);
        if !self.project.has_snapshot {
            self.store.clear_half()?;
        }
        if !changes.is_none() || !self.project.has_snapshot {
            let owners = Owners { suspects: &suspects, claims: self.claims, exempt };
            let reader = Reader { store: self.store, settings: self.settings };
            let steps = Pass::new(self.tree, reader, self.project, owners, self.ending)?.run(&changes)?;
            if !self.project.has_snapshot {
                self.store.note_snapshot(&mut self.project)?;
            }
            self.store.commit()?;
            steps.iter().for_each(|step| self.add_to_record(step));
        }
        for dead in suspects.iter().filter(|suspect| suspect.trace.is_some()) {
            self.store.remove_running(dead.call.id)?;
            presence::remove_trace(self.store.folder(), &dead.call.process);
        }
        Ok(())
    }

    fn suspects(&self) -> Result<Vec<Suspect>> {
        let mut traces = BTreeMap::from([(self.presence.name().to_owned(), None)]);
        let mut suspects = Vec::new();
        for call in self.store.running_calls(self.project)? {
            if !traces.contains_key(&call.process) {
                traces.insert(call.process.clone(), presence::trace_if_dead(self.store.folder(), &call.process)?);
            }
            suspects.push(Suspect { trace: traces[&call.process].clone(), call });
        }
        Ok(suspects)
    }

    /// Tells the record of a step's files, for each of its calls and for their ancestors.
    fn add_to_record(&self, step: &NewStep) {
        let Some(record) = self.record else { return };
        let mut paths: Vec<PathBuf> = listed(&step.changes).into_iter().map(|change| change.path.clone()).collect();
        paths.sort();
        let lineages: Vec<Vec<u64>> =
            step.lineages.iter().map(|lineage| lineage.iter().map(|ancestor| ancestor.id).collect()).collect();
        for call in lineages.iter().flatten().collect::<BTreeSet<_>>() {
            let (own, others): (Vec<_>, Vec<_>) = lineages.iter().partition(|lineage| lineage.contains(call));
            let others = others.into_iter().filter_map(|lineage| lineage.first().copied());
            // A call's own ancestors were running too, and are no strangers to its changes.
            let strangers: Vec<u64> =
                others.filter(|other| !own.iter().any(|lineage| lineage.contains(other))).collect();
            record.add_files(*call, &paths, &strangers);
        }
    }
}
