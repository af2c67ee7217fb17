//! Carries a push out: packs it, has it delivered, and records in the ledger what arrived.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::error::SyncError;
use super::far::{Clock, Delivery, Destination, Far, FarStamp, FileFacts, Listing, Parcel};
use super::host::{HostFolder, stamp_of};
use super::ledger::{Ledger, Row, Rows};
use super::notes::{Notes, Remark};
use super::push::Push;
use super::state::{Kind, State};
use crate::tree::Found;

/// How often a parcel is packed again without the paths that a job keeps writing.
const ATTEMPTS: usize = 4;

/// One push on its way.
pub(super) struct Sending<'a> {
    pub(super) far: &'a mut Far,
    pub(super) ledger: &'a Ledger,
    pub(super) host: &'a mut HostFolder,
    pub(super) notes: &'a mut Notes,
    pub(super) spool_folder: &'a Path,
    pub(super) destination: Destination,
}

impl Sending<'_> {
    /// Sends all but what touches the held paths, which stays unsent. Returns the far time of the arrival.
    pub(super) fn send(&mut self, mut push: Push, mut held: BTreeSet<PathBuf>) -> Result<Option<Clock>, SyncError> {
        let mut put_off = Vec::new();
        for _ in 0..ATTEMPTS {
            let waiting = push.differences.extract_if(.., |path, difference| difference.has_to_wait(path, &held));
            put_off.extend(waiting.map(|(path, _)| path));
            if push.is_empty() {
                self.finish(&push, &put_off);
                return Ok(None);
            }
            let (parcel, rows) = self.pack(&push)?;
            match self.far.deliver(parcel, self.destination)? {
                Delivery::Refused(busy) => held.extend(busy),
                Delivery::Installed { placed, clock } => {
                    self.ledger.transaction(|| self.record(&push, rows, &placed, &clock))?;
                    self.finish(&push, &put_off);
                    return Ok(Some(clock));
                }
            }
        }
        Err(SyncError::Script("the files to replace keep being written".into()))
    }

    /// Leaves only what was put off to be sent later, and tells the model what it could not expect.
    fn finish(&mut self, push: &Push, put_off: &[PathBuf]) {
        self.host.note_all_sent();
        for path in put_off {
            self.host.doubt(path);
            self.notes.remark(Remark::PutOff, path);
        }
        if self.destination == Destination::InUse && !push.repositories.is_empty() {
            self.notes.say("The user's Git history has changed, and their HEAD, index and branches are now here too.");
        }
    }

    /// Packs the push, and returns the rows of what is in the parcel.
    fn pack(&mut self, push: &Push) -> Result<(Parcel, Rows), SyncError> {
        let mut parcel = self.far.parcel(tempfile::tempfile_in(self.spool_folder)?);
        let mut rows = Rows::new();
        for (path, difference) in &push.differences {
            if difference.removes_far_version() {
                parcel.remove(path);
            }
            if self.destination == Destination::InUse && !difference.only_makes_folder() {
                parcel.guard(path);
            }
            let Some((kind, found)) = &difference.found else { continue };
            let Some(state) = self.pack_one(*kind, found, &mut parcel)? else {
                self.notes.remark(Remark::NotSent, path);
                continue;
            };
            rows.insert(path.clone(), Row { host_stamp: stamp_of(found), ..Row::new(state, FarStamp::default()) });
        }
        for repository in &push.repositories {
            let far_files = match self.destination {
                Destination::Empty => Listing::new(),
                Destination::InUse => self.far.list_repository(&repository.path)?,
            };
            repository.pack(&far_files, &mut parcel)?;
        }
        Ok((parcel, rows))
    }

    /// Packs one path and returns its state, or `None` if it cannot be read.
    fn pack_one(&self, kind: Kind, found: &Found, parcel: &mut Parcel) -> io::Result<Option<State>> {
        let path = &found.path;
        let hash = match kind {
            Kind::Folder => {
                parcel.add_folder(path, kind.copied_mode(found.mode))?;
                return Ok(Some(State::without_content(kind, found.mode)));
            }
            Kind::Link => {
                let Ok(target) = self.host.tree.read_link(path) else { return Ok(None) };
                parcel.add_link(path, &target)?;
                blake3::hash(target.as_os_str().as_bytes())
            }
            Kind::File => {
                let Ok(file) = self.host.tree.open(path) else { return Ok(None) };
                let modified_seconds = found.stamp.modified / 1_000_000_000;
                parcel.add_file(path, FileFacts::new(found.mode, file.metadata()?.len(), modified_seconds), file)?
            }
        };
        Ok(Some(State::new(kind, found.mode, hash)))
    }

    fn record(&self, push: &Push, rows: Rows, placed: &Listing, clock: &Clock) -> Result<(), SyncError> {
        for (path, _) in push.differences.iter().filter(|(_, difference)| difference.removes_far_version()) {
            self.ledger.remove_tree(path)?;
        }
        for (path, row) in rows {
            let far_stamp = placed.get(&path).map(|entry| entry.stamp.as_of(clock)).unwrap_or_default();
            self.ledger.put(&path, &Row { far_stamp, ..row })?;
        }
        if let Some(root) = placed.get(Path::new("")) {
            let state = State::without_content(Kind::Folder, root.mode);
            self.ledger.put(Path::new(""), &Row::new(state, root.stamp.as_of(clock)))?;
        }
        for repository in &push.repositories {
            self.ledger.set_repository(&repository.path, &repository.fingerprint)?;
        }
        Ok(())
    }
}
