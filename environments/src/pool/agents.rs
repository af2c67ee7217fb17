//! What the pool remembers about the agents of one sandbox. It outlasts each environment.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Error;
use crate::shell::SharedState;
use crate::shell::state::ShellState;

#[derive(Default)]
struct Agent {
    /// An agent has no state until it first takes a shell, unless it has inherited one.
    state: Option<SharedState>,
    /// A loss of the sandbox's files that this agent has yet to hear about.
    untold_loss: Option<Error>,
}

#[derive(Default)]
pub(super) struct Agents {
    by_id: HashMap<String, Agent>,
    /// A loss that nobody has heard about. It goes to the next caller, even one that is new.
    unheard_loss: Option<Error>,
}

impl Agents {
    /// Returns the shell state of `lineage[0]`, whose ancestors follow it in the list.
    ///
    /// A new agent starts with a copy of its nearest known ancestor's state, or else with the state at login.
    pub(super) fn state_of(&mut self, lineage: &[&str], at_login: &Arc<ShellState>) -> SharedState {
        let initial = self.nearest_state(lineage).unwrap_or_else(|| Arc::clone(at_login));
        let agent = self.by_id.entry(first(lineage).to_owned()).or_default();
        Arc::clone(agent.state.get_or_insert_with(|| Arc::new(Mutex::new(initial))))
    }

    /// Copies the parent's shell state for a new sub-agent, so that the parent's later commands do not change it.
    pub(super) fn inherit(&mut self, lineage: &[&str]) {
        let state = self.nearest_state(lineage).map(|state| Arc::new(Mutex::new(state)));
        self.by_id.entry(first(lineage).to_owned()).or_insert(Agent { state, untold_loss: None });
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.by_id.remove(id);
    }

    /// Has the next call of every agent fail with this loss.
    pub(super) fn announce_loss(&mut self, loss: &Error) {
        self.unheard_loss = Some(loss.clone());
        for agent in self.by_id.values_mut() {
            agent.untold_loss = Some(loss.clone());
        }
    }

    /// Returns the loss that `lineage[0]` has yet to hear about, which then counts as told.
    pub(super) fn take_loss(&mut self, lineage: &[&str]) -> Option<Error> {
        let unheard = self.unheard_loss.take();
        let own = self.by_id.get_mut(first(lineage)).and_then(|agent| agent.untold_loss.take());
        own.or(unheard)
    }

    fn nearest_state(&self, lineage: &[&str]) -> Option<Arc<ShellState>> {
        let nearest = lineage.iter().find_map(|id| self.by_id.get(*id))?;
        let state = nearest.state.as_ref()?;
        Some(Arc::clone(&state.lock()))
    }
}

fn first<'a>(lineage: &[&'a str]) -> &'a str {
    lineage.first().copied().unwrap_or_default()
}
