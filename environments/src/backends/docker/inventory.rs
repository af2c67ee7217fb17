//! Finding, stopping and removing our containers, which are known by their labels alone.

use std::path::PathBuf;

use bollard::errors::Error as EngineError;
use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions, StopContainerOptions};
use serde_json::{Value, json};

use super::engine::{Endpoint, Engine, is_not_found};
use super::socket;
use crate::sandbox::naming::{host_name, short_digest};
use crate::{Error, SandboxInfo, Setup};

/// The label that holds the version of the other labels' meaning.
const FORMAT: &str = "toolyard.format";
const FORMAT_VERSION: &str = "1";
const OWNER: &str = "toolyard.owner";
const TASK: &str = "toolyard.task";
const AFTERWARDS: &str = "toolyard.afterwards";
/// The label that holds the path of the project, if the container was made for one.
const PROJECT: &str = "toolyard.project";
const STOP_GRACE_SECONDS: i32 = 2;

/// What becomes of a container when its last holder leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Afterwards {
    Run,
    Stop,
    Remove,
}

impl Afterwards {
    fn from_label(label: &str) -> Option<Self> {
        [Self::Run, Self::Stop, Self::Remove].into_iter().find(|choice| choice.label() == label)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Stop => "stop",
            Self::Remove => "remove",
        }
    }
}

/// The sandbox folder that a container belongs to.
///
/// Only processes that share a folder can see each other's locks, so each folder has containers of its own.
pub(super) struct Owner {
    pub(super) id: String,
    pub(super) folder: PathBuf,
    /// The project that this process works on. The folder's other containers may be those of other projects.
    pub(super) project: Option<String>,
}

impl Owner {
    pub(super) fn new(setup: &Setup, endpoint: &Endpoint) -> Self {
        let folder = setup.sandbox_dir().join("docker");
        let machine = if endpoint.is_local() { String::new() } else { host_name() };
        let project = setup.project.as_ref().map(|project| project.to_string_lossy().into_owned());
        Self { id: short_digest(format!("{machine}:{}", folder.display())), folder, project }
    }

    pub(super) fn label(&self, labels: &mut Value, task: &str, afterwards: Afterwards) {
        for (name, value) in
            [(FORMAT, FORMAT_VERSION), (OWNER, &self.id), (TASK, task), (AFTERWARDS, afterwards.label())]
        {
            labels[name] = value.into();
        }
        if let Some(project) = &self.project {
            labels[PROJECT] = project.as_str().into();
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
    pub(super) project: Option<String>,
    /// The description for users, whose `id` is the container's name.
    pub(super) info: SandboxInfo,
}

impl Found {
    fn read(container: ContainerSummary) -> Option<Self> {
        let mut labels = container.labels?;
        let afterwards = Afterwards::from_label(labels.get(AFTERWARDS)?)?;
        // A container made from a commit of ours inherits the labels, but not the name.
        let names = container.names?;
        let name = names.iter().filter_map(|name| name.strip_prefix('/')).find(|name| is_our_name(name))?;
        let info = SandboxInfo {
            backend: "docker".into(),
            id: name.to_owned(),
            task: labels.remove(TASK)?,
            image: container.image.unwrap_or_default(),
            state: container.state.map(|state| state.to_string()).unwrap_or_default(),
            in_use: false,
        };
        Some(Self { id: container.id?, afterwards, project: labels.remove(PROJECT), info })
    }
}

fn is_our_name(name: &str) -> bool {
    let fingerprint = name.strip_prefix("toolyard-").and_then(|rest| rest.rsplit_once('-')).map(|(_, last)| last);
    fingerprint.is_some_and(|digits| digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Reads an entry of the list, with Docker's word in place of a state that only Podman has.
fn with_dockers_state(mut container: Value) -> Result<ContainerSummary, EngineError> {
    let stated = container.as_object_mut().and_then(|fields| fields.remove("State")).unwrap_or_default();
    let state = match stated.as_str() {
        Some("stopped") => Some(ContainerSummaryStateEnum::EXITED),
        Some("configured" | "initialized") => Some(ContainerSummaryStateEnum::CREATED),
        _ => serde_json::from_value(stated).ok(),
    };
    Ok(ContainerSummary { state, ..serde_json::from_value(container)? })
}

impl Engine {
    /// Lists the owner's containers, or only those of one task.
    pub(super) async fn containers(&self, owner: &Owner, task: Option<&str>) -> Result<Vec<Found>, Error> {
        let mut labels = vec![format!("{FORMAT}={FORMAT_VERSION}"), format!("{OWNER}={}", owner.id)];
        labels.extend(task.map(|task| format!("{TASK}={task}")));
        let listed = self.list_labelled(labels).await.map_err(|error| self.failure("list containers", &error))?;
        Ok(listed.into_iter().filter_map(Found::read).collect())
    }

    async fn list_labelled(&self, labels: Vec<String>) -> Result<Vec<ContainerSummary>, EngineError> {
        let filters = Some([("label".into(), labels.clone())].into());
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        match (self.api.list_containers(Some(options)).await, self.socket()) {
            // One state that Docker lacks makes bollard refuse the whole list.
            (Err(EngineError::JsonDataError { .. }), Some(socket)) => {
                let listed = socket::list_containers(&socket, &json!({"label": labels})).await?;
                listed.into_iter().map(with_dockers_state).collect()
            }
            (listed, _) => listed,
        }
    }

    /// Stops or removes a container, which may be gone already.
    pub(super) async fn dispose(&self, container: &str, how: Afterwards) -> Result<(), Error> {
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
            Err(error) if !is_not_found(&error) => Err(self.failure(&format!("{} {container}", how.label()), &error)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::stand_in;
    use super::*;

    #[tokio::test]
    async fn a_state_that_only_podman_has_does_not_spoil_the_list() {
        let sample: Value = serde_json::from_str(include_str!("../../../tests/samples/docker-labels-v1.json")).unwrap();
        let listed = ["running", "stopped", "initialized", "bad state"].map(|state| {
            let mut container = sample.clone();
            container["State"] = state.into();
            container
        });
        let podman = stand_in::start(move |_| stand_in::reply(200, &json!(listed).to_string()));
        let owner = Owner { id: "any".into(), folder: PathBuf::new(), project: None };
        let found = podman.engine.containers(&owner, None).await.unwrap();
        let states: Vec<_> = found.iter().map(|found| found.info.state.as_str()).collect();
        assert_eq!(states, ["running", "exited", "created", ""]);
    }

    #[test]
    fn labels_of_version_1_are_still_read_but_not_under_another_name() {
        let sample = include_str!("../../../tests/samples/docker-labels-v1.json");
        let found = Found::read(serde_json::from_str(sample).unwrap()).unwrap();
        assert_eq!((found.afterwards, &*found.info.task, &*found.info.state), (Afterwards::Stop, "Task 7", "exited"));
        assert_eq!(Found::read(serde_json::from_str(&sample.replace("/toolyard-", "/mine-")).unwrap()), None);
    }
}
