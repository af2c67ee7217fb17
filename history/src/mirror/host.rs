//! The host's folder as the mirror reads it: what is copied, and what may have changed since it last went over.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::state::{IGNORE_FILE, Kind, State, is_git_name};
use super::withheld::Withheld;
use crate::tree::{self, Changes, Found, Tree, name_of, parent_of, unless_absent};

pub(super) struct HostFolder {
    pub(super) tree: Tree,
    withheld: Withheld,
    withheld_file: PathBuf,
    /// The paths that may differ from the ledger. A folder stands for all that is below it.
    unsent: BTreeSet<PathBuf>,
    /// Each `.git` that has been seen.
    pub(super) repositories: BTreeSet<PathBuf>,
}

/// What a walk over part of the folder finds.
#[derive(Default)]
pub(super) struct Walk {
    pub(super) copied: BTreeMap<PathBuf, Found>,
    pub(super) ignored: Vec<PathBuf>,
    /// The folders that cannot be listed. Nothing is known of what is in them.
    pub(super) unreadable: Vec<PathBuf>,
}

/// What is at a path of the host's folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Occupant {
    Nothing,
    Copied(State),
    /// Something that is not copied, and must not be replaced.
    Private,
}

impl From<Option<State>> for Occupant {
    fn from(state: Option<State>) -> Self {
        state.map_or(Self::Nothing, Self::Copied)
    }
}

impl HostFolder {
    pub(super) fn new(tree: Tree, withheld_file: PathBuf) -> Self {
        Self {
            tree,
            withheld: Withheld::default(),
            withheld_file,
            unsent: BTreeSet::new(),
            repositories: BTreeSet::new(),
        }
    }

    /// Takes note of what has changed on the host by now, and of the present rules.
    pub(super) fn refresh(&mut self) -> io::Result<()> {
        match self.tree.changes() {
            Changes::Everything => self.doubt(Path::new("")),
            Changes::Paths(paths) => self.unsent.extend(paths),
        }
        let withheld = Withheld::read(&self.withheld_file, self.tree.root())?;
        self.unsent.extend(self.withheld.paths().symmetric_difference(withheld.paths()).map(PathBuf::from));
        self.withheld = withheld;
        Ok(())
    }

    /// Has a path compared with the ledger again.
    pub(super) fn doubt(&mut self, path: &Path) {
        self.unsent.insert(path.to_owned());
    }

    /// Returns the paths to compare, of which none lies below another.
    pub(super) fn unsent(&self) -> Vec<PathBuf> {
        topmost(&self.unsent)
    }

    pub(super) fn note_all_sent(&mut self) {
        self.unsent.clear();
    }

    /// Whether a path is left out of the copy.
    ///
    /// An ignore file is copied even if it ignores itself, as in `.venv`. Its rules would be lost otherwise.
    pub(super) fn is_ignored(&mut self, path: &Path, kind: Kind) -> bool {
        let is_ruled_out = if kind == Kind::File && path.ends_with(IGNORE_FILE) {
            path.parent().is_some_and(|folder| folder != Path::new("") && self.tree.is_ignored(folder, true))
        } else {
            self.tree.is_ignored(path, kind == Kind::Folder)
        };
        is_ruled_out || self.withheld.covers(path)
    }

    /// Finds a path and all that is below it.
    pub(super) fn walk(&mut self, top: &Path) -> io::Result<Walk> {
        let mut walk = Walk::default();
        let mut waiting = Vec::new();
        if top.as_os_str().is_empty() {
            waiting = self.tree.list(top)?;
        } else {
            match self.tree.look(top) {
                Ok(found) => waiting.extend(found),
                Err(_) => walk.unreadable.push(top.to_owned()),
            }
        }
        while let Some(found) = waiting.pop() {
            if name_of(&found.path) == ".git" {
                self.repositories.insert(found.path);
            } else if self.kind_of(&found).is_none() {
                walk.ignored.push(found.path);
            } else {
                if found.kind == tree::Kind::Folder {
                    match unless_absent(self.tree.list(&found.path)) {
                        Ok(children) => waiting.extend(children.unwrap_or_default()),
                        Err(_) => walk.unreadable.push(found.path.clone()),
                    }
                }
                walk.copied.insert(found.path.clone(), found);
            }
        }
        Ok(walk)
    }

    /// Returns the kind of something that is copied, or `None` for anything else.
    pub(super) fn kind_of(&self, found: &Found) -> Option<Kind> {
        let is_ignored = found.is_ignored && !found.path.ends_with(IGNORE_FILE);
        if is_ignored || self.withheld.covers(&found.path) || is_git_name(name_of(&found.path)) {
            return None;
        }
        match found.kind {
            tree::Kind::File => Some(Kind::File),
            tree::Kind::Link => Some(Kind::Link),
            tree::Kind::Folder => Some(Kind::Folder),
            tree::Kind::Untracked => None,
        }
    }

    pub(super) fn occupant(&mut self, path: &Path) -> io::Result<Occupant> {
        match self.tree.look(path)? {
            Some(found) => self.read(&found),
            None => Ok(Occupant::Nothing),
        }
    }

    /// Works out the state of what was found, which means reading a file.
    pub(super) fn read(&self, found: &Found) -> io::Result<Occupant> {
        let Some(kind) = self.kind_of(found) else { return Ok(Occupant::Private) };
        let hash = match kind {
            Kind::Folder => return Ok(Occupant::Copied(State::without_content(kind, found.mode))),
            Kind::Link => blake3::hash(self.tree.read_link(&found.path)?.as_os_str().as_bytes()),
            Kind::File => blake3::Hasher::new().update_reader(self.tree.open(&found.path)?)?.finalize(),
        };
        Ok(Occupant::Copied(State::new(kind, found.mode, hash)))
    }

    /// Returns the nearest path above this one that is taken by something other than a copied folder.
    pub(super) fn obstacle_above(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        for folder in parent_of(path).ancestors() {
            if let Some(found) = self.tree.look(folder)? {
                return Ok((self.kind_of(&found) != Some(Kind::Folder)).then_some(found.path));
            }
        }
        Ok(None)
    }

    /// Prepares for a change of the rules by the far end. Until the next method is called, nothing ends the withholding.
    pub(super) fn withhold_all_that_is_ignored(&mut self) -> io::Result<()> {
        let ignored = self.walk(Path::new(""))?.ignored;
        self.withheld = Withheld::write(&self.withheld_file, self.tree.root(), &ignored, &[])?;
        Ok(())
    }

    /// Narrows the withheld paths to those that the far end's changes to these ignore files have exposed.
    ///
    /// Returns the paths that are still withheld.
    pub(super) fn withhold_only_the_exposed(&mut self, ignore_files: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
        self.refresh()?;
        let root = self.tree.root().to_owned();
        let mut exposed: Vec<PathBuf> = self.withheld.paths().iter().map(PathBuf::from).collect();
        exposed.retain(|path| {
            let is_folder = root.join(path).symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            !self.tree.is_ignored(path, is_folder)
        });
        self.withheld = Withheld::write(&self.withheld_file, &root, &exposed, &ignore_files)?;
        Ok(exposed)
    }
}

/// Returns the text by which the ledger knows that a host file is unchanged. It is empty if that cannot be known yet.
pub(super) fn stamp_of(found: &Found) -> String {
    let stamp = &found.stamp;
    if stamp.is_settled { format!("{} {} {}", stamp.inode, stamp.modified, stamp.changed) } else { String::new() }
}

/// Returns those of the paths that lie below no other one.
pub(super) fn topmost(paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut tops: Vec<PathBuf> = Vec::new();
    for path in paths {
        if tops.last().is_none_or(|top| !path.starts_with(top)) {
            tops.push(path.clone());
        }
    }
    tops
}

/// Whether any of the paths is this one, or lies above or below it.
pub(super) fn touches(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let is_above_one = || paths.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path));
    !paths.is_empty() && (path.ancestors().any(|above| paths.contains(above)) || is_above_one())
}
