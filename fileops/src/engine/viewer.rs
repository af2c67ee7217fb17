//! Shows edits to a host that wants to see them as they happen, whichever tool made them.

use std::sync::Arc;

use toolyard_registry::CallContext;

use super::changes::ChangeSet;

/// Hears of each edit that a call makes, if the host offers it as `Arc<dyn EditViewer>`.
#[doc(hidden)]
pub trait EditViewer: Send + Sync {
    /// Takes the absolute paths that were changed, and the edit's [unified diff](ChangeSet::unified_diff).
    fn edited(&self, call: &CallContext, paths: Vec<String>, diff: String);
}

/// Tells the host's viewer of an edit. Without a viewer no diff is made.
pub(super) async fn show(change_set: &ChangeSet, call: &CallContext) {
    let Some(viewer) = call.host().service::<Arc<dyn EditViewer>>() else { return };
    let paths = change_set.changes.iter().map(|change| change.path.clone()).collect();
    let change_set = change_set.clone();
    let diff = tokio::task::spawn_blocking(move || change_set.unified_diff()).await;
    viewer.edited(call, paths, diff.unwrap_or_default());
}
