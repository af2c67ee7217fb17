//! What is stored about each task's sandbox. Read and change a record only inside its folder's gate.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Service;
use crate::{Error, SandboxSpec, Setup, random_id};

const VERSION: u64 = 1;
const FILE_NAME: &str = "sandbox.json";
/// How long before the service's time limit a persistent sandbox is saved.
const SAVING_MARGIN: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u64,
    /// Random. It labels the sandbox, and makes the request that creates it safe to repeat.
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
    #[serde(skip)]
    folder: PathBuf,
}

/// A short name for some texts, safe in a path or a URL.
pub(crate) fn digest(parts: &[&str]) -> String {
    Sha256::digest(parts.join("\0"))[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn service_folder(setup: &Setup, service: &dyn Service) -> PathBuf {
    setup.sandbox_dir().join(service.name()).join(digest(&[&service.place()]))
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn trouble(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("Cannot use the sandbox record {}: {cause}", path.display()))
}

impl Record {
    /// A persistent sandbox is shared by every process that wants its task and image; any other is its maker's own.
    pub(super) fn new(setup: &Setup, service: &dyn Service, spec: &SandboxSpec) -> Self {
        let image = spec.image.as_deref().unwrap_or(service.default_image()).to_owned();
        let (key, persistent) = (random_id(), setup.settings.container_persistent);
        let name = if persistent { digest(&[&spec.task, &image]) } else { key.clone() };
        let folder = service_folder(setup, service).join(name);
        Self { version: VERSION, key, task: spec.task.clone(), image, persistent, folder, ..Self::default() }
    }

    /// `None` if the service has never been used.
    pub(super) fn all(setup: &Setup, service: &dyn Service) -> Result<Option<Vec<Self>>, Error> {
        let parent = service_folder(setup, service);
        let mut folders: Vec<_> = match std::fs::read_dir(&parent) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect(),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(trouble(&parent, cause)),
        };
        folders.sort();
        let readable = |folder: &PathBuf| Self::load(folder).inspect_err(|error| tracing::warn!("{error}")).ok()?;
        Ok(Some(folders.iter().filter_map(readable).collect()))
    }

    /// How many records there are under this name, other than the service's own.
    pub(super) fn count_beyond(setup: &Setup, name: &str, service: Option<&dyn Service>) -> usize {
        let children = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let own = service.map(|service| service_folder(setup, service));
        let places = children(setup.sandbox_dir().join(name)).map(|entry| entry.path());
        let tasks = places.filter(|place| Some(place) != own.as_ref()).flat_map(children);
        let records = tasks.filter_map(|task| Self::load(&task.path()).ok()?);
        records.filter(|record| record.sandbox.is_some() || !record.snapshots.is_empty()).count()
    }

    fn load(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(FILE_NAME);
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(trouble(&path, cause)),
        };
        let damaged =
            |cause| trouble(&path, format_args!("{cause}. Repair it, or delete it to start with an empty disk."));
        let fields: serde_json::Value =
            serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)).map_err(damaged)?;
        if fields["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(trouble(&path, "a newer toolyard wrote it. Upgrade toolyard."));
        }
        Ok(Some(Self { folder: folder.to_owned(), ..serde_json::from_value(fields).map_err(damaged)? }))
    }

    /// The record as another process may have left it.
    pub(super) fn reload(&self) -> Result<Option<Self>, Error> {
        Self::load(&self.folder)
    }

    pub(super) fn load_or_save(self) -> Result<Self, Error> {
        self.reload()?.map_or_else(|| self.save().map(|()| self), Ok)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    pub(crate) fn save(&self) -> Result<(), Error> {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.path()).map(drop)?)
        };
        write().map_err(|cause| trouble(&self.path(), cause))
    }

    pub(crate) fn set_sandbox(&mut self, id: Option<&str>) -> Result<(), Error> {
        (self.sandbox, self.ends_at) = (id.map(str::to_owned), None);
        self.save()
    }

    /// Zero once the files are due to be saved, and `None` if they never will be.
    pub(super) fn time_until_saving(&self) -> Option<Duration> {
        let end = Duration::from_secs(self.ends_at.filter(|_| self.persistent)?);
        Some(end.saturating_sub(SAVING_MARGIN).saturating_sub(now()))
    }

    pub(super) fn delete(&self) -> Result<(), Error> {
        match std::fs::remove_file(self.path()) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(trouble(&self.path(), cause)),
            _ => Ok(()),
        }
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
impl Record {
    /// Notes a new sandbox that the service will end after `lifetime`.
    pub(crate) fn set_mortal_sandbox(&mut self, id: &str, lifetime: Duration) -> Result<(), Error> {
        (self.sandbox, self.ends_at) = (Some(id.to_owned()), Some((now() + lifetime).as_secs()));
        self.save()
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
    pub(crate) fn report_unsaved(&mut self) -> Error {
        let id = self.sandbox.clone().unwrap_or_default();
        let next = if self.snapshots.is_empty() { "an empty disk" } else { "the last snapshot" };
        self.set_sandbox(None).err().unwrap_or_else(|| {
            Error::Unavailable(format!(
                "The sandbox {id} of task `{}` ended before a snapshot of it was confirmed, so the files written in it \
                 may be lost. Nothing was run. The next command starts from {next}.",
                self.task
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("sandbox-v1.json");

    fn load(text: &str) -> Result<Record, Error> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE_NAME), text).unwrap();
        Ok(Record { folder: PathBuf::new(), ..Record::load(folder.path())?.unwrap() })
    }

    #[test]
    fn version_one_still_opens_however_it_was_saved() {
        let expected = Record {
            version: 1,
            key: "3f9a1c0b7d2e".into(),
            task: "default".into(),
            image: "debian:bookworm".into(),
            persistent: true,
            sandbox: Some("sb-newest".into()),
            ends_at: Some(1_800_000_000),
            snapshots: vec!["im-first".into(), "im-second".into()],
            folder: PathBuf::new(),
        };
        assert_eq!(load(SAMPLE), Ok(expected.clone()));
        assert_eq!(load(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), Ok(expected));
    }

    #[test]
    fn a_damaged_or_newer_record_is_refused_and_not_taken_for_none() {
        assert!(load(&SAMPLE[..40]).unwrap_err().to_string().contains("Repair it"));
        assert!(load(r#"{"version": 2}"#).unwrap_err().to_string().contains("Upgrade toolyard"));
    }
}
