//! One watch on all the pods of an owner, which passes each pod's changes to whoever follows that pod.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use kube::ResourceExt;
use kube::api::ApiResource;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::api::Api;
use super::status::{Pod, Stage};

/// The latest that is known of one pod.
#[derive(Clone)]
pub(super) struct Tracker(Arc<watch::Sender<Stage>>);

impl Tracker {
    fn new() -> Self {
        Self(Arc::new(watch::Sender::new(Stage::Unseen)))
    }

    pub(super) fn stage(&self) -> Stage {
        self.0.borrow().clone()
    }

    /// Says why the pod has ended, if it has.
    pub(super) fn ending(&self) -> Option<String> {
        match &*self.0.borrow() {
            Stage::Ended(cause) => Some(cause.clone()),
            _ => None,
        }
    }

    /// Records a change. The first ending stands, since the deletion that follows an eviction explains less.
    pub(super) fn update(&self, stage: Stage) {
        self.0.send_if_modified(|known| {
            let is_news = *known != stage && !matches!(known, Stage::Ended(_));
            if is_news {
                *known = stage;
            }
            is_news
        });
    }

    /// Records what the server has said when it was asked, which matters if the watch is down. The watch may know of
    /// something later by now, so only a step forward counts.
    pub(super) fn note_answer(&self, pod: Option<&Pod>) {
        let answer = pod.map_or_else(Stage::deleted, Stage::of);
        let is_a_step_forward = matches!(
            (self.stage(), &answer),
            (Stage::Unseen, _) | (Stage::Waiting(..), Stage::Running { .. }) | (_, Stage::Ended(_))
        );
        if is_a_step_forward {
            self.update(answer);
        }
    }

    /// Waits until the pod's stage meets the condition.
    pub(super) async fn until(&self, condition: impl FnMut(&Stage) -> bool) {
        // This cannot fail, because the tracker itself keeps the sender alive.
        _ = self.0.subscribe().wait_for(condition).await;
    }

    fn is_worth_keeping(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || *self.0.borrow() != Stage::Unseen
    }
}

/// The trackers of the pods that exist or are about to, by name.
#[derive(Default)]
struct Trackers {
    by_name: HashMap<String, Tracker>,
    /// While the pods are listed afresh, those that were known before and have not turned up yet.
    unconfirmed: HashSet<String>,
}

impl Trackers {
    fn of(&mut self, name: &str) -> &Tracker {
        self.by_name.entry(name.to_owned()).or_insert_with(Tracker::new)
    }

    fn apply(&mut self, event: Event<Pod>) {
        match event {
            Event::Apply(pod) | Event::InitApply(pod) => {
                self.unconfirmed.remove(&pod.name_any());
                self.of(&pod.name_any()).update(Stage::of(&pod));
            }
            Event::Delete(pod) => {
                self.of(&pod.name_any()).update(Stage::of(&pod));
                self.note_deletion(&pod.name_any());
            }
            // A pod that has not been seen may be newer than the list, so its absence proves nothing.
            Event::Init => {
                let seen = self.by_name.iter().filter(|(_, tracker)| tracker.stage() != Stage::Unseen);
                self.unconfirmed = seen.map(|(name, _)| name.clone()).collect();
            }
            Event::InitDone => {
                for name in std::mem::take(&mut self.unconfirmed) {
                    self.note_deletion(&name);
                }
            }
        }
    }

    fn note_deletion(&mut self, name: &str) {
        if let Some(tracker) = self.by_name.remove(name) {
            tracker.update(Stage::deleted());
        }
    }
}

/// Runs the watch until it is dropped.
pub(super) struct PodWatch {
    trackers: Arc<Mutex<Trackers>>,
    _task: AbortOnDropHandle<()>,
}

impl PodWatch {
    /// Starts to watch the pods that have these labels.
    pub(super) fn start(api: &Api, labels: &str) -> Self {
        let kind = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        let pods = kube::Api::<Pod>::namespaced_with(api.client.clone(), &api.namespace, &kind);
        let events = watcher(pods, Config::default().labels(labels)).default_backoff();
        let trackers = Arc::<Mutex<Trackers>>::default();
        let shared = Arc::clone(&trackers);
        let task = tokio::spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => shared.lock().apply(event),
                    Err(cause) => tracing::debug!("the watch on pods will be started again: {cause}"),
                }
            }
        });
        Self { trackers, _task: AbortOnDropHandle::new(task) }
    }

    /// Follows a pod, which need not exist yet.
    pub(super) fn track(&self, name: &str) -> Tracker {
        let mut trackers = self.trackers.lock();
        trackers.by_name.retain(|_, tracker| tracker.is_worth_keeping());
        trackers.of(name).clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_vanished_while_the_watch_was_down_counts_as_deleted() {
        let pod = |name| serde_json::from_value(json!({"metadata": {"name": name}, "spec": {}})).unwrap();
        let mut trackers = Trackers::default();
        let followed = ["gone", "kept", "newer"].map(|name| trackers.of(name).clone());
        let before = [Event::Apply(pod("gone")), Event::Apply(pod("kept"))];
        let after = [Event::Init, Event::InitApply(pod("kept")), Event::InitDone];
        before.into_iter().chain(after).for_each(|event| trackers.apply(event));
        assert_eq!(followed.map(|tracker| tracker.ending()), [Some("was deleted".into()), None, None]);
    }
}
