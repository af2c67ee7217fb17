//! The calls and jobs of a runtime that may be changing files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use toolyard_environments::Job;
use toolyard_registry::CallContext;

use crate::store::{Ancestor, StepId, now};
use crate::tracker::Start;

/// The most delegations whose place among the calls is remembered after they have returned.
const MAX_DELEGATIONS: usize = 4_096;

/// A call that has not ended, or whose job has not.
pub(super) struct OpenCall {
    task: String,
    start: Start,
    pub(super) job: Option<Job>,
    /// Whether the tracker has been told of its end.
    is_stopped: bool,
    /// The last of its steps whose losses a result has told of.
    pub(super) told_up_to: StepId,
    /// What its result is to say.
    pub(super) warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct Calls {
    pub(super) open: BTreeMap<u64, OpenCall>,
    last_closed: Option<Start>,
    /// The lineage of each delegation, since its sub-agents may go on after it has returned.
    delegations: BTreeMap<u64, Vec<Ancestor>>,
    /// The warnings about jobs that have ended, which the next result carries.
    pub(super) unclaimed_warnings: Vec<String>,
    /// The first call that has changed files, and the files that the calls have changed.
    pub(super) changed: Option<(u64, BTreeSet<PathBuf>)>,
}

impl Calls {
    pub(super) fn open(&mut self, id: u64, tool: &str, context: &CallContext) -> Start {
        let start = Start { time: now(), lineage: self.lineage(id, tool, context) };
        let call = OpenCall {
            task: context.agent().task().to_owned(),
            start: start.clone(),
            job: None,
            is_stopped: false,
            told_up_to: 0,
            warnings: Vec::new(),
        };
        self.open.insert(id, call);
        start
    }

    /// Notes that the tracker is being told of a call's end, and returns whether that is for the first time.
    pub(super) fn mark_as_stopped(&mut self, id: u64) -> bool {
        self.open.get_mut(&id).is_some_and(|call| !std::mem::replace(&mut call.is_stopped, true))
    }

    pub(super) fn close(&mut self, id: u64) {
        if let Some(call) = self.open.remove(&id) {
            self.last_closed = Some(call.start);
        }
    }

    /// The calls that changes from a task's sandbox belong to: its own, or else those of any task, since the shared
    /// sandbox serves them all. What comes late goes to the last call, so that it can still be undone.
    pub(super) fn behind_changes_of(&self, task: &str) -> Vec<Start> {
        let has_own = self.open.values().any(|call| call.task == task);
        let calls = self.open.values().filter(|call| !has_own || call.task == task);
        let starts: Vec<Start> = calls.map(|call| call.start.clone()).collect();
        if starts.is_empty() { self.last_closed.iter().cloned().collect() } else { starts }
    }

    pub(super) fn note_delegation(&mut self, id: u64, tool: &str, context: &CallContext) {
        self.delegations.insert(id, self.lineage(id, tool, context));
        if self.delegations.len() > MAX_DELEGATIONS {
            self.delegations.pop_first();
        }
    }

    /// The ids of the open calls that meet a condition.
    pub(super) fn ids_where(&self, wanted: impl Fn(&OpenCall) -> bool) -> Vec<u64> {
        self.open.iter().filter(|(_, call)| wanted(call)).map(|(id, _)| *id).collect()
    }

    pub(super) fn note_changed(&mut self, id: u64, paths: Vec<PathBuf>) {
        if paths.is_empty() {
            return;
        }
        let (first, files) = self.changed.get_or_insert_with(|| (id, BTreeSet::new()));
        *first = id.min(*first);
        files.extend(paths);
    }

    fn lineage(&self, id: u64, tool: &str, context: &CallContext) -> Vec<Ancestor> {
        let parent = context.parent_call_id().map(|parent| parent.number());
        let of_parent =
            parent.and_then(|id| self.open.get(&id).map(|call| &call.start.lineage).or(self.delegations.get(&id)));
        let mut lineage = vec![Ancestor { id, tool: tool.to_owned() }];
        lineage.extend(of_parent.into_iter().flatten().cloned());
        lineage
    }
}
