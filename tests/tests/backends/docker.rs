//! Docker's own settings and faults.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use libtest_mimic::Completion;
use serde_json::json;
use toolyard::protocol::ErrorKind;
use toolyard::registry::{Agent, WorkspaceSpec};
use toolyard_tests::{eventually, shell};

use crate::registry::Registry;
use crate::rig::{Rig, after_a_loss, assert_error, output, sandboxes, terminal, terminal_in};

fn docker(arguments: &[&str]) -> String {
    output(Command::new("docker").args(arguments))
}

pub(crate) async fn the_container_is_confined() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let see = async |command| shell(&runtime, command).await.unwrap();
    // CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID.
    assert_eq!(see("grep -E 'CapBnd|NoNewPrivs' /proc/self/status").await, "CapBnd:\t00000000000000eb\nNoNewPrivs:\t1");
    assert!(see("cat /proc/1/comm").await.contains("init"));
    assert_eq!(see("grep -E ' /(var/tmp|run) tmpfs' /proc/mounts | grep -c 'nosuid.*noexec'").await, "2");
    assert_eq!(see("cp /bin/true /tmp && /tmp/true && ! touch ~/.toolyard/skills/x 2>/dev/null && pwd").await, "/root");
    if docker(&["info", "--format", "{{.PidsLimit}} {{.MemoryLimit}}"]) == "true true" {
        let limits =
            "cd /sys/fs/cgroup; cat pids.max memory.max pids/pids.max memory/memory.limit_in_bytes 2>/dev/null; :";
        assert_eq!(see(limits).await, "256\n5368709120");
    }
    runtime.shutdown().await;
}

pub(crate) async fn a_command_that_fills_the_process_limit_can_still_be_ended() -> Completion {
    if docker(&["info", "--format", "{{.PidsLimit}}"]) != "true" {
        return Completion::ignored_with("this engine has no PID limit");
    }
    let rig = Rig::new();
    let runtime = rig.start().await;
    let fill = r#"exec python3 -c '
import os, time
try:
    while os.fork(): pass
except OSError:
    open("/root/full", "w")
time.sleep(1000)'"#;
    let context = runtime.context();
    let stop = async {
        eventually("the limit is reached", async || rig.path("sandboxes/docker/default/home/full").exists()).await;
        context.cancellation().cancel();
    };
    let (result, ()) = tokio::join!(context.invoke("terminal", json!({ "command": fill })), stop);
    assert_eq!(result.value["exit_code"], 130, "{}", result.value);
    let name = sandboxes(&runtime).await.remove(0).id;
    eventually("the processes end", async || !docker(&["top", &name]).contains("python3")).await;
    let limit = || docker(&["inspect", "--format", "{{.HostConfig.PidsLimit}}", &name]);
    eventually("the limit is restored", async || limit() == "256").await;
    assert_eq!(shell(&runtime, "echo again").await.unwrap(), "again");
    runtime.shutdown().await;
    Completion::Completed
}

pub(crate) async fn running_out_of_memory_is_named_and_costs_no_files() -> Completion {
    if docker(&["info", "--format", "{{.MemoryLimit}}"]) != "true" {
        return Completion::ignored_with("this engine has no memory limit");
    }
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    rig.set("TERMINAL_CONTAINER_MEMORY", 128);
    let runtime = rig.start().await;
    shell(&runtime, "cd /workspace && echo work >solution").await.unwrap();

    let heap = terminal(&runtime, "python3 -c 'x = [bytearray(b\"x\") * 2**20 for _ in range(400)]'").await;
    assert!(heap.to_string().contains("Out of memory (the limit is 128 MB)"), "{heap}");
    let fill = "for folder in /workspace /tmp /var/tmp /run /home /root /dev/shm; do \
                head -c 300M /dev/zero >$folder/big; done";
    let files = terminal(&runtime, fill).await;
    assert!(files.to_string().contains("keeps its files in memory"), "{files}");
    assert_eq!(shell(&runtime, "cat solution").await.unwrap(), "work");
    runtime.shutdown().await;
    Completion::Completed
}

pub(crate) async fn a_workspace_hears_what_a_stop_or_a_removal_has_cost_it() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    runtime.host().open_workspace("own", &WorkspaceSpec::default()).await.unwrap();
    terminal_in(&runtime, "own", "touch /tmp/mark /opt/mark /workspace/mark").await;
    let marks = "echo $(ls /tmp/mark /opt/mark /workspace/mark 2>/dev/null)";
    for (action, told, left) in [
        (&["kill"][..], "temporary folders", "/opt/mark /workspace/mark"),
        (&["rm", "--force"], "removed from outside", "/workspace/mark"),
    ] {
        docker(&[action, &[&sandboxes(&runtime).await[0].id]].concat());
        let mut answer = after_a_loss(&runtime, "own", marks).await;
        // A removal begins with a kill. A spare channel that opens just then meets the kill, which is told first.
        if action[0] == "rm" && answer.to_string().contains("temporary folders") {
            answer = after_a_loss(&runtime, "own", marks).await;
        }
        assert_error(&answer, told);
        assert_eq!(terminal_in(&runtime, "own", marks).await["output"], left);
    }
    runtime.shutdown().await;
}

pub(crate) async fn each_agent_hears_once_that_a_persistent_container_has_lost_its_temporary_files() {
    for is_kept_across_processes in [true, false] {
        let mut rig = Rig::new();
        rig.set("TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES", is_kept_across_processes);
        let runtime = rig.start().await;
        // Neither task has opened a workspace, so their agents are both in the shared container.
        for task in ["first", "second"] {
            terminal_in(&runtime, task, "touch /tmp/mark /opt/mark").await;
        }
        docker(&["kill", &sandboxes(&runtime).await[0].id]);
        let marks = "echo $(ls /tmp/mark /opt/mark 2>/dev/null)";
        for task in ["first", "second"] {
            assert_error(&after_a_loss(&runtime, task, marks).await, "temporary folders");
            assert_eq!(terminal_in(&runtime, task, marks).await["output"], "/opt/mark");
        }
        runtime.shutdown().await;
    }
}

pub(crate) async fn reopening_with_a_mistyped_image_is_refused_and_keeps_the_workspace() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let registry = Registry::start(&rig).await;
    let runtime = rig.start().await;
    runtime.host().open_workspace("own", &WorkspaceSpec::default()).await.unwrap();
    terminal_in(&runtime, "own", "echo work >~/solution").await;
    let mistyped = WorkspaceSpec::default().with_image(format!("{}/mistyped", registry.address));
    let refusal = runtime.host().open_workspace("own", &mistyped).await.unwrap_err();
    assert!(refusal.to_string().contains("/mistyped"), "{refusal}");
    assert_eq!(terminal_in(&runtime, "own", "cat ~/solution").await["output"], "work");
    runtime.shutdown().await;
}

pub(crate) async fn a_workspace_that_is_larger_than_the_engine_is_refused_and_keeps_the_old_one() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let runtime = rig.start().await;
    let spec = WorkspaceSpec::default;
    runtime.host().open_workspace("own", &spec()).await.unwrap();
    terminal_in(&runtime, "own", "echo work >~/solution").await;
    for (too_large, named) in [(spec().with_cpus(9_999.0), "`cpus`"), (spec().with_memory_mb(1 << 30), "`memory_mb`")] {
        for task in ["new", "own"] {
            let refusal = runtime.host().open_workspace(task, &too_large).await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Unsupported);
            assert!(refusal.to_string().contains(named), "{refusal}");
        }
    }
    assert_eq!(terminal_in(&runtime, "own", "cat ~/solution").await["output"], "work");
    runtime.shutdown().await;
}

/// The fixture's image after one more command. It is removed when this is dropped.
struct DerivedImage(String);

impl DerivedImage {
    fn new(rig: &Rig, command: &str) -> Self {
        let base = &rig.variables["TERMINAL_DOCKER_IMAGE"];
        let container = docker(&["create", "--network=none", base, "bash", "-c", command]);
        docker(&["start", "--attach", &container]);
        let image = docker(&["commit", &container]);
        docker(&["rm", &container]);
        Self(image)
    }
}

impl Drop for DerivedImage {
    fn drop(&mut self) {
        _ = Command::new("docker").args(["rmi", "--no-prune", &self.0]).output();
    }
}

pub(crate) async fn an_images_own_workspace_folder_is_kept_or_said_to_be_hidden() {
    let filled = DerivedImage::new(&Rig::new(), "mkdir /workspace && head -c 1M /dev/zero >/workspace/task");
    let empty = DerivedImage::new(&Rig::new(), "mkdir /workspace");
    let mut rig = Rig::new();
    let plain = rig.variables["TERMINAL_DOCKER_IMAGE"].clone();
    // The fourth field is the mounted part of its file system, which is all of it for a tmpfs of the container's own.
    let mounted = r#"awk '$5 == "/workspace" { print ($4 == "/" ? "memory" : "host") }' /proc/self/mountinfo"#;
    let look = json!({"command": format!("ls /workspace; {mounted}")});
    for (image, is_persistent, seen, is_warned) in [
        (&filled.0, false, "task", false),
        (&empty.0, false, "memory", false),
        (&plain, false, "memory", false),
        (&filled.0, true, "host", true),
    ] {
        rig.set("TERMINAL_CONTAINER_PERSISTENT", is_persistent);
        let runtime = rig.start().await;
        runtime.host().open_workspace("own", &WorkspaceSpec::default().with_image(image)).await.unwrap();
        let steps = Arc::new(Mutex::new(String::new()));
        let heard = Arc::clone(&steps);
        let context = runtime.context().with_agent(Agent::new("own").in_task("own"));
        let context = context.with_progress(move |step| heard.lock().unwrap().push_str(step));
        let result = context.invoke("terminal", look.clone()).await.value;
        runtime.shutdown().await;
        assert_eq!(result["output"], seen, "{result}");
        assert_eq!(steps.lock().unwrap().contains("/workspace are hidden"), is_warned);
    }
    assert_eq!(rig.env("prune").len(), 1);
}

pub(crate) async fn a_command_that_has_become_another_user_is_ended_in_a_persistent_container() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let job = json!({"command": "setpriv --reuid=65534 sleep 1000", "background": true});
    let job = runtime.call("terminal", job).await.value;
    let count = async || shell(&runtime, "pgrep -c -u 65534 || true").await.unwrap();
    eventually("the job has become nobody", async || count().await == "1").await;
    let killed = runtime.call("process", json!({"action": "kill", "session_id": job["session_id"]})).await.value;
    assert_eq!((&killed["status"], count().await.as_str()), (&json!("killed"), "0"), "{killed}");
    runtime.shutdown().await;
}

pub(crate) async fn jobs_never_take_the_last_room() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let job = async || runtime.call("terminal", json!({"command": "sleep 1000", "background": true})).await.value;
    let jobs = join_all((0..20).map(|_| job())).await;
    assert!(jobs.iter().all(|job| job["session_id"].is_string()), "{jobs:?}");
    assert_error(&job().await, "--pids-limit");
    assert_eq!(shell(&runtime, "pgrep -cfx 'sleep 1000'").await.unwrap(), "20");
    let killed = runtime.call("process", json!({"action": "kill", "session_id": jobs[0]["session_id"]})).await.value;
    assert_eq!(killed["status"], "killed");
    assert!(job().await["session_id"].is_string());
    runtime.shutdown().await;
}

pub(crate) async fn volumes_variables_network_and_user_follow_the_settings() {
    let mut rig = Rig::new();
    rig.write("data/a", "volume");
    rig.write("project/b", "project");
    rig.set("TERMINAL_DOCKER_VOLUMES", json!([format!("{}:/data:ro", rig.path("data").display())]));
    rig.set("TERMINAL_DOCKER_ENV", json!({"FIXED": "it's $HOME"}));
    rig.set("TERMINAL_DOCKER_FORWARD_ENV", json!(["FORWARDED", "ABSENT"]));
    rig.set("FORWARDED", "marlin-4711");
    rig.set("TERMINAL_DOCKER_NETWORK", false);
    rig.set("TERMINAL_DOCKER_RUN_AS_HOST_USER", true);
    rig.set("TERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE", true);
    rig.set("TERMINAL_CWD", rig.path("project").display());
    let runtime = rig.start().await;
    let see = async |command| shell(&runtime, command).await.unwrap();
    assert_eq!(
        see("echo $(cat /data/a) $(cat b) $PWD; ! touch /data/x 2>/dev/null").await,
        "volume project /workspace"
    );
    assert_eq!(see("echo \"$FIXED $FORWARDED ${ABSENT-unset}\"").await, "it's $HOME marlin-4711 unset");
    assert_eq!(see("wc -l </proc/net/route").await, "1", "only the heading");
    assert_eq!(see("grep CapBnd /proc/self/status").await, "CapBnd:\t000000000000000b");
    assert_eq!(see("id -u").await, output(Command::new("id").arg("-u")));
    assert!(!docker(&["inspect", &sandboxes(&runtime).await[0].id]).contains("marlin"));
    runtime.shutdown().await;
}

pub(crate) async fn changed_settings_replace_a_container_once_it_is_free() {
    let mut rig = Rig::new();
    rig.once("touch /opt/old /workspace/kept").await;
    let look = "echo $SHADE $(ls /opt) $(ls /workspace)";
    let holder = rig.start().await;
    assert_eq!(shell(&holder, look).await.unwrap(), "old kept");
    rig.set("TERMINAL_DOCKER_ENV", json!({"SHADE": "teal"}));
    assert_eq!(rig.once(look).await["output"], "teal kept");
    assert_eq!(shell(&holder, look).await.unwrap(), "old kept");
    holder.shutdown().await;
    assert_eq!(rig.env("list").len(), 2);
    assert_eq!(rig.once(look).await["output"], "teal kept");
    assert_eq!(rig.env("list").len(), 1);
}

pub(crate) async fn a_crashed_process_leaves_no_orphan() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    rig.set("TERMINAL_DOCKER_ORPHAN_REAPER", true);
    rig.crash().await;
    let runtime = rig.start().await;
    runtime.host().open_workspace("next", &WorkspaceSpec::default()).await.unwrap();
    runtime.context().with_agent(Agent::new("a").in_task("next")).invoke("terminal", json!({"command": "true"})).await;
    assert_eq!(sandboxes(&runtime).await.into_iter().map(|one| one.task).collect::<Vec<_>>(), ["next"]);
    runtime.shutdown().await;
}

pub(crate) async fn a_missing_image_is_pulled_and_one_without_bash_is_named() {
    let mut rig = Rig::new();
    let registry = Registry::start(&rig).await;
    let image = format!("{}/tiny", registry.address);
    rig.set("TERMINAL_DOCKER_IMAGE", format!("{}/mistyped", registry.address));
    assert_error(&rig.once("true").await, "TERMINAL_DOCKER_IMAGE");
    rig.set("TERMINAL_DOCKER_IMAGE", &image);
    let runtime = rig.start().await;
    let steps = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&steps);
    let context = runtime.context().with_progress(move |step| heard.lock().unwrap().push(step.to_owned()));
    let result = context.invoke("terminal", json!({"command": "true"})).await.value;
    runtime.shutdown().await;
    docker(&["rmi", &image]);
    assert_error(&result, &format!("The image `{image}` has no bash"));
    assert_eq!(steps.lock().unwrap()[0], format!("pulling {image}"));
    assert_eq!(rig.env("list").len(), 0);
}

pub(crate) async fn a_missing_network_is_not_blamed_on_the_image() {
    let mut rig = Rig::new();
    let mut flags: Vec<String> = serde_json::from_str(&rig.variables["TERMINAL_DOCKER_EXTRA_ARGS"]).unwrap();
    flags.push("--network=toolyard-mistyped".into());
    rig.set("TERMINAL_DOCKER_EXTRA_ARGS", json!(flags));
    assert_error(&rig.once("true").await, "network toolyard-mistyped not found");
    assert_eq!(rig.env("list").len(), 0);
}

/// A script stands in for `ssh`, and runs the remote command here.
pub(crate) async fn a_context_may_lead_to_an_engine_over_ssh() {
    let mut rig = Rig::new();
    let engine = docker(&["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"]);
    let config = rig.path("docker");
    let ssh = format!("#!/bin/sh\nfor last; do :; done\nDOCKER_HOST={engine} DOCKER_CONTEXT= exec $last\n");
    std::fs::set_permissions(rig.write("bin/ssh", &ssh), PermissionsExt::from_mode(0o755)).unwrap();
    docker(&["--config", config.to_str().unwrap(), "context", "create", "far", "--docker", "host=ssh://far.invalid"]);
    rig.variables.remove("DOCKER_HOST");
    rig.set("PATH", format!("{}:{}", rig.path("bin").display(), rig.variables["PATH"]));
    rig.set("DOCKER_CONFIG", config.display());
    rig.set("DOCKER_CONTEXT", "far");
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    rig.write("home/skills/a", "copied");
    let look = "cat ~/.toolyard/skills/a; ! grep skills /proc/mounts";
    assert_eq!(rig.once(look).await["output"], "copied");
    assert_eq!(rig.env("list").len(), 0);
}

pub(crate) async fn an_engine_that_is_down_is_named() {
    let mut rig = Rig::new();
    drop(std::os::unix::net::UnixListener::bind(rig.path("stale.sock")).unwrap());
    for socket in ["stale.sock", "absent.sock"] {
        rig.set("DOCKER_HOST", format!("unix://{}", rig.path(socket).display()));
        assert_error(&rig.once("true").await, &format!("Docker engine answers at {}", rig.variables["DOCKER_HOST"]));
    }
}
