//! Undo under crashes, limits and a failing store.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use toolyard_tests::{eventually_blocking, skip_or_fail};

use super::helpers::{by_hand, call_once, configure, ids, picture, refused, wait_for_trace, warning};
use crate::rig::Rig;

const SMALLEST_CAP: u64 = 1 << 20;

/// The bytes of all the files in a folder, which have to be for their owner alone.
fn private_bytes(path: &Path) -> u64 {
    let metadata = fs::metadata(path).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o077, 0, "{}", path.display());
    if metadata.is_file() {
        return metadata.len();
    }
    fs::read_dir(path).unwrap().map(|entry| private_bytes(&entry.unwrap().path())).sum()
}

/// Runs `toolyard call` in namespaces of its own, after a set-up that changes only those. `None` means a skip.
fn call_in_namespaces(rig: &Rig, set_up: &str, command: &str) -> Option<Value> {
    let in_namespaces = |script: &str| {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]).env_clear().envs(&rig.variables);
        unshare
    };
    if !in_namespaces(set_up).status().is_ok_and(|status| status.success()) {
        skip_or_fail("`unshare` cannot set up a user namespace here");
        return None;
    }
    let program = rig.program(&[]).get_program().to_owned();
    let arguments = json!({ "command": command }).to_string();
    let mut unshare = in_namespaces(&format!("{set_up} && exec \"$@\""));
    let output = unshare.arg(program).args(["call", "terminal", &arguments]).output().unwrap();
    Some(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")))
}

#[test]
fn a_call_that_a_crash_cut_short_is_undone_without_the_persons_later_work() {
    let rig = Rig::local();
    for name in ["deleted", "written", "both", "persons", "persons-deleted"] {
        rig.write(name, "old\n");
    }
    let mut server = rig.serve();
    server.begin("terminal", json!({"command": "echo agent | tee written both; rm deleted; sleep 60"}));
    wait_for_trace(&rig, "deleted");
    server.crash();
    by_hand(&rig.project(), "sleep 0.05; echo person | tee -a persons both created; rm persons-deleted");

    let shown = rig.succeed(&["undo"]);
    assert!(shown.contains("both (changed again after toolyard was killed)"), "{shown}");
    let files = ["deleted", "written", "both", "persons", "created", "persons-deleted"].map(|name| rig.read(name));
    let expected = ["old\n", "old\n", "agent\nperson\n", "old\nperson\n", "person\n", "gone"];
    assert_eq!(files.map(|text| text.unwrap_or("gone".into())), expected);
}

#[test]
fn an_undo_that_is_killed_ends_as_all_or_nothing() {
    let rig = Rig::local();
    by_hand(&rig.project(), "mkdir gone; for n in $(seq 100 399); do echo $n > f$n; echo $n > gone/$n; done");
    let undone = picture(&rig.project());
    call_once(&rig, "rm -r gone; sed -i s/^/x/ f*; mkdir made; cp f* made");
    let done = picture(&rig.project());

    // The undo is killed while it stages, while it takes files out, and while it puts files in.
    let moments: [&dyn Fn() -> bool; 3] =
        [&|| fs::read_dir(rig.project()).unwrap().count() > 400, &|| rig.read("made/f399").is_none(), &|| {
            rig.read("f110").as_deref() == Some("110\n")
        }];
    for has_come in moments {
        let mut undo = rig.program(&["undo", "1"]).stdout(Stdio::null()).spawn().unwrap();
        while !has_come() && undo.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        undo.kill().unwrap();
        undo.wait().unwrap();
        rig.succeed(&["diff", "1"]);
        if picture(&rig.project()) == undone {
            rig.succeed(&["redo"]);
        }
        assert_eq!(picture(&rig.project()), done);
    }
    rig.succeed(&["undo"]);
    assert_eq!(picture(&rig.project()), undone);
}

#[test]
fn an_undo_that_cannot_write_one_file_changes_none() {
    let rig = Rig::local();
    rig.write("a", "old\n");
    rig.write("z", "old\n");
    call_once(&rig, "echo new > a; rm z; mkdir made; echo x > made/x");
    // A pipe is not tracked, so it is met only when the last file is to be put in its place.
    by_hand(&rig.project(), "mkfifo z");
    assert!(refused(&rig, &["undo"]).contains("Cannot write z"));
    by_hand(&rig.project(), "test -p z && rm z && test $(ls -A | wc -l) = 2");
    assert_eq!([rig.read("a").unwrap(), rig.read("made/x").unwrap()], ["new\n", "x\n"]);
    rig.succeed(&["undo"]);
    assert_eq!([rig.read("a").unwrap(), rig.read("z").unwrap()], ["old\n", "old\n"]);
}

#[test]
fn the_store_stays_under_its_cap_by_dropping_the_oldest_calls() {
    let rig = Rig::local();
    configure(&rig, &format!("max_bytes = {SMALLEST_CAP}"));
    let mut server = rig.serve();
    for _ in 0..30 {
        let result = server.terminal("cp -f random ../previous; head -c 100000 /dev/urandom > random");
        assert_eq!(warning(&result), "");
        assert!(private_bytes(&rig.beside("home/undo")) <= SMALLEST_CAP);
    }
    assert!(refused(&rig, &["undo", "--since", "1"]).contains("no longer stored"));
    rig.succeed(&["undo"]);
    assert!(fs::read(rig.project().join("random")).unwrap() == fs::read(rig.beside("previous")).unwrap());
}

#[test]
fn a_project_larger_than_the_cap_is_saved_in_part_and_the_result_says_so() {
    let rig = Rig::local();
    configure(&rig, &format!("max_bytes = {SMALLEST_CAP}"));
    by_hand(&rig.project(), "for n in $(seq 40); do head -c 50000 /dev/urandom > $n; done");
    let result = call_once(&rig, "rm [0-9]*");
    assert!(warning(&result).contains("cannot be undone") && warning(&result).contains("store is full"), "{result}");
    assert!(private_bytes(&rig.beside("home/undo")) <= SMALLEST_CAP);
    rig.succeed(&["undo"]);
    assert!((5..40).contains(&picture(&rig.project()).len()));
}

#[test]
fn changes_over_the_age_limit_are_dropped() {
    let rig = Rig::local();
    call_once(&rig, "head -c 2000000 /dev/urandom > a");
    call_once(&rig, "rm a");
    configure(&rig, "max_age_days = 0.00000000001");
    assert!(refused(&rig, &["undo", "2"]).contains("no longer stored"));
    assert!(private_bytes(&rig.beside("home/undo")) < 1_000_000);
}

#[test]
fn a_full_disk_does_not_fail_the_command() {
    let rig = Rig::local();
    fs::create_dir_all(rig.beside("home/undo")).unwrap();
    let set_up = "mount -t tmpfs -o size=600k none \"$TOOLYARD_HOME/undo\"";
    let Some(result) = call_in_namespaces(&rig, set_up, "head -c 900000 /dev/urandom > a && echo done") else { return };
    assert_eq!(result["output"], "done");
    assert!(warning(&result).contains("cannot be undone: the undo store or its disk is full"), "{result}");
}

#[test]
fn a_project_that_cannot_be_watched_is_scanned() {
    for (limit, number) in [("max_inotify_watches", 1), ("max_inotify_instances", 0)] {
        let rig = Rig::local();
        rig.write("one/two/a", "old\n");
        // These limits belong to the user namespace, so the machine's own stay as they are.
        let set_up = format!("echo {number} > /proc/sys/user/{limit}");
        let Some(result) = call_in_namespaces(&rig, &set_up, "echo new > one/two/a") else { return };
        assert_eq!(warning(&result), "");
        rig.succeed(&["undo"]);
        assert_eq!(rig.read("one/two/a").unwrap(), "old\n");
    }
}

#[test]
fn a_damaged_or_deleted_store_costs_only_the_history() {
    let rig = Rig::local();
    rig.write("a", "1\n");
    fs::create_dir_all(rig.beside("home/undo")).unwrap();
    fs::write(rig.beside("home/undo/store.db"), "not a database ".repeat(100)).unwrap();
    let mut server = rig.serve();
    let result = server.terminal("echo 2 > a");
    assert!(warning(&result).contains("cannot be undone: the undo store is damaged"), "{result}");

    for _ in 0..2 {
        eventually_blocking("the store to be deleted", || fs::remove_dir_all(rig.beside("home/undo")).ok());
        assert_eq!(warning(&server.terminal("echo 3 >> a")), "");
        assert_eq!(ids(&mut server).len(), 1);
        rig.succeed(&["undo"]);
        assert_eq!(rig.read("a").unwrap(), "2\n");
    }
}
