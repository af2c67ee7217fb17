//! What the host knows of one copy: for each path, what the far end had when the two last spoke.
//!
//! That is the base of every comparison. Whichever side differs from it has changed. The ledger is an SQLite file, so
//! it outlasts toolyard and is shared by its processes, which take turns through a lock.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, Result, params};

use super::far::{Clock, FarStamp};
use super::state::{Kind, State};

const VERSION: i64 = 1;
const SCHEMA: &str = include_str!("ledger.sql");
const COLUMNS: &str = "path, kind, mode, hash, is_ignored, host_stamp, far_inode, far_written, far_changed";

pub(super) type Rows = BTreeMap<PathBuf, Row>;

/// What the far end had at one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) state: State,
    /// Whether it is ignored, and so the far end's own affair. Nothing below it has a row then.
    pub(super) is_ignored: bool,
    /// The stamp of a host file that is known to be in this state. It is empty if none is.
    pub(super) host_stamp: String,
    pub(super) far_stamp: FarStamp,
}

impl Row {
    pub(super) fn new(state: State, far_stamp: FarStamp) -> Self {
        Self { state, is_ignored: false, host_stamp: String::new(), far_stamp }
    }

    pub(super) fn ignored(kind: Kind) -> Self {
        Self { is_ignored: true, ..Self::new(State::without_content(kind, 0), FarStamp::default()) }
    }
}

/// How far the host has followed a copy as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Progress {
    pub(super) marker: String,
    /// This rises with each exchange, at the far end first. A copy with a lower one is an old snapshot.
    pub(super) generation: i64,
    /// A far time in seconds. Every earlier change has a row or is pending.
    pub(super) since: i64,
    /// The far time of the last exchange.
    pub(super) seen: String,
}

impl Progress {
    /// Says that every change before this reading of the far end's clock has been seen.
    pub(super) fn at(clock: &Clock, marker: String, generation: i64) -> Self {
        // `find` passes over a change at exactly the time that it is given, so that time lies before the clock.
        Self { marker, generation, since: clock.seconds.saturating_sub(1), seen: clock.text.clone() }
    }
}

pub(super) struct Ledger(Connection);

impl Ledger {
    pub(super) fn create(file: &Path) -> Result<Self> {
        let ledger = Self(Connection::open(file)?);
        ledger.0.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT;"))?;
        Ok(ledger)
    }

    /// Opens the ledger of a copy that was made to its end. Any other is useless, and the copy has to be made anew.
    pub(super) fn open(file: &Path) -> Option<Self> {
        let ledger = Self(Connection::open(Some(file).filter(|file| file.is_file())?).ok()?);
        let version: i64 = ledger.0.pragma_query_value(None, "user_version", |row| row.get(0)).ok()?;
        (version == VERSION && ledger.progress().is_ok()).then_some(ledger)
    }

    /// Runs steps whose changes to the ledger are kept together or not at all.
    pub(super) fn transaction<T, E: From<rusqlite::Error>>(
        &self,
        steps: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let transaction = self.0.unchecked_transaction()?;
        let outcome = steps()?;
        transaction.commit()?;
        Ok(outcome)
    }

    pub(super) fn progress(&self) -> Result<Progress> {
        self.0.prepare_cached("SELECT marker, generation, since, seen FROM progress")?.query_row([], |row| {
            Ok(Progress { marker: row.get(0)?, generation: row.get(1)?, since: row.get(2)?, seen: row.get(3)? })
        })
    }

    pub(super) fn set_progress(&self, progress: &Progress) -> Result<()> {
        let Progress { marker, generation, since, seen } = progress;
        let statement = "REPLACE INTO progress (rowid, marker, generation, since, seen) VALUES (1, ?, ?, ?, ?)";
        self.execute(statement, params![marker, generation, since, seen])
    }

    pub(super) fn get(&self, path: &Path) -> Result<Option<Row>> {
        Ok(self.rows("path = ?", [bytes(path)])?.into_values().next())
    }

    pub(super) fn children(&self, folder: &Path) -> Result<Rows> {
        self.rows("parent = ?", [bytes(folder)])
    }

    /// Returns the rows of a path and of all below it. The copy's own folder is never among them.
    pub(super) fn tree(&self, path: &Path) -> Result<Rows> {
        if path.as_os_str().is_empty() {
            return self.rows("parent IS NOT NULL", []);
        }
        let (first, past_last) = range_below(path);
        self.rows("path = ? OR (path >= ? AND path < ?)", params![bytes(path), first, past_last])
    }

    pub(super) fn ignored(&self) -> Result<Rows> {
        self.rows("is_ignored", [])
    }

    pub(super) fn put(&self, path: &Path, row: &Row) -> Result<()> {
        let Row { state, is_ignored, host_stamp, far_stamp } = row;
        let FarStamp { inode, written, changed } = far_stamp;
        let kind = match state.kind {
            Kind::File => "file",
            Kind::Link => "link",
            Kind::Folder => "folder",
        };
        let parent = path.parent().map(bytes);
        let hash = state.hash.as_bytes();
        self.execute(
            &format!("REPLACE INTO entries ({COLUMNS}, parent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
            params![bytes(path), kind, state.mode, hash, is_ignored, host_stamp, inode, written, changed, parent],
        )
    }

    /// Removes the rows of a path and of all below it, and forgets that any repository there was sent.
    pub(super) fn remove_tree(&self, path: &Path) -> Result<()> {
        let (first, past_last) = range_below(path);
        for table in ["entries", "repositories"] {
            let statement = format!("DELETE FROM {table} WHERE path = ? OR (path >= ? AND path < ?)");
            self.execute(&statement, params![bytes(path), first, past_last])?;
        }
        Ok(())
    }

    /// Returns the far paths that have to be looked at again, though they may not change any more.
    pub(super) fn pending(&self) -> Result<BTreeSet<PathBuf>> {
        self.0.prepare_cached("SELECT path FROM pending")?.query_map([], |row| row.get(0).map(path_from))?.collect()
    }

    pub(super) fn add_pending(&self, path: &Path) -> Result<()> {
        self.execute("REPLACE INTO pending VALUES (?)", [bytes(path)])
    }

    pub(super) fn clear_pending(&self) -> Result<()> {
        self.execute("DELETE FROM pending WHERE true", [])
    }

    /// Returns the fingerprint with which a `.git` was last sent.
    pub(super) fn repository(&self, path: &Path) -> Result<Option<String>> {
        let mut statement = self.0.prepare_cached("SELECT fingerprint FROM repositories WHERE path = ?")?;
        statement.query_row([bytes(path)], |row| row.get(0)).optional()
    }

    pub(super) fn set_repository(&self, path: &Path, fingerprint: &str) -> Result<()> {
        self.execute("REPLACE INTO repositories VALUES (?, ?)", params![bytes(path), fingerprint])
    }

    fn execute(&self, statement: &str, values: impl Params) -> Result<()> {
        self.0.prepare_cached(statement)?.execute(values).map(drop)
    }

    fn rows(&self, condition: &str, values: impl Params) -> Result<Rows> {
        let mut statement = self.0.prepare_cached(&format!("SELECT {COLUMNS} FROM entries WHERE {condition}"))?;
        statement.query_map(values, read_row)?.collect()
    }
}

fn read_row(row: &rusqlite::Row<'_>) -> Result<(PathBuf, Row)> {
    let kind = match row.get_ref(1)?.as_str()? {
        "link" => Kind::Link,
        "folder" => Kind::Folder,
        _ => Kind::File,
    };
    let state = State::new(kind, row.get(2)?, blake3::Hash::from_bytes(row.get(3)?));
    let far_stamp = FarStamp { inode: row.get(6)?, written: row.get(7)?, changed: row.get(8)? };
    Ok((path_from(row.get(0)?), Row { state, is_ignored: row.get(4)?, host_stamp: row.get(5)?, far_stamp }))
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path_from(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Returns the bounds of the paths below a folder. `0` is the byte that follows the slash.
fn range_below(folder: &Path) -> (Vec<u8>, Vec<u8>) {
    ([bytes(folder), b"/"].concat(), [bytes(folder), b"0"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../samples/copy-ledger-v1.sql");

    fn open(statements: &str) -> Option<(Ledger, tempfile::NamedTempFile)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        Connection::open(file.path()).unwrap().execute_batch(statements).unwrap();
        Some((Ledger::open(file.path())?, file))
    }

    #[test]
    fn version_1_is_still_read() {
        let (ledger, _file) = open(SAMPLE).unwrap();
        assert_eq!(ledger.progress().unwrap().generation, 4);
        let rows = ledger.tree(Path::new("src")).unwrap();
        assert_eq!(rows[Path::new("src/main.rs")].state, State::new(Kind::File, 0o644, blake3::hash(b"")));
        assert_eq!(ledger.ignored().unwrap().into_keys().collect::<Vec<_>>(), [Path::new("target")]);
        assert_eq!(ledger.pending().unwrap(), ["data.bin".into()].into());
        assert_eq!(ledger.repository(Path::new(".git")).unwrap().as_deref(), Some("5d41402a"));
    }

    #[test]
    fn a_later_version_and_an_unfinished_copy_are_not_trusted() {
        assert!(open(&SAMPLE.replace("user_version = 1", "user_version = 2")).is_none());
        assert!(open(SCHEMA).is_none());
    }
}
