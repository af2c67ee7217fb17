//! What scripts and their survivors may cost this process.

use std::process::Command;
use std::time::Instant;

use futures_util::future::join_all;
use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running, on_both};

fn bytes_written_by(pid: &str) -> u64 {
    let counters = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
    counters.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
}

on_both! {
    async fn a_chatty_survivor_is_read_slowly_and_lives_on(rig) {
        rig.run("(until [ -e go ]; do sleep 0.02; done; exec yes) & echo $! >pid").await;
        let pid = rig.line_in("pid").await;
        let began = Instant::now();
        std::fs::write(format!("{}/go", rig.folder), "").unwrap();
        // Ten megabytes are more than a burst and the pipes hold, so the rest has to pass at under a megabyte a second.
        eventually("the survivor to get past its burst", || bytes_written_by(&pid) > 10_000_000).await;
        let written = bytes_written_by(&pid) as f64;
        assert!(written < 9.5e6 + 1e6 * began.elapsed().as_secs_f64(), "{written} bytes in {:?}", began.elapsed());
    }
}

/// The limit belongs to the whole process, so this test runs itself again in a process of its own.
#[test]
fn with_few_open_files_scripts_queue_survivors_are_capped_and_commands_keep_the_original_limit() {
    if std::env::var_os("WITH_FEW_OPEN_FILES").is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(use_few_open_files());
    }
    let thread = std::thread::current();
    let mut again = Command::new("bash");
    again.args(["-c", r#"ulimit -Sn 256 && ulimit -Hn 320 && exec "$@""#, "bash"]);
    again.arg(std::env::current_exe().unwrap()).args(["--exact", thread.name().unwrap()]);
    let output = again.env("WITH_FEW_OPEN_FILES", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

async fn use_few_open_files() {
    toolyard_protocol::raise_open_file_limit();
    let rig = Rig::new(Kind::Local, |_| {});
    let own_limit = format!("grep -o 'open files *[0-9]*' /proc/{}/limits | tr -dc 0-9", std::process::id());
    assert_eq!(rig.run(&own_limit).await, "320");
    assert_eq!(rig.run("ulimit -n").await, "256");
    assert_eq!(rig.execute(Script::new("ulimit -n").pty()).await.output, "256");

    // A hundred scripts hold 300 descriptors or more. Some have to wait, and yet the test can open a file.
    let shell = rig.shell().await;
    rig.run("mkfifo gate").await;
    let scripts = (0..100).map(|_| shell.execute(Script::new("exec 3<>gate; echo >>began; read -r -u 3; echo passed")));
    let open_the_gate = async {
        let began = || std::fs::read(format!("{}/began", rig.folder)).unwrap_or_default().len();
        eventually("the descriptors to run short", || began() >= 60).await;
        let mut gate = std::fs::File::options().read(true).write(true).open(format!("{}/gate", rig.folder)).unwrap();
        assert!(began() < 100);
        std::io::Write::write_all(&mut gate, &[b'\n'; 100]).unwrap();
        gate
    };
    let (outcomes, _gate) = tokio::join!(join_all(scripts), open_the_gate);
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap().output == "passed"));

    // The pipes of 320 / 16 scripts are kept, so the twenty-first makes the first lose its reader.
    rig.run("while echo; do sleep 0.02; done & echo $! >pid").await;
    let oldest = rig.line_in("pid").await;
    for _ in 0..19 {
        rig.run("sleep 600 &").await;
    }
    assert!(is_running(&oldest));
    rig.run("sleep 600 &").await;
    eventually("the oldest survivor to lose its reader", || !is_running(&oldest)).await;
    rig.pool.shutdown().await;
}
