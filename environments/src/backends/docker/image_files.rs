//! Finds out whether an image has files in `/workspace`, which a mount there would hide.

use bollard::errors::Error as EngineError;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{CreateContainerOptions, DownloadFromContainerOptions};
use futures_util::StreamExt;

use super::engine::{Engine, is_not_found};
use super::inventory::{Afterwards, Owner};
use super::plan::{Plan, WORKSPACE};
use crate::Error;

/// The headers of a folder and of its first entry lie within this much of the folder's archive.
const ARCHIVE_START_BYTES: usize = 32 << 10;

/// Looks into the plan's image through a container that is never started.
///
/// That container has the plan's name, whose gate the caller holds, and is labelled for removal in case of a crash.
pub(super) async fn has_workspace_files(engine: &Engine, owner: &Owner, plan: &Plan) -> Result<bool, Error> {
    let failure = |error: EngineError| engine.failure(&format!("look into the image {}", plan.image()), &error);
    let mut request = serde_json::json!({"Image": plan.image(), "Entrypoint": ["true"]});
    request["Labels"] = plan.request["Labels"].clone();
    owner.label(&mut request["Labels"], &plan.task, Afterwards::Remove);
    let body: ContainerCreateBody = serde_json::from_value(request).map_err(|error| failure(error.into()))?;
    let options = CreateContainerOptions { name: Some(plan.name.clone()), platform: plan.platform().into() };
    let id = engine.api.create_container(Some(options), body).await.map_err(failure)?.id;
    let archive = start_of_archive(engine, &id).await;
    engine.dispose(&id, Afterwards::Remove).await?;
    match archive {
        Ok(archive) => Ok(has_second_entry(&archive)),
        Err(error) if is_not_found(&error) => Ok(false),
        // A proxy in front of the engine may forbid archives, which is no reason to refuse the workspace.
        Err(error) => {
            tracing::warn!("{}; any files that it has in {WORKSPACE} are hidden", failure(error));
            Ok(false)
        }
    }
}

async fn start_of_archive(engine: &Engine, container: &str) -> Result<Vec<u8>, EngineError> {
    // The dot makes the engine follow a link, as it would for a mount.
    let options = DownloadFromContainerOptions { path: format!("{WORKSPACE}/.") };
    let mut parts = std::pin::pin!(engine.api.download_from_container(container, Some(options)));
    let mut archive = Vec::new();
    while archive.len() < ARCHIVE_START_BYTES
        && let Some(part) = parts.next().await
    {
        archive.extend(part?);
    }
    Ok(archive)
}

/// The first entry of an archive is the folder itself.
fn has_second_entry(archive: &[u8]) -> bool {
    let mut archive = tar::Archive::new(archive);
    let Ok(entries) = archive.entries() else { return false };
    entries.flatten().nth(1).is_some()
}
