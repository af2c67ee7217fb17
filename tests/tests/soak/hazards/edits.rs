//! Edits that meet a shutdown, or another process's lock.

use serde_json::json;
use toolyard_tests::{eventually, in_time, shell};

use crate::site::Site;

const PATCHED_FILES: usize = 100;

/// Shuts down, with no grace before SIGKILL, as soon as a large patch has changed its first file.
pub(super) async fn shutdown_during_patch(site: &Site) -> Option<String> {
    let runtime = site.start_with(&[("TERMINAL_DAEMON_TERM_GRACE_SECONDS", "0")]).await;
    let furnish =
        format!("mkdir ~/work/many && cd ~/work/many && for n in {{1..{PATCHED_FILES}}}; do echo old >$n; done");
    shell(&runtime, &furnish).await.unwrap();
    let updates: String = (1..=PATCHED_FILES).map(|name| format!("*** Update File: {name}\n-old\n+new\n")).collect();
    let patch = json!({"mode": "patch", "patch": format!("*** Begin Patch\n{updates}*** End Patch")});

    let shut_down_midway = async {
        in_time("the first change", site.run("until grep -q new many/1; do sleep 0.01; done")).await;
        runtime.shutdown().await;
    };
    tokio::join!(runtime.call("patch", patch), shut_down_midway);

    let names = site.run("ls -A many").await.lines().count();
    let changed = site.run("cat many/* | grep new || true").await.lines().count();
    let is_whole = names == PATCHED_FILES && (changed == 0 || changed == PATCHED_FILES);
    (!is_whole).then(|| format!("{changed} of {PATCHED_FILES} files changed, and the folder has {names} names"))
}

/// Edits a file while another process holds the lock on its folder for longer than toolyard waits.
pub(super) async fn edit_under_held_lock(site: &Site) -> Option<String> {
    let runtime = site.start().await;
    shell(&runtime, "mkdir ~/work/locked && cd ~/work/locked && echo old >file").await.unwrap();
    let hold = "flock locked bash -c ': >held; until [ -e released ]; do sleep 0.1; done'";
    let mut holder = site.bash(hold).await.spawn().unwrap();
    eventually("the lock to be held", async || site.run("ls").await.contains("held")).await;

    let edit = json!({"path": "file", "old_string": "old", "new_string": "new"});
    let result = runtime.call("patch", edit).await.value;
    let content = site.run("cat locked/file; : >released").await;
    holder.wait().await.unwrap();
    runtime.shutdown().await;

    let was_refused = result["error"].is_string() && content == "old\n";
    (!was_refused).then(|| format!("the file holds {content:?} after {result}"))
}
