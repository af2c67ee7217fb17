//! Where the backend cannot confine, it says why and how to mend that, and runs nothing.

use toolyard_tests::{binary, skip_or_fail};

use crate::rig::{Rig, assert_says, rig};

const TOUCH: &str = r#"{"command": ": >\"$ROOT/my app/ran\""}"#;

/// Checks that a call and `doctor` both fail with these words.
async fn assert_runs_nothing(rig: &Rig, flags: &[&str], words: &[&str]) {
    for command in [&["call", "terminal", TOUCH][..], &["doctor"]] {
        let (printed, has_succeeded) = rig.toolyard(&[flags, command].concat()).await;
        assert!(!has_succeeded, "{printed}");
        assert_says(&printed, words);
    }
    assert!(!rig.path("my app/ran").exists());
}

#[tokio::test]
async fn the_home_folder_and_the_root_are_not_taken_as_the_project() {
    let mut rig = rig!();
    rig.on_host("ln -s home ../link").await;
    for (folder, cause) in [("home", "home folder"), ("link", "home folder"), ("", "home folder"), ("/", "root folder")]
    {
        rig.set("TERMINAL_CWD", rig.path(folder).display());
        assert_runs_nothing(&rig, &[], &[cause, "--project"]).await;
    }
    let (printed, has_succeeded) = rig.toolyard(&["--project", ".", "call", "terminal", TOUCH]).await;
    assert!(has_succeeded && rig.path("my app/ran").exists(), "{printed}");
}

#[tokio::test]
async fn a_wrong_flag_is_named() {
    let rig = rig!();
    std::fs::create_dir(rig.path("state")).unwrap();
    assert_runs_nothing(&rig, &["--allow-write", "../missing"], &["--allow-write ../missing", "Create it"]).await;
    assert_runs_nothing(&rig, &["--allow-write", "../state"], &["toolyard's own settings"]).await;
    assert_runs_nothing(&rig, &["--allow-host", "https://example.org"], &["`https://example.org` is not HOST"]).await;
    let unconfined = rig.command(binary!()).args(["--allow-host", "example.org", "tools"]).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&unconfined.stderr), &["--backend confined"]);
}

#[tokio::test]
async fn a_missing_bubblewrap_is_named_and_one_in_the_project_is_not_used() {
    let mut rig = rig!();
    rig.on_host("mkdir bin; ln -s /bin/bash ../outside/; cp /bin/true bin/bwrap").await;
    rig.set("PATH", format!("{}:{}", rig.path("my app/bin").display(), rig.path("outside").display()));
    assert_runs_nothing(&rig, &[], &["needs bubblewrap", "apt install bubblewrap"]).await;
}

/// The program runs inside another bubblewrap, in which the kernel really refuses a user namespace.
#[tokio::test]
async fn refused_namespaces_are_named_with_the_fix() {
    let rig = rig!();
    if !rig.on_host("bwrap --help").await.contains("--disable-userns") {
        return skip_or_fail("this bubblewrap is older than 0.8");
    }
    for command in [&["call", "terminal", TOUCH][..], &["doctor"]] {
        let mut outer = rig.command("bwrap");
        outer.args(["--unshare-user", "--disable-userns", "--dev-bind", "/", "/", binary!(), "--backend", "confined"]);
        let output = outer.args(command).output().await.unwrap();
        assert!(!output.status.success() && !rig.path("my app/ran").exists(), "{output:?}");
        let words = ["refuses the user namespaces", "Ubuntu 24.04", "apparmor_parser", "In a container"];
        assert_says(&String::from_utf8_lossy(&output.stdout), &words);
    }
}
