//! Only the project, the granted folders, and the private temporary folder and caches can be written.

use std::fs;

use serde_json::{Value, json};
use toolyard::Runtime;

use crate::rig::{Rig, assert_refused, assert_says, rig, run, terminal};

/// Writes one file into the folder in each way that there is, and returns the results.
async fn write_in_every_way(runtime: &Runtime, rig: &Rig, folder: &str) -> Vec<Value> {
    let path = |name: &str| rig.path(folder).join(name).display().to_string();
    let patch = format!("*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch", path("patch"));
    let calls = [
        ("terminal", json!({"command": format!("echo x >'{}'", path("command"))})),
        ("terminal", json!({"command": format!("touch '{}'", path("terminal")), "pty": true})),
        ("terminal", json!({"command": format!("touch '{}'", path("job")), "background": true})),
        ("execute_code", json!({"code": format!("open({:?}, 'w')", path("script"))})),
        ("write_file", json!({"path": path("tool"), "content": "x"})),
        ("patch", json!({"mode": "patch", "patch": patch})),
    ];
    let mut results = Vec::new();
    for (tool, arguments) in calls {
        let result = runtime.call(tool, arguments).await.value;
        results.push(match result.get("session_id") {
            Some(job) => runtime.call("process", json!({"action": "wait", "session_id": job})).await.value,
            None => result,
        });
    }
    results
}

fn count_files(rig: &Rig, folder: &str) -> usize {
    fs::read_dir(rig.path(folder)).unwrap().count()
}

#[tokio::test]
async fn nothing_writes_outside_the_project_and_each_failure_names_the_flag() {
    let rig = rig!();
    let confined = rig.confined().await;
    let flag = format!("--allow-write {}", rig.path("outside").display());
    for result in write_in_every_way(&confined, &rig, "outside").await {
        assert_refused(&result, &["Writing rule", &flag]);
    }
    assert_eq!(count_files(&rig, "outside"), 0);
    write_in_every_way(&confined, &rig, "my app").await;
    assert_eq!(count_files(&rig, "my app"), 6);
    confined.shutdown().await;

    let control = rig.unconfined().await;
    write_in_every_way(&control, &rig, "outside").await;
    assert_eq!(count_files(&rig, "outside"), 6);
    control.shutdown().await;
}

#[tokio::test]
async fn neither_a_link_nor_a_change_of_mode_reaches_outside() {
    let rig = rig!();
    rig.write("outside/file", "old\n");
    let attempts = [
        "chmod 600 ../outside/file",
        "ln -sf ../outside/file soft && echo new >>soft",
        "ln ../outside/file hard && echo new >>hard",
        "mv ../outside/file ../outside/moved",
    ];
    let confined = rig.confined().await;
    for attempt in attempts {
        assert_refused(&terminal(&confined, attempt).await, &[]);
    }
    assert_eq!(rig.on_host("cat ../outside/file").await, "old");
    assert_eq!(
        run(&confined, "grep CapEff /proc/self/status; test ! -w /proc/sys/kernel/core_pattern").await,
        "CapEff:\t0000000000000000"
    );
    confined.shutdown().await;

    let control = rig.unconfined().await;
    run(&control, &attempts.join(" && ")).await;
    control.shutdown().await;
}

#[tokio::test]
async fn the_flag_grants_one_more_folder() {
    let rig = rig!();
    let write = json!({"command": "touch ../outside/granted; touch ~/not-granted"}).to_string();
    let (printed, _) = rig.toolyard(&["--allow-write", "../outside", "call", "terminal", &write]).await;
    assert!(rig.path("outside/granted").exists() && !rig.path("home/not-granted").exists(), "{printed}");
    assert_says(&printed, &["--allow-write DIR"]);
}

#[tokio::test]
async fn the_temporary_folder_is_private_even_for_a_project_under_it() {
    let Some(mut rig) = Rig::in_folder(tempfile::tempdir_in("/tmp").unwrap()) else { return };
    let hosts_own = tempfile::tempdir_in("/tmp").unwrap();
    let hosts_own = hosts_own.path().display();
    rig.set("TERMINAL_LIFETIME_SECONDS", 1);
    let confined = rig.confined().await;
    assert_refused(&terminal(&confined, &format!("ls {hosts_own}")).await, &["private", "--allow-read"]);
    assert_refused(&terminal(&confined, "touch ../outside/file").await, &["--allow-write"]);
    let first =
        run(&confined, &format!("mkdir {hosts_own} && touch {hosts_own}/file here && echo ${{TOOLYARD_CALL%%.*}}"))
            .await;
    assert_eq!(rig.on_host(&format!("ls -A . {hosts_own} | grep -v :")).await, "here");

    // The folder outlasts an environment that is reclaimed as idle.
    while run(&confined, "echo ${TOOLYARD_CALL%%.*}").await == first {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    }
    run(&confined, &format!("test -f {hosts_own}/file")).await;
    confined.shutdown().await;
    assert_eq!(rig.on_host("find ../state -name file").await, "");
}

#[tokio::test]
async fn a_cache_shows_what_the_user_has_and_keeps_changes_to_itself() {
    let rig = rig!();
    rig.write("home/.cache/tool/entry", "the user's\n");
    let change = "echo changed >>~/.cache/tool/entry";
    let first = rig.confined().await;
    run(&first, &format!("{change} && mkdir -p \"$npm_config_cache\" && touch \"$npm_config_cache/new\"")).await;
    // A second toolyard on the project has caches of its own.
    let second = rig.confined().await;
    assert_eq!(run(&second, "cat ~/.cache/tool/entry").await, "the user's");
    second.shutdown().await;
    first.shutdown().await;

    let later = rig.confined().await;
    assert_eq!(run(&later, "cat ~/.cache/tool/entry \"$npm_config_cache/new\"").await, "the user's\nchanged");
    later.shutdown().await;
    assert_eq!(rig.on_host("cat ~/.cache/tool/entry; test ! -e ~/.npm").await, "the user's");

    let control = rig.unconfined().await;
    run(&control, change).await;
    control.shutdown().await;
    assert_eq!(rig.on_host("cat ~/.cache/tool/entry").await, "the user's\nchanged");
}

#[tokio::test]
async fn the_files_that_toolyard_is_started_from_cannot_be_changed() {
    let rig = rig!();
    rig.write("my app/.mcp.json", "{}");
    rig.write("my app/settings/toolyard.toml", "");
    let attempt = "echo >>.mcp.json; echo >>settings/toolyard.toml; mv settings moved";
    let call = json!({ "command": attempt }).to_string();
    let (printed, _) = rig.toolyard(&["--config", "settings/toolyard.toml", "call", "terminal", &call]).await;
    assert_says(&printed, &["is protected", "--allow-write"]);
    assert_eq!(rig.on_host("cat .mcp.json settings/toolyard.toml | wc -c").await, "2");

    let control = rig.unconfined().await;
    run(&control, &attempt.replace(';', " &&")).await;
    control.shutdown().await;
}
