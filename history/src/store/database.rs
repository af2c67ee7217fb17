//! Opening the store, and its transactions.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};
use toolyard_protocol::FileLock;

use crate::settings::Settings;
use crate::tree::nanoseconds;

const VERSION: i64 = 1;
const FOLDER: &str = "undo";
const DATABASE: &str = "store.db";
pub(super) const PAGE_BYTES: u64 = 4_096;
/// The room for SQLite's index of its log, and for the small files beside the database.
const SMALL_FILES_BYTES: u64 = 64 << 10;
const LARGEST_BATCH_BYTES: u64 = 8 << 20;
/// How long a process waits for another one, which may be taking a first snapshot.
const PATIENCE: Duration = Duration::from_secs(120);

/// Why the store could not be read or written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the undo store or its disk is full")]
    Full,
    #[error("the undo store is damaged ({0}); delete the folder `undo` in TOOLYARD_HOME to start afresh")]
    Damaged(String),
    #[error("the undo store has version {0}, and this toolyard reads version {VERSION}; use a newer toolyard")]
    Newer(i64),
    #[error("the undo store failed: {0}")]
    Database(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(cause.to_string()),
            _ => Self::Database(cause),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// One connection to the store. The first write begins a transaction, which lasts until [`Store::commit`].
/// Dropping the connection drops what has not been committed.
pub(crate) struct Store {
    pub(super) connection: Connection,
    folder: PathBuf,
    /// Tells the open database from one that has taken its place.
    inode: u64,
    pub(super) settings: Settings,
    /// About how much the present transaction has written.
    pub(super) batch_bytes: Cell<u64>,
}

impl Store {
    /// Opens the store of a home folder, and makes it if there is none.
    pub(crate) fn open(home: &Path, settings: &Settings) -> Result<Self> {
        let folder = home.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // SQLite does not wait for another process that is turning the log on, so processes open the store in turn.
        let _turn = FileLock::acquire(folder.join("open.lock"), PATIENCE)?;
        let path = folder.join(DATABASE);
        // SQLite would let everyone read a file that it makes. An existing one must not be opened here, since closing
        // it would release the locks of this process's other connections.
        if !path.exists() {
            File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        }
        let store = Self {
            connection: Connection::open(&path)?,
            inode: fs::metadata(&path)?.ino(),
            folder,
            settings: settings.clone(),
            batch_bytes: Cell::new(0),
        };
        store.set_up()?;
        Ok(store)
    }

    /// Opens the store of a home folder if it has one.
    pub(crate) fn open_existing(home: &Path, settings: &Settings) -> Result<Option<Self>> {
        let exists = home.join(FOLDER).join(DATABASE).exists();
        exists.then(|| Self::open(home, settings)).transpose()
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the database is still in its place. A person may delete the store while a server has it open.
    pub(crate) fn is_in_place(&self) -> bool {
        fs::metadata(self.folder.join(DATABASE)).is_ok_and(|metadata| metadata.ino() == self.inode)
    }

    /// Waits until no other process is looking at this project or undoing in it, and keeps them out.
    pub(crate) fn lock_project(&self, root: &Path) -> io::Result<FileLock> {
        FileLock::acquire(self.lock_of(root), PATIENCE)
    }

    pub(super) fn lock_of(&self, root: &Path) -> PathBuf {
        let name = blake3::hash(bytes_of(root)).to_hex();
        self.folder.join("locks").join(&name[..32])
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.batch_bytes.set(0);
        if !self.connection.is_autocommit() {
            self.connection.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(())
    }

    /// Commits if the transaction has grown large, which bounds the log and lets other processes write.
    pub(crate) fn commit_if_large(&self) -> Result<()> {
        if self.batch_bytes.get() < self.largest_batch() { Ok(()) } else { self.commit() }
    }

    /// The most bytes of the database file. The rest of the cap is for its log.
    pub(super) fn largest_database(&self) -> u64 {
        (self.settings.max_bytes / 4 * 3).saturating_sub(SMALL_FILES_BYTES)
    }

    pub(super) fn largest_batch(&self) -> u64 {
        (self.settings.max_bytes / 32).min(LARGEST_BATCH_BYTES)
    }

    pub(super) fn begin(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        }
        Ok(())
    }

    /// Runs a statement that writes, and returns how many rows it changed.
    pub(super) fn write(&self, statement: &str, parameters: impl Params) -> Result<usize> {
        const BYTES_OF_A_ROW: u64 = 256;
        self.begin()?;
        let rows = self.connection.prepare_cached(statement)?.execute(parameters)?;
        self.batch_bytes.update(|bytes| bytes + rows as u64 * BYTES_OF_A_ROW);
        Ok(rows)
    }

    /// Runs a query, and returns what `read` makes of each row.
    pub(super) fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(query)?;
        Ok(statement.query_map(parameters, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Runs a query, and returns the first value of its first row.
    pub(super) fn value<T: FromSql>(&self, query: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(query)?.query_row(parameters, |row| row.get(0)).optional()?)
    }

    fn set_up(&self) -> Result<()> {
        self.connection.busy_timeout(PATIENCE)?;
        self.connection.set_prepared_statement_cache_capacity(48);
        let version = self.value("PRAGMA user_version", [])?.unwrap_or(0);
        if version > VERSION {
            return Err(StoreError::Newer(version));
        }
        if version == 0 {
            self.connection.pragma_update(None, "page_size", PAGE_BYTES.cast_signed())?;
            self.connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        // In this mode a commit does not wait for the disk, and a power cut costs only the latest commits.
        self.connection.pragma_update(None, "journal_mode", "WAL")?;
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        let numbers = [
            ("max_page_count", (self.largest_database() / PAGE_BYTES).min(u32::MAX.into())),
            ("wal_autocheckpoint", self.largest_batch() / PAGE_BYTES),
            ("journal_size_limit", self.largest_batch()),
        ];
        for (name, number) in numbers {
            self.connection.pragma_update(None, name, number.cast_signed())?;
        }
        if version == 0 {
            self.begin()?;
            self.connection.execute_batch(include_str!("schema.sql"))?;
            self.connection.pragma_update(None, "user_version", VERSION)?;
        }
        self.commit()
    }
}

/// The present time, as the store keeps times.
pub(crate) fn now() -> i64 {
    nanoseconds(SystemTime::now())
}

pub(super) fn bytes_of(path: &(impl AsRef<Path> + ?Sized)) -> &[u8] {
    path.as_ref().as_os_str().as_bytes()
}

pub(super) fn path_at(row: &Row<'_>, column: usize) -> rusqlite::Result<PathBuf> {
    Ok(OsString::from_vec(row.get(column)?).into())
}

/// Reads a number that was stored with `cast_signed`, since SQLite has no unsigned numbers.
pub(super) fn unsigned_at(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}
