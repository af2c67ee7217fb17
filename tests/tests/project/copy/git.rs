//! `.git` goes over and never comes back.

use toolyard_tests::program;

use super::elsewhere::{Agent, contents, person};
use crate::rig::Rig;

const GIT: &str = "git -c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false";

#[test]
fn the_persons_commits_go_over_and_the_agents_stay_there() {
    let Some(_) = program("git") else { return };
    let rig = Rig::local();
    person(&rig.project(), &format!("git init -q; echo 1 >f; git add f; {GIT} commit -qm first"));
    let agent = Agent::start(&rig);
    assert!(agent.note_after("true").contains(".git is copied here and never back"));
    assert_eq!(agent.shell("git log --format=%s; git status --short"), "first");

    let before = contents(&rig.project().join(".git"));
    let note = agent.note_after(&format!("echo 2 >f; {GIT} commit -qam agents; echo bad >.git/hooks/pre-commit"));
    assert!(note.contains("never copied back"), "{note}");
    assert_eq!(contents(&rig.project().join(".git")), before);
    assert_eq!(person(&rig.project(), "git status --short"), "M f");
    assert_eq!(agent.shell("git log -1 --format=%s"), "agents");

    person(&rig.project(), &format!("{GIT} commit -qam second; git gc -q"));
    assert_eq!(agent.shell("git log --format=%s; git status --short"), "second\nfirst");
    agent.shell("rm -rf .git");
    person(&rig.project(), &format!("{GIT} commit -q --allow-empty -m third"));
    assert_eq!(agent.shell("git log --format=%s; git status --short"), "third\nsecond\nfirst");
}

#[test]
fn a_linked_work_tree_becomes_a_repository_of_its_own() {
    let Some(_) = program("git") else { return };
    let rig = Rig::local();
    let set_up = format!("git init -q main; cd main; echo 1 >f; git add f; {GIT} commit -qm first");
    person(&rig.beside(""), &format!("{set_up}; git worktree add -q -b side '../my app'"));
    let agent = Agent::start(&rig);
    assert_eq!(agent.shell("test -d .git && git branch --show-current; git status --short"), "side");
    person(&rig.project(), &format!("echo 2 >f; {GIT} commit -qam second"));
    assert_eq!(agent.shell("git log --format=%s; git status --short"), "second\nfirst");
    assert!(rig.read(".git").unwrap().starts_with("gitdir: "));
}

#[test]
fn nothing_that_could_be_taken_for_git_comes_back() {
    let rig = Rig::local();
    let agent = Agent::start(&rig);
    agent.shell(
        "mkdir -p .git/hooks a/.GIT b c; touch .git/hooks/x a/.GIT/config; echo 'gitdir: /' >b/.git; ln -s .. c/.Git",
    );
    assert_eq!(person(&rig.project(), "find . | sort"), ".\n./a\n./b\n./c");
}
