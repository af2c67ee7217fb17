//! The operator's pod template: reading it, and refusing what would break a promise of ours.

use serde_json::{Map, Value, json};

use super::labels::PREFIX;
use super::status::CONTAINER;
use crate::Setup;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The fields that a template may not set, each with the only value that it may repeat, and the reason.
const RESERVED: &[(&str, Value, &str)] = &[
    ("/spec/automountServiceAccountToken", Value::Bool(false), "a sandbox gets no token"),
    ("/spec/hostPID", Value::Bool(false), "the sandbox's own process 1 keeps its lease"),
    ("/spec/shareProcessNamespace", Value::Bool(false), "the sandbox's own process 1 keeps its lease"),
    ("/spec/containers/0/command", Value::Null, "toolyard's own first process keeps the lease"),
    ("/spec/containers/0/args", Value::Null, "toolyard's own first process keeps the lease"),
    ("/spec/containers/0/image", Value::Null, "the image is terminal.kubernetes_image, or the workspace's"),
    ("/metadata/namespace", Value::Null, "the namespace is terminal.kubernetes_namespace"),
];
/// The kinds of volume whose writes stay in the pod.
const PRIVATE_VOLUMES: [&str; 7] =
    ["emptyDir", "ephemeral", "configMap", "secret", "downwardAPI", "projected", "image"];
const TOP_LEVEL_KEYS: [&str; 4] = ["apiVersion", "kind", "metadata", "spec"];
/// The tables and lists that toolyard adds to. The API server checks the shape of everything else.
const TABLES: [&str; 5] = ["/metadata", "/metadata/labels", "/metadata/annotations", "/spec", "/spec/containers/0"];
const LISTS: [&str; 4] =
    ["/spec/containers", "/spec/volumes", "/spec/containers/0/env", "/spec/containers/0/volumeMounts"];

/// A checked template, with the sandbox's container taken out of the pod.
#[derive(Debug)]
pub(super) struct Template {
    pub(super) pod: Value,
    pub(super) container: Value,
}

impl Template {
    /// Reads the file that the settings name. With none, the template is empty.
    pub(super) fn load(setup: &Setup) -> Result<Self, String> {
        let Some(path) = &setup.settings.kubernetes_pod_template else { return Self::parse("{}") };
        let path = setup.host_path(path);
        let text = match std::fs::metadata(&path) {
            Ok(file) if file.len() > MAX_FILE_BYTES => Err("it is over the limit of 1 MiB".to_owned()),
            _ => std::fs::read_to_string(&path).map_err(|cause| cause.to_string()),
        };
        let template = text.and_then(|text| Self::parse(&text));
        template.map_err(|problem| format!("The pod template {} cannot be used: {problem}", path.display()))
    }

    /// Reads YAML or JSON that has a pod's `metadata` and `spec`.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let pod = serde_saphyr::from_str::<Map<String, Value>>(text).map_err(|cause| cause.to_string())?;
        if let Some(key) = pod.keys().find(|key| !TOP_LEVEL_KEYS.contains(&key.as_str())) {
            return Err(format!("`{key}` has to go under `spec` or `metadata`, as in a pod's manifest"));
        }
        let mut pod = Value::Object(pod);
        check_shape(&pod)?;
        check_reserved(&pod)?;
        let container = match pod["spec"]["containers"].take().as_array().map(Vec::as_slice) {
            None | Some([]) => json!({}),
            Some([only]) if only.is_object() && only.get("name").is_none_or(|name| name == CONTAINER) => only.clone(),
            Some(_) => {
                return Err(format!(
                    "it may have only the container `{CONTAINER}`, since another would outlive the lease. Put others \
                     under `initContainers`, with `restartPolicy: Always`"
                ));
            }
        };
        // Merging takes a null for an order to remove one of our defaults, which an empty key of YAML does not mean.
        let mut template = Self { pod: json!({}), container: json!({}) };
        json_patch::merge(&mut template.pod, &pod);
        json_patch::merge(&mut template.container, &container);
        Ok(template)
    }

    /// Whether the template leaves commands unable to change a node, or files that others keep.
    pub(super) fn is_isolated(&self) -> bool {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let mounts = items(&self.container["volumeMounts"]);
        let is_harmless = |volume: &Value| {
            let is_private = PRIVATE_VOLUMES.iter().any(|kind| volume.get(kind).is_some());
            let is_written = mounts.iter().any(|mount| mount["name"] == volume["name"] && mount["readOnly"] != true);
            // A socket of the node can be used through a read-only mount too.
            is_private || !(is_written || volume.get("hostPath").is_some())
        };
        let is_privileged = self.container["securityContext"]["privileged"] == true;
        !is_privileged && items(&self.pod["spec"]["volumes"]).iter().all(is_harmless)
    }
}

/// Returns the value at a JSON pointer, unless it is missing or null.
fn field<'a>(pod: &'a Value, pointer: &str) -> Option<&'a Value> {
    pod.pointer(pointer).filter(|value| !value.is_null())
}

fn dotted(pointer: &str) -> String {
    pointer[1..].replace('/', ".")
}

fn check_shape(pod: &Value) -> Result<(), String> {
    if let Some(pointer) = LISTS.iter().find(|pointer| field(pod, pointer).is_some_and(|value| !value.is_array())) {
        return Err(format!("`{}` has to be a list", dotted(pointer)));
    }
    match TABLES.iter().find(|pointer| field(pod, pointer).is_some_and(|value| !value.is_object())) {
        Some(pointer) => Err(format!("`{}` has to be a table", dotted(pointer))),
        None => Ok(()),
    }
}

fn check_reserved(pod: &Value) -> Result<(), String> {
    let refusal = |field: &str, reason: &str| Err(format!("remove `{field}`, because {reason}"));
    for (pointer, allowed, reason) in RESERVED {
        if field(pod, pointer).is_some_and(|value| value != allowed) {
            return refusal(&dotted(pointer), reason);
        }
    }
    if pod["spec"]["restartPolicy"].as_str().is_some_and(|policy| policy != "Never") {
        return refusal("spec.restartPolicy", "a pod has to stay ended once its lease has run out");
    }
    let tables = ["labels", "annotations"].into_iter().filter_map(|table| pod["metadata"][table].as_object());
    match tables.flat_map(Map::keys).find(|name| name.starts_with(PREFIX)) {
        Some(name) => refusal(name, "toolyard finds its pods by such names"),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_break_a_promise_or_has_the_wrong_shape_is_refused() {
        let cases = [
            ("spec: {automountServiceAccountToken: true}", "spec.automountServiceAccountToken"),
            ("spec: {restartPolicy: Always}", "spec.restartPolicy"),
            ("spec: {containers: [{command: [sleep]}]}", "command"),
            ("spec: {containers: [{name: sandbox}, {name: database}]}", "initContainers"),
            ("metadata: {labels: {toolyard.owner: me}}", "toolyard.owner"),
            ("nodeSelector: {pool: a}", "`nodeSelector` has to go under"),
            ("spec: {volumes: none}", "`spec.volumes` has to be a list"),
            ("spec: [7]", "`spec` has to be a table"),
        ];
        for (text, words) in cases {
            let problem = Template::parse(text).unwrap_err();
            assert!(problem.contains(words), "{text}: {problem}");
        }
    }

    #[test]
    fn a_shared_volume_ends_isolation_only_if_it_can_be_written() {
        let is_isolated = |volume: &str, read_only: bool| {
            let container = format!("{{volumeMounts: [{{name: data, mountPath: /data, readOnly: {read_only}}}]}}");
            let text = format!("spec: {{volumes: [{{name: data, {volume}: {{}}}}], containers: [{container}]}}");
            Template::parse(&text).unwrap().is_isolated()
        };
        assert!(is_isolated("emptyDir", false) && is_isolated("nfs", true));
        assert!(!is_isolated("nfs", false) && !is_isolated("hostPath", true));
    }
}
