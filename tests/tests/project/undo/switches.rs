//! When the record and undo are on, and how the commands find their project.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::helpers::{call_once, configure, refused};
use crate::rig::Rig;

/// Runs one command through a server that is started in the rig's own folder, and says whether it left a record and
/// whether it had undo.
fn record_and_undo(rig: &Rig) -> (bool, bool) {
    let mut server = rig.serve();
    server.shell("true");
    let has_undo = server.call("undo", json!({"action": "list"}))["calls"].is_array();
    assert_eq!(rig.beside("home/undo").exists(), has_undo);
    (rig.beside("home/record").exists(), has_undo)
}

/// A rig that names no project, and whose server starts at the top of a Git work tree.
fn in_work_tree() -> Rig {
    let mut rig = Rig::local();
    rig.variables.remove("TOOLYARD_PROJECT");
    rig.write("../.git/HEAD", "ref: refs/heads/main\n");
    rig
}

#[test]
fn a_server_in_a_git_work_tree_has_both_unless_that_is_the_home_folder() {
    assert_eq!(record_and_undo(&in_work_tree()), (true, true));

    let mut at_home = in_work_tree();
    at_home.set("HOME", at_home.beside("").display());
    assert_eq!(record_and_undo(&at_home), (false, false));

    let elsewhere = in_work_tree();
    fs::remove_dir_all(elsewhere.beside(".git")).unwrap();
    assert_eq!(record_and_undo(&elsewhere), (false, false));
}

#[test]
fn a_single_call_in_a_git_work_tree_has_neither() {
    let rig = in_work_tree();
    call_once(&rig, "echo a > a");
    assert!(refused(&rig, &["undo"]).contains("no changes have been tracked"));
    assert!(!rig.beside("home/record").exists());
}

#[test]
fn one_setting_turns_each_off() {
    for (setting, expected) in [("undo = false", (true, false)), ("record = false", (false, true))] {
        let rig = Rig::local();
        configure(&rig, setting);
        assert_eq!(record_and_undo(&rig), expected);
    }
}

#[test]
fn the_project_is_found_from_a_subfolder_from_an_id_or_by_its_name() {
    let mut rig = Rig::local();
    call_once(&rig, "mkdir sub; echo a > sub/a");
    rig.variables.remove("TOOLYARD_PROJECT");
    // Looking at changes starts no sandbox, so a backend that is not set up is no obstacle.
    rig.set("TERMINAL_ENV", "ssh");
    let shows_diff = |folder: &Path, arguments: &[&str]| {
        let output = rig.program(arguments).current_dir(folder).output().unwrap();
        String::from_utf8_lossy(&output.stdout).contains("+++ b/sub/a")
    };
    assert!(shows_diff(&rig.project().join("sub"), &["diff"]));
    assert!(shows_diff(&rig.beside(""), &["diff", "1"]));
    assert!(shows_diff(&rig.beside(""), &["diff", "--project", "my app"]));
    assert!(refused(&rig, &["diff"]).contains(rig.project().to_str().unwrap()));
}
