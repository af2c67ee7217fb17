//! Keeps count of the losses of one backend's files, so that each agent hears of each loss once.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Backend, Error};

pub(crate) struct Losses {
    backend: Arc<dyn Backend>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many losses have been passed on as [`News`].
    passed_on: usize,
    /// The agents whose calls have met a loss, each with the number of losses that there had been by then.
    told: Vec<(String, usize)>,
}

/// What has happened since the pool last asked.
pub(super) struct News {
    /// The latest loss, if it is new.
    pub(super) loss: Option<Error>,
    /// The agents that know of the latest loss, because a call of theirs has failed with it.
    pub(super) told: Vec<String>,
}

impl Losses {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, state: Mutex::default() }
    }

    pub(super) fn note_told(&self, agent: &str) {
        let count = self.all().len();
        self.state.lock().told.push((agent.to_owned(), count));
    }

    pub(super) fn take_news(&self) -> News {
        let mut state = self.state.lock();
        let mut losses = self.all();
        let count = losses.len();
        let loss = if count > state.passed_on { losses.pop() } else { None };
        state.passed_on = count;
        let up_to_date = state.told.drain(..).filter(|(_, known)| *known == count);
        News { loss, told: up_to_date.map(|(agent, _)| agent).collect() }
    }

    /// Lists the losses, oldest first. The last may be that of the whole sandbox.
    fn all(&self) -> Vec<Error> {
        let partial = self.backend.partial_losses().unwrap_or_default();
        let whole = self.backend.loss();
        partial.iter().map(|account| Error::files_lost(account)).chain(whole).collect()
    }
}
