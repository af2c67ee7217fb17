//! However a script ends, its output comes back and nothing of it stays.

use std::fs::File;

use serde_json::{Value, json};
use toolyard::registry::CancellationToken;
use toolyard_tests::eventually;

use crate::{Bench, Channel, assert_holds, on_every_channel};

on_every_channel!(
    a_timeout_ends_the_tree_and_keeps_the_output,
    a_cancellation_ends_the_tree_and_its_call,
    a_dropped_call_leaves_nothing,
    a_shutdown_leaves_nothing,
    a_script_that_succeeds_leaves_nothing,
    a_failure_shows_the_end_of_its_traceback,
);

/// The script, a child in a session of its own and a tool's command all hold a shared lock on the file `held`.
const TREE: &str = r#"
import fcntl, os, shlex, subprocess, sys, threading, time
from hermes_tools import terminal
held = open('held', 'w')
fcntl.flock(held, fcntl.LOCK_SH)
subprocess.Popen(['sleep', '120'], start_new_session=True, pass_fds=[held.fileno()])
print('so far', end='')
hold = "import fcntl, time; f = open('held'); fcntl.flock(f, fcntl.LOCK_SH); open('ready', 'w'); time.sleep(120)"
open('hold.py', 'w').write(hold)
threading.Thread(target=terminal, args=[shlex.quote(sys.executable) + ' hold.py'], daemon=True).start()
while not os.path.exists('ready'):
    time.sleep(0.02)
"#;

fn endless() -> Value {
    json!({ "code": format!("{TREE}time.sleep(120)") })
}

fn tree_is_gone(bench: &Bench) -> bool {
    File::open(bench.path("held")).unwrap().try_lock().is_ok()
}

async fn tree_is_up(bench: &Bench) {
    eventually("the tree to be up", async || bench.path("ready").exists()).await;
    assert!(!tree_is_gone(bench) && bench.private_folders() == 1);
}

async fn a_timeout_ends_the_tree_and_keeps_the_output(channel: Channel) {
    let bench = Bench::configured(channel, "code_execution.timeout = 4").await;
    let result = bench.runtime.call("execute_code", endless()).await.value;
    assert_eq!((&result["status"], &result["exit_code"]), (&json!("timeout"), &json!(124)));
    assert_holds(&result["output"], "so far");
    assert_holds(&result["error"], "4 s");
    assert!(tree_is_gone(&bench));
    bench.finish().await;
}

async fn a_cancellation_ends_the_tree_and_its_call(channel: Channel) {
    let bench = Bench::new(channel).await;
    let token = CancellationToken::new();
    let context = bench.runtime.context().with_cancellation(token.clone());
    let cancel = async {
        tree_is_up(&bench).await;
        token.cancel();
    };
    let result = tokio::join!(context.invoke("execute_code", endless()), cancel).0.value;
    assert_eq!((&result["status"], &result["tool_calls_made"]), (&json!("interrupted"), &json!(1)));
    assert_holds(&result["output"], "so far");
    assert!(tree_is_gone(&bench));
    bench.finish().await;
}

async fn a_dropped_call_leaves_nothing(channel: Channel) {
    let bench = Bench::new(channel).await;
    tokio::select! {
        result = bench.runtime.call("execute_code", endless()) => panic!("{result:?}"),
        () = tree_is_up(&bench) => {}
    }
    eventually("the tree and the folder to go", async || tree_is_gone(&bench) && bench.private_folders() == 0).await;
    bench.finish().await;
}

async fn a_shutdown_leaves_nothing(channel: Channel) {
    let bench = Bench::new(channel).await;
    let shut_down = async {
        tree_is_up(&bench).await;
        bench.runtime.shutdown().await;
    };
    let result = tokio::join!(bench.runtime.call("execute_code", endless()), shut_down).0.value;
    assert_eq!(result["status"], "interrupted", "{result}");
    assert!(tree_is_gone(&bench));
    bench.finish().await;
}

async fn a_script_that_succeeds_leaves_nothing(channel: Channel) {
    let bench = Bench::new(channel).await;
    assert_eq!(bench.output(TREE).await, "so far");
    assert!(tree_is_gone(&bench));
    bench.finish().await;
}

async fn a_failure_shows_the_end_of_its_traceback(channel: Channel) {
    let bench = Bench::new(channel).await;
    let result =
        bench.run("\u{feff}import sys\r\nprint('界' * 40000)\r\nsys.stderr.write('x' * 99999)\r\n{}['absent']").await;
    assert_holds(&result["error"], "File \"toolyard_script.py\", line 4");
    assert!(result["error"].as_str().unwrap().ends_with("KeyError: 'absent'"), "{result}");
    assert!((59_000..60_200).contains(&result["output"].as_str().unwrap().len()));
    let counts = ["captured", "total", "omitted"].map(|count| result[format!("stdout_bytes_{count}")].clone());
    assert_eq!(counts, [49_996, 120_001, 70_005]);

    assert_eq!(bench.output("import sys; print('a warning', file=sys.stderr)").await, "");
    assert_holds(&bench.run("raise SystemExit(3)").await["error"], "code 3");
    assert_holds(&bench.run("import os; os.kill(os.getpid(), 15)").await["error"], "signal 15");
    assert_holds(&bench.run("import os; os.kill(os.getpid(), 9)").await["error"], "memory");
    assert_holds(&bench.run(" \n").await["error"], "empty");
    assert_holds(&bench.run("print('\0')").await["error"], "NUL");
    bench.finish().await;
}

#[tokio::test]
async fn a_script_whose_channel_fails_is_ended() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Files).await;
    let code = "import os, sys, time\nprint('so far')\nos.mkdir(sys.path[0] + '/calls/0.request')\ntime.sleep(120)";
    let result = bench.run(code).await;
    assert_holds(&result["error"], "link to its tools failed");
    assert_holds(&result["output"], "so far");
    bench.finish().await;
}
