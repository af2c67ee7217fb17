//! One test's namespace, its share of the cluster, and the means to look at both without toolyard.

use std::any::Any;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::RwLock;
use toolyard::Runtime;
use toolyard_tests::{PATIENCE, eventually};

use crate::rig::{Rig, fixture};

/// A test has this for reading, or for writing if it needs the cluster to itself.
static CLUSTER: RwLock<()> = RwLock::const_new(());
static SECOND_NODE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
static SITES: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Site {
    pub(crate) rig: Rig,
    pub(crate) namespace: String,
    node: Option<&'static str>,
    _locks: Box<dyn Any>,
}

impl Site {
    /// Puts the test's pods on the first node, which no test harms.
    pub(crate) async fn new() -> Self {
        Self::on(Some("node1"), Box::new(CLUSTER.read().await)).await
    }

    /// Puts the test's pods on the second node, which the test has to itself and may harm.
    pub(crate) async fn on_second_node() -> Self {
        let cluster = CLUSTER.read().await;
        let node = SECOND_NODE.lock().await;
        await_healthy_nodes().await;
        Self::on(Some("node2"), Box::new((node, cluster))).await
    }

    /// Gives the test the whole cluster, at a time when no other wants it.
    pub(crate) async fn alone() -> Self {
        // A writer in the lock's queue would split the other tests into groups, each of which waits for its slowest.
        let cluster = loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if let Ok(cluster) = CLUSTER.try_write() {
                break cluster;
            }
        };
        await_healthy_nodes().await;
        Self::on(None, Box::new(cluster)).await
    }

    async fn on(node: Option<&'static str>, locks: Box<dyn Any>) -> Self {
        // Without the fixture, kubectl would reach the developer's own cluster.
        let script = std::env::var_os("TOOLYARD_TEST_CLUSTER_SCRIPT");
        assert!(fixture().is_some() && script.is_some(), "run this under `cargo xtask with-backend kubernetes`");
        let namespace = format!("test-{}-{}", std::process::id(), SITES.fetch_add(1, Ordering::Relaxed));
        kubectl(&["create", "namespace", &namespace]).await;
        let mut site = Self { rig: Rig::new(), namespace, node, _locks: locks };
        site.rig.set("TERMINAL_KUBERNETES_NAMESPACE", &site.namespace);
        site.set_template(json!({}));
        site
    }

    /// Sets the `spec` of the pod template.
    pub(crate) fn set_template(&mut self, mut spec: Value) {
        if let Some(node) = self.node {
            spec["nodeSelector"]["kubernetes.io/hostname"] = node.into();
        }
        let file = self.rig.write("template.json", &json!({ "spec": spec }).to_string());
        self.rig.set("TERMINAL_KUBERNETES_POD_TEMPLATE", file.display());
    }

    /// Mounts a folder of the test at `/outside`, where a command can leave a trace that outlives its pod.
    pub(crate) fn mount_outside(&mut self) {
        self.set_template(json!({
            "volumes": [{"name": "outside", "hostPath": {"path": self.rig.path("outside"), "type": "DirectoryOrCreate"}}],
            "containers": [{"volumeMounts": [{"name": "outside", "mountPath": "/outside"}]}],
        }));
    }

    /// Returns what commands have written to a file in `/outside`.
    pub(crate) fn trace(&self, name: &str) -> String {
        std::fs::read_to_string(self.rig.path("outside").join(name)).unwrap_or_default()
    }

    pub(crate) async fn kubectl(&self, arguments: &[&str]) -> String {
        kubectl(&[&["--namespace", &self.namespace], arguments].concat()).await
    }

    /// Gives kubectl a manifest on its stdin.
    pub(crate) async fn feed(&self, arguments: &[&str], manifest: &Value) {
        let mut command = Command::new("kubectl");
        command.args(["--namespace", &self.namespace]).args(arguments).args(["--filename", "-"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(manifest.to_string().as_bytes()).await.unwrap();
        assert!(child.wait().await.unwrap().success(), "kubectl refused {manifest}");
    }

    pub(crate) async fn pods(&self) -> Vec<Value> {
        let listed: Value = serde_json::from_str(&self.kubectl(&["get", "pods", "--output", "json"]).await).unwrap();
        listed["items"].as_array().unwrap().clone()
    }

    /// Returns the name of the namespace's only pod.
    pub(crate) async fn pod(&self) -> String {
        let pods = self.pods().await;
        assert_eq!(pods.len(), 1);
        pods[0]["metadata"]["name"].as_str().unwrap().to_owned()
    }
}

/// Returns the output of a command that has to succeed.
pub(crate) async fn run(command: &mut Command) -> String {
    let output = command.kill_on_drop(true).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{:?}: {printed}{}",
        command.as_std().get_args(),
        String::from_utf8_lossy(&output.stderr)
    );
    printed.trim().to_owned()
}

pub(crate) async fn kubectl(arguments: &[&str]) -> String {
    run(Command::new("kubectl").args(arguments)).await
}

/// Does something to the cluster that kubectl cannot. The fixture's `operate.sh` lists the actions.
pub(crate) async fn operate(arguments: &[&str]) {
    let script = std::env::var_os("TOOLYARD_TEST_CLUSTER_SCRIPT");
    run(Command::new(script.expect("run this under `cargo xtask with-backend kubernetes`")).args(arguments)).await;
}

/// Waits until the cluster has got over the faults of earlier tests.
async fn await_healthy_nodes() {
    const TAINTS: &str = "jsonpath={.items[*].spec.taints}";
    eventually("both nodes take pods", async || {
        let nodes = Command::new("kubectl").args(["get", "nodes", "--output", TAINTS]).output().await.unwrap();
        nodes.status.success() && nodes.stdout.trim_ascii().is_empty()
    })
    .await;
}

/// Waits for something that Kubernetes may take a minute to notice.
pub(crate) async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(3 * PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// What a call has reported while it ran.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Mutex<String>>);

impl Progress {
    /// Runs a command as the one agent of a task, and keeps what the call reports.
    pub(crate) async fn of_terminal(&self, runtime: &Runtime, task: &str, command: &str) -> Value {
        let steps = Arc::clone(&self.0);
        let context = runtime.context().with_agent(toolyard::registry::Agent::new(task).in_task(task));
        let context = context.with_progress(move |step| steps.lock().unwrap().push_str(step));
        context.invoke("terminal", json!({ "command": command })).await.value
    }

    pub(crate) fn has(&self, words: &str) -> bool {
        self.0.lock().unwrap().contains(words)
    }
}
