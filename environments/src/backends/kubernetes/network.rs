//! The network policy that cuts off the pods which are to have no network.

use serde_json::{Value, json};

use super::api::{Api, NETWORK_POLICIES};
use super::labels::NETWORK;
use crate::Error;

/// The policy's name. `deploy/` has the same policy, so that a server in the cluster needs no right to create one.
pub(super) const POLICY: &str = "toolyard-no-network";

/// A policy that names both directions and allows nothing in either.
fn rules() -> Value {
    json!({"podSelector": {"matchLabels": {NETWORK: "none"}}, "policyTypes": ["Ingress", "Egress"]})
}

/// Creates the policy if it is missing, and fails if it has been changed.
pub(super) async fn ensure_policy(api: &Api) -> Result<(), Error> {
    let found = api.get::<Value>(NETWORK_POLICIES, POLICY).await;
    match found.map_err(|cause| api.failure(&format!("read the network policy {POLICY}"), &cause))? {
        Some(policy) if policy["spec"] == rules() => Ok(()),
        Some(_) => Err(Error::Unavailable(format!(
            "The network policy {POLICY} has been changed, so it may not cut a pod off. Delete it, and try again."
        ))),
        None => {
            let policy = json!({
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": POLICY},
                "spec": rules(),
            });
            let created = api.create(NETWORK_POLICIES, &policy).await;
            created.map_err(|cause| api.failure(&format!("create the network policy {POLICY}"), &cause))
        }
    }
}
