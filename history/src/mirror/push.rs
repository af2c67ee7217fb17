//! Works out how the host's folder differs from the ledger, which is what has to go over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::error::SyncError;
use super::git::Repository;
use super::host::{HostFolder, Occupant, stamp_of, touches};
use super::ledger::{Ledger, Row, Rows};
use super::notes::{Notes, Remark};
use super::state::Kind;
use crate::tree::Found;

/// How one path of the host's folder differs from the ledger.
pub(super) struct Difference {
    /// The kind that the far end has there, if it has anything.
    far_kind: Option<Kind>,
    /// What the host has there, if anything.
    pub(super) found: Option<(Kind, Found)>,
}

/// What has to go over.
#[derive(Default)]
pub(super) struct Push {
    pub(super) differences: BTreeMap<PathBuf, Difference>,
    pub(super) repositories: Vec<Repository>,
}

impl Push {
    /// Compares what may have changed on the host with the ledger, and corrects the rows that need no transfer.
    pub(super) fn plan(ledger: &Ledger, host: &mut HostFolder, notes: &mut Notes) -> Result<Self, SyncError> {
        let mut push = Self::default();
        ledger.transaction(|| host.unsent().iter().try_for_each(|top| push.compare(top, ledger, host, notes)))?;
        for path in &host.repositories {
            let Some(repository) = Repository::find(host.tree.root(), path) else { continue };
            if ledger.repository(path)?.as_ref() != Some(&repository.fingerprint) {
                push.repositories.push(repository);
            }
        }
        // A repository is not followed into a folder that has since become ignored or a link.
        push.repositories.retain(|repository| host.tree.look(&repository.path).is_ok_and(|found| found.is_some()));
        Ok(push)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.differences.is_empty() && self.repositories.is_empty()
    }

    fn compare(
        &mut self,
        top: &Path,
        ledger: &Ledger,
        host: &mut HostFolder,
        notes: &mut Notes,
    ) -> Result<(), SyncError> {
        let walk = host.walk(top)?;
        let mut rows = ledger.tree(top)?;
        for folder in &walk.unreadable {
            notes.remark(Remark::NotSent, folder);
            // What is in a folder that cannot be listed must not be taken for deleted.
            rows.retain(|path, _| !path.starts_with(folder) || walk.copied.contains_key(path));
        }
        for (path, found) in walk.copied {
            let Some(kind) = host.kind_of(&found) else { continue };
            let row = rows.remove(&path);
            if let Some(row) = row.as_ref().filter(|row| !row.is_ignored && row.state.kind == kind)
                && is_as_in_ledger(&found, row, ledger, host)?
            {
                continue;
            }
            let far_kind = row.map(|row| row.state.kind);
            self.differences.insert(path, Difference { far_kind, found: Some((kind, found)) });
        }
        self.note_absent(rows, &walk.ignored, ledger, host)
    }

    /// Takes the rows that have nothing copied on the host. What has become ignored is left to the far end.
    fn note_absent(
        &mut self,
        rows: Rows,
        ignored: &[PathBuf],
        ledger: &Ledger,
        host: &mut HostFolder,
    ) -> Result<(), SyncError> {
        let ignored: BTreeSet<&Path> = ignored.iter().map(PathBuf::as_path).collect();
        let mut last_ignored: Option<PathBuf> = None;
        for (path, row) in rows {
            if row.is_ignored || last_ignored.as_ref().is_some_and(|above| path.starts_with(above)) {
                continue;
            }
            if ignored.contains(path.as_path()) || host.is_ignored(&path, row.state.kind) {
                ledger.remove_tree(&path)?;
                ledger.put(&path, &Row::ignored(row.state.kind))?;
                last_ignored = Some(path);
            } else {
                self.differences.insert(path, Difference { far_kind: Some(row.state.kind), found: None });
            }
        }
        Ok(())
    }
}

fn is_as_in_ledger(found: &Found, row: &Row, ledger: &Ledger, host: &HostFolder) -> Result<bool, SyncError> {
    let host_stamp = stamp_of(found);
    if !host_stamp.is_empty() && host_stamp == row.host_stamp {
        return Ok(true);
    }
    let is_same = host.read(found).is_ok_and(|occupant| occupant == Occupant::Copied(row.state));
    if is_same && row.state.kind != Kind::Folder && !host_stamp.is_empty() {
        ledger.put(&found.path, &Row { host_stamp, ..row.clone() })?;
    }
    Ok(is_same)
}

impl Difference {
    /// Whether this makes a folder or sets its mode, which harms nothing in it.
    pub(super) fn only_makes_folder(&self) -> bool {
        matches!(self.found, Some((Kind::Folder, _))) && !self.removes_far_version()
    }

    /// Whether sending this could overwrite a far change that has not come back.
    pub(super) fn has_to_wait(&self, path: &Path, held: &BTreeSet<PathBuf>) -> bool {
        if self.only_makes_folder() { path.ancestors().any(|above| held.contains(above)) } else { touches(held, path) }
    }

    /// Whether the far end's version has to be removed, where otherwise a file would just be moved over it.
    pub(super) fn removes_far_version(&self) -> bool {
        match (self.far_kind, &self.found) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(far_kind), Some((kind, _))) => (far_kind == Kind::Folder) != (*kind == Kind::Folder),
        }
    }
}
