//! What undo does to files: the kinds of change, the person's changes, and what is not saved.

use std::fs;

use serde_json::json;

use super::helpers::{by_hand, call_once, configure, picture, refused, warning};
use crate::rig::Rig;

#[test]
fn every_kind_of_change_is_undone_and_redone_by_other_processes() {
    let rig = Rig::local();
    by_hand(
        &rig.project(),
        r"mkdir -p tree/sub/empty folder moved/in; echo a > tree/sub/a; echo b > folder/b; echo c > moved/in/c
          echo text > text; printf '\0\1\2' > binary; echo run > script; echo f > file; ln -s text link; chmod 750 tree
          echo odd > $'new\nline'; echo latin > $'caf\xe9'; echo same > linked; ln linked other-name",
    );
    let before = picture(&rig.project());
    call_once(
        &rig,
        r"rm -r tree folder file $'new\nline' $'caf\xe9'; echo now a file > folder; mkdir -p file/in new/empty
          mv moved elsewhere; sed -i s/text/TEXT/ text; printf '\0\3' > binary; chmod +x script; ln -sfn binary link
          echo more >> linked; echo x > new/x; chmod 555 new",
    );
    let after = picture(&rig.project());

    let preview = rig.succeed(&["undo", "--dry-run"]);
    assert!(preview.starts_with("Would undo call 1:\n") && preview.contains("created  tree/sub/a\n"), "{preview}");
    assert_eq!(picture(&rig.project()), after);
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig.project()), before);
    assert!(refused(&rig, &["undo", "1"]).contains("undone already"));
    rig.succeed(&["redo"]);
    assert_eq!(picture(&rig.project()), after);
    assert!(refused(&rig, &["redo"]).contains("nothing to redo"));
}

#[test]
fn a_diff_has_the_form_of_gits_and_no_secret() {
    let mut rig = Rig::local();
    rig.set("OPENAI_API_KEY", "sk-0123456789abcdefghij");
    rig.write("a.txt", "one\nkey sk-0123456789abcdefghij\n");
    call_once(&rig, "sed -i s/one/two/ a.txt; printf '\\0' > b.bin; echo TOKEN=hunter2 > .env; chmod 644 b.bin .env");
    let diff = rig.succeed(&["diff"]);
    assert!(
        diff.contains("diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-one\n+two\n"),
        "{diff}"
    );
    assert!(diff.ends_with("new file mode 100644\nBinary files /dev/null and b/b.bin differ\n"), "{diff}");
    assert!(!diff.contains("0123456789") && !diff.contains("hunter2"), "{diff}");
    assert_eq!(rig.succeed(&["diff", "1"]), diff);
    assert!(refused(&rig, &["diff", "99"]).contains("Call 99 changed no files"));
}

#[test]
fn what_the_person_did_before_and_since_is_kept() {
    let rig = Rig::local();
    rig.write("a", "1\n2\n3\n");
    rig.write("old-name", "x\n");
    let mut server = rig.serve();
    server.shell("true");
    rig.write("a", "before\n2\n3\n");
    server.shell("sed -i s/2/agent/ a; mv old-name new-name; mkdir made; echo agent > made/agents");
    rig.write("a", "before\nagent\nsince\n");
    rig.write("new-name", "x\nsince\n");
    rig.write("made/persons", "mine\n");

    rig.succeed(&["undo"]);
    let files = ["a", "old-name", "new-name", "made/agents", "made/persons"].map(|name| rig.read(name));
    let expected = [Some("before\n2\nsince\n"), Some("x\nsince\n"), None, None, Some("mine\n")];
    assert_eq!(files.each_ref().map(Option::as_deref), expected);
    server.shell("true");
    assert!(refused(&rig, &["undo"]).contains("nothing to undo"), "the server took the undo for a call's work");
}

#[test]
fn a_conflict_is_shown_and_changes_no_file() {
    let rig = Rig::local();
    rig.write("a", "old\n");
    rig.write("b", "old\n");
    call_once(&rig, "echo agent | tee a b created");
    rig.write("b", "person\n");
    rig.write("created", "agent\nperson\n");
    let before = picture(&rig.project());

    let shown = refused(&rig, &["undo"]);
    assert!(shown.contains("Conflict in b:") && shown.contains("-agent\n+person\n"), "{shown}");
    assert!(shown.contains("Conflict in created:"), "{shown}");
    assert_eq!(picture(&rig.project()), before);
    rig.succeed(&["undo", "--keep", "b", "--keep", "./created"]);
    assert_eq!([rig.read("a").unwrap(), rig.read("b").unwrap()], ["old\n", "person\n"]);
}

#[test]
fn a_path_to_keep_that_names_no_change_stops_the_undo() {
    let rig = Rig::local();
    rig.write("src/a", "old\n");
    call_once(&rig, "echo new > src/a");
    let shown = refused(&rig, &["undo", "--keep", "a"]);
    assert!(shown.contains("the path to keep, a, is not among the changes"), "{shown}");
    assert_eq!(rig.read("src/a").unwrap(), "new\n");
}

#[test]
fn nothing_is_restored_through_a_link() {
    let rig = Rig::local();
    rig.write("folder/a", "a\n");
    call_once(&rig, "rm folder/a");
    by_hand(&rig.project(), "rmdir folder; mkdir ../outside; ln -s ../outside folder");
    assert!(refused(&rig, &["undo"]).contains("Conflict in folder/a"));
    assert_eq!(fs::read_dir(rig.beside("outside")).unwrap().count(), 0);
}

#[test]
fn writes_of_one_size_in_quick_succession_are_told_apart() {
    let rig = Rig::local();
    let mut server = rig.serve();
    for round in 0..10 {
        rig.write("a", format!("p{round}"));
        server.shell(&format!("touch -r a ../time; printf a{round} > a; touch -r ../time a"));
        assert_eq!(
            server.call("undo", json!({"action": "undo"}))["files"],
            json!([{"path": "a", "change": "modified"}])
        );
        assert_eq!(rig.read("a").unwrap(), format!("p{round}"));
    }
}

#[test]
fn small_ignored_files_are_saved_and_never_shown_to_the_model() {
    let rig = Rig::local();
    rig.write(".gitignore", "local.cfg\nbuild/\n");
    rig.write("local.cfg", "password=hunter2\n");
    rig.write("build/out", "old\n");
    let mut server = rig.serve();
    server.shell("echo password=swordfish > local.cfg; echo new > build/out; echo a > a");
    let edit = server.call("write_file", json!({"path": "build/edited", "content": "x"}));
    assert!(warning(&edit).contains("cannot be undone: build/edited"), "{edit}");

    let mut shown = String::new();
    for action in ["list", "diff", "undo"] {
        shown += &server.call("undo", json!({ "action": action })).to_string();
    }
    assert_eq!([rig.read("local.cfg").unwrap(), rig.read("build/out").unwrap()], ["password=hunter2\n", "new\n"]);
    rig.write("local.cfg", "password=changed\n");
    shown += &server.call("undo", json!({"action": "redo"})).to_string();
    assert!(shown.contains("conflict") && !shown.contains("password") && !shown.contains("local.cfg"), "{shown}");
}

#[test]
fn a_changed_rule_neither_creates_nor_deletes_files() {
    let rig = Rig::local();
    rig.write(".gitignore", "vendor/\n");
    rig.write("vendor/lib", "kept\n");
    rig.write("src/main", "work\n");
    rig.write("src/other", "more work\n");
    let before = picture(&rig.project());
    let mut server = rig.serve();
    server.shell("echo src/ > .gitignore; rm src/main");
    let undone = server.call("undo", json!({"action": "undo"}));
    assert_eq!(picture(&rig.project()), before, "{undone}");
}

#[test]
fn git_folders_are_never_written_or_destroyed() {
    let rig = Rig::local();
    rig.write(".git/HEAD", "main\n");
    rig.write("nested/.git/HEAD", "main\n");
    rig.write("nested/file", "old\n");
    let mut server = rig.serve();
    server.shell("echo other | tee .git/HEAD nested/.git/HEAD nested/file; sleep 0.1");
    let git = picture(&rig.project().join(".git"));
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig.project().join(".git")), git);
    assert_eq!([rig.read("nested/file").unwrap(), rig.read("nested/.git/HEAD").unwrap()], ["old\n", "other\n"]);

    let moved = server.terminal("mv nested/.git backup");
    assert!(warning(&moved).contains("nested/.git (not saved"), "{moved}");
    assert!(refused(&rig, &["undo"]).contains("moved here from a place that is not tracked"));
    assert_eq!(rig.read("backup/HEAD").unwrap(), "other\n");
}

#[test]
fn a_file_over_the_limit_is_named_in_the_result_and_never_destroyed() {
    let rig = Rig::local();
    configure(&rig, "max_file_bytes = 1000");
    rig.write("large", [b'x'; 1001]);
    rig.write("untouched", [b'x'; 1001]);
    rig.write("small", "small\n");
    rig.write("grows", "short\n");
    let result = call_once(&rig, "mv large renamed; rm small; cp untouched grows");
    assert!(warning(&result).contains("large (not saved: over the size limit)"), "{result}");
    assert!(!warning(&result).contains("untouched"), "{result}");

    let shown = rig.succeed(&["undo"]);
    assert!(shown.contains("left     large") && shown.contains("kept as grows.before-undo"), "{shown}");
    let sizes = ["renamed", "small", "grows", "grows.before-undo"].map(|name| rig.read(name).unwrap().len());
    assert_eq!(sizes, [1001, 6, 6, 1001]);
}

#[test]
fn an_undo_that_can_change_no_file_leaves_the_call_standing() {
    let rig = Rig::local();
    configure(&rig, "max_file_bytes = 1000");
    rig.write("large", [b'x'; 1001]);
    call_once(&rig, "touch small");
    call_once(&rig, "rm large");
    for arguments in [&["undo"][..], &["undo", "2"], &["undo", "--dry-run"]] {
        let shown = refused(&rig, arguments);
        assert!(shown.contains("left     large") && shown.contains("none of the changes can be taken back"), "{shown}");
    }
    assert!(rig.succeed(&["log", "2", "--json"]).contains(r#""undone":false"#));
    assert!(refused(&rig, &["redo"]).contains("nothing to redo"));
    rig.succeed(&["undo", "1"]);
    assert_eq!(rig.read("small"), None);
}

#[test]
fn a_project_that_was_deleted_whole_comes_back() {
    let rig = Rig::local();
    rig.write("src/a", "a\n");
    let before = picture(&rig.project());
    call_once(&rig, "cd .. && rm -r 'my app'");
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig.project()), before);
}

#[test]
fn a_project_whose_folder_was_replaced_is_still_followed() {
    let rig = Rig::local();
    rig.write("a", "old\n");
    let mut server = rig.serve();
    // An open folder outlives its deletion, as one does in which the person has a terminal.
    let _held = fs::File::open(rig.project()).unwrap();
    server.shell("cd .. && cp -r 'my app' copy && rm -r 'my app' && mv copy 'my app' && cd 'my app'");
    rig.write("a", "person\n");
    server.shell("echo agent > a");
    rig.succeed(&["undo"]);
    assert_eq!(rig.read("a").unwrap(), "person\n");
}
