//! What holds on every backend.

use std::time::Duration;

use futures_util::future::join_all;
use libtest_mimic::Completion;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use toolyard::environments::{Ending, Output, Script};
use toolyard::registry::{Agent, WorkspaceSpec};
use toolyard_tests::{eventually, shell};

use crate::rig::{Rig, assert_error, pool, sandboxes, terminal, terminal_in};

const NEW_FOLDER: &str = "cd \"$(mktemp -d)\"";
/// Prints the id that each opening of an environment gives to its commands.
const WHICH_ENVIRONMENT: &str = "echo ${TOOLYARD_CALL%%.*}";
const REMOVE_FOLDER: &str = "find \"$PWD\" -delete";

pub(crate) async fn a_timed_out_tree_is_gone_at_the_far_end() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    shell(&runtime, NEW_FOLDER).await.unwrap();
    let tree = "sleep 100 & echo $! >pids; setsid sleep 100 & echo $! >>pids; trap '' TERM; echo $$ >>pids; sleep 100";
    assert_eq!(runtime.call("terminal", json!({"command": tree, "timeout": 3})).await.value["exit_code"], 124);
    let states =
        shell(&runtime, "for pid in $(cat pids); do grep -s ^State /proc/$pid/status | grep -v Z || echo gone; done");
    assert_eq!(states.await.unwrap(), "gone\ngone\ngone");
    shell(&runtime, REMOVE_FOLDER).await.unwrap();
    runtime.shutdown().await;
}

pub(crate) async fn an_agents_survivors_end_with_it_and_no_others() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let command = "exec 3>&1 &>/dev/null; (sleep 100; sleep 100) 3>&- & a=$!; env -i sleep 100 3>&- & echo $a $! >&3";
    let leaving = Agent::new("leaving");
    let mut pids = String::new();
    for agent in [leaving.clone(), Agent::new("staying")] {
        let started = runtime.context().with_agent(agent).invoke("terminal", json!({ "command": command })).await;
        pids += &format!(" {}", started.value["output"].as_str().unwrap());
    }
    runtime.host().end_agent(&leaving).await;
    let states =
        format!("for pid in{pids}; do grep -s ^State /proc/$pid/status | grep -qv Z && echo alive || echo gone; done");
    assert_eq!(shell(&runtime, &states).await.unwrap(), "gone\ngone\nalive\nalive");
    runtime.shutdown().await;
}

pub(crate) async fn bytes_cross_unchanged_in_both_directions() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    // Several times any window or buffer on the way, so that both directions have to wait for each other.
    let bytes: Vec<u8> = (0..9_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for (script, on_stderr) in [("cat", false), ("cat >&2", true)] {
        let output = far.raw(Script::new(script).stdin(bytes.clone())).await.unwrap();
        assert!(bytes == if on_stderr { output.stderr } else { output.stdout }, "{script}");
    }
    runtime.shutdown().await;
}

pub(crate) async fn a_terminal_has_a_size_input_and_an_exit_code() -> Completion {
    let rig = Rig::new();
    let runtime = rig.start().await;
    if !pool(&runtime).capabilities().pty {
        return Completion::ignored_with("the backend has no PTY");
    }
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let script = r#"read -r name; printf '\1'; sleep 0.1; echo "hello $name $(stty size)"; exit 7"#;
    let mut running = far.start(Script::new(script).pty()).await.unwrap();
    let mut input = running.take_stdin().unwrap();
    input.write_all(b"moon\n").await.unwrap();
    let mut seen = Vec::new();
    let ending = loop {
        match running.next().await.unwrap() {
            Output::Stdout(bytes) | Output::Stderr(bytes) => seen.extend(bytes),
            Output::End(ending) => break ending,
        }
    };
    let seen = String::from_utf8(seen).unwrap();
    assert!(seen.contains("\u{1}hello moon 40 120"), "{seen:?}");
    assert_eq!(ending, Ending::Exited(7));
    runtime.shutdown().await;
    Completion::Completed
}

/// More than one SSH connection carries.
pub(crate) async fn many_commands_run_at_once() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    shell(&runtime, NEW_FOLDER).await.unwrap();
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let meet = |number| format!(": >{number}; until set -- *; (($# == 14)); do sleep 0.5; done; echo {number}");
    let outcomes = join_all((0..14).map(|number| far.execute(Script::new(meet(number))))).await;
    let outputs: Vec<_> = outcomes.into_iter().map(|outcome| outcome.unwrap().output).collect();
    assert_eq!(outputs, (0..14).map(|number| number.to_string()).collect::<Vec<_>>());
    shell(&runtime, REMOVE_FOLDER).await.unwrap();
    runtime.shutdown().await;
}

/// Without a queue, their channels alone would pass Docker's process limit.
pub(crate) async fn a_crowd_of_agents_is_served() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let script = "from hermes_tools import terminal; print(terminal('sleep 1 | cat; echo served')['output'], end='')";
    let results = join_all((0..64).map(async |number| {
        let (tool, arguments) = match number % 4 {
            0 => ("execute_code", json!({ "code": script })),
            1 => ("terminal", json!({"command": "printf served; sleep 1000", "timeout": 3})),
            _ => ("terminal", json!({"command": "sleep 2 | cat; echo served"})),
        };
        runtime.context().with_agent(Agent::new(&format!("agent-{number}"))).invoke(tool, arguments).await.value
    }))
    .await;
    for (number, result) in results.iter().enumerate() {
        match number % 4 {
            1 => assert_eq!(result["exit_code"], 124, "{result}"),
            _ => assert_eq!(result["output"], "served", "{result}"),
        }
    }
    runtime.shutdown().await;
}

pub(crate) async fn state_survives_being_reclaimed() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_LIFETIME_SECONDS", 1);
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let runtime = rig.start().await;
    assert_eq!(shell(&runtime, "cd /usr && export KEPT=yes && sleep 2 && echo busy").await.unwrap(), "busy");
    let first = terminal(&runtime, WHICH_ENVIRONMENT).await;
    let mut latest = first.clone();
    // Each look counts as use, so the time between two has to be longer than the lifetime.
    while latest == first {
        tokio::time::sleep(Duration::from_secs(3)).await;
        latest = terminal(&runtime, WHICH_ENVIRONMENT).await;
    }
    if pool(&runtime).capabilities().images {
        assert_error(&latest, "was idle for 1 s");
    }
    assert_eq!(shell(&runtime, "echo $KEPT $PWD").await.unwrap(), "yes /usr");
    runtime.shutdown().await;
}

pub(crate) async fn a_workspace_keeps_its_files_until_it_is_closed() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_LIFETIME_SECONDS", 1);
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let runtime = rig.start().await;
    runtime.host().open_workspace("own", &WorkspaceSpec::default()).await.unwrap();
    assert_eq!(terminal_in(&runtime, "own", "echo work >~/solution").await["exit_code"], 0);

    // The shared sandbox falls idle later than the workspace, so once it has gone both have been looked at.
    shell(&runtime, "true").await.unwrap();
    let shared_is_gone = async || sandboxes(&runtime).await.iter().all(|sandbox| sandbox.task != "default");
    eventually("the shared sandbox is reclaimed", shared_is_gone).await;
    assert_eq!(terminal_in(&runtime, "own", "cat ~/solution").await["output"], "work");

    // A cloud account also lists the sandboxes of other tests, so this one is told by its id.
    let own = sandboxes(&runtime).await.into_iter().find(|sandbox| sandbox.task == "own").unwrap();
    runtime.host().close_workspace("own").await;
    assert_error(&terminal_in(&runtime, "own", "true").await, "was closed");
    assert_eq!(sandboxes(&runtime).await.into_iter().find(|sandbox| sandbox.id == own.id), None);
    runtime.shutdown().await;
}

pub(crate) async fn host_folders_appear() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_SYNC_FOLDERS", json!(["skills", rig.path("my \"notes\", mostly")]));
    rig.write("my \"notes\", mostly/a", "two ");
    let skill = rig.write("home/skills/deep/SKILL.md", "one ");
    let read = "cat ~/.toolyard/skills/deep/* ~/.toolyard/my*/a 2>/dev/null";
    assert_eq!(rig.once(read).await["output"], "one two ");
    std::fs::remove_file(skill).unwrap();
    assert_eq!(rig.once(read).await["output"], "two ");
}

pub(crate) async fn the_hosts_secrets_do_not() {
    let mut rig = Rig::new();
    for name in ["OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "ANY_NAME", "APPTAINERENV_X", "SINGULARITYENV_Y"] {
        rig.set(name, "swordfish-4711");
    }
    rig.set("PASSED", "marlin-4711");
    rig.set("TERMINAL_ENV_PASSTHROUGH", "PASSED");
    let runtime = rig.start().await;
    // Counting, since a secret that toolyard knows would be masked in the output.
    let count = "{ env; cat /proc/{1,$PPID}/environ; } 2>/dev/null | grep -ac 'sword[f]ish'; echo $PASSED";
    assert_eq!(terminal(&runtime, count).await["output"], "0\nmarlin-4711");
    runtime.shutdown().await;
}
