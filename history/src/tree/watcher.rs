//! Collects the paths that have changed, from the kernel's reports.
//!
//! The kernel queues a report before the write that causes it returns. So reading the queue until it is empty is an
//! exact barrier, and costs one system call when nothing has happened. A watcher with a thread and a channel of its
//! own could give that guarantee only by writing a marker into the project and waiting for it.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::inotify::{Inotify, Report};

/// Past this many changed paths, a scan costs less than keeping them.
const MAX_CHANGED_PATHS: usize = 50_000;

/// What may have changed in a project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Changes {
    /// Nothing is known, so every folder has to be listed.
    Everything,
    /// Only these paths. One that is a folder stands for all that is below it.
    Paths(BTreeSet<PathBuf>),
}

impl Changes {
    pub(crate) fn none() -> Self {
        Self::Paths(BTreeSet::new())
    }

    pub(crate) fn is_none(&self) -> bool {
        matches!(self, Self::Paths(paths) if paths.is_empty())
    }

    /// Adds a path, and returns whether it is new.
    pub(crate) fn add(&mut self, path: PathBuf) -> bool {
        let Self::Paths(paths) = self else { return false };
        if path.as_os_str().is_empty() || paths.len() >= MAX_CHANGED_PATHS {
            *self = Self::Everything;
            return true;
        }
        paths.insert(path)
    }

    /// Whether a change of this path is among them.
    pub(crate) fn include(&self, path: &Path) -> bool {
        match self {
            Self::Everything => true,
            Self::Paths(paths) => path.ancestors().any(|path| paths.contains(path)),
        }
    }
}

/// Watches folders of one project. Where that does not work, it says each time that everything may have changed.
pub(crate) struct Watcher {
    root: PathBuf,
    inotify: Option<Inotify>,
    state: Mutex<State>,
}

struct State {
    /// The folder that each of the kernel's watches is on.
    folders: HashMap<i32, PathBuf>,
    /// The device and the inode that were at the project's path when it was last given a watch.
    watched_root: Option<(u64, u64)>,
    changes: Changes,
}

impl Watcher {
    pub(super) fn new(root: PathBuf) -> Self {
        let inotify = Inotify::for_folder(&root).inspect_err(|cause| {
            tracing::info!("{} is scanned around each call, since it cannot be watched: {cause}", root.display());
        });
        let state = State { folders: HashMap::new(), watched_root: None, changes: Changes::Everything };
        Self { root, inotify: inotify.ok(), state: Mutex::new(state) }
    }

    /// Watches the entries of one folder.
    pub(super) fn watch(&self, folder: &Path) {
        let Some(inotify) = &self.inotify else { return };
        let mut state = self.state.lock();
        if folder.parent().is_none() {
            state.watched_root = self.present_root();
        }
        match inotify.watch(&self.root.join(folder)) {
            Ok(watch) => _ = state.folders.insert(watch, folder.to_owned()),
            Err(cause) => {
                let is_out_of_watches = matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::OutOfMemory);
                // Its parent reports when a folder comes back or becomes readable, but the root has no watched parent.
                if is_out_of_watches || folder.parent().is_none() {
                    tracing::debug!("{} cannot be watched: {cause}", folder.display());
                    state.changes = Changes::Everything;
                }
            }
        }
    }

    /// Stops watching a folder and those below it, which have left the project or are ignored now.
    pub(crate) fn unwatch(&self, folder: &Path) {
        let Some(inotify) = &self.inotify else { return };
        let mut state = self.state.lock();
        for (watch, _) in state.folders.extract_if(|_, watched| watched.starts_with(folder)) {
            inotify.unwatch(watch);
        }
    }

    /// Has the next look cover everything, as is needed when the last one was not carried through.
    pub(crate) fn doubt_everything(&self) {
        self.state.lock().changes = Changes::Everything;
    }

    /// What becomes readable when the kernel has something to report.
    pub(crate) fn signal(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(Inotify::signal)
    }

    /// Reads the kernel's reports, and returns the paths that are new among the changes. They stay there to be taken.
    pub(crate) fn collect(&self) -> Vec<PathBuf> {
        self.read_reports(&mut self.state.lock())
    }

    /// The changes that have been collected and not yet taken.
    pub(crate) fn pending(&self) -> Changes {
        self.state.lock().changes.clone()
    }

    pub(super) fn take(&self) -> Changes {
        if self.inotify.is_none() {
            return Changes::Everything;
        }
        let mut state = self.state.lock();
        self.read_reports(&mut state);
        // Another folder may have taken the project's path unreported. The kernel says nothing of a deleted folder
        // while any process has it as its working directory, nor of a move of the folders above it.
        if state.watched_root != self.present_root() {
            state.changes = Changes::Everything;
        }
        std::mem::replace(&mut state.changes, Changes::none())
    }

    /// The device and the inode that are at the project's path now.
    fn present_root(&self) -> Option<(u64, u64)> {
        self.root.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    fn read_reports(&self, state: &mut State) -> Vec<PathBuf> {
        let mut new_paths = Vec::new();
        let Some(inotify) = &self.inotify else { return new_paths };
        inotify.read(|report| {
            if let Some(path) = state.changed_path(report)
                && state.changes.add(path.clone())
            {
                new_paths.push(if state.changes == Changes::Everything { PathBuf::new() } else { path });
            }
        });
        new_paths
    }
}

impl State {
    /// The path that a report is about, if it tells of a change. The empty path stands for everything.
    fn changed_path(&mut self, report: Report<'_>) -> Option<PathBuf> {
        let is_root = |folder: &PathBuf| folder.as_os_str().is_empty();
        match report {
            Report::Entry { watch, name } => Some(self.folders.get(&watch)?.join(name)),
            // A change of any folder but the root is also reported as one of an entry of its parent.
            Report::FolderItself { watch } => self.folders.get(&watch).cloned().filter(is_root),
            Report::WatchEnded { watch } => self.folders.remove(&watch).filter(is_root),
            Report::Overflow => Some(PathBuf::new()),
        }
    }
}
