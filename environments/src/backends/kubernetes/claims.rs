//! The claims that keep tasks' files. They cost money for as long as they exist, so they are always shown. They hold
//! the only copy of those files, so toolyard never deletes one.

use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Object, Status};
use serde_json::Value;

use super::api::{Api, CLAIMS, status_of};
use super::labels::{self, Owner};
use crate::{Error, SandboxInfo, Settings};

type Claim = Object<Value, Value>;

/// Returns the id under which a claim is listed, which is also how `kubectl` names it.
pub(super) fn id(name: &str) -> String {
    format!("pvc/{name}")
}

/// Describes an owner's claims, including those made under earlier settings.
pub(super) async fn list(api: &Api, owner: &Owner, settings: &Settings) -> Result<Vec<SandboxInfo>, Error> {
    let cause = match api.list::<Claim>(CLAIMS, &ListParams::default().labels(&owner.selector())).await {
        Ok(claims) => return Ok(claims.iter().map(describe).collect()),
        Err(cause) => cause,
    };
    let failure = api.failure("list claims", &cause);
    if !status_of(&cause).is_some_and(Status::is_forbidden) {
        return Err(failure);
    }
    // Without a storage class, nobody is expected to have granted the permission.
    if settings.kubernetes_storage_class.is_some() {
        tracing::warn!("{failure}");
    }
    Ok(Vec::new())
}

fn describe(claim: &Claim) -> SandboxInfo {
    let size = claim.spec["resources"]["requests"]["storage"].as_str().unwrap_or_default();
    let state = if claim.metadata.deletion_timestamp.is_some() { "being deleted" } else { "kept" };
    let described = SandboxInfo::new("kubernetes", id(&claim.name_any()), labels::task_of(&claim.metadata));
    described.with_state(format!("{state} ({size})"))
}

/// Says that pruning has left this many claims, and how to be rid of them.
pub(super) fn tell_of_kept(api: &Api, owner: &Owner, settings: &Settings, count: usize) {
    let context = settings.kubernetes_context.as_ref().map(|context| format!(" --context {}", crate::quote(context)));
    tracing::warn!(
        "Claims with tasks' files are kept, and `toolyard env list` shows them ({count} now). To delete them all, with \
         their files: kubectl{} --namespace {} delete pvc --selector {}",
        context.unwrap_or_default(),
        api.namespace,
        owner.selector()
    );
}
