//! What the watchdog does when the host dies or loses its connection.

use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running};

const WATCHDOG: &str = "toolyard-watchdog";

/// Dropping a runtime closes every pipe and runs no shutdown, which is all that the far end sees of `kill -9`.
fn a_host_that_vanishes_leaves_only_its_raw_scripts_to_finish(kind: Kind) {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rig = Rig::new(kind, |_| {});
    let folder = quote(&rig.folder);
    let (survivor, command) = runtime().block_on(async {
        let shell = rig.shell().await;
        let wait = "for n in {1..1200}; do [ -e gate ] && break; sleep 0.1; done";
        let write = Script::new(format!("cd {folder}; echo >began; {wait}; echo whole >written"));
        let writer = shell.clone();
        tokio::spawn(async move { writer.raw(write).await });
        rig.line_in("began").await;

        let command = Script::new("echo $$; exec sleep 600").after_kill(format!("echo tidy >{folder}/cleaned"));
        let mut running = shell.start(command).await.unwrap();
        let Ok(Output::Stdout(pid)) = running.next().await else { panic!("the command printed nothing") };
        // A script that was dropped would be killed by the host itself, and not by the watchdog.
        std::mem::forget(running);
        (rig.run("(sleep 600; :) & echo $!").await, String::from_utf8_lossy(pid.trim_ascii()).into_owned())
    });
    runtime().block_on(async {
        assert_eq!(rig.line_in("cleaned").await, "tidy");
        assert!(!is_running(&survivor) && !is_running(&command));
        std::fs::write(format!("{}/gate", rig.folder), "").unwrap();
        assert_eq!(rig.line_in("written").await, "whole");
        eventually("the watchdog to end", || rig.processes_with(WATCHDOG).is_empty()).await;
    });
}

#[test]
fn a_crash_on_this_machine() {
    a_host_that_vanishes_leaves_only_its_raw_scripts_to_finish(Kind::Local);
}

#[test]
fn a_crash_seen_from_the_far_end() {
    a_host_that_vanishes_leaves_only_its_raw_scripts_to_finish(Kind::Launcher);
}

#[tokio::test]
async fn a_quick_reconnection_spares_survivors() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    let survivor = rig.run("sleep 600 & echo $!").await;
    eventually("one watchdog", || rig.processes_with(WATCHDOG).len() == 1).await;
    let first = rig.processes_with(WATCHDOG).remove(0);
    rig.faults.cut_watchdog.notify_one();
    // Left alone, the first watchdog would end only after it had killed the survivor.
    eventually("the first watchdog to end", || !is_running(&first)).await;
    assert!(is_running(&survivor));
    eventually("its replacement", || rig.processes_with(WATCHDOG).len() == 1).await;
    rig.pool.shutdown().await;
    assert!(!is_running(&survivor));
    eventually("the replacement to be dismissed", || rig.processes_with(WATCHDOG).is_empty()).await;
}

#[tokio::test]
async fn local_workspaces_share_one_watchdog_and_closing_one_spares_the_others() {
    let rig = Rig::new(Kind::Local, |_| {});
    let mut survivors = Vec::new();
    for task in ["a", "b", "c"] {
        rig.pool.open_workspace(SandboxSpec::new(task)).await.unwrap();
        let shell = rig.pool.shell(task, "main").await.unwrap();
        survivors.push(shell.execute(Script::new("sleep 600 & echo $!")).await.unwrap().output);
    }
    rig.pool.close_workspace("a").await;
    assert_eq!(survivors.iter().map(|pid| is_running(pid)).collect::<Vec<_>>(), [false, true, true]);
    eventually("one watchdog", || rig.processes_with(WATCHDOG).len() == 1).await;
    rig.pool.shutdown().await;
    eventually("every bash to end", || rig.processes_with("--norc").is_empty()).await;
}
