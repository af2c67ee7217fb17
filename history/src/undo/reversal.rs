//! An undo or a redo from start to end.
//!
//! Either is a step like any other, which holds exactly what it changed. A redo is therefore the undo of an undo, and
//! whatever an undo overwrites can be had back.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toolyard_protocol::Secrets;

use super::diff::{Differ, printable};
use super::exposed::Exposed;
use super::plan::{Conflict, Left, Plan, plan};
use super::report::{FileChange, Outcome, Problem, UndoError};
use super::select::{Selected, Selection, Verdict, select};
use crate::apply::Application;
use crate::store::{Ancestor, Result, Stage, Step, StepId, StepKind, listed};
use crate::tracker::Session;

/// The most conflicts that are shown with their diffs.
const MAX_CONFLICTS_SHOWN: usize = 20;

/// How to undo or redo.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub(crate) is_dry_run: bool,
    keep: Vec<PathBuf>,
    /// The call that asks, if one does, followed by its ancestors.
    pub(crate) lineage: Vec<Ancestor>,
}

impl Options {
    /// Only says what would happen.
    #[must_use]
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }

    /// Leaves a file or a folder as it is, which is the way past a conflict. The path is relative to the project.
    #[must_use]
    pub fn keep(mut self, path: impl Into<PathBuf>) -> Self {
        self.keep.push(path.into());
        self
    }
}

/// One request, and the project that it is for.
pub(super) struct Reversal<'a, 'session> {
    pub(super) session: &'a mut Session<'session>,
    pub(super) options: &'a Options,
    pub(super) secrets: &'a Secrets,
}

impl Reversal<'_, '_> {
    pub(super) fn undo(&mut self, selection: Selection) -> Verdict<Outcome> {
        let mut selected = match select(self.session, selection)? {
            Ok(selected) => selected,
            Err(refusal) => return Ok(Err(refusal)),
        };
        selected.steps.retain(|step| !step.is_undone);
        match selected.steps[..] {
            [] => Ok(Err(selected.calls.first().map_or(UndoError::NothingToUndo, |id| UndoError::AlreadyUndone(*id)))),
            [undo @ Step { kind: StepKind::Undo, .. }] => self.redo_step(undo),
            [Step { kind: StepKind::Redo, .. }] => {
                Ok(Err(UndoError::Failed("That call is a redo. Undo the calls that it restored.".into())))
            }
            _ => {
                selected.steps.retain(|step| step.kind == StepKind::Work);
                self.reverse(StepKind::Undo, &selected)
            }
        }
    }

    pub(super) fn redo(&mut self) -> Verdict<Outcome> {
        match self.session.store.standing_undos(self.session.project)?.pop() {
            Some(undo) => self.redo_step(undo),
            None => Ok(Err(UndoError::NothingToRedo)),
        }
    }

    fn redo_step(&mut self, undo: Step) -> Verdict<Outcome> {
        let restored = self.session.store.steps_undone_by(undo.id)?;
        let calls = self.owners_of(&restored)?.into_iter().collect();
        self.reverse(StepKind::Redo, &Selected { calls, steps: vec![undo] })
    }

    fn reverse(&mut self, kind: StepKind, selected: &Selected) -> Verdict<Outcome> {
        let plan = plan(self.session, &selected.steps, &self.options.keep)?;
        if let Some(refusal) = self.refuse_stray_keep(&plan) {
            return Ok(Err(refusal));
        }
        if !plan.conflicts.is_empty() {
            return Ok(Err(UndoError::Conflict(self.describe_conflicts(&plan.conflicts)?)));
        }
        let left: Vec<Problem> = plan.left.iter().map(describe_left).collect();
        if plan.changes.is_empty() && !left.is_empty() {
            return Ok(Err(UndoError::NothingReversible(left)));
        }
        let mut outcome = Outcome {
            calls: selected.calls.clone(),
            files: listed(&plan.changes).into_iter().map(FileChange::of).collect(),
            left,
            remarks: Vec::new(),
        };
        if kind == StepKind::Undo {
            outcome.remarks.extend(self.remarks_on_sharing(selected)?);
            outcome.remarks.extend(self.remarks_on_running(selected)?);
        }
        if self.options.is_dry_run {
            return Ok(Ok(outcome));
        }
        Ok(self.carry_out(kind, &selected.steps, &plan)?.map(|remarks| {
            outcome.remarks.extend(remarks);
            outcome
        }))
    }

    /// Refuses a path to keep that names no change. It is likely mistyped, and the file that was meant would be changed.
    fn refuse_stray_keep(&self, plan: &Plan) -> Option<UndoError> {
        let names_a_change = |kept: &PathBuf| plan.left.iter().any(|left| left.change.path.starts_with(kept));
        let stray = self.options.keep.iter().find(|kept| !names_a_change(kept))?;
        Some(UndoError::Failed(format!(
            "Nothing was changed, because the path to keep, {}, is not among the changes. Name it from the top of the \
             project.",
            printable(stray)
        )))
    }

    /// Writes a plan into the project, and returns remarks on the files that it has kept aside.
    fn carry_out(&mut self, kind: StepKind, reversed: &[Step], plan: &Plan) -> Verdict<Vec<String>> {
        let store = self.session.store;
        let step = store.add_step(self.session.project, kind, std::slice::from_ref(&self.options.lineage))?;
        store.replace_changes(step, &plan.changes)?;
        store.commit()?;

        // The project's own folder is among the things that a command can delete.
        std::fs::create_dir_all(self.session.tree.root())?;
        let application = Application::new(self.session.tree, step, &plan.changes);
        if let Err(failure) = application.apply(store) {
            let remarks = self.session.conclude(step, Stage::Applying)?;
            let state = if remarks.is_empty() { "Nothing was changed.".into() } else { remarks.join(" ") };
            return Ok(Err(UndoError::Failed(format!("Cannot write {failure}. {state}"))));
        }
        let affected = match self.mark_as_applied(step, reversed) {
            Ok(affected) => affected,
            Err(cause) => {
                // The store still says that the files are being changed, so they are put back to agree with it.
                application.roll_back();
                return Err(cause);
            }
        };
        let remarks = self.session.conclude(step, Stage::Tidying)?;
        self.tell_record(&affected, plan)?;
        Ok(Ok(remarks))
    }

    /// Notes in one transaction that a step has taken others back. Returns the steps of work that this concerns.
    fn mark_as_applied(&self, step: StepId, reversed: &[Step]) -> Result<Vec<Step>> {
        let store = self.session.store;
        let mut affected = reversed.to_vec();
        for reversed in reversed {
            store.set_undone_by(reversed.id, Some(step))?;
            if reversed.kind == StepKind::Undo {
                for restored in store.steps_undone_by(reversed.id)? {
                    store.set_undone_by(restored.id, None)?;
                    affected.push(restored);
                }
            }
        }
        store.set_stage(step, Stage::Tidying)?;
        store.commit()?;
        Ok(affected)
    }

    fn tell_record(&self, affected: &[Step], plan: &Plan) -> Result<()> {
        let Some(record) = self.session.record else { return Ok(()) };
        for call in self.owners_of(affected)? {
            record.mark_undone(call, self.session.store.steps_of(call, 0)?.iter().all(|step| step.is_undone));
        }
        let paths: Vec<PathBuf> = listed(&plan.changes).into_iter().map(|change| change.path.clone()).collect();
        for call in &self.options.lineage {
            record.add_files(call.id, &paths, &[]);
        }
        Ok(())
    }

    fn owners_of(&self, steps: &[Step]) -> Result<BTreeSet<u64>> {
        let mut owners = BTreeSet::new();
        for step in steps {
            owners.extend(self.session.store.owners_of(step.id)?.iter().map(|call| call.id));
        }
        Ok(owners)
    }

    /// Says which other calls the changes belong to as well, since those lose them too.
    fn remarks_on_sharing(&self, selected: &Selected) -> Result<Vec<String>> {
        let mut others = BTreeSet::new();
        for step in &selected.steps {
            let owners = self.session.store.owners_of(step.id)?;
            let chosen = owners.iter().filter(|call| selected.calls.contains(&call.id));
            let families: Vec<u64> = chosen.map(|call| call.top).collect();
            others.extend(owners.iter().filter(|call| !families.contains(&call.top)).map(|call| call.id));
        }
        let others: Vec<String> = others.iter().map(u64::to_string).collect();
        let remark = format!("Call {} ran at the same time, and may have made some of the changes.", others.join(", "));
        Ok(if others.is_empty() { Vec::new() } else { vec![remark] })
    }

    /// Names the selected calls that have not ended, since a job also owns what a person edits while it runs.
    fn remarks_on_running(&self, selected: &Selected) -> Result<Vec<String>> {
        let running = self.session.store.running_calls(self.session.project)?;
        let chosen = running.iter().filter(|call| call.lineage.iter().any(|above| selected.calls.contains(&above.id)));
        let remarks = chosen.map(|call| {
            format!(
                "Call {} is still running, so its changes include any that a person has made since it began. Redo \
                 brings them back.",
                call.id
            )
        });
        Ok(remarks.collect())
    }

    fn describe_conflicts(&self, conflicts: &[Conflict]) -> Result<Vec<Problem>> {
        let exposed = Exposed::find(self.session.store, self.session.project)?;
        let differ = Differ::new(self.session.store, self.secrets, exposed);
        let mut problems = Vec::new();
        for Conflict { change, now, reason } in conflicts {
            let mut diff = String::new();
            if !change.is_ignored && problems.len() < MAX_CONFLICTS_SHOWN {
                for (title, state) in [("To be changed", change.before), ("Changed since", *now)] {
                    let hunks = differ.of_content(&change.path, change.after, state)?;
                    if !hunks.is_empty() {
                        diff += &format!("{title}:\n{hunks}");
                    }
                }
            }
            let reason = (*reason).to_owned();
            problems.push(Problem { path: change.path.clone(), reason, diff, is_ignored: change.is_ignored });
        }
        Ok(problems)
    }
}

fn describe_left(Left { change, reason }: &Left) -> Problem {
    // The name of a large ignored file or of an ignored folder was in the result of the call that changed it.
    let is_ignored = change.is_ignored && change.loss().is_none();
    Problem { path: change.path.clone(), reason: (*reason).to_owned(), diff: String::new(), is_ignored }
}
