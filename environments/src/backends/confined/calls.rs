//! The calls that are under way. They are who is asked about a host, and whose results tell of what happened meanwhile.
//!
//! A connection does not say which command made it, so the newest call that can run commands stands for all of them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolyard_protocol::{ToolError, ToolOutput};
use toolyard_registry::{CallContext, CancellationToken};

/// The most notes that one result gets.
const MAX_NOTES: usize = 8;

/// Something that a rule did, which the agent should hear of.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Note {
    pub(super) text: String,
    /// The id under which `toolyard approve` can answer, if this is a question that nobody could be asked.
    pub(super) approval_id: Option<Value>,
}

#[derive(Default)]
pub(super) struct Calls(Mutex<State>);

#[derive(Default)]
struct State {
    /// The calls under way, in order of their start.
    running: BTreeMap<u64, Running>,
    started: u64,
    /// The last call that ran commands, with nobody to ask. It stands for the jobs that it has left.
    latest: Option<CallContext>,
    /// What happened while no call was under way, for the next one.
    waiting: Vec<Note>,
    /// The paths in writable folders that the sentry keeps from being changed or moved, to explain failures by.
    protected: Arc<[PathBuf]>,
}

struct Running {
    /// The call's context, if it can run commands.
    asker: Option<CallContext>,
    notes: Vec<Note>,
}

/// Counts a call as under way until it is dropped.
pub(super) struct Presence<'a> {
    calls: &'a Calls,
    key: u64,
}

impl Calls {
    /// Notes the start of a call. It comes with its context if it can run commands.
    pub(super) fn enter(&self, asker: Option<CallContext>) -> Presence<'_> {
        let mut state = self.0.lock();
        state.started += 1;
        let key = state.started;
        let notes = std::mem::take(&mut state.waiting);
        state.running.insert(key, Running { asker, notes });
        Presence { calls: self, key }
    }

    /// The call in whose name a person is asked about a host.
    pub(super) fn asker(&self) -> Option<CallContext> {
        let state = self.0.lock();
        let newest = state.running.values().rev().find_map(|call| call.asker.as_ref());
        newest.or(state.latest.as_ref()).cloned()
    }

    pub(super) fn note(&self, text: String) {
        tracing::warn!("{text}");
        self.add(Note { text, approval_id: None });
    }

    pub(super) fn note_refusal(&self, refusal: &ToolError) {
        let approval_id = ToolOutput::from(refusal.clone()).value.get("approval_id").cloned();
        self.add(Note { text: refusal.to_string(), approval_id });
    }

    pub(super) fn protected(&self) -> Arc<[PathBuf]> {
        Arc::clone(&self.0.lock().protected)
    }

    pub(super) fn set_protected(&self, paths: Arc<[PathBuf]>) {
        self.0.lock().protected = paths;
    }

    /// Lets go of the last call, whose context leads back to the runtime that owns this.
    pub(super) fn forget(&self) {
        let latest = self.0.lock().latest.take();
        drop(latest);
    }

    fn add(&self, note: Note) {
        let add_to = |notes: &mut Vec<Note>| {
            if notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note.clone());
            }
        };
        let mut state = self.0.lock();
        if state.running.is_empty() {
            add_to(&mut state.waiting);
        }
        state.running.values_mut().for_each(|call| add_to(&mut call.notes));
    }
}

impl Presence<'_> {
    pub(super) fn take_notes(&self) -> Vec<Note> {
        let mut state = self.calls.0.lock();
        state.running.get_mut(&self.key).map(|call| std::mem::take(&mut call.notes)).unwrap_or_default()
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        let mut state = self.calls.0.lock();
        let ended = state.running.remove(&self.key).and_then(|call| call.asker);
        if let Some(context) = ended.filter(|context| !context.host().ending().is_cancelled()) {
            let detached =
                context.with_approver(None).with_cancellation(CancellationToken::new()).with_progress(|_| {});
            state.latest = Some(detached);
        }
    }
}
