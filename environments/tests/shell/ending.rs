use std::time::Duration;

use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running, on_both};

/// A child that ignores SIGTERM, a daemon in a session of its own, and an orphan with no environment.
const TREE: &str = "(trap '' TERM; exec sleep 60) & a=$!; b=$(setsid sleep 60 >/dev/null & echo $!)
    c=$(env -i sleep 60 >/dev/null & echo $!); printf 'so far'; echo $$ $a $b $c >pids; wait";

async fn alive(rig: &Rig) -> usize {
    rig.line_in("pids").await.split(' ').filter(|pid| is_running(pid)).count()
}

on_both! {
    async fn a_cancellation_ends_the_whole_tree_and_nothing_else(rig) {
        let bystander = rig.run("sleep 60 & echo $!").await;
        let token = CancellationToken::new();
        let cancel = async {
            assert_eq!(alive(rig).await, 4);
            token.cancel();
        };
        let (outcome, ()) = tokio::join!(rig.execute(Script::new(TREE).cancellation(&token)), cancel);
        assert_eq!((outcome.ending, alive(rig).await), (Ending::Cancelled, 0));
        assert!(outcome.output.starts_with("so far"));
        assert!(is_running(&bystander));
        rig.pool.shutdown().await;
        assert!(!is_running(&bystander));
    }

    async fn a_shutdown_ends_survivors_that_show_no_marker(rig) {
        let started = "(sleep 60; touch late) & echo $!; (env -i sleep 60 & echo $!); env -i setsid sleep 60 & echo $!";
        let survivors = rig.run(started).await;
        assert_eq!(survivors.lines().filter(|pid| is_running(pid)).count(), 3);
        rig.pool.shutdown().await;
        assert!(!survivors.lines().any(is_running));
    }

    async fn a_timeout_ends_a_flood(rig) {
        let outcome = rig.execute(Script::new("echo $$ >pids; yes").timeout(Duration::from_secs(1))).await;
        assert_eq!((outcome.ending.code(), alive(rig).await), (124, 0));
    }

    async fn dropping_the_future_ends_the_tree(rig) {
        tokio::select! {
            _ = rig.execute(Script::new(TREE)) => panic!("it ended by itself"),
            _ = async { rig.line_in("pids").await; rig.run("true").await } => {}
        }
        let pids = rig.line_in("pids").await;
        eventually("the tree to end", || !pids.split(' ').any(is_running)).await;
    }

    async fn a_script_dropped_as_it_starts_leaves_no_process_or_file(rig) {
        let shell = rig.shell().await;
        for milliseconds in [0, 1, 2, 4, 8, 16, 32] {
            let plain = Script::new("echo $$ >>pids; exec sleep 60");
            for script in [plain.clone(), plain.pty()] {
                _ = tokio::time::timeout(Duration::from_millis(milliseconds), shell.execute(script)).await;
            }
        }
        let pids = || std::fs::read_to_string(format!("{}/pids", rig.folder)).unwrap_or_default();
        let names = || std::fs::read_dir(&rig.folder).unwrap().map(|entry| entry.unwrap().file_name());
        eventually("the scripts to end", || !pids().lines().any(is_running)).await;
        eventually("their files to go", || !names().any(|name| name.to_string_lossy().starts_with("toolyard."))).await;
    }

    async fn a_shutdown_ends_running_commands(rig) {
        let shutdown = async {
            assert_eq!(alive(rig).await, 4);
            rig.pool.shutdown().await;
            assert_eq!(alive(rig).await, 0);
        };
        assert_eq!(tokio::join!(rig.execute(Script::new(TREE)), shutdown).0.ending, Ending::Cancelled);
        assert!(rig.pool.shell("default", "main").await.is_err());
    }

    async fn a_command_that_signals_its_own_group_harms_only_itself(rig) {
        assert_eq!(rig.run("kill -TERM 0; sleep 5").await, "143: ");
        assert_eq!(rig.run("echo fine").await, "fine");
    }

    async fn a_cancelled_script_never_starts(rig) {
        let token = CancellationToken::new();
        token.cancel();
        assert_eq!(rig.execute(Script::new("touch ran").cancellation(&token)).await.ending, Ending::Cancelled);
        assert_eq!(rig.run("ls").await, "");
    }
}

#[tokio::test]
async fn a_lost_launcher_fails_the_call_once() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    let lost = rig.shell().await.execute(Script::new("echo x >>runs; kill -KILL $PPID")).await;
    assert!(matches!(lost, Err(Error::Lost(_))), "{lost:?}");
    assert_eq!(rig.run("cat runs").await, "x");
    rig.pool.shutdown().await;
}

#[test]
fn a_host_that_vanishes_leaves_only_its_raw_scripts_to_finish() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rig = Rig::new(Kind::Local, |_| {});
    let survivor = runtime().block_on(async {
        let shell = rig.shell().await;
        let write = format!(
            "cd {}; echo >began; for n in {{1..600}}; do [ -e gate ] && break; sleep 0.1; done; echo whole >written",
            quote(&rig.folder)
        );
        tokio::spawn(async move { shell.raw(Script::new(write)).await });
        rig.line_in("began").await;
        rig.run("sleep 60 & echo $!").await
    });
    runtime().block_on(async {
        eventually("the survivor to end", || !is_running(&survivor)).await;
        std::fs::write(format!("{}/gate", rig.folder), "").unwrap();
        assert_eq!(rig.line_in("written").await, "whole");
    });
}

#[tokio::test]
async fn activity_is_reported_every_ten_seconds() {
    let rig = Rig::new(Kind::Local, |_| {});
    let (sender, reports) = std::sync::mpsc::channel();
    let script = Script::new("sleep 60").on_activity(move |elapsed| sender.send(elapsed.as_secs() / 10).unwrap());
    let mut running = rig.shell().await.start_raw(script).await.unwrap();
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(35), running.next()).await.is_err());
    tokio::time::resume();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [1, 2, 3]);
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_local_command_leads_its_own_session_with_default_signals_and_is_reaped() {
    let rig = Rig::new(Kind::Local, |_| {});
    let stat = rig.run("read -r -a stat </proc/$$/stat; echo ${stat[0]} ${stat[4]} ${stat[5]}").await;
    let [id, group, session] = stat.split(' ').collect::<Vec<_>>()[..] else { panic!("{stat}") };
    assert_eq!((group, session), (id, id));
    assert!(!std::path::Path::new("/proc").join(id).exists());
    assert_eq!(rig.run("yes | head -n 1; echo ${PIPESTATUS[0]}").await, "y\n141");
    rig.pool.shutdown().await;
}
