//! Steps: changes that were noticed together, and the calls that they belong to.

use std::path::PathBuf;

use rusqlite::{Params, Row, params};

use super::change::Change;
use super::database::{Result, Store, bytes_of, now, path_at, unsigned_at};
use super::files::Project;
use super::running::Ancestor;

/// Steps are numbered in the order in which they happened.
pub(crate) type StepId = i64;

/// What made the changes of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepKind {
    /// An edit, a command or a job.
    Work,
    Undo,
    Redo,
}

/// How far an undo or a redo has got. Whoever finds one that a crash has cut short carries on from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Some files may have changed. They are to be put back.
    Applying,
    /// All files have changed. The old ones are still to be removed.
    Tidying,
    Done,
}

impl StepKind {
    fn name(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Undo => "undo",
            Self::Redo => "redo",
        }
    }
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Self::Applying => "applying",
            Self::Tidying => "tidying",
            Self::Done => "done",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) id: StepId,
    pub(crate) time: i64,
    pub(crate) kind: StepKind,
    pub(crate) stage: Stage,
    pub(crate) is_undone: bool,
}

/// A call that has changed files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoredCall {
    pub(crate) id: u64,
    /// Its top-level ancestor, or itself.
    pub(crate) top: u64,
    pub(crate) tool: String,
    /// Whether some of its changes have been deleted from the store.
    pub(crate) has_expired: bool,
}

impl Store {
    /// Adds a step with no changes yet. Each lineage is a call that it belongs to, followed by that call's ancestors.
    pub(crate) fn add_step(&self, project: Project, kind: StepKind, lineages: &[Vec<Ancestor>]) -> Result<StepId> {
        let stage = if kind == StepKind::Work { Stage::Done } else { Stage::Applying };
        let statement = "INSERT INTO steps (project, time, kind, stage) VALUES (?, ?, ?, ?)";
        self.write(statement, params![project.id, now(), kind.name(), stage.name()])?;
        let step = self.connection.last_insert_rowid();
        for lineage in lineages {
            let top = lineage.last().map(|top| top.id.cast_signed());
            for Ancestor { id, tool } in lineage {
                let statement = "INSERT OR IGNORE INTO calls (id, project, top, tool) VALUES (?, ?, ?, ?)";
                self.write(statement, params![id.cast_signed(), project.id, top, tool])?;
                self.write("INSERT OR IGNORE INTO owners VALUES (?, ?)", [id.cast_signed(), step])?;
            }
        }
        Ok(step)
    }

    pub(crate) fn add_change(&self, step: StepId, change: &Change) -> Result<()> {
        let Change { path, before, after, is_ignored, doubt } = change;
        let values = params![step, bytes_of(path), before, after, is_ignored, doubt];
        self.write("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Puts these changes in the place of those that a step has.
    pub(crate) fn replace_changes(&self, step: StepId, changes: &[Change]) -> Result<()> {
        self.write("DELETE FROM changes WHERE step = ?", [step])?;
        changes.iter().try_for_each(|change| self.add_change(step, change))
    }

    /// The changes of a step, in the order in which they were added.
    pub(crate) fn changes_of(&self, step: StepId) -> Result<Vec<Change>> {
        self.rows("SELECT * FROM changes WHERE step = ? ORDER BY rowid", [step], change_in)
    }

    /// The changes of a project that delete something or are in doubt, each with its step, oldest first.
    pub(crate) fn deleted_or_doubted(&self, project: Project) -> Result<Vec<(StepId, Change)>> {
        let query = "SELECT * FROM changes WHERE (after IS NULL OR doubt NOT NULL) \
                     AND step IN (SELECT id FROM steps WHERE project = ?) ORDER BY step";
        self.rows(query, [project.id], |row| Ok((row.get(0)?, change_in(row)?)))
    }

    pub(crate) fn set_stage(&self, step: StepId, stage: Stage) -> Result<()> {
        self.write("UPDATE steps SET stage = ? WHERE id = ?", params![stage.name(), step]).map(drop)
    }

    /// Notes which step has taken a step back, or that none has.
    pub(crate) fn set_undone_by(&self, step: StepId, undo: Option<StepId>) -> Result<()> {
        self.write("UPDATE steps SET undone_by = ? WHERE id = ?", params![undo, step]).map(drop)
    }

    /// Removes an undo or a redo that has changed nothing in the end.
    pub(crate) fn remove_step(&self, step: StepId) -> Result<()> {
        self.write("DELETE FROM changes WHERE step = ?", [step])?;
        self.write("DELETE FROM owners WHERE step = ?", [step])?;
        self.write("DELETE FROM steps WHERE id = ?", [step]).map(drop)
    }

    /// The steps of a call, of its job and of the calls that it made, from the one after `after`.
    pub(crate) fn steps_of(&self, call: u64, after: StepId) -> Result<Vec<Step>> {
        self.steps("id IN (SELECT step FROM owners WHERE call = ? AND step > ?)", [call.cast_signed(), after])
    }

    /// The steps that an undo has taken back.
    pub(crate) fn steps_undone_by(&self, undo: StepId) -> Result<Vec<Step>> {
        self.steps("undone_by = ?", [undo])
    }

    /// The undos of a project that have not been redone.
    pub(crate) fn standing_undos(&self, project: Project) -> Result<Vec<Step>> {
        self.steps("project = ? AND kind = 'undo' AND undone_by IS NULL", [project.id])
    }

    pub(crate) fn unfinished_steps(&self, project: Project) -> Result<Vec<Step>> {
        self.steps("id IN (SELECT id FROM steps WHERE project = ? AND stage != 'done')", [project.id])
    }

    /// The calls that a step belongs to.
    pub(crate) fn owners_of(&self, step: StepId) -> Result<Vec<StoredCall>> {
        self.calls("id IN (SELECT call FROM owners WHERE step = ?)", [step])
    }

    /// The calls of a project that have changed files.
    pub(crate) fn calls_of(&self, project: Project) -> Result<Vec<StoredCall>> {
        self.calls("project = ?", [project.id])
    }

    /// The folder of the project in which a call has changed files.
    pub(crate) fn root_of_call(&self, call: u64) -> Result<Option<PathBuf>> {
        let query = "SELECT root FROM projects WHERE id = (SELECT project FROM calls WHERE id = ?)";
        Ok(self.rows(query, [call.cast_signed()], |row| path_at(row, 0))?.pop())
    }

    /// The folders of the projects in which calls have changed files.
    pub(crate) fn roots_with_calls(&self) -> Result<Vec<PathBuf>> {
        self.rows("SELECT root FROM projects WHERE id IN (SELECT project FROM calls)", [], |row| path_at(row, 0))
    }

    /// The highest id of any call that the store knows, or 0.
    pub(crate) fn highest_call(&self) -> Result<u64> {
        let query = "SELECT max((SELECT ifnull(max(id), 0) FROM calls), (SELECT ifnull(max(call), 0) FROM running))";
        Ok(self.value(query, [])?.map_or(0, i64::cast_unsigned))
    }

    /// The steps that meet a condition, oldest first.
    fn steps(&self, condition: &str, parameters: impl Params) -> Result<Vec<Step>> {
        let read = |row: &Row<'_>| {
            let kind = row.get_ref(2)?.as_str()?;
            let kind = [StepKind::Undo, StepKind::Redo].into_iter().find(|known| known.name() == kind);
            let stage = row.get_ref(3)?.as_str()?;
            let stage = [Stage::Applying, Stage::Tidying].into_iter().find(|known| known.name() == stage);
            Ok(Step {
                id: row.get(0)?,
                time: row.get(1)?,
                kind: kind.unwrap_or(StepKind::Work),
                stage: stage.unwrap_or(Stage::Done),
                is_undone: row.get(4)?,
            })
        };
        let query =
            format!("SELECT id, time, kind, stage, undone_by NOT NULL FROM steps WHERE {condition} ORDER BY id");
        self.rows(&query, parameters, read)
    }

    /// The calls that meet a condition, oldest first.
    fn calls(&self, condition: &str, parameters: impl Params) -> Result<Vec<StoredCall>> {
        let read = |row: &Row<'_>| {
            let id = unsigned_at(row, 0)?;
            Ok(StoredCall { id, top: unsigned_at(row, 1)?, tool: row.get(2)?, has_expired: row.get(3)? })
        };
        self.rows(
            &format!("SELECT id, top, tool, has_expired FROM calls WHERE {condition} ORDER BY id"),
            parameters,
            read,
        )
    }
}

fn change_in(row: &Row<'_>) -> rusqlite::Result<Change> {
    let path = path_at(row, 1)?;
    Ok(Change { path, before: row.get(2)?, after: row.get(3)?, is_ignored: row.get(4)?, doubt: row.get(5)? })
}
