//! Turns the settings, the pod template and a workspace's options into a pod's manifest. Nothing here does any I/O.
//!
//! There are three layers. Our defaults come first, and the template is merged over them. What a workspace has asked
//! for, and what toolyard depends on, comes last.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value, json};

use super::labels::{self, Owner};
use super::quantity::amount;
use super::status::CONTAINER;
use super::template::Template;
use crate::sandbox::naming::short_digest;
use crate::{Error, ErrorKind, SandboxSpec, Settings, compact_script};

const KEEPER: &str = include_str!("keeper.sh");
const LEASE_SECONDS: RangeInclusive<u64> = 10..=86_400;
const START_SECONDS: RangeInclusive<u64> = 1..=86_400;
/// The user of a restricted pod, unless the template or the workspace names another by number.
const RESTRICTED_USER: u64 = 1_000;
/// What root needs to own files, to act as another user and to end that user's commands.
const ROOT_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
const FILES_VOLUME: &str = "toolyard-files";

/// One pod as it should be.
pub(super) struct Plan {
    pub(super) task: String,
    /// A digest of the manifest. A pod is shared or adopted only under the same settings.
    pub(super) fingerprint: String,
    /// The manifest, which lacks only the pod's name.
    pub(super) pod: Value,
    /// The manifest of the claim that keeps the task's files, if there is to be one.
    pub(super) claim: Option<Value>,
    pub(super) has_network: bool,
    pub(super) lease: Duration,
}

impl Plan {
    pub(super) fn new(
        settings: &Settings,
        template: &Template,
        owner: &Owner,
        spec: &SandboxSpec,
    ) -> Result<Self, Error> {
        check_settings(settings).map_err(Error::Unavailable)?;
        let has_network = has_network(settings, template, spec)?;
        let claim = storage_class(settings).map(|class| claim(settings, class, owner, &spec.task));

        let mut pod = json!({"spec": {
            "enableServiceLinks": false,
            // The keeper ignores SIGTERM, so a longer grace would only delay a deletion.
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        }});
        json_patch::merge(&mut pod, &template.pod);
        let user = choose_user(settings, template, spec)?;
        let mut container = json!({"securityContext": security_context(user)});
        json_patch::merge(&mut container, &template.container);

        let lease = settings.cloud_idle_seconds.to_string();
        let required = json!({
            "name": CONTAINER,
            "image": spec.image.as_ref().unwrap_or(&settings.kubernetes_image),
            "command": ["bash", "-pc", compact_script(KEEPER), "toolyard-keeper", lease],
            "securityContext": {"runAsUser": user},
        });
        json_patch::merge(&mut container, &required);
        set_resources(&mut container, settings, spec);
        mount_files(&mut pod, &mut container, user, claim.as_ref());

        let required = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": owner.metadata(&spec.task),
            "spec": {"restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container]},
        });
        json_patch::merge(&mut pod, &required);
        if !has_network {
            pod["metadata"]["labels"][labels::NETWORK] = "none".into();
        }
        // The annotation holds only the start of a very long task, so the whole of it is added here.
        let fingerprint = short_digest(json!([pod, spec.task]).to_string());
        pod["metadata"]["labels"][labels::PLAN] = fingerprint.as_str().into();
        labels::note_start_timeout(&mut pod["metadata"], settings.kubernetes_start_timeout);

        let lease = Duration::from_secs(settings.cloud_idle_seconds);
        Ok(Self { task: spec.task.clone(), fingerprint, pod, claim, has_network, lease })
    }

    /// Returns the limit on the sandbox's memory, as Kubernetes writes it, if there is one.
    pub(super) fn memory_limit(&self) -> Option<&str> {
        self.pod["spec"]["containers"][0]["resources"]["limits"]["memory"].as_str()
    }
}

/// Returns the storage class of the claims that keep tasks' files, or `None` if files end with their pod.
pub(super) fn storage_class(settings: &Settings) -> Option<&str> {
    settings.kubernetes_storage_class.as_deref().filter(|_| settings.container_persistent)
}

fn check_settings(settings: &Settings) -> Result<(), String> {
    for (key, seconds, range) in [
        ("cloud_idle_seconds", settings.cloud_idle_seconds, LEASE_SECONDS),
        ("kubernetes_start_timeout", settings.kubernetes_start_timeout, START_SECONDS),
    ] {
        if !range.contains(&seconds) {
            return Err(format!(
                "terminal.{key} is {seconds}; set it to between {} and {}.",
                range.start(),
                range.end()
            ));
        }
    }
    if !(0.0..=1.0).contains(&settings.kubernetes_request_share) {
        return Err("terminal.kubernetes_request_share has to be between 0 and 1.".into());
    }
    if !(settings.container_cpu == 0.0 || settings.container_cpu >= 0.01) {
        return Err("terminal.container_cpu has to be at least 0.01, or 0 for no limit.".into());
    }
    if storage_class(settings).is_some() && settings.container_disk == 0 {
        return Err("terminal.container_disk is the size of each task's claim, so it cannot be 0.".into());
    }
    Ok(())
}

fn unsupported(message: &str) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

fn has_network(settings: &Settings, template: &Template, spec: &SandboxSpec) -> Result<bool, Error> {
    if spec.network == Some(true) && !settings.kubernetes_network {
        return Err(unsupported("A workspace cannot have a network, since terminal.kubernetes_network is off."));
    }
    if spec.network.unwrap_or(settings.kubernetes_network) {
        return Ok(true);
    }
    if !settings.kubernetes_enforces_network_policies {
        return Err(unsupported(
            "`network: false` is refused, because a cluster may accept a network policy and ignore it. If this one \
             enforces them, set terminal.kubernetes_enforces_network_policies to true.",
        ));
    }
    if template.pod["spec"]["hostNetwork"] == true {
        return Err(unsupported(
            "`network: false` is refused, because no policy holds for the template's hostNetwork.",
        ));
    }
    Ok(false)
}

/// Returns the number of the pod's user, or `None` to leave that to the image.
///
/// A pod that starts as root can act as any user later, so a workspace's user counts only if the pod may not do that.
fn choose_user(settings: &Settings, template: &Template, spec: &SandboxSpec) -> Result<Option<u64>, Error> {
    let of_container = template.container["securityContext"]["runAsUser"].as_u64();
    let of_template = of_container.or(template.pod["spec"]["securityContext"]["runAsUser"].as_u64());
    if !settings.kubernetes_restricted {
        return Ok(of_template);
    }
    let of_workspace = spec.user.as_deref().and_then(|user| if user == "root" { Some(0) } else { user.parse().ok() });
    match of_workspace.or(of_template).unwrap_or(RESTRICTED_USER) {
        0 => Err(unsupported("A pod cannot run as root, since terminal.kubernetes_restricted is on.")),
        user => Ok(Some(user)),
    }
}

fn is_root(user: Option<u64>) -> bool {
    user.unwrap_or(0) == 0
}

/// Returns the container's default rights. For any user but root they meet the "restricted" standard.
fn security_context(user: Option<u64>) -> Value {
    let mut context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    if is_root(user) {
        context["capabilities"]["add"] = json!(ROOT_CAPABILITIES);
    } else {
        context["runAsNonRoot"] = true.into();
    }
    context
}

/// Sets the limits and requests. A workspace overrules the template, and the template overrules the settings.
fn set_resources(container: &mut Value, settings: &Settings, spec: &SandboxSpec) {
    let share = settings.kubernetes_request_share;
    let millicpus = (settings.container_cpu * 1_000.0).round() as u64;
    for (name, unit, of_workspace, of_settings, share) in [
        ("cpu", "m", spec.millicpus.map(u64::from), millicpus, share),
        ("memory", "Mi", spec.memory_mb, settings.container_memory, share),
        // Few tasks come near their disk limit, and reserving it would leave room for only a few pods on a node.
        ("ephemeral-storage", "Mi", None, settings.container_disk, 0.0),
        (settings.kubernetes_gpu_resource.as_str(), "", None, settings.kubernetes_gpus.into(), 1.0),
    ] {
        let template_sets = |table: &str| of_workspace.is_none() && !container["resources"][table][name].is_null();
        let limit = of_workspace.unwrap_or(of_settings);
        let is_gpu = name == settings.kubernetes_gpu_resource;
        if template_sets("limits") || (limit == 0 && !(is_gpu && template_sets("requests"))) {
            continue;
        }
        let mut resources = json!({"limits": {name: format!("{limit}{unit}")}});
        if template_sets("requests") {
            // The API server refuses a request that is above its limit, and one for GPUs that differs from it.
            let request = &container["resources"]["requests"][name];
            if is_gpu || amount(request) > amount(&resources["limits"][name]) {
                resources["limits"][name] = request.clone();
            }
        } else {
            resources["requests"][name] = format!("{}{unit}", (limit as f64 * share).ceil()).into();
        }
        json_patch::merge(container, &json!({ "resources": resources }));
    }
}

fn claim(settings: &Settings, class: &str, owner: &Owner, task: &str) -> Value {
    let mut metadata = owner.metadata(task);
    metadata["name"] = labels::object_name(task, &short_digest(format!("{}:{task}", owner.id))).into();
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata,
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{}Mi", settings.container_disk)}},
        },
    })
}

/// Puts `/workspace` and the home folder on the claim, or on an empty volume for a user who may write nowhere else.
///
/// Root without a claim gets no volume, so that what the image has in those folders stays in view.
fn mount_files(pod: &mut Value, container: &mut Value, user: Option<u64>, claim: Option<&Value>) {
    let volume = match claim {
        Some(claim) => json!({"name": FILES_VOLUME, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}),
        None if is_root(user) => return,
        None => json!({"name": FILES_VOLUME, "emptyDir": {}}),
    };
    append(&mut pod["spec"]["volumes"], volume);
    let home = if is_root(user) { "/root" } else { "/home/toolyard" };
    for (path, part) in [("/workspace", "workspace"), (home, "home")] {
        if !has_item(&container["volumeMounts"], "mountPath", path) {
            append(&mut container["volumeMounts"], json!({"name": FILES_VOLUME, "mountPath": path, "subPath": part}));
        }
    }
    if !has_item(&container["env"], "name", "HOME") {
        append(&mut container["env"], json!({"name": "HOME", "value": home}));
    }
    if !is_root(user) {
        // The group makes a claim writable, and keeps a user whom the image does not know out of root's group.
        let mut context = json!({"runAsUser": user, "runAsGroup": user, "fsGroup": user});
        json_patch::merge(&mut context, &pod["spec"]["securityContext"]);
        pod["spec"]["securityContext"] = context;
    }
}

fn has_item(list: &Value, key: &str, value: &str) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(|item| item[key] == value))
}

fn append(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(settings: &Settings, template: &str, spec: &SandboxSpec) -> Result<Plan, Error> {
        let owner = Owner { id: "owner".into(), folder: "/".into() };
        Plan::new(settings, &Template::parse(template).unwrap(), &owner, spec)
    }

    #[test]
    fn a_workspace_overrules_the_template_and_the_template_the_settings() {
        let settings = Settings { kubernetes_gpus: 2, kubernetes_request_share: 0.5, ..Settings::default() };
        let template = "
            spec:
              runtimeClassName: gvisor
              fieldOfALaterVersion: true
              securityContext:
              containers:
                - resources: {limits: {cpu: 8, memory: 64Gi}}";
        let spec = SandboxSpec { memory_mb: Some(300), ..SandboxSpec::new("task") };
        let pod = plan(&settings, template, &spec).unwrap().pod;
        let resources = json!({
            "limits": {"cpu": 8, "memory": "300Mi", "ephemeral-storage": "51200Mi", "nvidia.com/gpu": "2"},
            "requests": {"memory": "150Mi", "ephemeral-storage": "0Mi", "nvidia.com/gpu": "2"},
        });
        assert_eq!(pod["spec"]["containers"][0]["resources"], resources);
        assert_eq!(pod["spec"]["runtimeClassName"], "gvisor");
        assert_eq!(pod["spec"]["fieldOfALaterVersion"], true);
        assert_eq!(pod["spec"]["securityContext"]["seccompProfile"]["type"], "RuntimeDefault");
    }

    #[test]
    fn a_request_of_the_template_raises_a_lower_limit_of_the_settings() {
        let template = "spec: {containers: [{resources: {requests: {cpu: 500m, memory: 8Gi, nvidia.com/gpu: 1}}}]}";
        let limits = json!({"cpu": "1000m", "memory": "8Gi", "ephemeral-storage": "51200Mi", "nvidia.com/gpu": 1});
        for kubernetes_gpus in [0, 2] {
            let settings = Settings { kubernetes_gpus, ..Settings::default() };
            let pod = plan(&settings, template, &SandboxSpec::new("task")).unwrap().pod;
            assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], limits);
        }
    }

    #[test]
    fn no_network_is_refused_unless_it_can_be_enforced() {
        let spec = SandboxSpec { network: Some(false), ..SandboxSpec::new("task") };
        let enforcing = Settings { kubernetes_enforces_network_policies: true, ..Settings::default() };
        let refusal = |settings, template| plan(settings, template, &spec).err().map(|error| error.kind());
        let usual = Settings::default();
        assert_eq!(refusal(&usual, "{}"), Some(ErrorKind::Unsupported));
        assert_eq!(refusal(&enforcing, "spec: {hostNetwork: true}"), Some(ErrorKind::Unsupported));
        assert_eq!(refusal(&enforcing, "{}"), None);
    }

    #[test]
    fn kubernetes_finds_nothing_to_rewrite_in_the_keeper() {
        let keeper = compact_script(KEEPER);
        assert!(!keeper.contains("$$") && !keeper.contains("$("), "{keeper}");
    }
}
