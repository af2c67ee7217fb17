//! Which instance has a task's overlay. Apptainer would let two share it, and corrupt it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolyard_protocol::{JsonFile, JsonFileError};

use crate::Error;

const VERSION: u64 = 1;
const FILE: &str = "instance.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct InstanceRecord {
    /// The instance's name, which changes with its settings.
    pub(super) name: String,
    /// The machine that runs it. A cluster's machines share folders, but not instances.
    pub(super) machine: String,
    pub(super) task: String,
    pub(super) image: String,
}

fn file_in(folder: &Path) -> JsonFile {
    JsonFile::new(folder.join(FILE), VERSION)
}

impl InstanceRecord {
    pub(super) fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let file = file_in(folder);
        let unreadable = |cause: &str| {
            let path = file.path().display();
            Error::Unavailable(format!("Cannot read {path}: {cause}. Remove it if its instance is gone."))
        };
        match file.read::<Self>() {
            Ok(Some(record)) if !record.names_one_of_ours() => Err(unreadable("it names no instance of toolyard's")),
            Ok(record) => Ok(record),
            Err(JsonFileError::Io(cause)) if cause.kind() == io::ErrorKind::NotADirectory => Ok(None),
            Err(cause) => Err(unreadable(&cause.to_string())),
        }
    }

    /// `instance stop` takes patterns, so a damaged name could stop someone else's instance.
    fn names_one_of_ours(&self) -> bool {
        self.name.starts_with("toolyard-") && !self.name.contains(['*', '?', '['])
    }

    pub(super) async fn write(&self, folder: &Path) -> io::Result<()> {
        let file = file_in(folder);
        let record = self.clone();
        tokio::task::spawn_blocking(move || file.write(&record)).await?
    }

    pub(super) fn remove(folder: &Path) -> io::Result<()> {
        file_in(folder).remove()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../tests/samples/apptainer-instance-v1.json");

    fn read(text: &str) -> Result<Option<InstanceRecord>, Error> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE), text).unwrap();
        InstanceRecord::read(folder.path())
    }

    #[test]
    fn version_1_is_still_read_and_a_later_one_is_refused() {
        let wanted = InstanceRecord {
            name: "toolyard-default-8f2a61c04be9".into(),
            machine: "node7".into(),
            task: "default".into(),
            image: "/images/a.sif".into(),
        };
        assert_eq!(read(SAMPLE), Ok(Some(wanted)));
        assert!(read(&SAMPLE.replace(": 1,", ": 2,")).unwrap_err().to_string().contains("version 2"));
        assert!(read(&SAMPLE.replace("default-8f2a61c04be9", "*")).is_err());
    }
}
