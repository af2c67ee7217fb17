//! Finding, stopping and removing our containers, which are known by their labels alone.

use std::path::PathBuf;

use bollard::models::ContainerSummary;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions, StopContainerOptions};
use serde_json::Value;

use super::engine::{Endpoint, Engine, status};
use crate::holders::container::host_name;
use crate::holders::naming::short_digest;
use crate::{SandboxInfo, Setup};

/// The version of the labels' meaning.
const FORMAT: (&str, &str) = ("toolyard.format", "1");
const OWNER: &str = "toolyard.owner";
const TASK: &str = "toolyard.task";
const AFTERWARDS: &str = "toolyard.afterwards";
const STOP_GRACE_SECONDS: i32 = 2;

/// What becomes of a container when its last holder leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Afterwards {
    Run,
    Stop,
    Remove,
}

impl Afterwards {
    fn label(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Stop => "stop",
            Self::Remove => "remove",
        }
    }
}

/// A sandbox folder. Only processes that share one can see each other's locks, so each has its own containers.
pub(super) struct Owner {
    pub(super) id: String,
    pub(super) folder: PathBuf,
}

impl Owner {
    pub(super) fn new(setup: &Setup, endpoint: &Endpoint) -> Self {
        let folder = setup.sandbox_dir().join("docker");
        let machine = if endpoint.is_local() { String::new() } else { host_name() };
        Self { id: short_digest(format!("{machine}:{}", folder.display())), folder }
    }

    pub(super) fn label(&self, labels: &mut Value, task: &str, afterwards: Afterwards) {
        for (name, value) in [FORMAT, (OWNER, &self.id), (TASK, task), (AFTERWARDS, afterwards.label())] {
            labels[name] = value.into();
        }
    }

    pub(super) fn lock_folder(&self, container: &str) -> PathBuf {
        self.folder.join(".locks").join(container)
    }
}

/// A container of ours.
#[derive(Debug, PartialEq)]
pub(super) struct Found {
    pub(super) id: String,
    pub(super) afterwards: Afterwards,
    /// Its `id` is the container's name.
    pub(super) info: SandboxInfo,
}

impl Found {
    fn read(container: ContainerSummary) -> Option<Self> {
        let mut labels = container.labels?;
        let afterwards = [Afterwards::Run, Afterwards::Stop, Afterwards::Remove];
        let afterwards = afterwards
            .into_iter()
            .find(|choice| labels.get(AFTERWARDS).is_some_and(|label| label == choice.label()))?;
        // A container made from a commit of ours inherits the labels, but not the name.
        let name = container
            .names?
            .iter()
            .find_map(|name| name.strip_prefix('/').filter(|name| is_our_name(name)))?
            .to_owned();
        let info = SandboxInfo {
            backend: "docker".into(),
            id: name,
            task: labels.remove(TASK)?,
            image: container.image.unwrap_or_default(),
            state: container.state.map(|state| state.to_string()).unwrap_or_default(),
            in_use: false,
        };
        Some(Self { id: container.id?, afterwards, info })
    }
}

fn is_our_name(name: &str) -> bool {
    let fingerprint = name.strip_prefix("toolyard-").and_then(|rest| rest.rsplit_once('-')).map(|(_, last)| last);
    fingerprint.is_some_and(|digits| digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Engine {
    pub(super) async fn containers(&self, owner: &Owner) -> Result<Vec<Found>, String> {
        let labels = vec![format!("{}={}", FORMAT.0, FORMAT.1), format!("{OWNER}={}", owner.id)];
        let options =
            ListContainersOptions { all: true, filters: Some([("label".into(), labels)].into()), ..Default::default() };
        let listed =
            self.api.list_containers(Some(options)).await.map_err(|error| self.failure("list containers", &error))?;
        Ok(listed.into_iter().filter_map(Found::read).collect())
    }

    /// Stops or removes a container, which may be gone already.
    pub(super) async fn dispose(&self, container: &str, how: Afterwards) -> Result<(), String> {
        let outcome = match how {
            Afterwards::Run => Ok(()),
            Afterwards::Stop => {
                let options = StopContainerOptions { t: Some(STOP_GRACE_SECONDS), ..Default::default() };
                self.api.stop_container(container, Some(options)).await
            }
            Afterwards::Remove => {
                let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
                self.api.remove_container(container, Some(options)).await
            }
        };
        match outcome {
            Err(error) if status(&error) != Some(404) => {
                Err(self.failure(&format!("{} {container}", how.label()), &error))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_version_1_are_still_read_but_not_under_another_name() {
        let sample = include_str!("../../tests/samples/docker-labels-v1.json");
        let found = Found::read(serde_json::from_str(sample).unwrap()).unwrap();
        assert_eq!((found.afterwards, &*found.info.task, &*found.info.state), (Afterwards::Stop, "Task 7", "exited"));
        assert_eq!(Found::read(serde_json::from_str(&sample.replace("/toolyard-", "/mine-")).unwrap()), None);
    }
}
