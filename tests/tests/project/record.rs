//! `toolyard log` and `toolyard jobs`, beside a running server.

use std::fs::{self, File};
use std::process::Child;

use serde_json::{Value, json};
use toolyard_tests::eventually_blocking;

use crate::rig::Rig;

fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn logged(rig: &Rig) -> Vec<Value> {
    objects(&rig.succeed(&["log", "--json"]))
}

/// A program that runs beside the test and prints into a file. It is killed when it is dropped.
struct Follower<'a> {
    rig: &'a Rig,
    child: Child,
}

impl<'a> Follower<'a> {
    fn start(rig: &'a Rig, arguments: &[&str]) -> Self {
        let output = File::create(rig.beside("followed")).unwrap();
        Self { rig, child: rig.program(arguments).stdout(output).spawn().unwrap() }
    }

    /// Waits until the program has printed a line that ends after `wanted`, and returns all that it has printed.
    fn wait_for(&self, wanted: &str) -> String {
        let printed = || fs::read_to_string(self.rig.beside("followed")).ok();
        eventually_blocking(wanted, || printed().filter(|text| text.contains(wanted) && text.ends_with('\n')))
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn on_every_backend_a_call_that_has_returned_is_in_the_log_with_an_id_for_undo() {
    let rig = Rig::on_backend();
    let mut server = rig.serve();
    server.call("write_file", json!({"path": "docs/a b.txt", "content": "one\n"}));
    server.terminal("echo two > b.txt; exit 3");

    let calls = logged(&rig);
    let summary = |call: &Value| json!([call["tool"], call["files"], call["outcome"], call["exit_code"]]);
    let wanted =
        [json!(["write_file", ["docs/a b.txt"], "succeeded", null]), json!(["terminal", ["b.txt"], "succeeded", 3])];
    assert_eq!(calls.iter().map(summary).collect::<Vec<_>>(), wanted);
    assert_eq!(calls[1]["arguments"], json!({"command": "echo two > b.txt; exit 3"}));

    rig.succeed(&["undo", calls[0]["id"].as_str().unwrap()]);
    assert_eq!((rig.read("docs/a b.txt"), rig.read("b.txt")), (None, Some("two\n".into())));
    assert_eq!(logged(&rig)[0]["undone"], true);
}

#[test]
fn the_log_nests_a_scripts_calls_shows_refusals_and_hides_secrets_and_escapes() {
    let mut rig = Rig::local();
    rig.set("TOOLYARD_APPROVALS", "deny");
    rig.set("OPENAI_API_KEY", "made-up-key-0123456789");
    let mut server = rig.serve();
    let code = "from hermes_tools import terminal\nterminal('echo inner')";
    server.call("execute_code", json!({"code": code}));
    server.terminal("eval \"$NEVER_SET\"");
    server.shell("echo made-up-key-0123456789 > '\u{1b}[2J'; echo shown");

    let listing = rig.succeed(&["log"]);
    let lines: Vec<&str> = listing.lines().collect();
    assert!(lines[0].contains("execute_code") && lines[1].contains("└ 1 terminal  echo inner"), "{listing}");
    assert!(lines[2].contains("refused") && lines[3].contains("[changed \\u{1b}[2J]"), "{listing}");
    assert_eq!(logged(&rig)[1]["parent"], "1");
    assert_eq!(rig.succeed(&["log", "-n", "1"]).trim_end(), lines[3]);
    let whole = rig.succeed(&["log", "4"]);
    assert!(whole.contains("output: shown") && whole.contains("[masked OPENAI_API_KEY]"), "{whole}");
    for text in [listing, whole, rig.succeed(&["log", "4", "--json"])] {
        assert!(!text.contains('\u{1b}') && !text.contains("made-up-key"), "{text}");
    }
    assert_eq!(rig.run(&["log", "99"]).status.code(), Some(1));
}

#[test]
fn a_follower_sees_the_calls_of_each_process_and_the_one_that_a_crash_cut_short() {
    let rig = Rig::local();
    let follower = Follower::start(&rig, &["log", "--follow", "--json"]);
    let mut server = rig.serve();
    server.begin("terminal", json!({"command": "sleep 600"}));
    eventually_blocking("the call to start", || logged(&rig).pop().filter(|call| call["outcome"] == "running"));
    rig.succeed(&["call", "terminal", r#"{"command": "echo meanwhile"}"#]);
    follower.wait_for("meanwhile");
    server.crash();

    let followed = objects(&follower.wait_for("interrupted"));
    let outcomes: Vec<Value> = followed.iter().map(|call| json!([call["id"], call["outcome"]])).collect();
    assert_eq!(outcomes, [json!(["2", "succeeded"]), json!(["1", "interrupted"])]);
}

#[test]
fn the_log_is_that_of_the_project_that_is_named_or_holds_the_directory() {
    let mut rig = Rig::local();
    let other = rig.beside("other");
    fs::create_dir(&other).unwrap();
    rig.succeed(&["call", "terminal", r#"{"command": "true"}"#]);
    rig.succeed(&["--project", other.to_str().unwrap(), "call", "terminal", r#"{"command": "true"}"#]);
    assert_eq!((logged(&rig).len(), objects(&rig.succeed(&["log", "--json", "--all"])).len()), (1, 2));

    rig.variables.remove("TOOLYARD_PROJECT");
    assert_eq!(logged(&rig).len(), 2);
    let inside = rig.program(&["log", "--json"]).current_dir(&other).output().unwrap();
    let ids: Vec<Value> =
        objects(&String::from_utf8_lossy(&inside.stdout)).iter().map(|call| call["id"].clone()).collect();
    assert_eq!(ids, ["2"]);
}

#[test]
fn on_every_backend_a_job_is_listed_followed_and_ended_from_another_terminal() {
    let mut rig = Rig::on_backend();
    rig.variables.remove("TOOLYARD_PROJECT");
    // The address of a socket is too short for this folder.
    rig.set("TOOLYARD_HOME", rig.beside(&"long".repeat(30)).display());
    assert_eq!(rig.succeed(&["jobs", "--json"]), "");
    let mut server = rig.serve();
    let command = "printf '\\033]0;title\\007'; echo first; read -r word; echo \"got $word\"; sleep 600 # \u{1b}[2J";
    let started = server.call("terminal", json!({"command": command, "background": true, "notify_on_complete": true}));
    let id = started["session_id"].as_str().unwrap();
    let listing = rig.succeed(&["jobs"]);
    assert!(listing.contains(id) && listing.contains("running") && !listing.contains('\u{1b}'), "{listing}");

    let mut follower = Follower::start(&rig, &["jobs", "--follow", id]);
    follower.wait_for("first");
    server.call("process", json!({"action": "submit", "session_id": id, "data": "second"}));
    assert_eq!(follower.wait_for("got second"), "first\ngot second\n");

    let ended = objects(&rig.succeed(&["jobs", "--kill", &id[5..11], "--json"]));
    assert_eq!(ended[0]["status"], "killed");
    assert!(follower.child.wait().unwrap().success());
    let polled = server.call("process", json!({"action": "poll", "session_id": id}));
    assert_eq!(polled["termination_source"], "user", "{polled}");
    assert_eq!(rig.run(&["jobs", "--kill", "nonesuch"]).status.code(), Some(1));

    server.crash();
    assert_eq!(rig.succeed(&["jobs", "--json"]), "");
}
