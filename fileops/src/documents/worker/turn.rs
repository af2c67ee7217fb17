//! Limits how many children run at once, which bounds their memory in sum.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::documents::document::DocumentError;

const MAX_WORKERS: usize = 4;
const MAX_WAIT_FOR_A_TURN: Duration = Duration::from_secs(120);

/// The right to run one child. The count is the process's and not a runtime's, because the memory is the machine's.
pub(super) struct Turn;

static RUNNING_WORKERS: Mutex<usize> = Mutex::new(0);
static WORKER_ENDED: Condvar = Condvar::new();

impl Turn {
    pub(super) fn wait() -> Result<Self, DocumentError> {
        let mut running = RUNNING_WORKERS.lock();
        WORKER_ENDED.wait_while_for(&mut running, |running| *running >= MAX_WORKERS, MAX_WAIT_FOR_A_TURN);
        if *running >= MAX_WORKERS {
            return Err(DocumentError::Unavailable("too many documents are being read; try again".into()));
        }
        *running += 1;
        Ok(Self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING_WORKERS.lock() -= 1;
        WORKER_ENDED.notify_one();
    }
}
