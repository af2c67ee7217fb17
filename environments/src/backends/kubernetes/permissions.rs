//! The permissions that the backend needs, and asking the cluster for each.

use futures_util::future::join_all;
use serde_json::json;

use super::api::{Api, CLAIMS, EVENTS, Kind, NETWORK_POLICIES, PODS};
use super::network::POLICY;
use super::plan::storage_class;
use crate::{Finding, Settings};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// One verb on one kind of object.
struct Permission {
    verb: &'static str,
    kind: Kind,
    /// The subresource, or nothing for the object itself.
    part: &'static str,
    /// The one object that the permission is needed for, or nothing for all.
    name: &'static str,
    purpose: &'static str,
}

impl Permission {
    fn new(verb: &'static str, kind: Kind, purpose: &'static str) -> Self {
        Self { verb, kind, part: "", name: "", purpose }
    }

    async fn check(self, api: &Api) -> Finding {
        let Self { verb, kind, part, name, purpose } = self;
        let namespace = &api.namespace;
        let question = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "namespace": namespace, "verb": verb, "group": kind.group, "resource": kind.plural,
                "subresource": part, "name": name,
            }},
        });
        let action = format!("{verb} {}/{part}", kind.plural);
        let action = action.trim_end_matches('/');
        match api.ask(REVIEWS, &question).await {
            Ok(review) if review["status"]["allowed"] == true => Finding::works("permission", action),
            Ok(_) => Finding::fails(
                "permission",
                format!("{action} is denied, and is needed to {purpose}. Grant it in the namespace {namespace}."),
            ),
            Err(cause) => Finding::fails("permission", api.failure(&format!("review `{action}`"), &cause).to_string()),
        }
    }
}

/// Checks each permission that these settings call for.
pub(super) async fn check(api: &Api, settings: &Settings) -> Vec<Finding> {
    let mut needed = vec![
        Permission::new("create", PODS, "make a sandbox"),
        Permission::new("get", PODS, "look at a sandbox"),
        Permission::new("list", PODS, "find sandboxes"),
        Permission::new("watch", PODS, "hear that a sandbox has started or ended"),
        Permission::new("delete", PODS, "remove a sandbox"),
        // A WebSocket opens with a GET, and later versions of Kubernetes ask for `create` as well.
        Permission { part: "exec", ..Permission::new("get", PODS, "run commands") },
        Permission { part: "exec", ..Permission::new("create", PODS, "run commands") },
        Permission::new("list", EVENTS, "say why a sandbox does not start"),
    ];
    if storage_class(settings).is_some() {
        needed.extend(["get", "create"].map(|verb| Permission::new(verb, CLAIMS, "keep a task's files")));
        needed.push(Permission::new("list", CLAIMS, "show the files that are kept"));
    }
    if settings.kubernetes_enforces_network_policies {
        let purpose = "cut a sandbox off";
        needed.push(Permission { name: POLICY, ..Permission::new("get", NETWORK_POLICIES, purpose) });
        if matches!(api.get::<serde::de::IgnoredAny>(NETWORK_POLICIES, POLICY).await, Ok(None)) {
            needed.push(Permission::new("create", NETWORK_POLICIES, purpose));
        }
    }
    join_all(needed.into_iter().map(|permission| permission.check(api))).await
}
