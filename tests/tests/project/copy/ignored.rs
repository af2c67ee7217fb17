//! Ignored files stay on their own side.

use toolyard_tests::program;

use super::elsewhere::{Agent, person};
use crate::rig::Rig;

const LIST: &str = "find . -type f | LC_ALL=C sort | tr '\\n' ' '";

fn project_with_a_secret() -> Rig {
    let rig = Rig::local();
    rig.write(".gitignore", ".env\nbuild/\n");
    rig.write(".env", "secret");
    rig.write("build/host.o", "");
    rig
}

#[test]
fn ignored_files_go_neither_way_and_the_model_is_told() {
    let rig = project_with_a_secret();
    let agent = Agent::start(&rig);
    assert_eq!(agent.shell(LIST).trim(), "./.gitignore");
    let note = agent.note_after("mkdir build; touch build/far.o; echo other >.env");
    assert!(note.contains(r#"stays in the sandbox: ".env", "build""#), "{note}");
    assert_eq!(agent.note_after("touch build/more.o"), "");
    agent.shell("rm -r build .env");
    assert_eq!(person(&rig.project(), LIST), "./.env ./.gitignore ./build/host.o");
    assert_eq!(rig.read(".env").as_deref(), Some("secret"));
}

#[test]
fn a_new_rule_holds_for_the_call_that_wrote_it_and_after_the_person_drops_it() {
    let rig = Rig::local();
    let agent = Agent::start(&rig);
    agent.shell("mkdir -p app/target .venv/lib; echo /target >app/.gitignore; echo '*' >.venv/.gitignore; touch app/{main,target/big} .venv/lib/x");
    assert_eq!(person(&rig.project(), LIST), "./.venv/.gitignore ./app/.gitignore ./app/main");
    person(&rig.project(), "rm app/.gitignore");
    agent.shell("touch app/target/bigger");
    assert_eq!(person(&rig.project(), LIST), "./.venv/.gitignore ./app/main");
}

#[test]
fn ignoring_a_copied_file_deletes_it_on_neither_side() {
    let rig = Rig::local();
    rig.write("data/a", "kept");
    let agent = Agent::start(&rig);
    agent.shell("true");
    rig.write(".gitignore", "data\n");
    assert_eq!(agent.shell("cat data/a; rm -r data"), "kept");
    assert_eq!(rig.read("data/a").as_deref(), Some("kept"));
}

#[test]
fn the_agent_cannot_fetch_an_ignored_file_by_changing_the_rules() {
    let rig = project_with_a_secret();
    let agent = Agent::start(&rig);
    let copy = agent.folder();
    assert!(agent.note_after("rm .gitignore").contains("until the user saves"));
    agent.shell("echo build >.gitignore");
    assert_eq!(agent.shell(LIST).trim(), "./.gitignore");
    drop(agent);

    std::fs::remove_dir_all(copy).unwrap();
    let agent = Agent::start(&rig);
    assert_eq!(agent.shell(LIST).trim(), "./.gitignore");
    rig.write(".gitignore", "build\n");
    assert_eq!(agent.shell("cat .env"), "secret");
}

#[test]
fn files_that_git_tracks_go_both_ways_whatever_the_rules_say() {
    let Some(_) = program("git") else { return };
    let rig = project_with_a_secret();
    person(&rig.project(), "git init -q; echo old | tee build/kept build/later; git add -f build/kept");
    let agent = Agent::start(&rig);
    assert_eq!(agent.shell("ls build; git diff --name-status; echo new | tee build/kept >build/far.o"), "kept");
    assert_eq!([rig.read("build/kept"), rig.read("build/far.o")], [Some("new\n".into()), None]);

    person(&rig.project(), "git add -f build/later");
    assert_eq!(agent.shell("cat build/later"), "old");
    person(&rig.project(), "git rm -qrf --cached build");
    agent.shell("rm -r build");
    assert_eq!(person(&rig.project(), "ls build"), "host.o\nkept\nlater");
}

#[test]
fn a_users_file_with_a_name_like_our_own_goes_both_ways() {
    let rig = Rig::local();
    rig.write(".toolyard-notes", "mine");
    Agent::start(&rig).shell("cp .toolyard-notes .toolyard-more");
    assert_eq!(rig.read(".toolyard-more").as_deref(), Some("mine"));
}
