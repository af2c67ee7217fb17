//! Which instance has a task's overlay. Apptainer would let two share it, and corrupt it.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const FILE: &str = "instance.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The instance. Its name changes with its settings.
    pub(super) name: String,
    /// A cluster's machines share folders, but not instances.
    pub(super) machine: String,
    pub(super) task: String,
    pub(super) image: String,
}

impl Record {
    pub(super) fn new(name: String, machine: String, task: String, image: String) -> Self {
        Self { version: VERSION, name, machine, task, image }
    }

    pub(super) fn read(folder: &Path) -> Result<Option<Self>, String> {
        let file = folder.join(FILE);
        let unreadable =
            |cause: String| format!("Cannot read {}: {cause}. Remove it if its instance is gone.", file.display());
        let text = match fs::read(&file) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            read => read.map_err(|cause| unreadable(cause.to_string()))?,
        };
        match serde_json::from_slice::<Self>(&text).map_err(|cause| unreadable(cause.to_string()))? {
            record if record.version != VERSION => Err(unreadable(format!("it has version {}", record.version))),
            // `instance stop` takes patterns, so a damaged name could stop someone else's.
            record if !record.name.starts_with("toolyard-") || record.name.contains(['*', '?', '[']) => {
                Err(unreadable("it names no instance of toolyard's".into()))
            }
            record => Ok(Some(record)),
        }
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        let partial = folder.join(FILE).with_extension("partial");
        fs::write(&partial, serde_json::to_vec_pretty(self)?)?;
        fs::rename(partial, folder.join(FILE))
    }

    pub(super) fn remove(folder: &Path) -> io::Result<()> {
        fs::remove_file(folder.join(FILE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_still_read_and_a_later_one_is_refused() {
        let (folder, sample) =
            (tempfile::tempdir().unwrap(), include_str!("../../tests/samples/apptainer-instance-v1.json"));
        let read =
            |text: &str| fs::write(folder.path().join(FILE), text).map(|()| Record::read(folder.path())).unwrap();
        let wanted = Record::new(
            "toolyard-default-8f2a61c04be9".into(),
            "node7".into(),
            "default".into(),
            "/images/a.sif".into(),
        );
        assert_eq!(read(sample), Ok(Some(wanted)));
        assert!(read(&sample.replace(": 1,", ": 2,")).unwrap_err().contains("version 2"));
        assert!(read(&sample.replace("default-8f2a61c04be9", "*")).is_err());
    }
}
