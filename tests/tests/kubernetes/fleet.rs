//! Fifty tasks at once, through a server on this machine and through one that runs in the cluster.

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use toolyard_tests::{binary, in_time, repository};

use crate::site::{Site, kubectl, operate, run};

const TASKS: usize = 50;
const TOKEN: &str = "a-token-for-this-test-alone-0123456789";

/// Runs the evaluation of `fleet.py`, whose pods have to pass on both nodes and then be gone.
async fn evaluate(site: &Site, namespace: &str, server: &[&str]) {
    let mut script = Command::new("python3");
    script.arg("-B").arg(repository().join("tests/acceptance/fleet.py")).args(server);
    script.args(["--tasks", &TASKS.to_string()]).envs(&site.rig.variables).env("TOOLYARD_MCP_TOKEN", TOKEN);
    run(&mut script).await;

    assert_eq!(kubectl(&["--namespace", namespace, "get", "pods", "--output", "name"]).await, "");
    // The scheduler's events outlive the pods. Each ends in "to NODE".
    let messages = r#"jsonpath={range .items[*]}{.message}{"\n"}{end}"#;
    let arguments = ["get", "events", "--field-selector", "reason=Scheduled", "--output", messages];
    let events = kubectl(&[&["--namespace", namespace], &arguments[..]].concat()).await;
    let nodes: BTreeSet<_> = events.lines().filter_map(|event| event.rsplit(' ').next()).collect();
    assert_eq!((events.lines().count(), nodes), (TASKS, ["node1", "node2"].into()));
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn fifty_tasks_pass_across_both_nodes_and_leave_no_pod() {
    let site = Site::alone().await;
    evaluate(&site, &site.namespace, &[binary!()]).await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn fifty_tasks_pass_with_toolyard_deployed_from_the_manifests() {
    // This disturbs no other test, so it is done while those still run.
    operate(&["import", binary!(), "localhost/toolyard:test"]).await;
    let site = Site::alone().await;

    // The overlay names the two images and shrinks the pods' requests, as a user's would.
    run(Command::new("cp").arg("-r").arg(repository().join("deploy/kubernetes")).arg(site.rig.path("base"))).await;
    let variables = ["TERMINAL_KUBERNETES_IMAGE", "TERMINAL_KUBERNETES_REQUEST_SHARE"];
    let additions = variables.map(|name| {
        let variable = json!({"name": name, "value": site.rig.variables[name]});
        json!({"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": variable})
    });
    let overlay = json!({
        "resources": ["base"],
        "images": [{"name": "toolyard", "newName": "localhost/toolyard", "newTag": "test"}],
        "patches": [{"target": {"kind": "StatefulSet"}, "patch": json!(additions).to_string()}],
    });
    site.rig.write("kustomization.yaml", &overlay.to_string());
    kubectl(&["apply", "--kustomize", site.rig.path("").to_str().unwrap()]).await;
    let in_namespace = async |arguments: &[&str]| kubectl(&[&["--namespace", "toolyard"], arguments].concat()).await;
    in_namespace(&["create", "secret", "generic", "toolyard-token", &format!("--from-literal=token={TOKEN}")]).await;
    in_namespace(&["rollout", "status", "statefulset/toolyard", "--timeout", "180s"]).await;

    let mut forward = Command::new("kubectl");
    forward.args(["--namespace", "toolyard", "port-forward", "--address", "127.0.0.1", "service/toolyard", ":8765"]);
    let mut forward = forward.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(forward.stdout.take().unwrap()).lines();
    // The line reads "Forwarding from 127.0.0.1:PORT -> 8765".
    let announcement = in_time("the forwarded port", lines.next_line()).await.unwrap().unwrap();
    let port = announcement.split([':', ' ']).nth(3).unwrap();
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    evaluate(&site, "toolyard-sandboxes", &["--port", port]).await;
    kubectl(&["delete", "namespace", "--wait=false", "toolyard", "toolyard-sandboxes"]).await;
}
