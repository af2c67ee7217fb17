//! One sandbox's copy of the project: found again or made, and then kept in step. Every method blocks.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use toolyard_environments::ErrorKind;

use super::error::SyncError;
use super::exchange::Exchange;
use super::far::Far;
use super::host::HostFolder;
use super::keeper::Keeper;
use super::ledger::Ledger;
use super::notes::Notes;
use super::push::Push;
use super::shelf::Shelf;

/// A job's changes come back no more often than this.
pub(super) const SHORTEST_REST: Duration = Duration::from_secs(2);
/// The rest is also this many times as long as the last exchange, so a large project does not keep the sandbox busy.
const REST_FACTOR: u32 = 10;

/// Why a copy is being looked at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// A call is about to use it. The far end is asked only if the host has changed.
    BeforeCall,
    /// Something may have changed it.
    AfterWork,
    /// A job is running in it.
    DuringJob,
    /// Its sandbox is closing.
    Closing,
}

pub(super) struct ProjectCopy {
    host: HostFolder,
    shelf: Shelf,
    keeper: Keeper,
    /// The copy that the sandbox was last found to have.
    known: Option<Known>,
    rests_until: Instant,
    pub(super) notes: Notes,
}

struct Known {
    id: String,
    ledger: Ledger,
    /// The opening of the sandbox in which the copy was seen. A later one may have another copy, or none.
    opening: String,
}

impl ProjectCopy {
    pub(super) fn new(host: HostFolder, shelf: Shelf, keeper: Keeper) -> Self {
        Self { host, shelf, keeper, known: None, rests_until: Instant::now(), notes: Notes::default() }
    }

    /// Whether this opening of the sandbox has a copy that commands can work in.
    pub(super) fn is_ready_in(&self, opening: &str) -> bool {
        self.known.as_ref().is_some_and(|known| known.opening == opening)
    }

    /// Brings the two sides into step.
    pub(super) fn synchronise(&mut self, far: &mut Far, occasion: Occasion) -> Result<(), SyncError> {
        let started = Instant::now();
        if occasion == Occasion::DuringJob && started < self.rests_until {
            return Ok(());
        }
        let _turn = self.shelf.lock()?;
        let mut outcome = self.attempt(far, occasion);
        // Every step can be repeated, and a connection that was cut while idle shows only when it is used.
        if matches!(&outcome, Err(SyncError::Sandbox(cause)) if cause.kind() == ErrorKind::Lost) {
            outcome = self.attempt(far, occasion);
        }
        self.rests_until = Instant::now() + SHORTEST_REST.max(started.elapsed() * REST_FACTOR);
        outcome
    }

    /// Removes the ledger of a copy that ends with its sandbox.
    pub(super) fn forget(&mut self) {
        if let Some(known) = self.known.take() {
            fs::remove_file(self.shelf.ledger(&known.id)).ok();
        }
    }

    fn attempt(&mut self, far: &mut Far, occasion: Occasion) -> Result<(), SyncError> {
        self.host.refresh()?;
        if let Some(known) = self.known.as_ref().filter(|known| known.opening == far.shell.opening_id()) {
            if occasion == Occasion::BeforeCall
                && Push::plan(&known.ledger, &mut self.host, &mut self.notes)?.is_empty()
            {
                self.host.note_all_sent();
                return Ok(());
            }
            match self.exchange(far, occasion) {
                Err(SyncError::CopyGone) => {}
                outcome => return outcome,
            }
        }

        let had_a_copy = self.known.take().is_some();
        let id = far.identify(self.host.tree.root())?;
        if let Some(id) = &id
            && let Some(ledger) = Ledger::open(&self.shelf.ledger(id))
        {
            self.known = Some(Known { id: id.clone(), ledger, opening: far.shell.opening_id().to_owned() });
            self.host.doubt(Path::new(""));
            match self.exchange(far, occasion) {
                Err(SyncError::CopyGone) => self.known = None,
                outcome => return outcome,
            }
        }
        if occasion == Occasion::Closing {
            return Err(SyncError::CopyGone);
        }
        if had_a_copy || id.is_some() {
            self.notes.say(
                "The sandbox's copy of the project was gone or out of date, so it was made anew from the user's \
                 folder, which is untouched. Ignored files, such as build output, are not in it.",
            );
        }
        self.make(far)
    }

    fn exchange(&mut self, far: &mut Far, occasion: Occasion) -> Result<(), SyncError> {
        let Self { host, shelf, keeper, known: Some(known), notes, .. } = self else { return Err(SyncError::CopyGone) };
        far.id.clone_from(&known.id);
        let mut exchange = Exchange { far, ledger: &known.ledger, host, notes, keeper, spool_folder: &shelf.folder };
        let held = exchange.pull()?;
        if occasion == Occasion::Closing { Ok(()) } else { exchange.push(held) }
    }

    fn make(&mut self, far: &mut Far) -> Result<(), SyncError> {
        let Self { host, shelf, keeper, notes, .. } = self;
        if let Err(cause) = shelf.tidy() {
            tracing::debug!("old ledgers of copies were not removed: {cause}");
        }
        let (introduction, moved_to) = far.create()?;
        if let Some(folder) = moved_to {
            notes.say(format!("What was in the copy's place is now in {folder}."));
        }
        let ledger = Ledger::create(&shelf.ledger(&far.id))?;
        let mut exchange = Exchange { far, ledger: &ledger, host, notes, keeper, spool_folder: &shelf.folder };
        if let Err(cause) = exchange.fill(introduction) {
            fs::remove_file(shelf.ledger(&far.id)).ok();
            return Err(cause);
        }
        notes.say(format!(
            "You work in {}, a copy of the user's project. Changes go both ways around each call, except for \
             ignored files. .git is copied here and never back, so commits stay here.",
            far.folder()
        ));
        self.known = Some(Known { id: far.id.clone(), ledger, opening: far.shell.opening_id().to_owned() });
        Ok(())
    }
}
