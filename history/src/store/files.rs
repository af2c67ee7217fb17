//! Each project as it was last seen.

use std::path::{Path, PathBuf};

use rusqlite::{Row, params};

use super::change::State;
use super::database::{Result, Store, bytes_of, now, path_at, unsigned_at};
use crate::tree::{Stamp, name_of, parent_of};

/// The time of a project's last use is kept to this precision, which saves a write on most calls.
const USE_PRECISION: i64 = 60 * 1_000_000_000;

/// A project that the store knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Project {
    pub(super) id: i64,
    /// Whether all of it has been seen. Until then a file that the store lacks is not a new file.
    pub(crate) has_snapshot: bool,
}

/// A path as it was last seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) state: State,
    pub(crate) is_ignored: bool,
    pub(crate) size: u64,
    pub(crate) stamp: Stamp,
}

impl Store {
    /// Returns the project in this folder, which is added if it is new, and notes that it is in use.
    pub(crate) fn project(&self, root: &Path) -> Result<Project> {
        let query = "SELECT id, has_snapshot, used FROM projects WHERE root = ?";
        let read = |row: &Row<'_>| Ok((Project { id: row.get(0)?, has_snapshot: row.get(1)? }, row.get::<_, i64>(2)?));
        let Some((project, used)) = self.rows(query, [bytes_of(root)], read)?.pop() else {
            self.write("INSERT INTO projects (root, used) VALUES (?, ?)", params![bytes_of(root), now()])?;
            return Ok(Project { id: self.connection.last_insert_rowid(), has_snapshot: false });
        };
        if now().saturating_sub(used) > USE_PRECISION {
            self.write("UPDATE projects SET used = ? WHERE id = ?", [now(), project.id])?;
        }
        Ok(project)
    }

    pub(crate) fn note_snapshot(&self, project: &mut Project) -> Result<()> {
        self.write("UPDATE projects SET has_snapshot = 1 WHERE id = ?", [project.id])?;
        project.has_snapshot = true;
        Ok(())
    }

    /// The folders of all projects, the one with the latest change first.
    pub(crate) fn roots(&self) -> Result<Vec<PathBuf>> {
        let query = "SELECT root FROM projects ORDER BY (SELECT max(id) FROM steps WHERE project = projects.id) DESC";
        self.rows(query, [], |row| path_at(row, 0))
    }

    pub(crate) fn entry(&self, project: Project, path: &Path) -> Result<Option<Entry>> {
        let query = "SELECT * FROM files WHERE project = ? AND folder = ? AND name = ?";
        let parameters = params![project.id, bytes_of(parent_of(path)), bytes_of(name_of(path))];
        Ok(self.rows(query, parameters, entry_in)?.pop())
    }

    /// The entries directly in a folder, by name.
    pub(crate) fn entries_in(&self, project: Project, folder: &Path) -> Result<Vec<(PathBuf, Entry)>> {
        let query = "SELECT * FROM files WHERE project = ? AND folder = ?";
        self.rows(query, params![project.id, bytes_of(folder)], |row| Ok((path_at(row, 2)?, entry_in(row)?)))
    }

    /// Sets a path's entry, or removes it.
    pub(crate) fn set_entry(&self, project: Project, path: &Path, entry: Option<Entry>) -> Result<()> {
        let folder = bytes_of(parent_of(path));
        let name = bytes_of(name_of(path));
        let Some(Entry { state, is_ignored, size, stamp }) = entry else {
            let statement = "DELETE FROM files WHERE project = ? AND folder = ? AND name = ?";
            return self.write(statement, params![project.id, folder, name]).map(drop);
        };
        let values = params![
            project.id,
            folder,
            name,
            state,
            is_ignored,
            size.cast_signed(),
            stamp.inode.cast_signed(),
            stamp.modified,
            stamp.changed,
            stamp.is_settled
        ];
        self.write("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }
}

fn entry_in(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let stamp =
        Stamp { inode: unsigned_at(row, 6)?, modified: row.get(7)?, changed: row.get(8)?, is_settled: row.get(9)? };
    Ok(Entry { state: row.get(3)?, is_ignored: row.get(4)?, size: unsigned_at(row, 5)?, stamp })
}
