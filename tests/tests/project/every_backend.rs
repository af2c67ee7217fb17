//! What holds for a project on every backend. Each test needs sandboxes, so they are few and long.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;

use serde_json::json;
use toolyard_tests::eventually_blocking;

use crate::rig::Rig;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
/// Any id will do, since no account is needed to own a file.
const OTHER_USER: u32 = 54_321;

/// Lists the project's paths with their kinds, modes and link targets, and then the sums of its files.
fn picture(rig: &Rig) -> String {
    let script = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort";
    let output = Command::new("bash").args(["-c", script]).current_dir(rig.project()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn changes_go_both_ways_and_are_undone_and_redone() {
    let rig = Rig::on_backend();
    rig.write("lines", LINES);
    rig.write("tree/deep/binary", b"\0\xff");
    rig.write("old name", "moved");
    let at_first = picture(&rig);
    let mut server = rig.serve();
    let instructions = server.greeting["instructions"].as_str().unwrap();
    assert!(instructions.contains(rig.project().to_str().unwrap()), "{instructions}");

    // Every kind of change is undone while the server runs, and the agent sees that.
    server.shell("sed -i s/1/one/ lines; chmod 700 lines; rm -r tree; mv old* new; ln -s new link; mkdir empty");
    assert_eq!(rig.read("link").as_deref(), Some("moved"));
    let changed = picture(&rig);
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig), at_first);
    assert_eq!(server.shell("ls; head -n 1 lines; wc -c <tree/deep/binary"), "lines\nold name\ntree\n1\n2");
    rig.succeed(&["redo"]);
    assert_eq!(picture(&rig), changed);

    // A file tool takes the host's path, and an undo keeps the person's later change to the same file.
    let edit = json!({"path": rig.project().join("lines"), "old_string": "3\n", "new_string": "three\n"});
    assert_eq!(server.call("patch", edit)["success"], true);
    rig.write("lines", rig.read("lines").unwrap().replace('9', "nine"));
    rig.succeed(&["undo"]);
    assert_eq!(server.shell("sed -n '1p;3p;9p' lines"), "one\n3\nnine");

    // Where the two overlap, nothing is undone.
    server.shell("sed -i s/5/five/ lines; touch also");
    rig.write("lines", rig.read("lines").unwrap().replace("five", "FIVE"));
    let overlapping = picture(&rig);
    assert_eq!(rig.run(&["undo"]).status.code(), Some(1));
    assert_eq!(picture(&rig), overlapping);

    // What a job writes after its call has returned is undone with it.
    let job = server.call("terminal", json!({"command": "sleep 0.3; echo late >job", "background": true}));
    server.call("process", json!({"action": "wait", "session_id": job["session_id"]}));
    assert_eq!(rig.read("job").as_deref(), Some("late\n"));
    drop(server);
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig), overlapping);
}

#[test]
fn a_crash_loses_neither_sides_changes_and_leaves_them_undoable() {
    let rig = Rig::on_backend();
    rig.write("lines", LINES);
    let mut server = rig.serve();
    server.shell("sed -i s/1/one/ lines");
    server.begin("terminal", json!({"command": "echo begun >begun; sleep 170"}));
    eventually_blocking("the command's first file", || {
        (server.terminal("test -s begun")["exit_code"] == 0).then_some(())
    });
    server.crash();

    rig.write("lines", rig.read("lines").unwrap().replace('9', "nine"));
    let mut server = rig.serve();
    assert_eq!(server.shell("cat begun; sed -n '1p;9p' lines"), "begun\none\nnine");
    rig.succeed(&["undo", "--since", "1"]);
    assert_eq!(server.shell("ls; sed -n '1p;9p' lines"), "lines\n1\nnine");
}

#[test]
fn each_project_has_its_own_sandbox_and_its_files_belong_to_the_user() {
    let mut rig = Rig::on_backend();
    let backend = rig.variables.get("TOOLYARD_TEST_BACKEND").cloned().unwrap_or_default();
    // Root serves another user's folder, except where commands are root's own processes.
    let is_root = fs::metadata(rig.project()).unwrap().uid() == 0;
    if is_root && !matches!(backend.as_str(), "" | "local" | "confined") {
        chown(rig.project(), Some(OTHER_USER), Some(OTHER_USER)).unwrap();
    }
    let mut server = rig.serve();
    server.shell("mkdir made; touch made/file");
    assert_eq!(
        fs::metadata(rig.project().join("made/file")).unwrap().uid(),
        fs::metadata(rig.project()).unwrap().uid()
    );
    if !matches!(backend.as_str(), "docker" | "apptainer") {
        return;
    }
    server.shell("touch ~/first");
    drop(server);

    fs::create_dir(rig.beside("second")).unwrap();
    let sandboxes = |rig: &Rig| rig.succeed(&["env", "list", "--json"]).matches("\"id\"").count();
    let before = sandboxes(&rig);
    rig.set("TOOLYARD_PROJECT", rig.beside("second").display());
    assert_eq!(rig.serve().shell("test ! -e ~/first && pwd"), rig.beside("second").to_str().unwrap());
    assert_eq!(sandboxes(&rig), 2 * before);
    rig.set("TOOLYARD_PROJECT", rig.project().display());
    rig.serve().shell("test -e ~/first");
}
