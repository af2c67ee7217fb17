//! The folder that `--project` names, and its copies.

use std::path::{Path, PathBuf};

use toolyard_environments::{Pool, Setup};
use toolyard_registry::Host;

use crate::error::BuildError;

/// Checks the folder that the settings name, and returns its real path.
pub(super) fn locate(setup: &Setup, named: &Path) -> Result<PathBuf, BuildError> {
    let refusal = |problem: &str| {
        let message = format!(
            "The project {} {problem}. Check --project, TOOLYARD_PROJECT or the setting `project`.",
            named.display()
        );
        BuildError::Setup(message.into())
    };
    if named.as_os_str().is_empty() {
        return Err(refusal("is an empty path"));
    }
    let folder =
        setup.host_path(named).canonicalize().map_err(|cause| refusal(&format!("cannot be found: {cause}")))?;
    if !folder.is_dir() {
        return Err(refusal("is not a folder"));
    }
    if folder.parent().is_none() {
        return Err(refusal("is the whole file system"));
    }
    if folder.to_str().is_none() {
        return Err(refusal("has a path that is not UTF-8"));
    }
    Ok(folder)
}

/// Has the project copied to the sandboxes, if the backend cannot reach it. Undo has to be set up first.
#[cfg_attr(not(feature = "history"), expect(unused_variables, reason = "there is no mirror to give the host to"))]
pub(super) fn install_mirror(host: &Host, pool: &Pool) -> Result<(), BuildError> {
    if pool.copies_project() && !cfg!(feature = "history") {
        let refusal = "This backend needs a copy of the project. Build toolyard with the feature `history`.";
        return Err(BuildError::Setup(refusal.into()));
    }
    #[cfg(feature = "history")]
    toolyard_history::Mirror::install(host, pool);
    Ok(())
}
