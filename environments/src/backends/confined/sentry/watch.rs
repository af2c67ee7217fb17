//! Hears of changes to the paths that a plan rests on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::plan::Plan;

const BUFFER_BYTES: usize = 4_096;
/// The most events that are taken at once, so that a busy folder cannot keep the sentry from acting on them.
const MAX_EVENTS: usize = 20_000;
const ENTRIES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const CONTENT: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// The path was created, or something was moved onto it.
    Replaced,
    Removed,
    /// The file was written in place.
    Written,
}

pub(super) struct Watch {
    /// `None` if the user has no inotify instance left.
    inotify: Option<Arc<OwnedFd>>,
    folders: HashMap<i32, PathBuf>,
    paths: HashSet<PathBuf>,
    whole_folders: HashSet<PathBuf>,
    /// Whether a change may have gone unheard since the plan was made.
    is_deaf: bool,
}

impl Watch {
    pub(super) fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).inspect_err(|cause| {
            tracing::warn!("inotify is not available ({cause}), so the sandbox's mounts are checked at intervals");
        });
        let inotify = inotify.ok().map(Arc::new);
        Self { inotify, folders: HashMap::new(), paths: HashSet::new(), whole_folders: HashSet::new(), is_deaf: true }
    }

    /// The descriptor that becomes readable when there is something to take.
    pub(super) fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.inotify.clone()
    }

    pub(super) fn is_deaf(&self) -> bool {
        self.is_deaf
    }

    /// Watches what the plan rests on, and nothing else.
    pub(super) fn follow(&mut self, plan: &Plan) {
        let Some(inotify) = &self.inotify else { return };
        self.is_deaf = false;
        self.paths.clear();
        self.whole_folders = plan.watched_folders.iter().cloned().collect();
        let mut wanted: BTreeMap<&Path, WatchFlags> = BTreeMap::new();
        wanted.extend(plan.watched_folders.iter().map(|folder| (folder.as_path(), ENTRIES)));
        let paths = plan.covers.keys().chain(&plan.absent).chain(&plan.watched_paths).map(|path| (path, ENTRIES));
        for (path, events) in paths.chain(plan.watched_files.iter().map(|file| (file, ENTRIES | CONTENT))) {
            // For a path whose folder is missing, the first sign is that the missing part begins to appear.
            let Some(entry) = path.ancestors().find(|entry| entry.parent().is_some_and(Path::is_dir)) else { continue };
            self.paths.insert(entry.to_owned());
            *wanted.entry(entry.parent().unwrap_or(entry)).or_insert(ENTRIES) |= events;
        }

        let mut folders = HashMap::new();
        for (folder, events) in wanted {
            // One folder may be wanted under two paths, and the second must not take the events of the first away.
            match inotify::add_watch(inotify, folder, events | WatchFlags::ONLYDIR | WatchFlags::MASK_ADD) {
                Ok(id) if !folders.contains_key(&id) || !folder.is_symlink() => {
                    _ = folders.insert(id, folder.to_owned())
                }
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(_) => self.is_deaf = true,
            }
        }
        for id in self.folders.keys().filter(|id| !folders.contains_key(id)) {
            _ = inotify::remove_watch(inotify, *id);
        }
        self.folders = folders;
    }

    /// Takes the changes that have happened so far, without waiting.
    pub(super) fn take_changes(&mut self) -> Vec<(PathBuf, Change)> {
        let mut changes = Vec::new();
        let Some(inotify) = &self.inotify else { return changes };
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        for _ in 0..MAX_EVENTS {
            let Ok(event) = reader.next() else { return changes };
            self.is_deaf |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let (Some(folder), Some(name)) = (self.folders.get(&event.wd()), event.file_name()) else { continue };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if self.paths.contains(&path) || self.whole_folders.contains(folder) {
                changes.push((path, change_of(event.events())));
            }
        }
        self.is_deaf = true;
        changes
    }
}

fn change_of(events: ReadFlags) -> Change {
    if events.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
        Change::Replaced
    } else if events.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
        Change::Removed
    } else {
        Change::Written
    }
}
