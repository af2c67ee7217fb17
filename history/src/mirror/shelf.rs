//! Where the host keeps its files about copies: `TOOLYARD_HOME/mirror`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolyard_protocol::FileLock;

/// How long to wait for another process's exchange, which may be the first copy of a large project.
const LOCK_PATIENCE: Duration = Duration::from_secs(600);
/// A sandbox can vanish without a word, so a ledger that has not been written for this long is removed.
const LEDGER_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3_600);
/// Several processes may each have a sandbox with a copy in the same place. Older ledgers than these are removed.
const LEDGERS_PER_PLACE: usize = 16;

/// The files about the copies in one place, which is one folder on one machine or service.
pub(super) struct Shelf {
    pub(super) folder: PathBuf,
    name: String,
}

impl Shelf {
    pub(super) fn new(home: &Path, place: &str, far_folder: &str) -> Self {
        Self { folder: home.join("mirror"), name: short_hash(format!("{place}\0{far_folder}").as_bytes()) }
    }

    /// Waits for the turn to use a copy in this place.
    pub(super) fn lock(&self) -> io::Result<FileLock> {
        FileLock::acquire(self.folder.join(format!("{}.lock", self.name)), LOCK_PATIENCE)
    }

    pub(super) fn ledger(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{}-{id}.db", self.name))
    }

    /// Returns the file that lists a project's withheld paths. All its copies share it.
    pub(super) fn withheld(&self, project: &Path) -> PathBuf {
        self.folder.join(format!("{}.withheld.json", short_hash(project.as_os_str().as_encoded_bytes())))
    }

    /// Removes old ledgers. A copy whose ledger is gone is set aside and made anew, so no file is lost by that.
    pub(super) fn tidy(&self) -> io::Result<()> {
        let mut own = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let Ok(written) = fs::metadata(&path).and_then(|metadata| metadata.modified()) else { continue };
            if path.extension() != Some("db".as_ref()) {
                continue;
            }
            if written.elapsed().is_ok_and(|age| age > LEDGER_LIFETIME) {
                fs::remove_file(&path)?;
            } else if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.name)) {
                own.push((written, path));
            }
        }
        own.sort();
        own.iter().rev().skip(LEDGERS_PER_PLACE).try_for_each(|(_, path)| fs::remove_file(path))
    }
}

fn short_hash(bytes: &[u8]) -> String {
    format!("{:.16}", blake3::hash(bytes).to_hex().as_str())
}
