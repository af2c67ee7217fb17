//! Reads a pod as the API server describes it: what it waits for, or why it has ended. Nothing here does any I/O.

use kube::core::Object;
use serde::Deserialize;

/// The name of the container that commands run in.
pub(super) const CONTAINER: &str = "sandbox";

/// The part of a pod that toolyard reads. The whole type would add much to the program's size.
pub(super) type Pod = Object<Spec, Status>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    node_name: String,
    pub(super) containers: Vec<Container>,
    volumes: Vec<Volume>,
}

impl Spec {
    /// Returns the names of the claims that the pod mounts.
    pub(super) fn claims(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<ClaimReference>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimReference {
    claim_name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Container {
    pub(super) image: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    state: ContainerState,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Detail>,
    running: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
}

/// How far a pod has come. Each text completes "The pod ...".
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Stage {
    /// The watch has said nothing of the pod yet.
    Unseen,
    Waiting(Obstacle, String),
    /// Commands can run. Kubernetes stops calling a pod ready when its node has gone silent.
    Running {
        node: String,
        is_ready: bool,
    },
    Ended(String),
}

/// What keeps a pod from running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Nothing is wrong, or room may yet be found.
    Passing,
    /// A pull has failed, and the kubelet will try it again.
    FailedPull,
    /// Waiting will not help.
    Lasting,
}

impl Stage {
    pub(super) fn deleted() -> Self {
        Self::Ended("was deleted".into())
    }

    pub(super) fn of(pod: &Pod) -> Self {
        let no_status = Status::default();
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let node = &pod.spec.node_name;
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        let state = status.container_statuses.iter().find(|container| container.name == CONTAINER);
        let state = state.map(|container| &container.state);
        let exit = state.and_then(|state| state.terminated.as_ref());

        if is_deleted || exit.is_some() || matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return match (status.disruption(node), exit) {
                (Some(cause), _) => Self::Ended(cause),
                (None, _) if is_deleted => Self::deleted(),
                (None, Some(exit)) => Self::Ended(explain_exit(exit)),
                (None, None) => Self::Ended(status.failure_before_start()),
            };
        }
        if state.is_some_and(|state| state.running.is_some()) {
            return Self::Running { node: node.clone(), is_ready: status.condition("Ready", "True").is_some() };
        }
        status.waiting(node)
    }
}

impl Status {
    fn condition(&self, name: &str, value: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name && condition.status == value)
    }

    /// Says what the cluster has done to end the pod, if it was the cluster.
    fn disruption(&self, node: &str) -> Option<String> {
        if !self.reason.is_empty() {
            let verb = if self.reason == "Evicted" { "was evicted" } else { "was ended by its node" };
            return Some(format!("{verb} ({}: {})", self.reason, self.message.trim()));
        }
        let Condition { reason, message, .. } = self.condition("DisruptionTarget", "True")?;
        Some(match reason.as_str() {
            "DeletionByTaintManager" | "DeletionByPodGC" => format!("was lost with its node {node} ({message})"),
            _ => format!("was evicted ({message})"),
        })
    }

    fn failure_before_start(&self) -> String {
        for container in &self.init_container_statuses {
            if let Some(exit) = container.state.terminated.as_ref().filter(|exit| exit.exit_code != 0) {
                return format!("failed, as its container `{}` ended with status {}", container.name, exit.exit_code);
            }
        }
        "failed before it started".into()
    }

    fn waiting(&self, node: &str) -> Stage {
        if let Some(condition) = self.condition("PodScheduled", "False") {
            return Stage::Waiting(Obstacle::Passing, format!("cannot be scheduled yet: {}", condition.message));
        }
        if node.is_empty() {
            return Stage::Waiting(Obstacle::Passing, "is waiting for a node".into());
        }
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        for Detail { reason, message, .. } in containers.filter_map(|container| container.state.waiting.as_ref()) {
            let (obstacle, problem) = match reason.as_str() {
                // The kubelet's own limit on pulls passes, however many pods wait behind it.
                _ if message.contains("QPS exceeded") => (Obstacle::Passing, "waits for its turn to pull its image"),
                "ErrImagePull" | "ImagePullBackOff" => (Obstacle::FailedPull, "cannot pull its image"),
                "ErrImageNeverPull" | "InvalidImageName" => (Obstacle::Lasting, "cannot pull its image"),
                "CreateContainerConfigError" => (Obstacle::Lasting, "cannot be set up"),
                "CreateContainerError" => (Obstacle::Passing, "cannot be set up yet"),
                _ => continue,
            };
            return Stage::Waiting(obstacle, format!("{problem}: {message}"));
        }
        Stage::Waiting(Obstacle::Passing, format!("is starting on the node {node}, which may have to pull its image"))
    }
}

fn explain_exit(exit: &Detail) -> String {
    // runc and crun quote the name of a missing program differently.
    let names_bash = exit.message.contains("\"bash\"") || exit.message.contains("`bash`");
    match exit.reason.as_str() {
        // The first process exits by itself only at the end of its lease.
        _ if exit.exit_code == 0 => "ended because nobody had renewed its lease (terminal.cloud_idle_seconds)".into(),
        "OOMKilled" => "ran out of memory (terminal.container_memory, or the workspace's memory_mb)".into(),
        "StartError" if names_bash => "has no bash in its image, and toolyard needs it".into(),
        "StartError" => format!("could not start ({})", exit.message),
        _ => format!("was stopped or killed (status {})", exit.exit_code),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stage(status: Value) -> Stage {
        Stage::of(
            &serde_json::from_value(json!({"metadata": {}, "spec": {"nodeName": "n1"}, "status": status})).unwrap(),
        )
    }

    fn container(state: Value) -> Value {
        json!({"containerStatuses": [{"name": CONTAINER, "state": state}]})
    }

    #[test]
    fn each_way_of_ending_is_named() {
        let disrupted = |reason| json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]});
        let unstarted =
            |message| container(json!({"terminated": {"reason": "StartError", "exitCode": 128, "message": message}}));
        let cases = [
            (unstarted("exec: \"bash\": executable file not found in $PATH"), "has no bash"),
            (unstarted("executable file `bash` not found in $PATH"), "has no bash"),
            (json!({"phase": "Failed", "reason": "Evicted", "message": "low on disk"}), "was evicted (Evicted: low"),
            (disrupted("PreemptionByScheduler"), "was evicted"),
            (disrupted("DeletionByTaintManager"), "was lost with its node n1"),
            (container(json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}})), "ran out of memory"),
            (container(json!({"terminated": {"reason": "OOMKilled", "exitCode": 0}})), "renewed its lease"),
            (container(json!({"terminated": {"reason": "Error", "exitCode": 139}})), "status 139"),
        ];
        for (status, words) in cases {
            let stage = stage(status);
            assert!(matches!(&stage, Stage::Ended(cause) if cause.contains(words)), "{stage:?}");
        }
    }

    #[test]
    fn a_pull_that_is_only_queued_is_no_failure() {
        let pull = |message| stage(container(json!({"waiting": {"reason": "ErrImagePull", "message": message}})));
        assert!(matches!(pull("pull QPS exceeded"), Stage::Waiting(Obstacle::Passing, _)));
        assert!(matches!(pull("not found"), Stage::Waiting(Obstacle::FailedPull, _)));
    }
}
