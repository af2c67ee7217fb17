//! The host folders behind the sandbox's private temporary folder, caches, saved output and job spools.
//!
//! They are under `TOOLYARD_HOME/confined/PROJECT/NUMBER`. A kernel cannot share an overlay between two sandboxes, so
//! each toolyard locks the lowest number that is free, and finds there the caches of the last one that had it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use toolyard_protocol::FileLock;

use super::janitor::Janitor;
use super::layout::Layout;
use crate::random_id;
use crate::sandbox::locks::create_private_folder;
use crate::sandbox::naming::short_digest;

const RUN_PREFIX: &str = "run-";
/// Where the sandbox sees the caches that start out empty.
pub(super) const EMPTY_CACHES: &str = "/run/toolyard/cache";
/// Where the whole folder is mounted while the overlays are set up. It is hidden before any command runs.
pub(super) const STAGING: &str = "/run/toolyard/storage";

pub(super) struct Storage {
    folder: PathBuf,
    /// The name of the subfolder for all that ends with this process.
    run: String,
    _lock: FileLock,
}

impl Storage {
    /// Claims a folder for the project, and has the janitor remove its temporary part at the end.
    pub(super) fn claim(layout: &Layout, janitor: &Janitor) -> io::Result<Self> {
        let of_project =
            layout.own_home.join("confined").join(short_digest(layout.project.as_os_str().as_encoded_bytes()));
        let (folder, lock) = lock_first_free(&of_project)?;
        let storage = Self { folder, run: format!("{RUN_PREFIX}{}", random_id()), _lock: lock };

        // A power cut leaves no janitor, so the folder of an earlier run may still be here.
        for entry in fs::read_dir(&storage.folder)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(RUN_PREFIX) {
                janitor.remove_folder_later(&entry.path())?;
            }
        }
        janitor.remove_folder_later(&storage.folder.join(&storage.run))?;
        for (source, _) in storage.mounts(layout) {
            create_private_folder(&source)?;
        }
        for shown in layout.shown.iter().filter(|shown| shown.starts_with(&layout.own_home) && !shown.exists()) {
            create_private_folder(shown)?;
        }
        Ok(storage)
    }

    /// Lists each host folder with the path at which the sandbox can write to it.
    pub(super) fn mounts(&self, layout: &Layout) -> Vec<(PathBuf, PathBuf)> {
        let run = self.folder.join(&self.run);
        let mut mounts = vec![
            (run.join("tmp"), "/tmp".into()),
            (run.join("jobs"), layout.own_home.join("jobs")),
            (self.folder.join("output"), layout.own_home.join("output")),
            (self.folder.join("cache"), EMPTY_CACHES.into()),
            (self.folder.clone(), STAGING.into()),
        ];
        if Path::new("/var/tmp").is_dir() {
            mounts.push((run.join("var-tmp"), "/var/tmp".into()));
        }
        mounts
    }

    /// Makes the two folders that an overlay needs, and returns them as the sandbox sees them: the one that keeps the
    /// changes, and then the kernel's scratch folder.
    pub(super) fn overlay_folders(&self, name: &str) -> io::Result<[PathBuf; 2]> {
        let folders = [Path::new("layers").join(name), Path::new(&self.run).join("overlay").join(name)];
        for folder in &folders {
            create_private_folder(&self.folder.join(folder))?;
        }
        Ok(folders.map(|folder| Path::new(STAGING).join(folder)))
    }
}

fn lock_first_free(of_project: &Path) -> io::Result<(PathBuf, FileLock)> {
    let mut number = 0;
    loop {
        let folder = of_project.join(number.to_string());
        if let Some(lock) = FileLock::try_acquire(folder.join("lock"))? {
            return Ok((folder, lock));
        }
        number += 1;
    }
}
