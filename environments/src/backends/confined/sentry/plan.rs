//! What the sentry has to keep true, as one look at the host's files finds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::backends::confined::git::repository::read_file;
use crate::backends::confined::layout::{Layout, real};
use crate::backends::confined::namespaces::Cover;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// When the sentry looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in super::super) enum Moment {
    BeforeScript,
    AfterScript,
    /// While something runs in the sandbox.
    Meanwhile,
}

#[derive(Default)]
pub(in super::super) struct Plan {
    /// The order is that of the mounts, since a folder sorts before what is in it.
    pub(super) covers: BTreeMap<PathBuf, Cover>,
    /// The paths that no command may create. Nothing is there to mount over, so they are set aside if they appear.
    pub(super) absent: BTreeSet<PathBuf>,
    /// The text of each covered file of Git's settings.
    pub(super) settings: BTreeMap<PathBuf, Vec<u8>>,
    /// Further paths whose coming and going outdates the plan.
    pub(super) watched_paths: BTreeSet<PathBuf>,
    /// The files whose every change outdates the plan.
    pub(super) watched_files: BTreeSet<PathBuf>,
    /// The folders in which the coming and going of any entry outdates the plan.
    pub(super) watched_folders: BTreeSet<PathBuf>,
    /// Whether the plan rests on more than is watched, so that it has to be made again before and after each script.
    pub(super) is_provisional: bool,
}

/// Makes a [`Plan`].
pub(in super::super) struct Planner<'a> {
    layout: &'a Layout,
    /// The paths that count as missing even if they are there, because a command may have made them.
    still_absent: BTreeSet<PathBuf>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub(super) fn new(layout: &'a Layout, still_absent: BTreeSet<PathBuf>) -> Self {
        Self { layout, still_absent, plan: Plan::default() }
    }

    pub(super) fn finish(self) -> Plan {
        self.plan
    }

    pub(in super::super) fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// Whether commands could change the path, and the user has not asked that they may. To ask, the user names the
    /// path itself with `--allow-write`, or a Git folder that holds it.
    pub(in super::super) fn is_guardable(&self, path: &Path) -> bool {
        let is_in_git_folder = |granted: &Path| granted.iter().any(|name| name == ".git");
        let lifts = |granted: &PathBuf| path == granted || (path.starts_with(granted) && is_in_git_folder(granted));
        self.layout.is_writable(path) && !self.layout.granted.iter().any(lifts)
    }

    pub(super) fn hide(&mut self, path: &Path) {
        self.watch(path);
        let target = real(path);
        // Nothing has to keep the way to a missing path in place.
        if target.exists() && self.layout.is_writable(&target) {
            self.pin_way_to(path);
        }
        self.cover(target, Cover::Hidden);
    }

    /// Keeps a path from being changed, or from being created if it is missing.
    pub(in super::super) fn keep_read_only(&mut self, path: &Path) {
        let target = self.pin_way_to(path);
        // Making a whole writable folder read-only would leave nothing to work in.
        let holds_writable = self.layout.writable.iter().any(|folder| folder.starts_with(&target));
        if !self.is_guardable(&target) || holds_writable {
            return;
        }
        if self.counts_as_missing(&target) {
            self.plan.absent.insert(target);
        } else {
            self.cover(target, Cover::ReadOnly);
        }
    }

    pub(in super::super) fn keep_read_only_if_present(&mut self, path: &Path) {
        self.watch(path);
        if path.exists() {
            self.keep_read_only(path);
        }
    }

    /// Keeps a file of Git's settings read-only, and remembers its text.
    pub(in super::super) fn keep_settings(&mut self, file: &Path) {
        let target = real(file);
        self.keep_read_only(file);
        if self.plan.covers.contains_key(&target) && !self.plan.settings.contains_key(&target) {
            self.watch_content(&target);
            self.plan.settings.insert(target.clone(), read_file(&target).unwrap_or_default());
        }
    }

    /// Keeps a folder from being moved or removed.
    pub(in super::super) fn keep_in_place(&mut self, folder: &Path) {
        let target = self.pin_way_to(folder);
        self.pin(target, Cover::Pinned);
    }

    /// Keeps a path from being created. If it is there already, it is left alone.
    pub(in super::super) fn keep_absent(&mut self, path: &Path) {
        if self.is_guardable(path) && self.counts_as_missing(path) {
            self.plan.absent.insert(path.to_owned());
        }
    }

    pub(in super::super) fn watch(&mut self, path: &Path) {
        self.plan.watched_paths.insert(path.to_owned());
    }

    pub(in super::super) fn watch_content(&mut self, file: &Path) {
        self.plan.watched_files.insert(file.to_owned());
    }

    pub(in super::super) fn watch_entries(&mut self, folder: &Path) {
        self.watch(folder);
        self.plan.watched_folders.insert(real(folder));
    }

    pub(in super::super) fn look_again_at_each_script(&mut self) {
        self.plan.is_provisional = true;
    }

    fn counts_as_missing(&self, path: &Path) -> bool {
        let is_missing = fs::symlink_metadata(path).is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
        is_missing || self.still_absent.contains(path)
    }

    /// Follows a path as the kernel would, and keeps each folder and link on the way from being replaced. A command
    /// could otherwise move one aside, with the mounts below it, and put its own there. Returns where the path leads.
    fn pin_way_to(&mut self, path: &Path) -> PathBuf {
        let steps_of = |path: &Path| path.components().rev().map(|step| PathBuf::from(&step)).collect::<Vec<_>>();
        let mut steps = steps_of(path);
        let mut reached = PathBuf::new();
        let mut links = 0;
        while let Some(step) = steps.pop() {
            match step.components().next() {
                Some(Component::ParentDir) => _ = reached.pop(),
                Some(Component::CurDir) | None => {}
                Some(_) => reached.push(step),
            }
            if self.still_absent.contains(&reached) {
                continue;
            }
            match fs::read_link(&reached) {
                Ok(target) if links < MAX_LINKS => {
                    links += 1;
                    self.pin(reached.clone(), Cover::ReadOnly);
                    reached.pop();
                    steps.extend(steps_of(&target));
                }
                _ if !steps.is_empty() && reached.is_dir() => self.pin(reached.clone(), Cover::Pinned),
                _ => {}
            }
        }
        reached
    }

    fn pin(&mut self, path: PathBuf, cover: Cover) {
        if path.parent().is_some_and(|parent| self.layout.is_writable(parent)) && self.is_guardable(&path) {
            self.cover(path, cover);
        }
    }

    /// Adds a cover. Of two for one path, the stricter stays.
    fn cover(&mut self, path: PathBuf, cover: Cover) {
        let planned = self.plan.covers.entry(path).or_insert(cover);
        *planned = cover.max(*planned);
    }
}
