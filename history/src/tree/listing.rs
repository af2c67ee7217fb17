//! Reading one folder's entries, which is most of the work of a scan.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::path::PathBuf;
use std::{io, thread};

use super::found::{Found, Kind};
use super::git_index::GIT_FOLDER;
use super::rules::FolderRules;
use super::staging::is_staging_name;

const MAX_THREADS: usize = 8;
/// A thread with fewer folders than this would take longer to start than to list them.
const MIN_FOLDERS_PER_THREAD: usize = 8;

/// All that is needed to describe the entries of one folder, on any thread.
pub(super) struct Listing {
    pub(super) folder: PathBuf,
    pub(super) absolute: PathBuf,
    pub(super) rules: FolderRules,
    /// The name of an entry that is ignored whatever the rules say.
    pub(super) left_out: Option<OsString>,
}

impl Listing {
    pub(super) fn list(&self) -> io::Result<Vec<Found>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.absolute)? {
            let entry = entry?;
            match entry.metadata() {
                Ok(metadata) => found.extend(self.describe(&entry.file_name(), &metadata)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(found)
    }

    /// Describes an entry, unless it is no part of the project.
    pub(super) fn describe(&self, name: &OsStr, metadata: &Metadata) -> Option<Found> {
        if is_staging_name(name) {
            return None;
        }
        let is_ignored = self.ignores(name, metadata.is_dir());
        let mut found = Found::new(self.folder.join(name), metadata, is_ignored)?;
        if name == GIT_FOLDER || (is_ignored && found.kind == Kind::Folder) {
            found.kind = Kind::Untracked;
        }
        Some(found)
    }

    pub(super) fn ignores(&self, name: &OsStr, is_folder: bool) -> bool {
        let is_reserved = name == GIT_FOLDER || self.left_out.as_deref() == Some(name);
        is_reserved || self.rules.ignore(&self.absolute.join(name), is_folder)
    }
}

/// Lists folders on as many threads as pay, and returns the outcomes in the same order.
pub(super) fn list_in_parallel(listings: &[Listing]) -> Vec<io::Result<Vec<Found>>> {
    let list_share = |share: &[Listing]| share.iter().map(Listing::list).collect::<Vec<_>>();
    if listings.len() < 2 * MIN_FOLDERS_PER_THREAD {
        return list_share(listings);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let shares = listings.chunks(listings.len().div_ceil(threads).max(MIN_FOLDERS_PER_THREAD));
    thread::scope(|scope| {
        let start = |share| (share, thread::Builder::new().spawn_scoped(scope, move || list_share(share)));
        let workers: Vec<_> = shares.map(start).collect();
        let mut outcomes = Vec::new();
        for (share, worker) in workers {
            // A share whose thread could not be started is listed here.
            let listed = worker.ok().and_then(|worker| worker.join().ok());
            outcomes.extend(listed.unwrap_or_else(|| list_share(share)));
        }
        outcomes
    })
}
