//! Keeps the far end from fetching the user's ignored files by changing the rules.
//!
//! A `.gitignore` comes back like any other file. If that were all, deleting it would send `.env` over with the next
//! call. So what was ignored on the host before such a change stays ignored, for every copy of the project, until one
//! of the changed ignore files is written on the host.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolyard_protocol::JsonFile;

const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Withheld {
    /// Paths are stored as bytes, since they need not be UTF-8.
    paths: BTreeSet<OsString>,
    /// The ignore files that the far end changed, each with its time of last write on the host, or none if it is gone.
    ignore_files: Vec<(OsString, Option<(i64, i64)>)>,
}

impl Withheld {
    /// Reads the list. It is empty if the user has written one of its ignore files since.
    pub(super) fn read(file: &Path, project: &Path) -> io::Result<Self> {
        let stored: Self = JsonFile::new(file, VERSION).read().map_err(io::Error::other)?.unwrap_or_default();
        let holds = stored.ignore_files.iter().all(|(path, time)| write_time(&project.join(path)) == *time);
        Ok(if holds { stored } else { Self::default() })
    }

    /// Stores paths as withheld for as long as these ignore files stay as they are now.
    pub(super) fn write(file: &Path, project: &Path, paths: &[PathBuf], ignore_files: &[PathBuf]) -> io::Result<Self> {
        let withheld = Self {
            paths: paths.iter().map(OsString::from).collect(),
            ignore_files: ignore_files.iter().map(|path| (path.into(), write_time(&project.join(path)))).collect(),
        };
        JsonFile::new(file, VERSION).write(&withheld)?;
        Ok(withheld)
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        !self.paths.is_empty() && path.ancestors().any(|path| self.paths.contains(path.as_os_str()))
    }

    pub(super) fn paths(&self) -> &BTreeSet<OsString> {
        &self.paths
    }
}

fn write_time(file: &Path) -> Option<(i64, i64)> {
    fs::symlink_metadata(file).ok().map(|metadata| (metadata.mtime(), metadata.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_holds_until_the_ignore_file_is_written() {
        let project = tempfile::tempdir().unwrap();
        let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/copy-withheld-v1.json"));
        assert!(Withheld::read(sample, project.path()).unwrap().covers(Path::new(".env")));
        fs::write(project.path().join(".gitignore"), "").unwrap();
        assert!(!Withheld::read(sample, project.path()).unwrap().covers(Path::new(".env")));
    }
}
