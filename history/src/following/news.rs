//! What a call has changed and lost since a result last told of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::store::{Reason, Result, StepId, listed};
use crate::tracker::Session;
use crate::tree::parent_of;

/// What a call's latest steps hold.
#[derive(Default)]
pub(super) struct News {
    pub(super) last_step: Option<StepId>,
    pub(super) paths: Vec<PathBuf>,
    pub(super) losses: BTreeMap<PathBuf, Reason>,
}

/// What is asked about an open call when changes are settled.
pub(super) struct Enquiry {
    pub(super) id: u64,
    pub(super) told_up_to: StepId,
    pub(super) is_job: bool,
    /// The files that it has said it would edit.
    pub(super) claimed: Vec<PathBuf>,
}

pub(super) fn news_of(session: &mut Session<'_>, enquiry: &Enquiry) -> Result<News> {
    let mut news = News::default();
    for step in session.store.steps_of(enquiry.id, enquiry.told_up_to)? {
        news.last_step = Some(step.id);
        let changes = session.store.changes_of(step.id)?;
        news.paths.extend(listed(&changes).into_iter().map(|change| change.path.clone()));
        // A server's ignored log changes all the time, and would be named in every result.
        for change in changes.iter().filter(|change| !(enquiry.is_job && change.is_ignored)) {
            news.losses.extend(change.loss().map(|reason| (change.path.clone(), reason)));
        }
    }
    for path in enquiry.claimed.iter().filter(|path| session.tree.is_ignored(parent_of(path), true)) {
        news.losses.insert(path.clone(), Reason::NotTracked);
    }
    Ok(news)
}
