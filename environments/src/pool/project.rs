//! How a sandbox comes by the project: it sees the host's folder, mounts it, or gets a copy.
//!
//! This crate only says where a copy lives and when it has to be up to date. The pool's copier does the copying.

use std::path::Path;

use crate::sandbox::naming::{host_name, short_digest};
use crate::{Capabilities, Capability, SandboxSpec, Setup};

/// The folder, under a sandbox's home, that holds the copies of projects.
const COPIES: &str = ".toolyard/copies";

/// Whether there is a project that the backend's commands cannot reach.
pub(crate) fn is_copied(setup: &Setup, capabilities: Capabilities) -> bool {
    let reaches_folder = capabilities.has(Capability::HostFiles) || capabilities.has(Capability::MountsProject);
    setup.project.is_some() && !reaches_folder
}

/// Corrects what a backend declares: a sandbox whose changes to the project reach the host no longer protects it.
pub(crate) fn capabilities_with(setup: &Setup, declared: Capabilities) -> Capabilities {
    if setup.project.is_none() || declared.has(Capability::HostFiles) {
        return declared;
    }
    declared.without(Capability::ProtectsHost)
}

/// Returns the project's folder as a sandbox with this home directory names it.
///
/// A copy is alone in a folder that is ours, whose name differs for each machine, state folder and project. So
/// it never takes the place of something of the remote user's, and the copier has room for its own files beside it.
pub(crate) fn folder_in_sandbox(
    setup: &Setup,
    capabilities: Capabilities,
    spec: &SandboxSpec,
    home: &str,
) -> Option<String> {
    let project = setup.project.as_deref()?;
    if !is_copied(setup, capabilities) {
        return Some(project.to_string_lossy().into_owned());
    }
    // Tasks that share a machine share the copy too, as they share the folder on the local backend.
    let has_sandboxes = capabilities.has(Capability::OwnSandbox) || capabilities.has(Capability::Images);
    let task = if has_sandboxes { spec.task.as_str() } else { "" };
    let digest = short_digest(format!("{}\0{}\0{}\0{task}", host_name(), setup.home.display(), project.display()));
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    Some(format!("{}/{COPIES}/{digest}/{name}", home.trim_end_matches('/')))
}

/// Turns an absolute path inside the host's project into the same place in the sandbox's copy.
pub(crate) fn path_in_copy(path: &str, project: &Path, copy: &str) -> Option<String> {
    // Over SSH to this very machine, a copy may lie inside the project.
    if Path::new(path).starts_with(copy) {
        return None;
    }
    let rest = path.strip_prefix(project.to_str()?)?;
    (rest.is_empty() || rest.starts_with('/')).then(|| format!("{copy}{rest}"))
}

/// Returns the name of the folder or volume that holds a task's files. Each project has its own.
#[cfg(any(feature = "apptainer", feature = "docker"))]
pub(crate) fn storage_name(setup: &Setup, task: &str) -> String {
    let task = crate::sandbox::slug(task);
    match &setup.project {
        Some(project) => format!("{task}.p{}", short_digest(project.as_os_str().as_encoded_bytes())),
        None => task,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_inside_the_project_are_moved_to_the_copy() {
        let moved = |path| path_in_copy(path, Path::new("/home/ada/app"), "/root/copy/app");
        assert_eq!(moved("/home/ada/app").as_deref(), Some("/root/copy/app"));
        assert_eq!(moved("/home/ada/app/src/").as_deref(), Some("/root/copy/app/src/"));
        assert_eq!(moved("/home/ada/apple"), None);
        assert_eq!(moved("/etc/hosts"), None);
    }
}
