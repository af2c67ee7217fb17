//! The output pipes of finished scripts, which their survivors still hold.

use std::collections::VecDeque;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::descriptors::open_file_limit;
use crate::backend::child::discard_output;

/// Pipes are kept for one script in this many open files. A script has two, so they take an eighth of the limit.
const OPEN_FILES_PER_SCRIPT: u64 = 16;
const MAX_SCRIPTS: u64 = 4_096;

#[derive(Default)]
pub(crate) struct SurvivorPipes {
    /// One task for each script, oldest first. It discards what the script's survivors print.
    readers: Mutex<VecDeque<AbortHandle>>,
}

impl SurvivorPipes {
    /// Keeps reading one script's pipes. Past the cap, the oldest script's pipes are closed, and its survivors get
    /// SIGPIPE if they write to them again.
    pub(crate) fn adopt(&self, pipes: Vec<Receiver>, runtime: &Handle) {
        if pipes.is_empty() {
            return;
        }
        let reader = runtime.spawn(join_all(pipes.into_iter().map(discard_output)));
        let cap = (open_file_limit() / OPEN_FILES_PER_SCRIPT).clamp(1, MAX_SCRIPTS) as usize;
        let mut readers = self.readers.lock();
        readers.push_back(reader.abort_handle());
        if readers.len() > cap {
            readers.retain(|reader| !reader.is_finished());
        }
        if readers.len() > cap
            && let Some(oldest) = readers.pop_front()
        {
            oldest.abort();
        }
    }
}
