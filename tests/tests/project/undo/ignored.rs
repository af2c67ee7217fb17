//! Where ignore rules end: files that Git tracks all the same, and ignored files that get another name.

use serde_json::json;
use toolyard_tests::program;

use super::helpers::{by_hand, call_once, refused};
use crate::rig::Rig;

const FILES: &str = "printf 'build/\\n*.log\\n' >.gitignore; mkdir -p build/deep build/cache
    echo old | tee build/deep/kept build/cache/out kept.log";
const CHANGE: &str = "echo new | tee build/deep/kept build/cache/out kept.log";

#[track_caller]
fn assert_tracked_files_are_undone(rig: &Rig, case: &str) {
    let diff = rig.succeed(&["diff"]);
    let shown: Vec<&str> = diff.lines().filter_map(|line| line.strip_prefix("+++ b/")).collect();
    assert_eq!(shown, ["build/deep/kept", "kept.log"], "{case}: {diff}");
    rig.succeed(&["undo"]);
    let contents = ["build/deep/kept", "kept.log", "build/cache/out"].map(|name| rig.read(name).unwrap());
    assert_eq!(contents, ["old\n", "old\n", "new\n"], "{case}");
}

#[test]
fn files_that_git_tracks_are_the_projects_in_every_form_of_index() {
    let Some(_) = program("git") else { return };
    let add = "git add -f build/deep/kept kept.log";
    let long_name = "x".repeat(200);
    for set_up in [
        format!("git init -q; {add}"),
        format!("git init -q --object-format=sha256; {add}"),
        format!("git init -q; {add} -N"),
        format!("git init -q; touch a{long_name}; {add} a*; git update-index --index-version 4"),
        format!(
            "git init -q; git config splitIndex.maxPercentChange 100; git add -f build; git update-index --split-index
             git rm -qf --cached build/cache/out; {add}"
        ),
        format!("git init -q --separate-git-dir ../elsewhere; {add}"),
        format!("git init -q ..; {add}"),
    ] {
        let rig = Rig::local();
        by_hand(&rig.project(), &format!("set -e; {FILES}; {set_up}"));
        call_once(&rig, CHANGE);
        assert_tracked_files_are_undone(&rig, &set_up);
    }
}

#[test]
fn a_running_server_follows_what_git_begins_and_ceases_to_track() {
    let Some(_) = program("git") else { return };
    let rig = Rig::local();
    by_hand(&rig.project(), FILES);
    let mut server = rig.serve();
    for by_person in ["true", "git init -q", "git add -f build/deep/kept kept.log"] {
        by_hand(&rig.project(), by_person);
        server.shell("true");
    }
    server.shell(CHANGE);
    assert_tracked_files_are_undone(&rig, "added while the server ran");

    server.shell("git rm -qrf build/deep");
    rig.succeed(&["undo"]);
    assert_eq!(rig.read("build/deep/kept").as_deref(), Some("old\n"));
    server.shell(CHANGE);
    assert_eq!(
        server.call("undo", json!({"action": "diff"}))["files"],
        json!([{"path": "kept.log", "change": "modified"}])
    );
}

#[test]
fn a_damaged_index_is_reported_and_stops_no_undo() {
    let rig = Rig::local();
    rig.write(".git/index", "DIRC and then nonsense");
    let output = rig.run(&["call", "terminal", r#"{"command": "touch a"}"#]);
    assert!(String::from_utf8_lossy(&output.stderr).contains(".git/index cannot be read"), "{output:?}");
    rig.succeed(&["undo"]);
    assert_eq!(rig.read("a"), None);
}

#[test]
fn a_users_file_with_a_name_like_our_own_is_tracked() {
    let rig = Rig::local();
    rig.write(".toolyard-notes/plan", "mine\n");
    call_once(&rig, "rm -r .toolyard-notes");
    rig.succeed(&["undo"]);
    assert_eq!(rig.read(".toolyard-notes/plan").as_deref(), Some("mine\n"));
}

#[test]
fn no_diff_shows_a_model_an_ignored_file_under_a_new_name() {
    let rig = Rig::local();
    rig.write(".gitignore", "local.cfg\nkeys/\n");
    rig.write(".env", "FIRST=hunter1\n");
    rig.write("local.cfg", "second=hunter2\nthird=hunter3\n");
    rig.write("keys/key", "hunter4\n");
    rig.write("replaced", "plain\n");
    let mut server = rig.serve();
    // A file is known to have been moved in by being older than the call.
    server.shell("sleep 0.1");
    let mut shown = String::new();
    for command in [
        "mv .env a; mv local.cfg replaced; sed -i s/third/3rd/ replaced; mv keys/key c",
        "echo visible | tee -a a c replaced",
        "mv a again",
    ] {
        server.shell(command);
        shown += &server.call("undo", json!({"action": "diff"})).to_string();
    }
    rig.write("replaced", "the person's\n");
    shown += &refused(&rig, &["undo", "2"]);
    assert!(!shown.contains("hunter"), "{shown}");
    for part in ["+[masked: from an ignored", "+visible", "-plain", "Conflict in"] {
        assert!(shown.contains(part), "no `{part}` in {shown}");
    }
}

#[test]
fn a_person_sees_code_that_was_first_written_under_an_ignored_name() {
    let rig = Rig::local();
    rig.write(".gitignore", "*.tmp\n");
    call_once(&rig, "echo 'all: surprise' >Makefile.tmp");
    call_once(&rig, "mv Makefile.tmp Makefile");
    assert!(rig.succeed(&["diff"]).ends_with("+all: surprise\n"));
}

#[test]
fn deleting_an_ignored_backup_masks_nothing_of_its_original() {
    let rig = Rig::local();
    rig.write(".gitignore", "*.orig\n");
    rig.write("a", "one\ntwo\nthree\n");
    rig.write("a.orig", "one\ntwo\nthree\nfour\n");
    let mut server = rig.serve();
    server.shell("echo four >>a; rm a.orig");
    let shown = server.call("undo", json!({"action": "diff"})).to_string();
    assert!(shown.contains(r" three\n+four\n"), "{shown}");
}
