//! Images named by a URL, converted once and kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cli::{Cli, run};
use crate::Progress;
use crate::sandbox::locks::Gate;
use crate::sandbox::naming::slug;

const BUILD_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// Returns the file or folder to start instances from, and builds it first if it is named by a URL.
pub(super) async fn locate(cli: &Cli, cache: &Path, image: &str, progress: &Progress) -> Result<PathBuf, String> {
    let local = cli.setup.host_path(image);
    if local.exists() {
        return Ok(local);
    }
    let names_a_file = image.starts_with(['/', '~', '.']) || (image.ends_with(".sif") && !image.contains("://"));
    if names_a_file {
        return Err(format!("The image {} does not exist. Check TERMINAL_SINGULARITY_IMAGE.", local.display()));
    }
    let source = source_of(image);
    let cached = cache.join(format!("{}.sif", slug(&source)));
    let _gate = Gate::enter(cached.with_extension("lock")).await.map_err(|cause| cause.to_string())?;
    if !cached.exists() {
        progress(&format!("building {} from {source}", cached.display()));
        let failed = |cause: String| {
            format!("Apptainer cannot build an image from {source}: {cause}. Check TERMINAL_SINGULARITY_IMAGE.")
        };
        let partial = cached.with_extension("partial");
        // A download needs the user's proxy and registry settings.
        let mut command = cli.command();
        command.envs(&cli.setup.variables).args(["build", "--force", "--"]).arg(&partial).arg(&source);
        if let Err(cause) = run(&mut command, BUILD_DEADLINE).await {
            _ = fs::remove_file(&partial);
            return Err(failed(cause));
        }
        fs::rename(&partial, &cached).map_err(|cause| failed(cause.to_string()))?;
    }
    Ok(cached)
}

/// Returns the URL of an image.
///
/// A bare name means what it does to Docker, so that a task can name one image for every backend.
fn source_of(image: &str) -> String {
    let local_kinds = ["docker-daemon:", "docker-archive:", "oci:", "oci-archive:"];
    let is_url = image.contains("://") || local_kinds.iter().any(|kind| image.starts_with(kind));
    if is_url { image.to_owned() } else { format!("docker://{image}") }
}
