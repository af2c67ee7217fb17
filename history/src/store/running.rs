//! The calls that are running now, in any process. A change that is noticed belongs to them.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::database::{Result, Store, unsigned_at};
use super::files::Project;

/// A call, or one of the calls that led to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ancestor {
    pub(crate) id: u64,
    pub(crate) tool: String,
}

/// A call or job that may be changing a project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RunningCall {
    pub(crate) id: u64,
    /// The name under which its process shows that it is alive.
    pub(crate) process: String,
    pub(crate) started: i64,
    /// The call itself, then its parent, and so on.
    pub(crate) lineage: Vec<Ancestor>,
}

impl Store {
    pub(crate) fn running_calls(&self, project: Project) -> Result<Vec<RunningCall>> {
        let read = |row: &Row<'_>| {
            let lineage = serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default();
            Ok(RunningCall { id: unsigned_at(row, 0)?, process: row.get(1)?, started: row.get(2)?, lineage })
        };
        self.rows("SELECT call, process, started, lineage FROM running WHERE project = ?", [project.id], read)
    }

    pub(crate) fn add_running(&self, project: Project, call: &RunningCall) -> Result<()> {
        let lineage = serde_json::json!(call.lineage).to_string();
        let values = params![call.id.cast_signed(), project.id, call.process, call.started, lineage];
        self.write("INSERT OR REPLACE INTO running VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    pub(crate) fn remove_running(&self, call: u64) -> Result<()> {
        self.write("DELETE FROM running WHERE call = ?", [call.cast_signed()]).map(drop)
    }
}
