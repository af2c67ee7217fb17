//! The life of a container that several processes use.

use std::process::Command;

use serde_json::json;
use toolyard::Runtime;
use toolyard::registry::{Agent, WorkspaceSpec};
use toolyard_tests::shell;

use crate::rig::{Rig, after_a_loss, assert_error, backend, output, sandboxes, survives, terminal_in};

/// Differs between any two runs of a container.
const BIRTH: &str = "cut -d' ' -f22 /proc/1/stat";

/// Kills the runtime's only container.
async fn kill_container(runtime: &Runtime) {
    let name = sandboxes(runtime).await.remove(0).id;
    let kill = move || match backend().as_str() {
        "docker" => output(Command::new("docker").args(["kill", &name])),
        _ => output(Command::new("apptainer").args(["instance", "stop", "--force", &name])),
    };
    tokio::task::spawn_blocking(kill).await.unwrap();
}

pub(crate) async fn a_killed_container_fails_one_call_and_comes_back() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    survives(&runtime, async || kill_container(&runtime).await).await;
    runtime.shutdown().await;
}

pub(crate) async fn a_throwaway_container_that_is_killed_between_calls_is_reported() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let runtime = rig.start().await;
    runtime.host().open_workspace("own", &WorkspaceSpec::default()).await.unwrap();
    terminal_in(&runtime, "own", "touch ~/mark").await;
    kill_container(&runtime).await;
    assert_error(&after_a_loss(&runtime, "own", "ls ~").await, "was stopped or killed");
    assert_eq!(terminal_in(&runtime, "own", "test -e ~/mark").await["exit_code"], 1);
    runtime.shutdown().await;
}

pub(crate) async fn processes_share_one_sandbox_until_the_last_leaves() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES", false);
    let call =
        json!({"command": format!("{BIRTH} | tee -a ~/births; until (($(wc -l <~/births) == 3)); do sleep 0.2; done")});
    let others = [(); 2].map(|()| {
        let mut command = tokio::process::Command::from(rig.program(&["call", "terminal", &call.to_string()]));
        command.kill_on_drop(true).output()
    });
    let runtime = rig.start().await;
    let birth = runtime.call("terminal", call).await.value["output"].as_str().unwrap().to_owned();
    for other in others {
        assert!(other.await.unwrap().status.success());
    }
    assert_eq!(shell(&runtime, &format!("{BIRTH}; uniq ~/births")).await.unwrap(), format!("{birth}\n{birth}"));
    runtime.shutdown().await;
    assert_eq!(rig.env("list").len(), 0);
    assert_eq!(rig.once("wc -l <~/births").await["output"], "3");
}

pub(crate) async fn a_throwaway_sandbox_leaves_nothing() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    assert_eq!(rig.once("touch ~/mark /tmp/mark /opt/mark").await["exit_code"], 0);
    assert_eq!(rig.env("list").len(), 0);
    assert_eq!(rig.once("ls ~/mark /tmp/mark /opt/mark 2>/dev/null").await["output"], "");
}

pub(crate) async fn a_task_with_an_override_gets_its_own() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let task = "../Task 7";
    let spec = WorkspaceSpec::default().with_directory("/srv/job");
    let run = async |agent: Agent, command: &str| {
        let context = runtime.context().with_agent(agent);
        context.invoke("terminal", json!({ "command": command })).await.value["output"].take()
    };
    shell(&runtime, "echo default >/opt/mark").await.unwrap();
    assert_eq!(run(runtime.context().agent().child("helper"), "cat /opt/mark").await, "default");
    for command in ["ls /opt; echo own >mark; pwd", "grep -q own mark && pwd"] {
        runtime.host().open_workspace(task, &spec).await.unwrap();
        assert_eq!(run(Agent::new("worker").in_task(task), command).await, "/srv/job");
        runtime.host().close_workspace(task).await;
        let running = sandboxes(&runtime).await.into_iter().filter(|one| one.state == "running");
        assert_eq!(running.map(|one| one.task).collect::<Vec<_>>(), ["default"]);
    }
    runtime.shutdown().await;
}

pub(crate) async fn prune_spares_what_is_held_or_not_ours() {
    let rig = Rig::new();
    let neighbour = Rig::new();
    rig.crash().await;
    let runtime = neighbour.start().await;
    let birth = shell(&runtime, BIRTH).await.unwrap();
    let in_use = |rig: &Rig| rig.env("list").iter().map(|one| one["in_use"] == true).collect::<Vec<_>>();
    assert_eq!((in_use(&rig), in_use(&neighbour)), (vec![false], vec![true]));
    assert!(output(&mut rig.program(&["env", "list"])).contains("  default  running  no  "));
    assert_eq!((rig.env("prune").len(), neighbour.env("prune").len()), (1, 0));
    assert_eq!((in_use(&rig), shell(&runtime, BIRTH).await.unwrap()), (vec![], birth));
    runtime.shutdown().await;
}
