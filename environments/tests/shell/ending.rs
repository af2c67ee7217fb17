use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use toolyard_environments::*;

use crate::support::{Kind, Rig, eventually, is_running, on_both};

/// A child that ignores SIGTERM, a daemon in a session of its own, and an orphan with no environment.
const TREE: &str = "(trap '' TERM; exec sleep 600) & a=$!; b=$(setsid sleep 600 >/dev/null & echo $!)
    c=$(env -i sleep 600 >/dev/null & echo $!); printf 'so far'; echo $$ $a $b $c >pids; wait";

async fn alive(rig: &Rig) -> usize {
    rig.line_in("pids").await.split(' ').filter(|pid| is_running(pid)).count()
}

on_both! {
    async fn a_cancellation_ends_the_whole_tree_and_nothing_else(rig) {
        let bystander = rig.run("sleep 600 & echo $!").await;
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

    async fn many_kills_share_a_few_scripts_and_each_is_cleaned_up_after(rig) {
        let shell = rig.shell().await;
        let token = CancellationToken::new();
        let commands = (0..12).map(|number| {
            let script = Script::new(format!("echo $$ >pid{number}; exec sleep 600")).cancellation(&token);
            shell.execute(script.after_kill(format!("rm {}/pid{number}", quote(&rig.folder))))
        });
        let cancel = async {
            let pids = join_all((0..12).map(async |number| rig.line_in(&format!("pid{number}")).await)).await;
            rig.run("true").await;
            token.cancel();
            pids
        };
        let (outcomes, pids) = tokio::join!(join_all(commands), cancel);
        assert!(outcomes.into_iter().all(|outcome| outcome.unwrap().ending == Ending::Cancelled));
        assert!(!pids.iter().any(|pid| is_running(pid)));
        assert!(rig.counts.kill_scripts.load(SeqCst) <= 4);
        assert_eq!(rig.run("ls").await, "");
    }

    async fn a_shutdown_ends_survivors_that_show_no_marker(rig) {
        let started = "(sleep 600; touch late) & echo $!; (env -i sleep 600 & echo $!); env -i setsid sleep 600 & echo $!";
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
            let plain = Script::new("echo $$ >>pids; exec sleep 600");
            for script in [plain.clone(), plain.pty()] {
                _ = tokio::time::timeout(Duration::from_millis(milliseconds), shell.execute(script)).await;
            }
        }
        // The scripts above may all have been dropped before they wrote a thing. This one certainly was not.
        tokio::select! {
            _ = shell.execute(Script::new("echo $$ >>pids; echo >began; exec sleep 600").pty()) => panic!("it ended"),
            _ = rig.line_in("began") => {}
        }
        let pids = || std::fs::read_to_string(format!("{}/pids", rig.folder)).unwrap();
        let names = || std::fs::read_dir(&rig.folder).unwrap().map(|entry| entry.unwrap().file_name());
        eventually("the scripts to end", || !pids().lines().any(is_running) && rig.processes_with("600").is_empty()).await;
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

    async fn a_shutdown_ends_a_survivor_whose_first_thread_has_ended(rig) {
        let program = "import ctypes, threading, time\n\
            threading.Thread(target=time.sleep, args=(600,)).start()\n\
            ctypes.CDLL(None).pthread_exit(None)";
        let path = quote(std::env::var("PATH").unwrap());
        let pid = rig.run(&format!("PATH={path} python3 -c {} >/dev/null & echo $!", quote(program))).await;
        let threads = || std::fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
        eventually("Python's first thread has ended", || !is_running(&pid) && threads() == 2).await;
        rig.pool.shutdown().await;
        assert!(threads() < 2);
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

#[tokio::test]
async fn a_kill_that_fails_is_reported() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    let shell = rig.shell().await;
    let mut running = shell.start(Script::new("echo $$ >pids; exec sleep 600")).await.unwrap();
    let pid = rig.line_in("pids").await;
    rig.faults.refuse_kills.store(true, SeqCst);
    running.stop();
    assert_eq!(running.next().await, Ok(Output::End(Ending::Cancelled)));
    let failure = running.kill_failure().unwrap();
    assert_eq!(failure.kind(), ErrorKind::KillFailed);
    assert!(failure.to_string().contains("The line is busy."), "{failure}");
    assert!(is_running(&pid));

    rig.faults.refuse_kills.store(false, SeqCst);
    rig.pool.shutdown().await;
    assert!(!is_running(&pid));
}

#[tokio::test]
async fn a_backend_that_stalls_in_spawn_meets_a_deadline() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    let shell = rig.shell().await;
    rig.faults.stall_commands.store(true, SeqCst);
    tokio::time::pause();
    let stalled = shell.execute(Script::new("true").timeout(Duration::from_secs(30))).await.unwrap_err();
    tokio::time::resume();
    assert!(stalled.may_have_run() && stalled.to_string().contains("did not start the command in 30 s"), "{stalled}");
    rig.pool.shutdown().await;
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
