//! Output that never ends, output that is cut, and memory that runs out.

use std::time::Duration;

use serde_json::json;
use toolyard_tests::shell;

use crate::site::{Site, open_workspace};
use crate::usage;

/// The CPU time that this idle process may use while a survivor floods its output. Reading it takes most of a core.
const MAX_IDLE_CPU: Duration = Duration::from_millis(200);
/// A made-up credential. It repeats itself, so a run of it can be masked from the wrong place. Any eight letters of it in
/// a row hold [`SHOWN_PIECE`].
const SECRET: &str = "qjzvkxwqjzvkxwqjzvkxwqjzvkxwqjzvkxwqjzvkxw";
const SHOWN_PIECE: &str = "zv";

pub(super) async fn chatty_survivor(site: &Site) -> Option<String> {
    let runtime = site.start().await;
    shell(&runtime, "yes &").await.unwrap();
    // Output that was on its way when the command ended may still arrive.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = usage::cpu_time();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let used = usage::cpu_time() - before;
    runtime.shutdown().await;
    (used > MAX_IDLE_CPU).then(|| format!("{used:?} of CPU time were used"))
}

/// Shows a line made of nothing but the secret through each tool, so that wherever a cut falls, it falls inside one.
pub(super) async fn secret_across_cuts(site: &Site) -> Vec<String> {
    let runtime = site.start_with(&[("OPENAI_API_KEY", SECRET)]).await;
    let furnish = format!("cd ~/work && {{ printf 'first\\n-'; yes {SECRET} | head -n 9000 | tr -d '\\n'; }} >secrets");
    shell(&runtime, &furnish).await.unwrap();
    let job = runtime.call("terminal", json!({"command": "cat secrets", "background": true})).await.value;
    let calls = [
        ("terminal", json!({"command": "cat secrets"})),
        ("process", json!({"action": "wait", "session_id": job["session_id"]})),
        ("process", json!({"action": "poll", "session_id": job["session_id"]})),
        ("process", json!({"action": "log", "session_id": job["session_id"]})),
        ("read_file", json!({"path": "secrets"})),
        ("search_files", json!({"pattern": "^-", "path": "secrets"})),
        ("patch", json!({"path": "secrets", "old_string": "first", "new_string": "second"})),
        ("execute_code", json!({"code": "print(open('secrets').read())"})),
    ];
    let mut leaks = Vec::new();
    for (tool, arguments) in calls {
        let result = runtime.call(tool, arguments.clone()).await.value.to_string();
        if result.contains(SHOWN_PIECE) || !result.contains("[masked") {
            leaks.push(format!("{tool} {arguments}"));
        }
    }
    runtime.shutdown().await;
    leaks
}

/// Fills a small container's memory with a process, and then with a file. The task's own file has to survive both.
pub(super) async fn out_of_memory(site: &Site) -> Vec<String> {
    let variables = [("TERMINAL_CONTAINER_MEMORY", "128"), ("TERMINAL_CONTAINER_PERSISTENT", "false")];
    let runtime = site.start_with(&variables).await;
    let workspace = open_workspace(&runtime, "hungry").await;
    let run = async |command: &str| workspace.invoke("terminal", json!({ "command": command })).await.value;
    let mut found = Vec::new();

    run("cd /workspace && echo kept >solution").await;
    let hungry = run("python3 -c 'hoard = b\"x\" * 400_000_000'").await;
    if !hungry.to_string().contains("memory") {
        found.push(hungry.to_string());
    }
    run("head -c 300M /dev/zero >big").await;
    let afterwards = run("rm -f big; cat solution").await;
    if afterwards["output"] != "kept" {
        found.push(afterwards.to_string());
    }
    runtime.shutdown().await;
    found
}
