//! Both sides change the project at once.

use std::fs;

use serde_json::json;
use toolyard::registry::{Agent as Caller, WorkspaceSpec};
use toolyard_tests::{eventually_blocking, program};

use super::elsewhere::{Agent, contents, person};
use crate::rig::Rig;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Runs the agent's command and, before the call returns, the person's. Returns what the model is told.
fn at_once(rig: &Rig, agent: &Agent, agents: &str, persons: &str) -> String {
    let copy = agent.folder();
    let note = agent.note_after(&format!("{agents}; (cd '{}' && {persons})", rig.project().display()));
    assert_eq!(contents(&copy), contents(&rig.project()));
    note
}

#[test]
fn changes_to_other_lines_are_merged_and_to_the_same_lines_are_both_kept() {
    let rig = Rig::local();
    rig.write("f", LINES);
    let agent = Agent::start(&rig);
    let note = at_once(&rig, &agent, "sed -i s/1/agent/ f", "sed -i s/9/person/ f; chmod 700 f");
    assert_eq!(contents(&rig.project())[std::path::Path::new("f")], r"file 700 agent\n2\n3\n4\n5\n6\n7\n8\nperson\n");
    assert!(note.contains("merged") && !note.contains("Conflict"), "{note}");

    let note = at_once(&rig, &agent, "sed -i s/5/mine/ f", "sed -i s/5/yours/ f");
    let marked = "agent\n2\n3\n4\n<<<<<<< user\nyours\n=======\nmine\n>>>>>>> agent\n6\n7\n8\nperson\n";
    assert_eq!(rig.read("f").unwrap(), marked);
    assert!(note.contains("Conflict") && note.contains("\"f\""), "{note}");
}

#[test]
fn what_cannot_be_merged_is_kept_side_by_side() {
    let rig = Rig::local();
    rig.write("binary", "\0");
    let agent = Agent::start(&rig);
    let agents = "printf '\\0a' >binary; mkdir -p x/y; echo a >x/y/z; echo a >folder";
    let note = at_once(&rig, &agent, agents, "printf '\\0p' >binary; echo p >x; mkdir folder");
    let kept = ["binary", "binary.agent", "x", "x.agent/y/z", "folder.agent"].map(|name| rig.read(name).unwrap());
    assert_eq!(kept, ["\0p", "\0a", "p\n", "a\n", "a\n"]);
    assert!(note.contains("Conflict") && note.contains("binary.agent"), "{note}");
}

#[test]
fn a_deletion_never_takes_the_other_sides_change_with_it() {
    let rig = Rig::local();
    person(&rig.project(), "mkdir one two; touch one/{changed,plain} two/{changed,plain}");
    let agent = Agent::start(&rig);
    let note = at_once(&rig, &agent, "rm -r one; echo a >two/changed", "echo p | tee one/changed >one/new; rm -r two");
    assert_eq!(
        person(&rig.project(), "grep -r '' . | sort; find . -name plain"),
        "./one/changed:p\n./one/new:p\n./two/changed:a"
    );
    assert!(note.contains("one/changed") && note.contains("two/changed"), "{note}");
}

#[test]
fn a_change_between_calls_is_not_overwritten_by_the_persons() {
    let rig = Rig::local();
    rig.write("f", LINES);
    let agent = Agent::start(&rig);
    person(&agent.folder(), "sed -i s/1/survivor/ f");
    person(&rig.project(), "sed -i s/9/person/ f");
    assert_eq!(agent.shell("sed -n '1p;9p' f"), "survivor\nperson");
}

#[test]
fn the_note_of_a_scripts_call_reaches_the_model() {
    let Some(_) = program("python3") else { return };
    let rig = Rig::local();
    rig.write(".gitignore", "*.log");
    let code = "from hermes_tools import terminal\nterminal('touch a.log')";
    let result = Agent::start(&rig).call("execute_code", json!({ "code": code }));
    assert!(result["project_note"].as_str().is_some_and(|note| note.contains("a.log")), "{result}");
}

#[test]
fn a_jobs_changes_come_back_without_a_call_and_a_survivors_at_the_close() {
    let rig = Rig::local();
    let agent = Agent::start(&rig);
    let job = "echo early >early; until [ -e go ]; do sleep 0.1; done; echo late >late";
    agent.call("terminal", json!({"command": job, "background": true}));
    eventually_blocking("the job's first file", || rig.read("early"));
    rig.write("go", "");
    eventually_blocking("the job's last file", || rig.read("late"));

    fs::write(agent.folder().join("last"), "words").unwrap();
    drop(agent);
    assert_eq!(rig.read("last").as_deref(), Some("words"));
}

#[test]
fn concurrent_calls_workspaces_and_runtimes_share_the_project() {
    let rig = Rig::local();
    rig.write("sub/seed", "");
    let first = Agent::start(&rig);
    let second = Agent::start(&rig);
    let in_sub = WorkspaceSpec::default().with_directory("sub");
    first.executor.block_on(first.runtime.host().open_workspace("w", &in_sub)).unwrap();
    let in_workspace = first.runtime.context().with_agent(Caller::new("w").in_task("w"));
    std::thread::scope(|threads| {
        for (number, agent) in [&first, &first, &second, &second].into_iter().enumerate() {
            threads.spawn(move || agent.shell(&format!("echo {number} >sub/{number}")));
        }
        first.executor.block_on(in_workspace.invoke("terminal", json!({"command": "echo 4 >4"})));
    });
    assert_eq!(person(&rig.project(), "cat sub/*"), "0\n1\n2\n3\n4");
    assert_eq!(contents(&first.folder()), contents(&rig.project()));
}
