//! Finds the steps that a request is about.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::report::UndoError;
use crate::store::{Change, Result, State, Step, StepId, StepKind, StoredCall};
use crate::tracker::Session;

/// Which calls to show or to undo. A call includes its job, and the calls of its script or its sub-agents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The latest call that has changed files and is not undone.
    Latest,
    /// The call with this id.
    Call(u64),
    /// The call with this id, and all later ones.
    Since(u64),
}

/// A result whose outer error is a failure of the store, and whose inner one is a refusal that leaves all in order.
pub(super) type Verdict<T> = Result<std::result::Result<T, UndoError>>;

/// Some calls, and their steps with the oldest first.
pub(super) struct Selected {
    pub(super) calls: Vec<u64>,
    pub(super) steps: Vec<Step>,
}

/// Finds a selection's calls and their steps. Only a call that is named by its id can be an undone one.
pub(super) fn select(session: &Session<'_>, selection: Selection) -> Verdict<Selected> {
    let calls = session.store.calls_of(session.project)?;
    match selection {
        Selection::Call(id) => select_call(session, &calls, id),
        Selection::Since(id) => select_since(session, &calls, id),
        Selection::Latest => {
            for call in calls.iter().rev() {
                if !standing_work(session, call.id)?.is_empty() {
                    let has_expired = calls.iter().any(|other| other.id == call.top && other.has_expired);
                    let selected = Selected { calls: vec![call.top], steps: standing_work(session, call.top)? };
                    return Ok(if has_expired { Err(UndoError::Expired(call.top)) } else { Ok(selected) });
                }
            }
            Ok(Err(UndoError::NothingToUndo))
        }
    }
}

fn select_call(session: &Session<'_>, calls: &[StoredCall], id: u64) -> Verdict<Selected> {
    Ok(match calls.iter().find(|call| call.id == id) {
        None => Err(UndoError::NoChanges(id)),
        Some(call) if call.has_expired => Err(UndoError::Expired(id)),
        Some(_) => Ok(Selected { calls: vec![id], steps: session.store.steps_of(id, 0)? }),
    })
}

fn select_since(session: &Session<'_>, calls: &[StoredCall], first: u64) -> Verdict<Selected> {
    let mut selected = Vec::new();
    let mut steps = BTreeMap::<StepId, Step>::new();
    for call in calls.iter().rev().take_while(|call| call.id >= first) {
        if call.has_expired {
            return Ok(Err(UndoError::Expired(call.id)));
        }
        let work = standing_work(session, call.id)?;
        if !work.is_empty() {
            selected.push(call.id);
        }
        steps.extend(work.into_iter().map(|step| (step.id, step)));
    }
    if steps.is_empty() {
        return Ok(Err(UndoError::NothingToUndo));
    }
    selected.reverse();
    Ok(Ok(Selected { calls: selected, steps: steps.into_values().collect() }))
}

/// A call's steps that are not undone, are no undos themselves, and did more than delete an ignored folder.
fn standing_work(session: &Session<'_>, call: u64) -> Result<Vec<Step>> {
    let mut standing = Vec::new();
    for step in session.store.steps_of(call, 0)? {
        let stands = step.kind == StepKind::Work && !step.is_undone;
        if stands && !session.store.changes_of(step.id)?.iter().all(Change::is_of_untracked) {
            standing.push(step);
        }
    }
    Ok(standing)
}

/// What steps have done together, sorted by path. A path appears twice if somebody else changed it in between.
pub(super) fn net_changes(session: &Session<'_>, steps: &[Step]) -> Result<Vec<Change>> {
    let mut by_path = BTreeMap::<PathBuf, Vec<Change>>::new();
    for step in steps {
        for change in session.store.changes_of(step.id)? {
            let earlier = by_path.entry(change.path.clone()).or_default();
            match earlier.last_mut() {
                Some(last) if State::same(last.after, change.before) && !last.is_of_untracked() => {
                    last.after = change.after;
                    last.is_ignored |= change.is_ignored;
                }
                _ => earlier.push(change),
            }
        }
    }
    Ok(by_path.into_values().flatten().filter(|change| !State::same(change.before, change.after)).collect())
}
