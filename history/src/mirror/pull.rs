//! Applies the far end's changes to the host's folder, without losing any of the user's.
//!
//! Afterwards the ledger has the far end's state for each path. Where the host's folder got something else, such as a
//! merge, that is an ordinary change of the host's and goes over with the push that follows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use diffy::{ConflictStyle, MergeOptions};

use super::error::SyncError;
use super::far::{Clock, Content, Entry, Fetched, Listing};
use super::host::{HostFolder, Occupant};
use super::ledger::{Ledger, Row};
use super::notes::{Notes, Remark};
use super::state::{Kind, State};
use super::writer::Target;
use crate::merge::{is_binary, merge_lines};

/// Larger files are not merged. Both versions are kept whole instead.
pub(super) const MAX_MERGED_BYTES: u64 = 8 << 20;
/// What is added to the name of the far end's version of a path that the user's version keeps.
const SIDE_EXTENSION: &str = "agent";

/// The earlier contents that merges start from, by their hashes.
pub(super) type Bases = HashMap<blake3::Hash, Vec<u8>>;

pub(super) struct Pull<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) host: &'a mut HostFolder,
    pub(super) notes: &'a mut Notes,
    pub(super) fetched: &'a Fetched,
    pub(super) bases: &'a Bases,
    /// The far paths whose changes have not come back, and which a push must therefore leave alone.
    pub(super) held: &'a mut BTreeSet<PathBuf>,
    /// The folders that stand in for paths that the user has given to something else.
    pub(super) side_folders: BTreeMap<PathBuf, PathBuf>,
}

/// The far end's version of a path.
#[derive(Clone, Copy)]
struct Version {
    state: State,
    content: Option<Content>,
}

impl Pull<'_> {
    /// Applies deletions, and then what has changed. A path that fails is held, and the others go on.
    pub(super) fn apply(&mut self, missing: &[PathBuf], changed: &Listing, clock: &Clock) -> Result<(), SyncError> {
        for path in missing {
            if self.fetched.gone.contains(path) {
                self.delete_tree(path)?;
            } else {
                self.hold(path, Remark::NotFetched);
            }
        }
        for (path, entry) in changed {
            self.take(path, entry, clock)?;
        }
        Ok(())
    }

    fn hold(&mut self, path: &Path, remark: Remark) {
        self.held.insert(path.to_owned());
        self.notes.remark(remark, path);
    }

    fn hold_after(&mut self, path: &Path, cause: &io::Error) {
        self.notes.say(format!("Writing to the user's folder failed: {cause}."));
        self.hold(path, Remark::NotWritten);
    }

    /// Deletes what the ledger has at and below a path, as far as the user has left it alone. Says if that worked.
    fn delete_tree(&mut self, top: &Path) -> Result<bool, SyncError> {
        let mut is_complete = true;
        for (path, row) in self.ledger.tree(top)?.into_iter().rev() {
            if !is_complete && row.state.kind == Kind::Folder {
                continue;
            }
            let deleted = if row.is_ignored { Ok(()) } else { self.delete(&path, row.state) };
            match deleted {
                Ok(()) => self.ledger.remove_tree(&path)?,
                Err(cause) => {
                    self.hold_after(top, &cause);
                    is_complete = false;
                }
            }
        }
        // What the user has changed or added there is still on the host, and has to go over again.
        self.host.doubt(top);
        Ok(is_complete)
    }

    fn delete(&mut self, path: &Path, base: State) -> io::Result<()> {
        if self.host.tree.look(path)?.is_none() {
            return Ok(());
        }
        let mut target = Target::open(&self.host.tree, path)?;
        match self.host.occupant(path)? {
            Occupant::Copied(state) if state == base || (state.kind, base.kind) == (Kind::Folder, Kind::Folder) => {
                target.remove()?;
            }
            Occupant::Copied(_) => self.notes.remark(Remark::ConflictWithDeletion, path),
            Occupant::Nothing | Occupant::Private => {}
        }
        Ok(())
    }

    fn take(&mut self, path: &Path, entry: &Entry, clock: &Clock) -> Result<(), SyncError> {
        let content = self.fetched.contents.get(path).copied();
        let Some(state) = self.fetched.state_of(path, entry) else {
            self.hold(path, Remark::NotFetched);
            return Ok(());
        };
        let mut base = self.ledger.get(path)?.filter(|row| !row.is_ignored).map(|row| row.state);
        if base.is_some_and(|base| base.kind == Kind::Folder && state.kind != Kind::Folder) {
            if !self.delete_tree(path)? {
                return Ok(());
            }
            base = None;
        }
        if base != Some(state)
            && let Err(cause) = self.reconcile(path, base, Version { state, content })
        {
            self.hold_after(path, &cause);
            return Ok(());
        }
        Ok(self.ledger.put(path, &Row::new(state, entry.stamp.as_of(clock)))?)
    }

    /// Brings a change of the far end's together with whatever the host has at the path.
    fn reconcile(&mut self, path: &Path, base: Option<State>, far: Version) -> io::Result<()> {
        if let Some(obstacle) = self.host.obstacle_above(path)? {
            let folder = self.side_folder(&obstacle)?;
            let diverted = folder.join(path.strip_prefix(&obstacle).map_err(io::Error::other)?);
            return self.put(&Target::open_or_make(&self.host.tree, &diverted)?, far);
        }
        let mut target = Target::open_or_make(&self.host.tree, path)?;
        let ours = match self.host.occupant(path)? {
            Occupant::Copied(ours) => ours,
            Occupant::Nothing if target.is_vacant() => {
                if base.is_some() {
                    self.notes.remark(Remark::ConflictWithDeletion, path);
                }
                return self.put(&target, far);
            }
            Occupant::Nothing | Occupant::Private => return self.keep_beside(path, far),
        };

        let is_mode_ours = base.is_none_or(|base| base.kind != ours.kind || base.mode != ours.mode);
        let mode = if is_mode_ours { ours.mode } else { far.state.mode };
        let has_content = |one: State, other: State| (one.kind, one.hash) == (other.kind, other.hash);
        let only_mode_changed = base.is_some_and(|base| has_content(base, far.state));
        if has_content(ours, far.state) || only_mode_changed {
            return if mode == ours.mode { Ok(()) } else { target.set_mode(mode) };
        }
        if base.is_some_and(|base| has_content(base, ours)) {
            if far.state.kind == Kind::Folder {
                target.remove()?;
            }
            let mode = if ours.kind == far.state.kind { mode } else { far.state.mode };
            return self.put(&target, Version { state: State { mode, ..far.state }, ..far });
        }
        match self.merge(path, base, ours, far)? {
            Some((merged, remark)) => {
                target.put_file(mode, merged.as_slice())?;
                self.notes.remark(remark, path);
                Ok(())
            }
            None => self.keep_beside(path, far),
        }
    }

    fn put(&self, target: &Target<'_>, far: Version) -> io::Result<()> {
        match (far.state.kind, &far.content) {
            (Kind::File, Some(content)) => target.put_file(far.state.mode, self.fetched.open(content)?),
            (Kind::Link, Some(content)) => target.put_link(self.fetched.open(content)?),
            _ => target.put_folder(far.state.mode),
        }
    }

    /// Merges two versions of a text file, with markers where they overlap. Returns `None` for anything else.
    fn merge(
        &self,
        path: &Path,
        base: Option<State>,
        ours: State,
        far: Version,
    ) -> io::Result<Option<(Vec<u8>, Remark)>> {
        let (Kind::File, Kind::File, Some(content)) = (ours.kind, far.state.kind, far.content) else { return Ok(None) };
        let ours = read_text(self.host.tree.open(path)?)?;
        let theirs = read_text(self.fetched.open(&content)?)?;
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return Ok(None) };
        let base = match base.map(|base| self.bases.get(&base.hash)) {
            Some(Some(known)) => known.as_slice(),
            // Two new files have nothing in common.
            None => &[],
            Some(None) => return Ok(None),
        };
        if let Some(merged) = merge_lines(base, &ours, &theirs) {
            return Ok(Some((merged, Remark::Merged)));
        }
        let mut options = MergeOptions::new();
        Ok(Some(match options.set_conflict_style(ConflictStyle::Merge).merge_bytes(base, &ours, &theirs) {
            Ok(merged) => (merged, Remark::Merged),
            Err(marked) => (name_the_sides(&marked), Remark::ConflictMarked),
        }))
    }

    /// Leaves the path to the user, and puts the far end's version next to it.
    fn keep_beside(&mut self, path: &Path, far: Version) -> io::Result<()> {
        if far.state.kind == Kind::Folder {
            return self.side_folder(path).map(drop);
        }
        let side = self.side_path(path)?;
        self.put(&Target::open(&self.host.tree, &side)?, far)
    }

    fn side_folder(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some(side) = self.side_folders.get(path) {
            return Ok(side.clone());
        }
        if self.host.is_ignored(&path.with_added_extension(SIDE_EXTENSION), Kind::Folder) {
            return Err(io::Error::other("the path is taken, and the name for a second version is ignored"));
        }
        let side = self.side_path(path)?;
        Target::open(&self.host.tree, &side)?.put_folder(0o755)?;
        self.side_folders.insert(path.to_owned(), side.clone());
        Ok(side)
    }

    /// Finds a free name next to a path, and tells the model of it.
    fn side_path(&mut self, path: &Path) -> io::Result<PathBuf> {
        const MOST_VERSIONS: u32 = 100;
        for number in 1..=MOST_VERSIONS {
            let extension = if number == 1 { SIDE_EXTENSION.to_owned() } else { format!("{SIDE_EXTENSION}{number}") };
            let side = path.with_added_extension(extension);
            if Target::open(&self.host.tree, &side)?.is_vacant()
                && self.ledger.get(&side).is_ok_and(|row| row.is_none())
            {
                self.notes.remark(Remark::ConflictKeptBeside, &side);
                self.host.doubt(path);
                return Ok(side);
            }
        }
        Err(io::Error::other("too many earlier versions lie beside it"))
    }
}

/// Puts the names of the two sides on the markers of a conflict.
fn name_the_sides(marked: &[u8]) -> Vec<u8> {
    let lines = marked.split_inclusive(|byte| *byte == b'\n').map(|line| match line {
        b"<<<<<<< ours\n" => b"<<<<<<< user\n".as_slice(),
        b">>>>>>> theirs\n" => b">>>>>>> agent\n".as_slice(),
        _ => line,
    });
    lines.flatten().copied().collect()
}

/// Reads content that can be merged by lines, or returns `None` if it is binary or too large.
fn read_text(content: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    content.take(MAX_MERGED_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= MAX_MERGED_BYTES && !is_binary(&bytes)).then_some(bytes))
}
