//! A project's folder as it is now: what is in it, what its rules ignore, and which paths have changed.
//!
//! Paths are relative to the project, whose own path is the empty one. Every method blocks, and none reads through a
//! link.

mod found;
mod git_index;
#[cfg_attr(not(target_os = "linux"), path = "no_inotify.rs")]
mod inotify;
mod listing;
mod repositories;
mod rules;
mod staging;
#[cfg(test)]
mod tests;
mod watcher;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

pub(crate) use self::found::{Found, Kind, Stamp, nanoseconds};
use self::git_index::GIT_FOLDER;
pub(crate) use self::git_index::{git_folder, read_pointer};
use self::listing::Listing;
use self::rules::{IGNORE_FILE, Rules};
pub(crate) use self::staging::{STAGING_PREFIX, is_staging_name};
pub(crate) use self::watcher::{Changes, Watcher};

/// One reader's view of a project's folder.
pub(crate) struct Tree {
    root: PathBuf,
    left_out: Option<PathBuf>,
    rules: Rules,
    watcher: Arc<Watcher>,
}

impl Tree {
    /// Makes a view of the folder `root`, whose path has no links. If `left_out` is inside, it is treated as ignored.
    pub(crate) fn new(root: PathBuf, left_out: PathBuf) -> Self {
        let left_out = resolve_existing_part(&left_out);
        Self {
            left_out: left_out.strip_prefix(&root).ok().map(Path::to_owned),
            rules: Rules::new(root.clone()),
            watcher: Arc::new(Watcher::new(root.clone())),
            root,
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn watcher(&self) -> &Arc<Watcher> {
        &self.watcher
    }

    /// Returns what may have changed since the last time. Every write that has returned by now is included.
    ///
    /// Only folders that have been [listed](Self::list) are watched, so list each folder among the changes.
    pub(crate) fn changes(&mut self) -> Changes {
        let mut changes = self.watcher.take();
        for path in self.rules.follow_git() {
            changes.add(path);
        }
        let Changes::Paths(paths) = &changes else {
            self.rules.forget_all();
            return changes;
        };
        let rule_sources = paths.iter().filter(|path| path.ends_with(IGNORE_FILE) || path.ends_with(GIT_FOLDER));
        let ruled_folders: Vec<PathBuf> = rule_sources.map(|path| parent_of(path).to_owned()).collect();
        // A changed folder may be another folder under the old name, with other rules inside it.
        for path in paths.iter().chain(&ruled_folders) {
            self.rules.forget_below(path);
        }
        for folder in ruled_folders {
            changes.add(folder);
        }
        changes
    }

    /// Returns what a folder holds, and watches it from now on. Sockets, pipes and devices are left out.
    pub(crate) fn list(&mut self, folder: &Path) -> io::Result<Vec<Found>> {
        self.begin_listing(folder).list()
    }

    /// Does the same as [`list`](Self::list) for each folder, on several threads if there are many.
    pub(crate) fn list_all(&mut self, folders: &[&Path]) -> Vec<io::Result<Vec<Found>>> {
        let listings: Vec<Listing> = folders.iter().map(|folder| self.begin_listing(folder)).collect();
        listing::list_in_parallel(&listings)
    }

    /// Returns what is at a path, or `None` if nothing is, or if the path is below a link or an ignored folder.
    pub(crate) fn look(&mut self, path: &Path) -> io::Result<Option<Found>> {
        let mut found: Option<Found> = None;
        for name in names_of(path)? {
            let next = match found {
                Some(parent) if parent.kind == Kind::Folder => parent.path.join(name),
                Some(_) => return Ok(None),
                None => PathBuf::from(name),
            };
            let metadata = unless_absent(fs::symlink_metadata(self.root.join(&next)))?;
            found = metadata.and_then(|metadata| self.listing_of(parent_of(&next)).describe(name, &metadata));
            if found.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// Returns what is at a path whatever the rules say, so an ignored folder is a folder like any other.
    pub(crate) fn look_past_rules(&mut self, path: &Path) -> io::Result<Option<Found>> {
        if unless_absent(self.folder(parent_of(path)))?.is_none() {
            return Ok(None);
        }
        let Some(metadata) = unless_absent(fs::symlink_metadata(self.root.join(path)))? else { return Ok(None) };
        let is_ignored = self.is_ignored(path, metadata.is_dir());
        Ok(Found::new(path.to_owned(), &metadata, is_ignored))
    }

    /// Whether the present rules ignore a path or a folder above it. The path need not exist.
    pub(crate) fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        let mut folders_above: Vec<&Path> = path.ancestors().skip(1).collect();
        folders_above.pop();
        folders_above.into_iter().rev().any(|folder| self.ignores(folder, true)) || self.ignores(path, is_folder)
    }

    /// Whether a path is part of a `.git` or of toolyard's own home, which no rule can make a part of the project.
    pub(crate) fn is_reserved(&self, path: &Path) -> bool {
        path.iter().any(|name| name == GIT_FOLDER) || self.left_out.as_ref().is_some_and(|home| path.starts_with(home))
    }

    /// Opens a regular file for reading.
    pub(crate) fn open(&self, path: &Path) -> io::Result<File> {
        let folder = self.folder(parent_of(path))?;
        // Without `NONBLOCK`, a pipe that has just taken the file's place would hold the caller up for ever.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(folder, name_of(path), flags, Mode::empty())?);
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(file)
    }

    /// Returns the target of a link, as it is written.
    pub(crate) fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(self.folder(parent_of(path))?, name_of(path), Vec::new())?;
        Ok(std::ffi::OsString::from_vec(target.into_bytes()).into())
    }

    /// Opens a folder one name at a time, so that it fails if any name on the way is a link.
    pub(crate) fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open(&self.root, flags, Mode::empty())?;
        for name in names_of(path)? {
            folder = rustix::fs::openat(folder, name, flags, Mode::empty())?;
        }
        Ok(folder)
    }

    fn begin_listing(&mut self, folder: &Path) -> Listing {
        // The watch comes first, so that whatever the listing or its rules miss is reported as a change.
        self.watcher.watch(folder);
        self.listing_of(folder)
    }

    fn listing_of(&mut self, folder: &Path) -> Listing {
        let left_out = self.left_out.as_deref().filter(|path| path.parent() == Some(folder));
        Listing {
            folder: folder.to_owned(),
            absolute: self.root.join(folder),
            rules: self.rules.of(folder),
            left_out: left_out.map(|path| name_of(path).to_owned()),
        }
    }

    /// Whether a path is ignored for its own sake, whatever holds for the folders above it.
    fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        path.parent().is_some_and(|folder| self.listing_of(folder).ignores(name_of(path), is_folder))
    }
}

/// The folder that holds a path. For a path at the top, that is the project itself.
pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The last name of a path.
pub(crate) fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

/// Turns the error of a path that leads nowhere into `None`.
pub(crate) fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// The names that make up a path. It fails for a path that could lead out of the project.
fn names_of(path: &Path) -> io::Result<Vec<&OsStr>> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::CurDir => {}
            _ => return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path leads out of the project")),
        }
    }
    Ok(names)
}

/// Resolves the links in a path whose end may not exist yet.
fn resolve_existing_part(path: &Path) -> PathBuf {
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
