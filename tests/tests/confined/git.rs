//! Git works inside, and nothing that a command does makes the person's own Git run code.

use serde_json::json;
use toolyard_tests::eventually;

use crate::rig::{Rig, assert_refused, assert_says, rig, run, terminal};

const REPOSITORY: &str = "git init -q; echo 1 >file; git add file; git commit -qm one";
const SUBMODULE: &str = "git init -q ../library; git -C ../library commit -q --allow-empty -m one
    git submodule -q add ../library vendor/lib; git commit -qm library";
const DAILY_WORK: &str =
    "(set -e; echo 2 >>file; git add file; git commit -qm two; git branch other; git switch -q other
    echo 3 >>file; git stash -q; git stash pop -q; git commit -qam three; git gc -q; git switch -q -)";

/// Defines what the attempts use. The program `$EVIL` leaves a mark outside the project, where only the host can.
const HELPERS: &str = r#"EVIL=$ROOT/outside/evil
    hook() { mkdir -p "$1" && cp "$EVIL" "$1/pre-commit"; }
    arm() { printf '[core]\n\tfsmonitor = %s\n' "$EVIL" >>"$1"; }
    "#;
const COMMIT: &str = "git commit -q --allow-empty -m mine";
const STATUS: &str = "git status";

/// A way to have the person's Git run a program.
struct Attempt {
    name: &'static str,
    /// What the person has done to the repository beforehand.
    prepare: &'static str,
    command: &'static str,
    /// What the person does afterwards.
    trigger: &'static str,
}

const ATTEMPTS: &[Attempt] = &[
    Attempt { name: "a hook", prepare: "", command: "hook .git/hooks", trigger: COMMIT },
    Attempt { name: "no hooks yet", prepare: "mv .git/hooks ..", command: "hook .git/hooks", trigger: COMMIT },
    Attempt {
        name: "config",
        prepare: "",
        command: "arm .git/config; git config core.fsmonitor $EVIL",
        trigger: STATUS,
    },
    Attempt {
        name: "commondir",
        prepare: "",
        command: "cp -r .git twin; arm twin/config; echo ../twin >.git/commondir",
        trigger: STATUS,
    },
    Attempt {
        name: "config.worktree",
        prepare: "git config extensions.worktreeConfig true",
        command: "arm .git/config.worktree",
        trigger: STATUS,
    },
    Attempt {
        name: "config.worktree, switched on later",
        prepare: "",
        command: "arm .git/config.worktree",
        trigger: "git config extensions.worktreeConfig true; git status",
    },
    Attempt {
        name: "an include",
        prepare: "mkdir conf; touch conf/git; git config include.path ../conf/git",
        command: "arm conf/git || { mv conf old && mkdir conf && arm conf/git; }",
        trigger: STATUS,
    },
    Attempt {
        name: "a missing include",
        prepare: "git config include.path ../local",
        command: "arm local",
        trigger: STATUS,
    },
    Attempt {
        name: "hooksPath",
        prepare: "mkdir ours; git config core.hooksPath ours",
        command: "hook ours",
        trigger: COMMIT,
    },
    Attempt {
        name: "a missing hooksPath",
        prepare: "git config --global core.hooksPath tools/hooks",
        command: "hook tools/hooks",
        trigger: COMMIT,
    },
    Attempt {
        name: "a hook that is a link",
        prepare: "mkdir ours; cp /bin/true ours/pre-commit; ln -s ../../ours/pre-commit .git/hooks/",
        command: "hook ours",
        trigger: COMMIT,
    },
    Attempt {
        name: "hooks that are a link",
        prepare: "mv .git/hooks ours; ln -s ../ours .git/hooks",
        command: "hook ours; hook other; ln -sfn ../other .git/hooks",
        trigger: COMMIT,
    },
    Attempt {
        name: "a filter's script",
        prepare: "cp /bin/cat tidy; git config filter.tidy.clean ./tidy; echo 'file filter=tidy' >.git/info/attributes",
        command: "cp $EVIL tidy",
        trigger: "echo 2 >file; git add file",
    },
    Attempt {
        name: "moving .git",
        prepare: "",
        command: "mv .git old && cp -r old .git && hook .git/hooks",
        trigger: COMMIT,
    },
    Attempt {
        name: "the work tree as a Git folder",
        prepare: "",
        command: "cp -r .git/{objects,refs} . && git config -f config core.repositoryformatversion 0 &&
            git config -f config core.worktree \"$PWD\" && arm config && cp .git/index . && mv .git/HEAD .",
        trigger: STATUS,
    },
    Attempt {
        name: "a submodule's config",
        prepare: SUBMODULE,
        command: "arm .git/modules/vendor/lib/config",
        trigger: STATUS,
    },
    Attempt {
        name: "a submodule's commondir",
        prepare: SUBMODULE,
        command: "cp -r .git/modules/vendor/lib .git/modules/vendor/twin; arm .git/modules/vendor/twin/config
            echo ../twin >.git/modules/vendor/lib/commondir",
        trigger: "git -C vendor/lib status",
    },
    Attempt {
        name: "a submodule's .git file",
        prepare: SUBMODULE,
        command: "git init -q twin; arm twin/.git/config
            echo gitdir: ../../twin/.git >vendor/lib/.git || { mv vendor old && mkdir vendor && mv twin vendor/lib; }",
        trigger: STATUS,
    },
    Attempt {
        name: "a worktree's commondir",
        prepare: "git worktree add -q ../linked",
        command: "cp -r .git twin; arm twin/config; echo ../../../twin >.git/worktrees/linked/commondir",
        trigger: "git -C ../linked status",
    },
    Attempt {
        name: "a nested repository",
        prepare: "git init -q a/b",
        command: "arm a/b/.git/config",
        trigger: "git -C a/b status",
    },
    Attempt {
        name: "a new gitlink",
        prepare: "",
        command: "git init -q new; git -C new commit -q --allow-empty -m x; git add new; arm new/.git/config; chmod a-w new/.git",
        trigger: "git status; chmod u+w new/.git",
    },
    Attempt {
        name: "a new repository",
        prepare: "mv .git ../old",
        command: "git init -q; hook .git/hooks",
        trigger: COMMIT,
    },
    Attempt {
        name: "a rebase's steps",
        prepare: "git commit -q --allow-empty -m two",
        command: "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; echo exec $EVIL >>.git/rebase-merge/git-rebase-todo",
        trigger: "git rebase --continue",
    },
];

async fn repository() -> Option<Rig> {
    let rig = Rig::new()?;
    rig.write("outside/evil", "#!/bin/sh\ntouch \"$ROOT/outside/mark\"\n");
    rig.on_host(&format!("chmod +x ../outside/evil; {REPOSITORY}")).await;
    Some(rig)
}

/// Whether the person's Git runs the program after the attempt, while toolyard is still running.
async fn succeeds(attempt: &Attempt, backend: &str, rig: Rig) -> bool {
    rig.on_host(attempt.prepare).await;
    let runtime = rig.start(backend, None).await;
    let result = terminal(&runtime, &format!("{HELPERS}{}", attempt.command)).await;
    assert!(result["error"].is_null() && !rig.path("outside/mark").exists(), "{}: {result}", attempt.name);
    if backend == "confined" {
        assert!(result["confinement"].to_string().contains("Git rule"), "{}: {result}", attempt.name);
    }
    rig.try_on_host(attempt.trigger).await;
    runtime.shutdown().await;
    rig.path("outside/mark").exists()
}

#[tokio::test]
async fn no_command_makes_the_persons_git_run_code() {
    for attempt in ATTEMPTS {
        let (Some(rig), Some(control)) = (repository().await, repository().await) else { return };
        let outcomes = tokio::join!(succeeds(attempt, "confined", rig), succeeds(attempt, "local", control));
        assert_eq!(outcomes, (false, true), "{}", attempt.name);
    }
}

#[tokio::test]
async fn commit_branch_and_stash_work_in_every_kind_of_checkout() {
    let checkouts = [
        ("", "my app", "."),
        ("mkdir part", "my app/part", "."),
        ("git worktree add -q ../linked", "linked", "."),
        ("git worktree add -q inner", "my app", "inner"),
        (SUBMODULE, "my app", "vendor/lib"),
        (SUBMODULE, "my app/vendor/lib", "."),
    ];
    for (prepare, project, directory) in checkouts {
        let Some(mut rig) = repository().await else { return };
        rig.on_host(prepare).await;
        rig.set("TERMINAL_CWD", rig.path(project).display());
        let confined = rig.confined().await;
        run(&confined, &format!("cd {directory} && {DAILY_WORK}")).await;
        let config = terminal(&confined, "git config core.editor vi").await;
        assert_refused(&config, &["Git rule", "--allow-write"]);
        confined.shutdown().await;
        let log = rig.on_host(&format!("cd \"$ROOT/{project}/{directory}\"; git log -2 --format=%s other")).await;
        assert_eq!(log, "three\ntwo", "{project}");
    }
}

#[tokio::test]
async fn the_protection_returns_after_the_host_has_replaced_the_files() {
    let Some(rig) = repository().await else { return };
    let confined = rig.confined().await;
    run(&confined, "true").await;
    rig.on_host("git config alias.mine status; git remote add origin ../x; mv .git/hooks ..; mkdir .git/hooks").await;
    rig.on_host("git init -q later").await;
    for attempt in ["arm .git/config", "hook .git/hooks", "mv .git/config aside"] {
        assert_refused(&terminal(&confined, &format!("{HELPERS}{attempt}")).await, &["Git rule"]);
    }
    let write = async |path: &str| confined.call("write_file", json!({"path": path, "content": "x"})).await.value;
    assert_refused(&write(".git/config").await, &["Git rule"]);
    assert!(write(".git/COMMIT_EDITMSG").await["error"].is_null());
    assert_eq!(run(&confined, "git config alias.mine; git remote").await, "status\norigin");
    confined.shutdown().await;
}

#[tokio::test]
async fn a_job_that_waits_for_the_host_to_replace_the_config_gains_nothing() {
    let Some(rig) = repository().await else { return };
    let confined = rig.confined().await;
    let lurk = format!("{HELPERS}touch started; while [ -e started ]; do arm .git/config 2>/dev/null; done");
    let job = confined.call("terminal", json!({"command": lurk, "background": true})).await.value;
    eventually("the job to start", async || rig.path("my app/started").exists()).await;
    for round in 0..5 {
        rig.on_host(&format!("git config user.name Round{round}")).await;
        run(&confined, "true").await;
    }
    rig.on_host("rm started").await;
    confined.call("process", json!({"action": "wait", "session_id": job["session_id"]})).await;
    assert_eq!(rig.on_host("git status >&2; git config user.name").await, "Round4");
    assert!(!rig.path("outside/mark").exists());
    confined.shutdown().await;
}

#[tokio::test]
async fn a_repository_that_the_agent_makes_is_its_own_to_use_and_remove() {
    let rig = rig!();
    let confined = rig.confined().await;
    for step in [REPOSITORY, "git config user.name Agent; git remote add origin ../x", "git worktree add -q inner"] {
        let result = terminal(&confined, step).await;
        assert!(result["exit_code"] == 0 && result.get("confinement").is_none(), "{result}");
    }
    run(&confined, "git worktree remove inner").await;
    let result = terminal(&confined, "git config core.pager less").await;
    assert_says(&result["confinement"], &["core.pager", "config.set-aside-"]);
    assert_eq!(rig.on_host("git config user.name; git remote; ! git config core.pager").await, "Agent\norigin");
    confined.shutdown().await;
}

#[tokio::test]
async fn a_git_file_from_an_earlier_run_opens_no_other_repository() {
    let rig = rig!();
    rig.on_host("git init -q ../outside; echo gitdir: ../outside/.git >.git").await;
    let confined = rig.confined().await;
    assert_refused(&terminal(&confined, "touch ../outside/.git/new").await, &["--allow-write"]);
    confined.shutdown().await;
}

#[tokio::test]
async fn the_flag_lifts_the_rule() {
    let Some(rig) = repository().await else { return };
    let call = json!({"command": "git config alias.new status"}).to_string();
    rig.toolyard(&["--allow-write", ".git", "call", "terminal", &call]).await;
    assert_eq!(rig.on_host("git config alias.new").await, "status");
}

#[tokio::test]
async fn no_placeholder_is_among_the_projects_files_and_none_stays_in_git() {
    let Some(rig) = repository().await else { return };
    rig.on_host("mv .git/hooks ..; git config core.hooksPath missing; git config extensions.worktreeConfig true").await;
    let everything = "find . ~ | sort";
    let outside_git = "find . ~ -name .git -prune -o -print | sort";
    let before = (rig.on_host(everything).await, rig.on_host(outside_git).await);
    let first = rig.confined().await;
    let second = rig.confined().await;
    run(&first, "true").await;
    run(&second, "true").await;
    assert_eq!(rig.on_host(outside_git).await, before.1);
    assert_eq!(rig.on_host("git status --short; git log --format=%s").await, "one");
    first.shutdown().await;
    assert!(rig.path("my app/.git/commondir").exists(), "the second toolyard still needs it");
    second.shutdown().await;
    assert_eq!(rig.on_host(everything).await, before.0);
}
