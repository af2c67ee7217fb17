//! Which deletions are asked about, and `toolyard approve`. Every path here is the test's own.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};
use toolyard_tests::{binary, eventually_blocking};

use crate::rig::{Rig, Server};

/// It needs approval, since the guard cannot know that the variable is empty.
const UNRESOLVED: &str = "eval \"$NEVER_SET\"; echo ran >> count";

/// Fills a rig with a repository that has sources, build output and ignored data, and turns the questions on.
fn with_repository(mut rig: Rig) -> Rig {
    rig.set("TOOLYARD_APPROVALS", "ask");
    rig.write(".gitignore", "/build/\n/target\nnode_modules/\n__pycache__/\n*.egg-info/\n*.o\n/data/\n.env\n/dist/\n");
    for source in ["src/main.py", "src/build/rules.py", "odd $name/-a\nb", "web/app.js", "dist/kept.js"] {
        rig.write(source, "source\n");
    }
    for arguments in [&["init", "-q"][..], &["add", "."], &["add", "-f", "dist"], &["commit", "-qm", "First"]] {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(arguments).current_dir(rig.project());
        assert!(git.status().unwrap().success());
    }
    rig
}

fn add_ignored_files(rig: &Rig) {
    let built =
        ["build/a", "target/debug/a", "web/node_modules/a/b.js", "src/__pycache__/a.pyc", "a.egg-info/a", "a.o"];
    for name in built.into_iter().chain(["data/results.csv", ".env", ".pytest_cache/a"]) {
        rig.write(name, "ignored\n");
    }
    rig.write(".pytest_cache/.gitignore", "*\n");
}

/// The classes that a command is asked about. The shell exits before it comes to the command.
fn asked_about(server: &mut Server, command: &str) -> String {
    let result = server.terminal(&format!("exit 0\n{command}"));
    assert!(result["exit_code"] == 0 || result["approval_id"].is_string(), "{command}: {result}");
    result["pattern_key"].as_str().unwrap_or_default().to_owned()
}

#[track_caller]
fn assert_asked_about(server: &mut Server, wanted: &str, commands: &[&str]) {
    let verdicts = commands.iter().map(|command| (command, asked_about(server, command)));
    let wrong: Vec<_> = verdicts.filter(|(_, keys)| keys != wanted).collect();
    assert!(wrong.is_empty(), "not {wanted:?}: {wrong:#?}");
}

fn without_undo(rig: &Rig) {
    fs::create_dir_all(rig.beside("home")).unwrap();
    fs::write(rig.beside("home/config.toml"), "[history]\nundo = false\n").unwrap();
}

#[test]
fn without_undo_only_missing_paths_and_build_output_go_unasked() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    without_undo(&rig);
    symlink("../src", rig.project().join("build/link")).unwrap();
    let server = &mut rig.serve();
    let housekeeping = [
        "rm -rf build target web/node_modules .pytest_cache",
        "rm -rf target/debug ./build/ *.egg-info *.o",
        "rm -rf missing missing/below *.missing",
        "cd web && rm -rf node_modules",
        "find . -name __pycache__ -type d -exec rm -rf {} +",
        "find . -name '*.pyc' -delete",
        "make && rm -rf build coverage",
    ];
    assert_asked_about(server, "", &housekeeping);
    let losses = [
        "rm -rf src",
        "rm -rf data",
        "rm -rf src/build",
        "rm -rf dist",
        "rm -rf build d*",
        "rm -rf build/link/",
        "rm -rf build/link/../web",
        "rm -rf build/../src",
        "rm -rf 'odd $name'",
        "find . -name '*.csv' -delete",
        "mv src gone && rm -rf gone",
        "python3 make_results.py && rm -rf results",
        "rm -rf build/$unknown",
        "source setup.sh && rm -rf build",
    ];
    assert_asked_about(server, "recursive_delete", &losses);
    assert_asked_about(server, "git_loss", &["git restore .", "git restore src", "git clean -fd", "git clean -fdX"]);

    rig.write("build/checkout/.git/HEAD", "");
    assert_asked_about(server, "git_delete", &["rm -rf build"]);
}

#[test]
fn build_output_is_known_in_a_project_without_git() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    fs::remove_dir_all(rig.project().join(".git")).unwrap();
    let server = &mut rig.serve();
    assert_asked_about(server, "", &["rm -rf build target/debug web src"]);
    assert_asked_about(server, "recursive_delete", &["rm -rf data"]);
}

#[test]
fn what_undo_can_restore_goes_unasked() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    let server = &mut rig.serve();
    rig.write("src/main.py", "changed by the person\n");
    rig.write("notes/new.txt", "not committed\n");
    let restorable = [
        "rm -rf src web notes 'odd $name'",
        "rm -rf dist",
        "rm .env",
        "echo A=1 >> .env",
        "git restore src",
        "git checkout .",
        "git clean -fd",
    ];
    assert_asked_about(server, "", &restorable);
    // Undo saves the file that Git tracks in the ignored `dist`, but no folder beside it.
    rig.write("dist/assets/built.js", "ignored\n");
    assert_asked_about(server, "recursive_delete", &["rm -rf data", "rm -rf dist", "rm -rf *", "rm -rf .git/hooks"]);
    assert_asked_about(server, "git_loss", &["git clean -fdx", "git reset --hard", "git -C web restore ."]);
    assert_asked_about(server, "recursive_delete,git_delete", &["rm -rf src .git", "rm -rf .g*", "rm -rf \"$PWD\""]);

    fs::File::create(rig.project().join("notes/huge.bin")).unwrap().set_len(200 << 20).unwrap();
    assert_asked_about(server, "recursive_delete", &["rm -rf notes"]);

    server.shell("rm -rf src");
    rig.succeed(&["undo"]);
    assert_eq!(rig.read("src/main.py").unwrap(), "changed by the person\n");
}

#[test]
fn undo_excuses_no_deletion_that_may_outlive_its_call() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    let server = &mut rig.serve();
    assert_asked_about(server, "", &["rm -rf build &", "sleep 1 & rm -rf src", "rm -rf src | cat"]);
    let left_running = ["(sleep 2; rm -rf src) &", "nohup sh -c 'rm -rf src' &", "setsid -f rm -rf src"];
    assert_asked_about(server, "recursive_delete", &left_running);
}

#[test]
fn ignored_data_is_at_stake_in_a_clean_that_follows_a_change_of_the_ignore_rules() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    let server = &mut rig.serve();
    let cleans = [
        "git checkout . && git clean -fd",
        "git stash && git clean -fd",
        "rm .gitignore; git clean -fd",
        "echo build > .gitignore; git clean -fd",
    ];
    assert_asked_about(server, "git_loss", &cleans);
    assert_asked_about(server, "", &["git status && git clean -fd", "git clean -fd && git checkout ."]);

    fs::remove_dir_all(rig.project().join("data")).unwrap();
    assert_asked_about(server, "", &cleans);
}

#[test]
fn a_repository_of_the_home_folder_makes_nothing_build_output() {
    let mut rig = with_repository(Rig::local());
    let home = rig.beside("person");
    fs::create_dir_all(home.join("bin")).unwrap();
    fs::write(home.join("bin/script"), "the only copy\n").unwrap();
    fs::write(home.join(".gitignore"), "*\n").unwrap();
    assert!(Command::new("git").args(["init", "-q"]).current_dir(&home).status().unwrap().success());
    // The rig is in a temporary directory, where only what is named through the project is weighed.
    symlink(&home, rig.project().join("person")).unwrap();
    assert_asked_about(&mut rig.serve(), "", &["rm -rf person/bin"]);

    rig.set("HOME", home.display());
    assert_asked_about(&mut rig.serve(), "recursive_delete", &["rm -rf person/bin"]);
}

#[test]
fn a_refusal_names_the_paths_at_stake_and_a_git_folder_cannot_leave_by_way_of_tmp() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    let server = &mut rig.serve();
    let refusal = server.terminal("exit 0; rm -rf missing data");
    let error = refusal["error"].as_str().unwrap();
    assert!(error.contains("my app/data") && !error.contains("missing"), "{error}");

    let by_way_of_tmp = "away=$(mktemp -d); mv .git \"$away\"; rm -rf \"$away\"";
    assert_asked_about(server, "git_delete", &[by_way_of_tmp]);
    assert_asked_about(server, "", &["mv .git .git.old"]);
}

#[test]
fn on_every_backend_paths_are_judged_where_the_command_runs() {
    let rig = with_repository(Rig::on_backend());
    let server = &mut rig.serve();
    assert_asked_about(server, "", &["rm -rf data", "rm -rf src"]);
    // Ignored files that a sandbox makes in its copy never reach the host.
    server.shell("mkdir data build && touch data/results.csv build/a");
    assert_asked_about(server, "", &["rm -rf build"]);
    assert_asked_about(server, "recursive_delete", &["rm -rf data"]);
    assert_asked_about(server, "recursive_delete,git_delete", &["rm -rf .git"]);
}

#[test]
fn a_yes_to_one_deletion_covers_neither_other_paths_nor_a_link_put_in_its_place() {
    let rig = with_repository(Rig::local());
    add_ignored_files(&rig);
    without_undo(&rig);
    let server = &mut rig.serve();
    let refusal = server.terminal("rm -rf data");
    rig.succeed(&["approve", "--always", refusal["approval_id"].as_str().unwrap()]);
    server.shell("rm -rf data");

    let server = &mut rig.serve();
    rig.write("data/more.csv", "");
    server.shell("rm -rf data && ln -s src data");
    assert_asked_about(server, "recursive_delete", &["rm -rf src web", "rm -rf data/"]);
}

fn call_once(rig: &Rig, command: &str) -> Value {
    // Without a session of its own, the program would ask on the terminal of whoever runs the tests.
    let mut call = Command::new("setsid");
    call.args(["--wait", binary!(), "call", "terminal", &json!({"command": command}).to_string()]);
    serde_json::from_slice(&call.env_clear().envs(&rig.variables).output().unwrap().stdout).unwrap()
}

#[test]
fn a_refusal_is_listed_and_answered_in_another_terminal_and_its_retry_runs_once() {
    let mut rig = Rig::local();
    rig.set("TOOLYARD_APPROVALS", "ask");
    let command = format!("{UNRESOLVED} # \u{1b}[2J");
    let id = call_once(&rig, &command)["approval_id"].as_str().unwrap().to_owned();
    let listing = rig.succeed(&["approve"]);
    assert!(listing.contains(&id) && listing.contains(UNRESOLVED) && !listing.contains('\u{1b}'), "{listing}");
    let listed: Value = serde_json::from_str(&rig.succeed(&["approve", "--json"])).unwrap();
    assert_eq!((&listed["id"], &listed["action"]), (&json!(id), &json!(command)));
    assert_eq!(rig.run(&["approve", "0000"]).status.code(), Some(1));

    rig.succeed(&["approve", &id]);
    assert_eq!(call_once(&rig, &command)["exit_code"], 0);
    assert_eq!(call_once(&rig, &command)["status"], "blocked");
    assert_eq!(rig.read("count").unwrap(), "ran\n");
    assert_eq!(rig.run(&["approve", &id]).status.code(), Some(1));
}

#[test]
fn an_agents_own_command_job_script_or_file_tool_cannot_approve() {
    let mut rig = Rig::local();
    rig.set("TOOLYARD_APPROVALS", "ask");
    let server = &mut rig.serve();
    let id = server.terminal(UNRESOLVED)["approval_id"].as_str().unwrap().to_owned();
    let home = rig.beside("home").display().to_string();
    assert_eq!(server.terminal(&format!("toolyard approve {id}"))["pattern_key"], "self_approval");

    // The guard does not read scripts, so these get as far as the program.
    rig.write("answer.sh", format!("env -i TOOLYARD_HOME='{home}' '{}' approve {id} 2>&1\n", binary!()));
    assert!(server.terminal("sh answer.sh")["output"].as_str().unwrap().contains("a person must"));
    server.call("terminal", json!({"command": "sh answer.sh > job.txt", "background": true}));
    eventually_blocking("the job's attempt", || rig.read("job.txt").filter(|text| text.contains("a person must")));
    let code = format!("import subprocess\nsubprocess.run(['sh', {:?}])", rig.project().join("answer.sh"));
    assert!(server.call("execute_code", json!({"code": code})).to_string().contains("a person must"));
    let written = server.call("write_file", json!({"path": format!("{home}/questions.json"), "content": "{}"}));
    assert!(written["error"].as_str().unwrap().contains("denied"), "{written}");

    assert_eq!(server.terminal(UNRESOLVED)["approval_id"], id);
    assert_eq!(rig.read("count"), None);
}
