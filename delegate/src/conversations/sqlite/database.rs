//! The database file, its version, and the lock files that show which conversations still have an owner.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use toolyard_protocol::FileLock;
use toolyard_registry::BoxError;

use super::writes;
use crate::private;

pub(super) const FILE_NAME: &str = "conversations.db";
const SCHEMA_VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Database {
    pub(super) connection: Connection,
    folder: PathBuf,
    /// A locked file for each conversation that this store has open, by its key. The kernel drops the locks when the
    /// process dies, however it dies, which is how another process learns that the conversation is lost.
    owned: HashMap<String, File>,
}

impl Database {
    pub(super) fn open(folder: &Path, retention: Option<Duration>) -> Result<Self, BoxError> {
        private::create_folder(&folder.join("running"))?;
        // Switching to the write-ahead log fails at once, rather than waiting, if two processes do it together.
        let _setting_up = FileLock::acquire(folder.join("set-up.lock"), BUSY_TIMEOUT)?;
        let path = folder.join(FILE_NAME);
        // Closing any handle on the file would drop the locks of this process's other connections.
        if !path.exists() {
            private::open_file(&path)?;
        }
        let connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if !(0..=SCHEMA_VERSION).contains(&version) {
            return Err(format!("it has format {version}, and this toolyard knows {SCHEMA_VERSION}; upgrade it").into());
        }
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
        let mut database = Self { connection, folder: folder.into(), owned: HashMap::new() };
        if version == 0 {
            database.write(|change| {
                change.execute_batch(include_str!("schema.sql"))?;
                Ok(change.pragma_update(None, "user_version", SCHEMA_VERSION)?)
            })?;
        }
        database.close_abandoned()?;
        if let Some(age) = retention {
            database.write(|change| writes::forget_older_than(change, age))?;
        }
        Ok(database)
    }

    /// Runs a change as one transaction.
    pub(super) fn write<T>(&mut self, change: impl FnOnce(&Transaction) -> Result<T, BoxError>) -> Result<T, BoxError> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Marks a conversation as having a live owner, until [`Self::disown`] or the end of this process.
    pub(super) fn own(&mut self, session_key: &str) -> Result<(), BoxError> {
        let file = private::open_file(&self.lock_path(session_key))?;
        file.try_lock()?;
        self.owned.insert(session_key.into(), file);
        Ok(())
    }

    pub(super) fn disown(&mut self, session_key: &str) {
        if let Err(cause) = fs::remove_file(self.lock_path(session_key)) {
            tracing::debug!("a conversation's lock file was not removed: {cause}");
        }
        self.owned.remove(session_key);
    }

    /// Ends the conversations whose process died.
    pub(super) fn close_abandoned(&mut self) -> Result<(), BoxError> {
        let running: Vec<String> = {
            let mut query =
                self.connection.prepare("SELECT session_key FROM conversations WHERE status = 'running'")?;
            query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?
        };
        for session_key in running {
            if !self.owned.contains_key(&session_key) && self.is_abandoned(&session_key) {
                self.write(|change| writes::close(change, &session_key, "lost"))?;
                self.disown(&session_key);
            }
        }
        Ok(())
    }

    /// Whether no process holds the conversation's lock.
    fn is_abandoned(&self, session_key: &str) -> bool {
        match File::open(self.lock_path(session_key)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(cause) => cause.kind() == ErrorKind::NotFound,
        }
    }

    fn lock_path(&self, session_key: &str) -> PathBuf {
        self.folder.join("running").join(format!("{}.lock", session_key.replace('/', "_")))
    }
}
