//! How a pod is made, shared and removed, and what is said of one that cannot start.

use serde_json::{Value, json};
use toolyard::registry::WorkspaceSpec;
use toolyard_tests::{eventually, shell};

use crate::rig::{assert_error, terminal, terminal_in};
use crate::site::{Progress, Site, kubectl};

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_workspace_gets_its_limits_and_its_pod_holds_no_secret() {
    let mut site = Site::new().await;
    site.rig.set("PASSED", "marlin-4711");
    site.rig.set("TERMINAL_ENV_PASSTHROUGH", "PASSED");
    let runtime = site.rig.start().await;
    let task = "../Task 7\n任务";
    let spec = WorkspaceSpec::default().with_cpus(0.5).with_memory_mb(200).with_user("nobody");
    runtime.host().open_workspace(task, &spec.with_env("KEY", "swordfish-4711")).await.unwrap();
    let look = "echo $(id -un) ${#KEY} ${#PASSED}; ls /var/run/secrets 2>/dev/null; \
                cat /sys/fs/cgroup/memory{.max,/memory.limit_in_bytes} 2>/dev/null";
    assert_eq!(terminal_in(&runtime, task, look).await["output"], format!("nobody 14 11\n{}", 200 << 20));

    let pod = site.pods().await.remove(0);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"], "500m");
    assert!(!pod.to_string().contains("sh-4711") && !pod.to_string().contains("marlin"), "{pod}");
    assert_eq!(site.rig.env("list")[0]["task"], task);
    runtime.host().close_workspace(task).await;
    assert_eq!(site.pods().await.len(), 0);
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_template_may_request_more_than_the_limit_of_the_settings() {
    let mut site = Site::new().await;
    site.rig.set("TERMINAL_CONTAINER_MEMORY", 100);
    site.set_template(json!({"containers": [{"resources": {"requests": {"memory": "0.25Gi"}}}]}));
    let result = site.rig.once("cat /sys/fs/cgroup/memory{.max,/memory.limit_in_bytes} 2>/dev/null").await;
    assert_eq!(result["output"], (256 << 20).to_string(), "{result}");
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn pods_can_meet_the_restricted_standard() {
    let mut site = Site::new().await;
    kubectl(&["label", "namespace", &site.namespace, "pod-security.kubernetes.io/enforce=restricted"]).await;
    assert_error(&site.rig.once("true").await, "TERMINAL_KUBERNETES_RESTRICTED");
    site.rig.set("TERMINAL_KUBERNETES_RESTRICTED", true);
    let result = site.rig.once("touch ~/a /workspace/a /tmp/a && echo >/proc/1/fd/9 && echo $(id -u) $(id -g)").await;
    assert_eq!(result["output"], "1000 1000", "{result}");
}

/// The fixture has no plugin that enforces policies, so this shows what is asked of the cluster and no more.
#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_without_a_network_is_selected_by_a_policy_that_allows_nothing() {
    let mut site = Site::new().await;
    let spec = WorkspaceSpec::default().without_network();
    let runtime = site.rig.start().await;
    let refusal = runtime.host().open_workspace("cut", &spec).await.unwrap_err();
    assert!(refusal.to_string().contains("kubernetes_enforces_network_policies"), "{refusal}");
    runtime.shutdown().await;

    site.rig.set("TERMINAL_KUBERNETES_ENFORCES_NETWORK_POLICIES", true);
    let runtime = site.rig.start().await;
    for task in ["cut", "cut too"] {
        runtime.host().open_workspace(task, &spec).await.unwrap();
    }
    let policy = site.kubectl(&["get", "networkpolicy", "toolyard-no-network", "--output", "jsonpath={.spec}"]).await;
    let rules =
        json!({"podSelector": {"matchLabels": {"toolyard.network": "none"}}, "policyTypes": ["Ingress", "Egress"]});
    assert_eq!(serde_json::from_str::<Value>(&policy).unwrap(), rules);
    assert_eq!(site.pods().await[0]["metadata"]["labels"]["toolyard.network"], "none");

    site.kubectl(&["patch", "networkpolicy", "toolyard-no-network", "--patch", r#"{"spec": {"egress": [{}]}}"#]).await;
    let refusal = runtime.host().open_workspace("leaky", &spec).await.unwrap_err();
    assert!(refusal.to_string().contains("has been changed"), "{refusal}");
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn files_outlive_the_pod_only_on_a_claim() {
    let mut site = Site::new().await;
    let write = site.rig.program(&["call", "terminal", r#"{"command": "touch ~/mark"}"#]).output().unwrap();
    assert!(String::from_utf8_lossy(&write.stderr).contains("Files end with the pod"), "{write:?}");
    assert_eq!(site.rig.once("test -e ~/mark").await["exit_code"], 1);

    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": site.namespace},
        "spec": {
            "storageClassName": site.namespace,
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": site.rig.path("volume"), "type": "DirectoryOrCreate"},
        },
    });
    site.feed(&["create"], &volume).await;
    site.rig.set("TERMINAL_KUBERNETES_STORAGE_CLASS", &site.namespace);
    assert_eq!(site.rig.once("echo home >~/a; echo work >/workspace/a; echo lost >/tmp/a").await["exit_code"], 0);
    assert_eq!(site.pods().await.len(), 0);

    let pruned = site.rig.program(&["env", "prune"]).output().unwrap();
    assert!(String::from_utf8_lossy(&pruned.stderr).contains("delete pvc --selector"), "{pruned:?}");
    let claim = site.kubectl(&["get", "pvc", "--output", "jsonpath=pvc/{.items[*].metadata.name}"]).await;
    let listed = || site.rig.env("list").into_iter().map(|one| json!([one["id"], one["state"], one["in_use"]]));
    assert_eq!(listed().collect::<Vec<_>>(), [json!([claim, "kept (50Gi)", false])]);

    let runtime = site.rig.start().await;
    assert_eq!(terminal(&runtime, "cat ~/a /workspace/a /tmp/a 2>/dev/null").await["output"], "home\nwork");
    assert_eq!(listed().next_back(), Some(json!([claim, "kept (50Gi)", true])));
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn processes_share_a_pod_until_the_last_leaves_and_prune_spares_it() {
    let site = Site::new().await;
    let runtime = site.rig.start().await;
    // Process 1 has to outlive a command that signals it.
    shell(&runtime, "echo shared >~/mark; kill -TERM 1; kill -INT 1").await.unwrap();
    assert_eq!(site.rig.once("cat ~/mark").await["output"], "shared");
    assert_eq!((site.rig.env("prune").len(), site.rig.env("list")[0]["in_use"].clone()), (0, json!(true)));
    assert_eq!(terminal(&runtime, "cat ~/mark").await["output"], "shared");
    runtime.shutdown().await;
    assert_eq!(site.pods().await.len(), 0);

    site.rig.crash().await;
    assert_eq!((site.rig.env("prune").len(), site.pods().await.len()), (1, 0));
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_that_cannot_start_says_why_and_is_removed() {
    let mut site = Site::new().await;
    site.set_template(json!({"nodeSelector": {"pool": "none"}}));
    let runtime = site.rig.start().await;
    let progress = Progress::default();
    let shut_down = async {
        eventually("the caller is told why it waits", async || progress.has("didn't match Pod's node")).await;
        runtime.shutdown().await;
    };
    tokio::join!(progress.of_terminal(&runtime, "default", "true"), shut_down);
    assert_eq!(site.pods().await.len(), 0);
    site.rig.set("TERMINAL_KUBERNETES_START_TIMEOUT", 10);
    assert_error(&site.rig.once("true").await, "cannot be scheduled");

    site.rig.set("TERMINAL_KUBERNETES_START_TIMEOUT", 600);
    site.set_template(json!({"runtimeClasName": "gvisor"}));
    assert_error(&site.rig.once("true").await, "unknown field \"spec.runtimeClasName\"");
    site.set_template(json!({"containers": [{"env": [{"name": "PATH", "value": "/nowhere"}]}]}));
    assert_error(&site.rig.once("true").await, "has no bash");
    assert_eq!(site.pods().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn an_image_that_cannot_be_pulled_is_named() {
    let mut site = Site::new().await;
    // Nothing listens on this port of the node's own loopback.
    site.rig.set("TERMINAL_KUBERNETES_IMAGE", "localhost:1/missing:1");
    let result = site.rig.once("true").await;
    assert_error(&result, "cannot pull its image");
    assert_error(&result, "connection refused");
    assert_eq!(site.pods().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn doctor_names_each_permission_that_is_missing() {
    let mut site = Site::new().await;
    let doctor = |site: &Site| site.rig.program(&["doctor"]).output().unwrap();
    let report = doctor(&site);
    let text = String::from_utf8_lossy(&report.stdout);
    assert!(report.status.success() && text.contains("create pods/exec") && text.contains("Files end with"), "{text}");

    site.kubectl(&["create", "role", "looker", "--verb", "get,list", "--resource", "pods,events"]).await;
    site.kubectl(&["create", "rolebinding", "looker", "--role", "looker", "--user", "looker"]).await;
    let mut config: Value = serde_json::from_str(&kubectl(&["config", "view", "--raw", "-o", "json"]).await).unwrap();
    config["users"][0]["user"]["as"] = "looker".into();
    // kubectl passes over a file of the list that is missing.
    let file = site.rig.write("kubeconfig", &config.to_string());
    site.rig.set("KUBECONFIG", format!("{}:{}", site.rig.path("missing").display(), file.display()));
    let report = doctor(&site);
    let text = String::from_utf8_lossy(&report.stdout);
    let denied = text.lines().filter_map(|line| line.strip_prefix("FAIL  permission")?.split_once(" is denied"));
    let denied: Vec<&str> = denied.map(|(action, _)| action.trim()).collect();
    assert_eq!(denied, ["create pods", "watch pods", "delete pods", "get pods/exec", "create pods/exec"], "{text}");
    assert!(!report.status.success());

    site.rig.set("TERMINAL_KUBERNETES_CONTEXT", "elsewhere");
    let report = doctor(&site);
    assert!(String::from_utf8_lossy(&report.stdout).contains("one of its contexts: fixture"), "{report:?}");
}
