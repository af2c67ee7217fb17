//! What is stored about each task's sandbox. Read and change a record only inside its folder's gate.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolyard_protocol::{JsonFile, JsonFileError};

use super::size::Size;
use crate::{Error, SandboxSpec, Settings, random_id};

const VERSION: u64 = 1;
const FILE_NAME: &str = "sandbox.json";
/// How long before the service's time limit a persistent sandbox is saved.
const SAVING_MARGIN: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SandboxRecord {
    /// A random key that labels the sandbox, and makes the request that creates it safe to repeat.
    pub(crate) key: String,
    pub(crate) task: String,
    pub(crate) image: String,
    pub(crate) persistent: bool,
    /// The sandbox that holds the newest files, if one does.
    pub(crate) sandbox: Option<String>,
    /// When the service will end it whatever is done, in seconds since 1970.
    ends_at: Option<u64>,
    /// Saved disks, oldest first. Each may be built on the one before.
    pub(crate) snapshots: Vec<String>,
    /// The size that a new sandbox is to have. It comes from whoever opens the record, and is not stored.
    #[serde(skip)]
    pub(crate) size: Size,
    #[serde(skip)]
    folder: PathBuf,
}

/// Returns a short name for some texts, which is safe in a path or a URL.
pub(crate) fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}

/// Words a failure to take the locks that are kept beside a record.
pub(super) fn unlockable(cause: std::io::Error) -> Error {
    Error::Unavailable(format!("Cannot use the sandbox folder: {cause}. Check TERMINAL_SANDBOX_DIR and TOOLYARD_HOME."))
}

fn file_in(folder: &Path) -> JsonFile {
    JsonFile::new(folder.join(FILE_NAME), VERSION)
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn trouble(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("Cannot use the sandbox record {}: {cause}", path.display()))
}

impl SandboxRecord {
    /// Makes the record of a task's sandbox, in a folder of its own under `parent`, and does not save it yet.
    ///
    /// A persistent sandbox is shared by every process that wants its task, image and limits. Any other is its maker's own.
    pub(super) fn new(parent: &Path, spec: &SandboxSpec, image: &str, settings: &Settings) -> Self {
        let key = random_id();
        let persistent = settings.container_persistent;
        let name = match (spec.millicpus, spec.memory_mb) {
            _ if !persistent => key.clone(),
            (None, None) => digest(&[&spec.task, image]),
            // A sandbox keeps the size that it was made with, so one of another size must not be taken for this.
            (cores, memory) => digest(&[&spec.task, image, &serde_json::json!([cores, memory]).to_string()]),
        };
        Self {
            key,
            task: spec.task.clone(),
            image: image.into(),
            persistent,
            size: Size::of(spec, settings),
            folder: parent.join(name),
            ..Self::default()
        }
    }

    /// Reads the records under a service's folder, or returns `None` if the service has never been used.
    pub(super) fn all(parent: &Path) -> Result<Option<Vec<Self>>, Error> {
        let mut folders: Vec<_> = match std::fs::read_dir(parent) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect(),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(trouble(parent, cause)),
        };
        folders.sort();
        let mut records = Vec::new();
        for folder in folders {
            match Self::load(&folder) {
                Ok(record) => records.extend(record),
                Err(error) => tracing::warn!("{error}"),
            }
        }
        Ok(Some(records))
    }

    /// Counts the records with a sandbox or a snapshot in the service folders under `root`, other than `reachable`.
    pub(super) fn count_outside(root: &Path, reachable: Option<&Path>) -> usize {
        let service_folders = entries_of(root).filter(|folder| Some(folder.as_path()) != reachable);
        let task_folders = service_folders.flat_map(|folder| entries_of(&folder));
        let records = task_folders.filter_map(|folder| Self::load(&folder).ok().flatten());
        records.filter(|record| record.sandbox.is_some() || !record.snapshots.is_empty()).count()
    }

    fn load(folder: &Path) -> Result<Option<Self>, Error> {
        let file = file_in(folder);
        match file.read::<Self>() {
            Ok(record) => Ok(record.map(|record| Self { folder: folder.to_owned(), ..record })),
            Err(cause @ JsonFileError::Damaged(_)) => {
                Err(trouble(file.path(), format!("{cause}. Repair it, or delete it to start with an empty disk.")))
            }
            Err(cause) => Err(trouble(file.path(), cause)),
        }
    }

    /// Reads the record again, as another process may have left it.
    pub(super) fn reload(&self) -> Result<Option<Self>, Error> {
        Self::load(&self.folder)
    }

    /// Returns the stored record, or saves this one if there is none.
    pub(super) async fn load_or_save(self) -> Result<Self, Error> {
        if let Some(stored) = self.reload()? {
            return Ok(Self { size: self.size, ..stored });
        }
        self.save().await?;
        Ok(self)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    /// Writes the record on another thread, since that waits for the disk.
    async fn save(&self) -> Result<(), Error> {
        let record = self.clone();
        let written = tokio::task::spawn_blocking(move || file_in(&record.folder).write(&record)).await;
        written.unwrap_or_else(|panic| Err(panic.into())).map_err(|cause| trouble(&self.path(), cause))
    }

    pub(crate) async fn set_sandbox(&mut self, id: Option<&str>) -> Result<(), Error> {
        self.sandbox = id.map(str::to_owned);
        self.ends_at = None;
        self.save().await
    }

    /// Returns zero once the files are due to be saved, and `None` if they never will be.
    pub(super) fn time_until_saving(&self) -> Option<Duration> {
        if !self.persistent {
            return None;
        }
        let end = Duration::from_secs(self.ends_at?);
        Some(end.saturating_sub(SAVING_MARGIN).saturating_sub(now()))
    }

    pub(super) fn delete(&self) -> Result<(), Error> {
        file_in(&self.folder).remove().map_err(|cause| trouble(&self.path(), cause))
    }

    /// Reports saved files that the service does not have. Their id stays on record, as the account may be the wrong one.
    pub(crate) fn missing(&self, what: &str) -> Error {
        Error::Unavailable(format!(
            "The files of task `{}` cannot be restored: {what} has expired, was deleted, or belongs to another account. \
             Check the credentials, or delete {} to start with an empty disk.",
            self.task,
            self.path().display()
        ))
    }
}

#[cfg(feature = "modal")]
impl SandboxRecord {
    /// Notes a new sandbox that the service will end after `lifetime`.
    pub(crate) async fn set_expiring_sandbox(&mut self, id: &str, lifetime: Duration) -> Result<(), Error> {
        self.sandbox = Some(id.to_owned());
        self.ends_at = Some((now() + lifetime).as_secs());
        self.save().await
    }

    /// Reports a snapshot that failed.
    pub(crate) fn not_saved(&self, cause: &Error) -> Error {
        Error::Unavailable(format!(
            "The files of task `{}` were not saved. {}. Sandbox {} is left running until its idle limit; a command \
             before then finds the files, and saves them when it ends.",
            self.task,
            cause.to_string().trim_end_matches('.'),
            self.sandbox.as_deref().unwrap_or_default()
        ))
    }

    /// Reports, once, that the sandbox ended with no snapshot taken.
    pub(crate) async fn report_unsaved(&mut self) -> Error {
        let id = self.sandbox.clone().unwrap_or_default();
        if let Err(error) = self.set_sandbox(None).await {
            return error;
        }
        let next = if self.snapshots.is_empty() { "an empty disk" } else { "the last snapshot" };
        Error::Unavailable(format!(
            "The sandbox {id} of task `{}` ended before a snapshot of it was confirmed, so the files written in it \
             may be lost. Nothing was run. The next command starts from {next}.",
            self.task
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("sandbox-v1.json");

    fn load(text: &str) -> Result<SandboxRecord, Error> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE_NAME), text).unwrap();
        Ok(SandboxRecord { folder: PathBuf::new(), ..SandboxRecord::load(folder.path())?.unwrap() })
    }

    #[test]
    fn version_one_still_opens_however_it_was_saved() {
        let expected = SandboxRecord {
            key: "3f9a1c0b7d2e".into(),
            task: "default".into(),
            image: "debian:bookworm".into(),
            persistent: true,
            sandbox: Some("sb-newest".into()),
            ends_at: Some(1_800_000_000),
            snapshots: vec!["im-first".into(), "im-second".into()],
            size: Size::default(),
            folder: PathBuf::new(),
        };
        assert_eq!(load(SAMPLE), Ok(expected.clone()));
        assert_eq!(load(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), Ok(expected));
    }

    #[test]
    fn a_damaged_or_newer_record_is_refused_and_not_taken_for_none() {
        assert!(load(&SAMPLE[..40]).unwrap_err().to_string().contains("Repair it"));
        assert!(load(r#"{"version": 2}"#).unwrap_err().to_string().contains("upgrade toolyard"));
    }
}
