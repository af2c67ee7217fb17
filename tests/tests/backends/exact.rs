//! The exact command.

use std::time::Duration;

use toolyard::environments::exec::{Command, Finished, Outcome};
use toolyard::environments::transfer::FileFault;
use toolyard::environments::{CancellationToken, Shell};
use toolyard_tests::{eventually, shell};

use crate::rig::{Rig, output, pool, sandboxes};

/// Returns the stdout of a script that has to succeed.
pub(crate) async fn stdout_of(far: &Shell, command: Command) -> String {
    let Finished { outcome, stdout, stderr, .. } = far.exec(command).await.unwrap();
    assert_eq!(outcome, Outcome::Exited(0), "{}", String::from_utf8_lossy(&stderr.bytes));
    String::from_utf8(stdout.bytes).unwrap().trim_end().to_owned()
}

/// Makes a folder in the sandbox.
pub(crate) async fn new_folder(far: &Shell) -> String {
    stdout_of(far, Command::argv(["mktemp", "-d"])).await
}

pub(crate) async fn remove_folder(far: &Shell, folder: &str) {
    stdout_of(far, Command::script(r#"chmod -R u+rwx "$PWD" && find "$PWD" -delete"#).cwd(folder)).await;
}

/// Returns bytes of every value, in no order that could hide a piece that is out of place.
pub(crate) fn noise(length: u32) -> Vec<u8> {
    (0..length).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

pub(crate) async fn each_way_of_ending_is_told_apart() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    for (command, expected) in [
        (Command::script("exit 124"), Outcome::Exited(124)),
        (Command::script("exit 143"), Outcome::Exited(143)),
        (Command::script("exit 127"), Outcome::Exited(127)),
        (Command::script("kill -TERM $$"), Outcome::Signaled(15)),
        (Command::script("kill -INT $$"), Outcome::Signaled(2)),
        (Command::script("kill 0"), Outcome::Signaled(15)),
        (Command::argv(["sh", "-c", "kill -KILL $$"]), Outcome::Signaled(9)),
        (Command::argv(["no-such-program"]), Outcome::NotFound),
        (Command::argv(["-x"]), Outcome::NotFound),
        (Command::argv(["ls"]).env("PATH", "/nowhere"), Outcome::NotFound),
        (Command::argv(["/etc/passwd"]), Outcome::NotExecutable),
        (Command::argv(["sleep", "100"]).timeout(Duration::from_millis(200)), Outcome::TimedOut),
    ] {
        let finished = far.exec(command).await.unwrap();
        assert_eq!(finished.outcome, expected);
        let explains_itself = matches!(expected, Outcome::NotFound | Outcome::NotExecutable);
        assert_eq!(!finished.stderr.bytes.is_empty(), explains_itself, "{finished:?}");
    }
    for (command, fault) in [
        (Command::argv(["true"]).cwd("/no/such"), FileFault::NotFound),
        (Command::argv(["true"]).cwd("/etc/passwd"), FileFault::NotDirectory),
        (Command::argv(["true"]).stdin_file("/no/such"), FileFault::NotFound),
        (Command::argv(["true"]).stdin_file("/etc"), FileFault::IsDirectory),
    ] {
        assert_eq!(far.exec(command).await.unwrap_err().fault(), Some(fault));
    }
    runtime.shutdown().await;
}

pub(crate) async fn bytes_and_arguments_arrive_unaltered() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let bytes = noise(300_000);
    let both = far.exec(Command::script(r"cat; printf '\0\377\n\n\036' >&2").stdin(bytes.clone())).await.unwrap();
    assert!(both.stdout.bytes == bytes);
    assert_eq!(both.stderr.bytes, b"\0\xff\n\n\x1e");

    let capped = far.exec(Command::script("cat; exit 3").stdin(bytes.clone()).max_output_bytes(10)).await.unwrap();
    assert_eq!((capped.outcome, &capped.stdout.bytes[..]), (Outcome::Exited(3), &bytes[..10]));
    assert_eq!(capped.stdout.total_bytes, 300_000);

    let mut words = vec!["it's $HOME `id` \"é\"\n*".to_owned(), String::new(), "-n".into()];
    words.extend(std::iter::repeat_n("w".repeat(100_000), 10));
    let printed = far.exec(Command::argv([vec!["printf".into(), "%s|".into()], words.clone()].concat())).await.unwrap();
    assert!(printed.stdout.bytes == format!("{}|", words.join("|")).as_bytes());

    let long_script = format!("text={}; echo ${{#text}}; cat", "s".repeat(200_000));
    assert_eq!(stdout_of(&far, Command::script(long_script).stdin("input")).await, "200000\ninput");
    assert_eq!(stdout_of(&far, Command::argv(["wc", "-c"])).await, "0");
    runtime.shutdown().await;
}

pub(crate) async fn no_state_comes_in_or_goes_out() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let folder = new_folder(&far).await;
    let show = || Command::script("echo $PWD $SHADE");
    let at_login = stdout_of(&far, show()).await;
    shell(&runtime, "cd /usr && export SHADE=teal").await.unwrap();
    stdout_of(&far, Command::script("cd /etc && export SHADE=red")).await;
    assert_eq!(stdout_of(&far, show()).await, at_login);
    assert_eq!(shell(&runtime, "echo $PWD $SHADE").await.unwrap(), "/usr teal");
    assert_eq!(stdout_of(&far, show().cwd(&folder).env("SHADE", "$(grey)")).await, format!("{folder} $(grey)"));

    let input = format!("{folder}/input");
    far.transfer().write(&b"once"[..], &input).await.unwrap();
    assert_eq!(stdout_of(&far, Command::script("cat; ls").cwd(&folder).stdin_temporary_file(input)).await, "once");
    remove_folder(&far, &folder).await;
    runtime.shutdown().await;
}

pub(crate) async fn a_timeout_or_a_cancellation_leaves_nothing_and_a_survivor_holds_nothing_up() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let folder = new_folder(&far).await;
    let in_folder = |script: &str| Command::script(script).cwd(&folder);
    let living =
        || in_folder("for pid in $(cat pids); do grep -s ^State /proc/$pid/status; done | grep -cv Z; rm pids");
    let tree = "(env -i setsid sleep 100 & echo $! >new); echo $$ >>new; echo so far; mv new pids; sleep 100";

    let timed_out = far.exec(in_folder(tree).timeout(Duration::from_secs(3))).await.unwrap();
    assert_eq!((timed_out.outcome, &timed_out.stdout.bytes[..]), (Outcome::TimedOut, &b"so far\n"[..]));
    assert_eq!(stdout_of(&far, living()).await, "0");

    let token = CancellationToken::new();
    let cancel = async {
        eventually("the tree runs", async || stdout_of(&far, in_folder("ls")).await == "pids").await;
        token.cancel();
    };
    let (cancelled, ()) = tokio::join!(far.exec(in_folder(tree).cancellation(&token)), cancel);
    assert_eq!(cancelled.unwrap().outcome, Outcome::Cancelled);
    assert_eq!(stdout_of(&far, living()).await, "0");

    assert_eq!(stdout_of(&far, in_folder("sleep 1000 & echo $! >pids; echo done")).await, "done");
    assert_eq!(stdout_of(&far, living()).await, "1");
    remove_folder(&far, &folder).await;
    runtime.shutdown().await;
}

pub(crate) async fn a_lost_sandbox_is_no_signal() {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let strike = async {
        eventually("the command runs", async || stdout_of(&far, Command::argv(["ls", "/tmp"])).await == "begun").await;
        output(std::process::Command::new("docker").args(["kill", &sandboxes(&runtime).await[0].id]));
    };
    let (finished, ()) = tokio::join!(far.exec(Command::script("echo so far; touch /tmp/begun; sleep 100")), strike);
    let finished = finished.unwrap();
    assert!(matches!(finished.outcome, Outcome::Lost(_)), "{finished:?}");
    assert_eq!(finished.stdout.bytes, b"so far\n");
    runtime.shutdown().await;
}
