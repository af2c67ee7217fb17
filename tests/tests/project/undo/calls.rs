//! Whose a change is: jobs, scripts, calls that overlap, and several toolyards on one project.

use serde_json::{Value, json};
use toolyard_tests::eventually_blocking;

use super::helpers::{ids, refused};
use crate::rig::Rig;

/// A command that waits until the test makes the file `go` beside the project.
const WAIT_FOR_GO: &str = "until test -e ../go; do sleep 0.02; done";

fn go(rig: &Rig) {
    std::fs::write(rig.beside("go"), "").unwrap();
}

fn logged_files(rig: &Rig) -> Vec<(String, Value)> {
    let lines = rig.succeed(&["log", "--json"]);
    let calls = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    calls.map(|call| (call["tool"].as_str().unwrap().to_owned(), call["files"].clone())).collect()
}

#[test]
fn an_id_takes_one_call_and_since_takes_the_later_ones_too() {
    let rig = Rig::local();
    let mut server = rig.serve();
    for name in ["a", "b", "c", "d"] {
        server.call("write_file", json!({"path": name, "content": name}));
    }
    let ids = ids(&mut server);
    let present = || ["a", "b", "c", "d"].map(|name| rig.read(name).unwrap_or_default()).concat();
    rig.succeed(&["undo", &ids[2]]);
    assert_eq!(present(), "abd");
    rig.succeed(&["undo", "--since", &ids[1]]);
    assert_eq!(present(), "a");
    rig.succeed(&["redo"]);
    assert_eq!(present(), "abd");
    let undos: Vec<Value> = logged_files(&rig).into_iter().skip(5).map(|(_, files)| files).collect();
    assert_eq!(undos, [json!(["c"]), json!(["b", "d"]), json!(["b", "d"])]);
}

#[test]
fn a_job_owns_its_changes_until_it_ends_but_not_an_edit_beside_it() {
    let rig = Rig::local();
    let mut server = rig.serve();
    let command = format!("echo 1 > early; {WAIT_FOR_GO}; echo 2 > late");
    let job = server.call("terminal", json!({"command": command, "background": true}))["session_id"].clone();
    eventually_blocking("the job's first file", || rig.read("early").filter(|text| text == "1\n"));
    server.call("write_file", json!({"path": "edited", "content": "x"}));
    go(&rig);
    server.call("process", json!({"action": "wait", "session_id": job}));
    rig.write("persons", "mine");

    rig.succeed(&["undo", &ids(&mut server)[0]]);
    let exist = ["early", "late", "edited", "persons"].map(|name| rig.read(name).is_some());
    assert_eq!(exist, [false, false, true, true]);
}

#[test]
fn undoing_a_running_job_warns_that_it_owns_the_persons_edits_too() {
    let rig = Rig::local();
    let mut server = rig.serve();
    server.call("terminal", json!({"command": WAIT_FOR_GO, "background": true}));
    rig.write("persons", "mine");
    let shown = rig.succeed(&["undo"]);
    assert!(shown.contains("is still running, so its changes include any that a person has made"), "{shown}");
    rig.succeed(&["redo"]);
    assert_eq!(rig.read("persons").unwrap(), "mine");
}

#[test]
fn a_command_that_has_become_a_job_keeps_its_changes() {
    let mut rig = Rig::local();
    rig.set("TERMINAL_YIELD_AFTER", "0.05");
    let mut server = rig.serve();
    assert_eq!(server.terminal(&format!("{WAIT_FOR_GO}; echo x > late"))["status"], "running");
    go(&rig);
    eventually_blocking("the job's file in the record", || (logged_files(&rig)[0].1 == json!(["late"])).then_some(()));
    drop(server);
    rig.succeed(&["undo"]);
    assert_eq!(rig.read("late"), None);
}

#[test]
fn a_script_is_undone_with_the_calls_that_it_made() {
    let rig = Rig::local();
    let mut server = rig.serve();
    let code = format!(
        "from hermes_tools import terminal, write_file\nwrite_file('a', 'a')\nterminal('echo b > b')\nopen({:?}, 'w').close()",
        rig.project().join("c")
    );
    let result = server.call("execute_code", json!({ "code": code }));
    assert_eq!(logged_files(&rig)[0], ("execute_code".into(), json!(["a", "b", "c"])), "{result}");
    rig.succeed(&["undo"]);
    assert_eq!(["a", "b", "c"].map(|name| rig.read(name)), [None, None, None]);
}

#[test]
fn two_toolyards_share_only_what_changed_while_both_were_at_work() {
    let rig = Rig::local();
    let mut first = rig.serve();
    let mut second = rig.serve();
    second.shell("mkdir folder; echo 1 > folder/alone");
    first.begin("terminal", json!({"command": format!("echo 2 > folder/first; {WAIT_FOR_GO}")}));
    eventually_blocking("the first one's file", || rig.read("folder/first").filter(|text| text == "2\n"));
    second.shell("echo 3 > folder/both");
    go(&rig);
    first.finish();

    let ids = ids(&mut first);
    let shown = rig.succeed(&["undo"]);
    assert!(shown.contains(&format!("Call {} ran at the same time", ids[1])), "{shown}");
    let present = || ["alone", "first", "both"].map(|name| rig.read(format!("folder/{name}")).is_some());
    assert_eq!(present(), [true, true, false]);
    rig.succeed(&["undo"]);
    assert_eq!(present(), [true, false, false]);
}

#[test]
fn an_agent_has_to_read_a_file_again_after_an_undo() {
    let rig = Rig::local();
    rig.write("a", "old\n");
    let mut server = rig.serve();
    server.call("read_file", json!({"path": "a"}));
    server.call("write_file", json!({"path": "a", "content": "new\n"}));
    rig.succeed(&["undo"]);
    let overwrite = server.call("write_file", json!({"path": "a", "content": "newer\n"}));
    assert!(overwrite["error"].as_str().unwrap().contains("changed since you last read it"), "{overwrite}");
    assert!(refused(&rig, &["undo"]).contains("nothing to undo"));
}

#[test]
fn the_tool_refuses_arguments_that_make_no_sense() {
    let rig = Rig::local();
    let mut server = rig.serve();
    for (arguments, expected) in [
        (json!({"action": "undo", "id": "last"}), "is no call's id"),
        (json!({"action": "undo", "id": 1, "since": 1}), "not both"),
        (json!({"action": "redo", "id": "1"}), "takes no id"),
        (json!({"action": "undo", "keep": ["../a"]}), "not a path in the project"),
        (json!({"action": "diff"}), "nothing to undo"),
    ] {
        let result = server.call("undo", arguments);
        assert!(result["error"].as_str().unwrap().contains(expected), "{result}");
    }
}
