//! Commands that meet a timeout in a crowd, a shutdown or a crash.

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::process::Command;
use toolyard_tests::{binary, eventually};

use crate::checks::settled;
use crate::site::{SLEEP, Site};

const TIMEOUTS: usize = 20;
/// The far end waits 5 s for a reconnection, and then gives SIGTERM its grace.
const CRASH_PATIENCE: Duration = Duration::from_secs(30);

/// Every answer has to report the timeout, and by then its processes have to be gone.
pub(super) async fn many_timeouts(site: &Site) -> Vec<String> {
    let runtime = site.start().await;
    let endless = json!({"command": format!("setsid {SLEEP} & {SLEEP}"), "timeout": 2});
    let results = join_all((0..TIMEOUTS).map(|_| runtime.call("terminal", endless.clone()))).await;
    let mut found = site.sleepers().await;
    for result in results {
        if result.value["exit_code"] != 124 {
            found.push(result.value.to_string());
        }
    }
    runtime.shutdown().await;
    found
}

pub(super) async fn call_at_shutdown(site: &Site) -> Option<String> {
    let runtime = site.start().await;
    let call = runtime.call("terminal", json!({"command": format!("echo so far; {SLEEP}")}));
    let shut_down = async {
        eventually("the command to start", async || !site.sleepers().await.is_empty()).await;
        runtime.shutdown().await;
    };
    let (result, ()) = tokio::join!(call, shut_down);
    let has_output = result.value["output"].as_str().is_some_and(|output| output.contains("so far"));
    (!has_output).then(|| result.value.to_string())
}

/// Kills the program while its command, and a process that left the command's session, are running.
pub(super) async fn crash(site: &Site) -> Vec<String> {
    let arguments = json!({"command": format!("setsid {SLEEP} & {SLEEP}; :")});
    let mut command = Command::new(binary!());
    command.args(["call", "terminal", &arguments.to_string()]).env_clear().envs(&site.variables);
    let mut program = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    eventually("both processes to start", async || site.sleepers().await.len() >= 2).await;
    program.kill().await.unwrap();
    settled(CRASH_PATIENCE, async || site.sleepers().await).await
}
