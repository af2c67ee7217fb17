//! Closing an environment: it waits for a write, and runs to its end whatever its caller or its backend does.

use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running, on_both};

on_both! {
    async fn a_write_that_has_begun_finishes_before_closing_kills_anything(rig) {
        let shell = rig.shell().await;
        let folder = quote(&rig.folder);
        let write = async {
            let _delay = shell.delay_close().unwrap();
            let first = format!("cd {folder}; echo >began; until [ -e gate ]; do sleep 0.02; done; echo first");
            let first = shell.raw(Script::new(first)).await.unwrap();
            let second = shell.raw(Script::new("echo second")).await.unwrap();
            [first.stdout, second.stdout].concat()
        };
        let open_the_gate = async {
            eventually("closing to begin", || shell.delay_close().is_err()).await;
            assert!(shell.execute(Script::new("true")).await.is_err());
            std::fs::write(format!("{}/gate", rig.folder), "").unwrap();
        };
        let shutdown = async {
            rig.line_in("began").await;
            rig.pool.shutdown().await;
        };
        assert_eq!(tokio::join!(biased; write, open_the_gate, shutdown).0, b"first\nsecond\n");
        assert!(shell.raw(Script::new("true")).await.is_err());
    }
}

#[tokio::test]
async fn a_close_whose_caller_gives_up_still_runs_to_its_end() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    let survivor = rig.run("(trap '' TERM; exec sleep 600) & echo $!").await;
    assert!(rig.pool.shutdown().now_or_never().is_none());
    eventually("the backend to be closed", || rig.counts.closed.load(SeqCst) == 1).await;
    assert!(!is_running(&survivor));
}

#[tokio::test]
async fn a_backend_that_stalls_in_close_meets_a_deadline() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    rig.run("true").await;
    rig.faults.stall_close.store(true, SeqCst);
    let skip_the_wait = async {
        eventually("the backend's close to begin", || rig.counts.closed.load(SeqCst) == 1).await;
        tokio::time::pause();
    };
    let shutdown = tokio::time::timeout(std::time::Duration::from_secs(600), rig.pool.shutdown());
    assert!(tokio::join!(shutdown, skip_the_wait).0.is_ok());
}
