//! This process's claim that a pod is in use. The last holder to leave deletes the pod.

use std::sync::Arc;

use super::api::Api;
use super::watch::Tracker;
use crate::Error;
use crate::sandbox::Hold;
use crate::sandbox::locks::lock_failure;

/// One holder's share of a pod, which may not exist or run yet.
pub(super) struct HeldPod {
    pub(super) api: Arc<Api>,
    pub(super) name: String,
    pub(super) tracker: Tracker,
    /// Whether another process, alive or dead, made the pod. Its lease may then be about to run out.
    pub(super) is_adopted: bool,
    pub(super) hold: Hold,
}

impl HeldPod {
    /// Stops holding the pod, and deletes it unless it still serves another holder.
    pub(super) async fn release(self) -> Result<(), Error> {
        let gate = self.hold.leave().await.map_err(lock_failure)?;
        if gate.has_holders().map_err(lock_failure)? && self.tracker.ending().is_none() {
            return Ok(());
        }
        self.api.delete_pod(&self.name).await
    }

    /// Releases a pod that did not start, and returns the reason why it did not.
    pub(super) async fn give_up(self, reason: Error) -> Error {
        if let Err(cause) = self.release().await {
            tracing::debug!("a pod that did not start is left for a later sweep: {cause}");
        }
        reason
    }
}
