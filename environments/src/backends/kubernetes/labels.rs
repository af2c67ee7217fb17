//! The labels and annotations by which our pods are known. They are a stored format.

use std::path::PathBuf;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::status::{Pod, Stage};
use crate::sandbox::naming::{host_name, short_digest};
use crate::{SandboxInfo, Setup};

/// What every label and annotation of ours starts with.
pub(super) const PREFIX: &str = "toolyard.";
/// The label that holds the version of the other labels' meaning.
const FORMAT: &str = "toolyard.format";
const FORMAT_VERSION: &str = "1";
const OWNER: &str = "toolyard.owner";
/// The label that holds a digest of the task and the pod's manifest.
pub(super) const PLAN: &str = "toolyard.plan";
/// The label that is `none` on a pod which is to have no network.
pub(super) const NETWORK: &str = "toolyard.network";
/// The annotation that holds the task. A label could not, since a task is any text.
const TASK: &str = "toolyard.task";
/// The annotation that says how many seconds the pod's maker waits for it to start.
const START_TIMEOUT: &str = "toolyard.start-timeout";
/// All the annotations of an object may take only 256 KiB.
const MAX_TASK_CHARS: usize = 4_096;
/// How far this machine's clock may be ahead of the cluster's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_mins(5);

/// Selects the pods of every toolyard.
pub(super) fn of_any_owner() -> String {
    format!("{FORMAT}={FORMAT_VERSION}")
}

/// The machine and sandbox folder that a pod belongs to.
///
/// Only processes that share a folder can see each other's locks, so each folder has pods of its own.
pub(super) struct Owner {
    pub(super) id: String,
    pub(super) folder: PathBuf,
}

impl Owner {
    pub(super) fn new(setup: &Setup) -> Self {
        let folder = setup.sandbox_dir().join("kubernetes");
        Self { id: short_digest(format!("{}:{}", host_name(), folder.display())), folder }
    }

    /// Selects this owner's pods.
    pub(super) fn selector(&self) -> String {
        format!("{},{OWNER}={}", of_any_owner(), self.id)
    }

    /// Returns the metadata of a pod or a claim.
    pub(super) fn metadata(&self, task: &str) -> Value {
        json!({
            "labels": {"app.kubernetes.io/managed-by": "toolyard", FORMAT: FORMAT_VERSION, OWNER: self.id},
            "annotations": {TASK: task.chars().take(MAX_TASK_CHARS).collect::<String>()},
        })
    }

    /// Returns the folder for the locks of a pod or a plan.
    pub(super) fn lock_folder(&self, name: &str) -> PathBuf {
        self.folder.join(".locks").join(name)
    }
}

pub(super) fn note_start_timeout(metadata: &mut Value, seconds: u64) {
    metadata["annotations"][START_TIMEOUT] = seconds.to_string().into();
}

/// Makes a name that Kubernetes accepts for any task. `suffix` is twelve digits that tell it from others.
pub(super) fn object_name(task: &str, suffix: &str) -> String {
    const MAX_READABLE_CHARS: usize = 32;
    let lowercase = task.to_ascii_lowercase();
    let words = lowercase.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let readable: String = words.flat_map(|word| word.chars().chain(['-'])).take(MAX_READABLE_CHARS).collect();
    format!("toolyard-{readable}{suffix}")
}

/// Returns the task that a pod or a claim belongs to.
pub(super) fn task_of(metadata: &ObjectMeta) -> &str {
    metadata.annotations.as_ref().and_then(|annotations| annotations.get(TASK)).map_or("", String::as_str)
}

/// Describes a pod for `env list`.
pub(super) fn describe(pod: &Pod) -> SandboxInfo {
    let task = task_of(&pod.metadata);
    let image = pod.spec.containers.first().map(|container| container.image.clone()).unwrap_or_default();
    let state = match Stage::of(pod) {
        Stage::Unseen | Stage::Waiting(..) => "pending",
        Stage::Running { .. } => "running",
        Stage::Ended(_) => "ended",
    };
    SandboxInfo::new("kubernetes", pod.name_any(), task).with_image(image).with_state(state)
}

/// Whether a pod is of no use to any owner: it has ended, or its maker has long since stopped waiting for it.
pub(super) fn is_litter(pod: &Pod, now: Timestamp) -> bool {
    match Stage::of(pod) {
        Stage::Ended(_) => pod.metadata.deletion_timestamp.is_none(),
        Stage::Running { .. } => false,
        Stage::Unseen | Stage::Waiting(..) => {
            let seconds = pod.annotations().get(START_TIMEOUT).and_then(|seconds| seconds.parse().ok());
            let (Some(seconds), Some(created)) = (seconds, pod.creation_timestamp()) else { return false };
            now.duration_since(created.0) - CLOCK_MARGIN > SignedDuration::from_secs(seconds)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_of_version_1_is_still_read() {
        let pod: Pod = serde_json::from_str(include_str!("../../../tests/samples/kubernetes-pod-v1.json")).unwrap();
        let info = SandboxInfo::new("kubernetes", "toolyard-task-7-3f9a1c0be274", "Task 7");
        assert_eq!(describe(&pod), info.with_image("python:3.13").with_state("pending"));

        let owner = Owner { id: "dafb95fce3bf".into(), folder: PathBuf::new() };
        let labels: Vec<String> = pod.labels().iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert!(owner.selector().split(',').all(|wanted| labels.iter().any(|label| label == wanted)));

        let after = |minutes| pod.creation_timestamp().unwrap().0 + SignedDuration::from_mins(minutes);
        assert_eq!([14, 16].map(|minutes| is_litter(&pod, after(minutes))), [false, true]);
    }

    #[test]
    fn any_task_gives_a_valid_name() {
        let name = |task: &str| object_name(task, "0123456789ab");
        assert_eq!(name("../Task_7\n"), "toolyard-task-7-0123456789ab");
        assert_eq!(name("任务"), "toolyard-0123456789ab");
        assert!(name(&"a.".repeat(500)).len() <= 63);
    }
}
