//! What happens when a pod, a part of the cluster or toolyard itself is lost.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use toolyard::Runtime;
use toolyard::registry::WorkspaceSpec;
use toolyard_tests::{eventually, shell};

use crate::rig::{assert_error, terminal, terminal_in};
use crate::site::{Progress, Site, operate, patiently};

/// Counts its starts and then never ends. While it runs, the file `ticks` grows.
const ENDLESS: &str = "echo ran >>/outside/tally; while sleep 0.1; do echo >>/outside/ticks; done";

/// Causes `fault` during a command, and returns that call's result.
async fn during_a_command(site: &Site, runtime: &Runtime, on_terminal: bool, fault: impl Future<Output = ()>) -> Value {
    let starts = site.trace("tally").len();
    let strike = async {
        eventually("the command begins", async || site.trace("tally").len() > starts).await;
        fault.await;
    };
    let call = runtime.call("terminal", json!({"command": ENDLESS, "pty": on_terminal}));
    let (result, ()) = patiently("the call to fail", async { tokio::join!(call, strike) }).await;
    result.value
}

/// Kills a daemon during a command. That call fails, ran once and runs no more, and the pod goes on as it was.
async fn outlives(site: &Site, runtime: &Runtime, daemon: &str, on_terminal: bool) {
    shell(runtime, "cd /usr && export KEPT=yes && echo file >~/kept; rm -f /outside/tally").await.unwrap();
    let result = during_a_command(site, runtime, on_terminal, operate(&["kill", daemon])).await;
    let ticks = site.trace("ticks");
    assert_error(&result, "may have run and was not repeated");
    assert_eq!(terminal(runtime, "sleep 1; echo $KEPT $PWD $(cat ~/kept)").await["output"], "yes /usr file");
    assert_eq!((site.trace("tally"), site.trace("ticks").len()), ("ran\n".into(), ticks.len()));
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_killed_api_server_fails_one_call_and_costs_no_files() {
    let mut site = Site::alone().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    outlives(&site, &runtime, "apiserver", false).await;
    runtime.shutdown().await;
    assert_eq!(site.pods().await.len(), 0);
}

/// Kubernetes reports such a command as a success.
#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_killed_kubelet_is_not_taken_for_success() {
    let mut site = Site::on_second_node().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    outlives(&site, &runtime, "node2-kubelet", false).await;
    outlives(&site, &runtime, "node2-kubelet", true).await;
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_deleted_or_evicted_pod_is_named_as_a_loss() {
    let mut site = Site::new().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    shell(&runtime, "touch ~/mark").await.unwrap();
    let pod = site.pod().await;
    let delete = async { drop(site.kubectl(&["delete", "pod", &pod]).await) };
    assert_error(&during_a_command(&site, &runtime, false, delete).await, "was deleted). The command may have run");
    assert_error(&terminal(&runtime, "true").await, "was deleted, so the files written in it are lost");
    assert_eq!(terminal(&runtime, "test -e ~/mark").await["exit_code"], 1);
    assert_eq!(site.trace("tally"), "ran\n");

    let pod = site.pod().await;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", site.namespace);
    site.feed(&["create", "--raw", &path], &eviction).await;
    site.kubectl(&["wait", "--for", "delete", "--timeout", "60s", "pod", &pod]).await;
    assert_error(&terminal(&runtime, "echo ran >>/outside/tally").await, "was evicted");
    assert_eq!(site.trace("tally"), "ran\n");
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn running_out_of_memory_is_named() {
    let mut site = Site::new().await;
    site.rig.set("TERMINAL_CONTAINER_MEMORY", 40);
    site.rig.set("TERMINAL_CONTAINER_CPU", 0.5);
    site.rig.set("TERMINAL_KUBERNETES_REQUEST_SHARE", 1);
    let runtime = site.rig.start().await;
    // Under cgroup v1 the kernel kills one process, so it is pointed at the first. That takes a pod which has reserved
    // all its memory, since the processes of any other have nearly the highest score already.
    let greedy = "echo 1000 >/proc/1/oom_score_adj; head -c 60M /dev/zero >/dev/shm/hoard";
    let first = terminal(&runtime, greedy).await.to_string();
    assert!(first.to_lowercase().contains("out of memory"), "{first}");
    runtime.shutdown().await;
    assert_eq!(site.pods().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_command_sent_to_a_node_that_is_cut_off_never_runs_after_its_call_has_failed() {
    let mut site = Site::on_second_node().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    shell(&runtime, "true").await.unwrap();
    // A bare shell beside ours shows that what is sent during the cut does arrive afterwards.
    let mut bare = tokio::process::Command::new("kubectl");
    bare.args(["--namespace", &site.namespace, "exec", "--stdin", &site.pod().await, "--", "bash"]);
    let mut bare = bare.stdin(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut send = async |line: &str| {
        bare.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    };
    send("echo open >/outside/bare\n").await;
    eventually("the bare shell runs", async || site.trace("bare") == "open\n").await;

    operate(&["cut", "node2"]).await;
    let cancellation = toolyard::environments::CancellationToken::new();
    let context = runtime.context().with_cancellation(cancellation.clone());
    let give_up = async {
        // This is longer than a script may take to begin.
        tokio::time::sleep(std::time::Duration::from_secs(7)).await;
        cancellation.cancel();
    };
    send("echo late >/outside/bare\n").await;
    let (result, ()) =
        tokio::join!(context.invoke("terminal", json!({"command": "echo ran >/outside/tally"})), give_up);
    assert_ne!(result.value["exit_code"], 0);
    operate(&["mend", "node2"]).await;

    eventually("the late input arrives", async || site.trace("bare") == "late\n").await;
    assert_eq!(terminal(&runtime, "sleep 2; echo back").await["output"], "back");
    assert_eq!(site.trace("tally"), "");
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_lost_node_is_named_and_its_command_has_ended_by_then() {
    let mut site = Site::on_second_node().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    let result = during_a_command(&site, &runtime, false, operate(&["cut", "node2"])).await;
    let ticks = site.trace("ticks");
    let next = patiently("the next call to fail", terminal(&runtime, "echo ran >>/outside/tally")).await;
    runtime.shutdown().await;
    let pods = site.pods().await;
    operate(&["mend", "node2"]).await;

    assert_error(&result, "may have run and was not repeated");
    assert_error(&next, "was lost with its node node2");
    assert_eq!((site.trace("tally"), site.trace("ticks").len(), pods.len()), ("ran\n".into(), ticks.len(), 0));
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_that_gets_no_cpu_time_for_a_while_is_waited_for() {
    let mut site = Site::new().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    let starve = async {
        eventually("both commands begin", async || site.trace("tally") == "ran\nran\n").await;
        let pod = site.pods().await.remove(0);
        let container = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        let container = container.trim_start_matches("containerd://");
        operate(&["pause", "node1", container]).await;
        // This is longer than the pulse and the pod's watchdog wait for a sign of life.
        tokio::time::sleep(std::time::Duration::from_secs(40)).await;
        operate(&["resume", "node1", container]).await;
        site.rig.write("outside/resumed", "");
    };
    // The last pause gives a watchdog that has lost patience the time to strike.
    let command = "echo ran >>/outside/tally; until [ -e /outside/resumed ]; do sleep 0.2; done; sleep 7; echo alive";
    // After such a silence, a signal may have come from the watchdog, so it is no result of the command's own.
    let signalled = "echo ran >>/outside/tally; until [ -e /outside/resumed ]; do sleep 0.2; done; kill -TERM $$";
    let (result, signalled, ()) = tokio::join!(terminal(&runtime, command), terminal(&runtime, signalled), starve);
    assert_eq!(result["output"], "alive", "{result}");
    assert_error(&signalled, "had been silent for 30 s");
    runtime.shutdown().await;
}

/// Stopping the pulse's shell stands in for a proxy that has dropped the pod's streams without a word.
#[tokio::test]
#[ignore = "needs the cluster"]
async fn dead_streams_to_a_healthy_pod_are_given_up() {
    let mut site = Site::new().await;
    site.mount_outside();
    let runtime = site.rig.start().await;
    let find_pulse = "until pgrep --full 'echo >/proc/1/fd/9'; do sleep 0.2; done";
    let pulse: u32 = shell(&runtime, find_pulse).await.unwrap().parse().unwrap();
    let stop_pulse = async { drop(shell(&runtime, &format!("touch ~/kept; kill -STOP {pulse}")).await.unwrap()) };
    assert_error(&during_a_command(&site, &runtime, false, stop_pulse).await, "has given no answer");
    assert_eq!(terminal(&runtime, "ls ~").await["output"], "kept");
    runtime.shutdown().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_talkative_job_runs_on_while_no_toolyard_lives() {
    let mut site = Site::new().await;
    site.mount_outside();
    let job = "until [ -e /outside/go ]; do sleep 0.2; done; seq 500000; echo done >/outside/tally";
    let call = json!({"name": "terminal", "arguments": {"command": job, "background": true}});
    let client = json!({"name": "test", "version": "1"});
    let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let mut server = tokio::process::Command::from(site.rig.program(&["mcp", "serve"]));
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    for (id, method, params) in [(1, "initialize", greeting), (2, "tools/call", call)] {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        server.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
        while serde_json::from_str::<Value>(&replies.next_line().await.unwrap().unwrap()).unwrap()["id"] != id {}
    }
    server.kill().await.unwrap();

    site.rig.write("outside/go", "");
    eventually("the job ends with nobody reading it", async || site.trace("tally") == "done\n").await;
    assert_eq!(site.rig.env("prune").len(), 1);
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_full_quota_makes_a_task_wait_its_turn() {
    let site = Site::new().await;
    site.kubectl(&["create", "quota", "one", "--hard", "pods=1"]).await;
    let runtime = site.rig.start().await;
    for task in ["first", "second"] {
        runtime.host().open_workspace(task, &WorkspaceSpec::default()).await.unwrap();
    }
    assert_eq!(terminal_in(&runtime, "first", "echo in").await["output"], "in");

    let progress = Progress::default();
    let make_room = async {
        eventually("the second task is told why it waits", async || progress.has("exceeded quota")).await;
        runtime.host().close_workspace("first").await;
    };
    let (second, ()) = tokio::join!(progress.of_terminal(&runtime, "second", "echo in"), make_room);
    assert_eq!(second["output"], "in", "{second}");

    let mut site = site;
    site.rig.set("TERMINAL_KUBERNETES_START_TIMEOUT", 1);
    assert_error(&site.rig.once("true").await, "exceeded quota");
    runtime.shutdown().await;
    assert_eq!(site.pods().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn after_kill_9_a_pod_ends_by_itself_while_a_held_one_lives_on() {
    let mut site = Site::new().await;
    site.rig.set("TERMINAL_CLOUD_IDLE_SECONDS", 40);
    let runtime = site.rig.start().await;
    runtime.host().open_workspace("held", &WorkspaceSpec::default()).await.unwrap();
    terminal_in(&runtime, "held", "echo kept >~/mark").await;

    site.mount_outside();
    let call = json!({ "command": ENDLESS }).to_string();
    let mut victim = site.rig.program(&["call", "terminal", &call]).spawn().unwrap();
    eventually("the command begins", async || !site.trace("tally").is_empty()).await;
    victim.kill().unwrap();
    victim.wait().unwrap();
    let ended = "--for=jsonpath={.status.phase}=Succeeded";
    let listed = site.rig.env("list");
    let orphan = listed.iter().find(|pod| pod["task"] == "default").unwrap();
    assert_eq!(orphan["in_use"], false);
    site.kubectl(&["wait", ended, "--timeout", "120s", "pod", orphan["id"].as_str().unwrap()]).await;
    assert_eq!(terminal_in(&runtime, "held", "cat ~/mark").await["output"], "kept");
    runtime.shutdown().await;

    // Any toolyard that starts a pod in the namespace clears the ended one away.
    site.rig.set("TERMINAL_SANDBOX_DIR", site.rig.path("another owner").display());
    assert_eq!(site.rig.once("true").await["exit_code"], 0);
    assert_eq!(site.pods().await.len(), 0);
}
