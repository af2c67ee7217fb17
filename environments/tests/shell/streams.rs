use std::sync::atomic::Ordering;

use tokio::io::AsyncWriteExt;
use toolyard_environments::*;

use crate::support::{Kind, Rig, on_both};

on_both! {
    async fn raw_bytes_are_exact_and_the_streams_apart(rig) {
        let bytes: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
        let output = rig.shell().await.raw(Script::new("cat; printf é >&2; exit 9").stdin(bytes.clone())).await.unwrap();
        assert!(output.stdout == bytes);
        assert_eq!((output.stderr, output.ending), ("é".into(), Ending::Exited(9)));
        let flood = rig.shell().await.raw(Script::new("yes").max_output(1_000)).await;
        assert_eq!(flood, Err(Error::OutputTooLarge(1_000)));
    }

    async fn unread_input_never_reaches_the_next_script(rig) {
        for copies in [1, 100_000] {
            let input = "14\ntouch ~/ran; \n".repeat(copies);
            assert_eq!(rig.shell().await.raw(Script::new("exit 1").stdin(input)).await.unwrap().ending.code(), 1);
            assert_eq!(rig.run("cat; [ -c /dev/stdin ] && ls").await, "");
        }
    }

    async fn a_stream_can_be_written_while_it_is_read(rig) {
        rig.run("export GREETING=hello").await;
        let script = Script::new("read -r name; echo $GREETING $name; cat").streaming_stdin();
        let mut running = rig.shell().await.start(script).await.unwrap();
        let mut stdin = running.take_stdin().unwrap();
        stdin.write_all(b"moon\n").await.unwrap();
        assert_eq!(running.next().await, Ok(Output::Stdout("hello moon\n".into())));
        stdin.shutdown().await.unwrap();
        drop(stdin);
        assert_eq!(running.next().await, Ok(Output::End(Ending::Exited(0))));
    }

    async fn a_survivor_lives_on_and_cannot_write_into_the_next_command(rig) {
        let survivor = "(for n in $(seq 40); do echo noise; sleep 0.01; done; seq 99999; echo alive >late) & echo launched";
        assert!(rig.run(survivor).await.contains("launched"));
        assert_eq!(rig.run("until [ -e late ]; do sleep 0.01; done; echo mine").await, "mine");
    }

    async fn long_output_is_cut_and_saved_where_commands_can_read_it(rig) {
        let outcome = rig.execute(Script::new("seq 400000")).await;
        assert!(outcome.output.starts_with("1\n2\n") && outcome.output.ends_with("399999\n400000"));
        assert_eq!(outcome.omitted_chars, 2_688_895 - 50_000);
        let path = outcome.saved_to.unwrap();
        assert_eq!(rig.run(&format!("seq 400000 | cmp - {path} && stat -c %a {path}")).await, "600");
        let litter = "cd ${P%/*}; touch -d '8 days ago' $P; touch mine output-{1..60}.txt; touch -d yesterday mine";
        rig.run(&format!("P={path}; {litter}")).await;
        let path = rig.execute(Script::new("yes | head -c 12000000")).await.saved_to.unwrap();
        assert_eq!(rig.run(&format!("wc -c <{path}; ls | wc -l; ls mine")).await, "10485760\n51\nmine");
    }

    async fn a_pty_is_a_controlling_terminal_and_keeps_state(rig) {
        let command = "[ -t 0 -a -t 1 -a -t 2 ] && stty size; echo tty >/dev/tty; export ON_PTY=1; exit 2";
        let outcome = rig.execute(Script::new(command).pty()).await;
        assert_eq!((outcome.output.as_str(), outcome.ending), ("40 120\ntty", Ending::Exited(2)));
        assert_eq!(rig.run("echo $ON_PTY; ls").await, "1");
    }

    async fn nothing_waits_for_keys_on_a_foreground_pty(rig) {
        let outcome = rig.execute(Script::new("cat; read -r line; echo $? $PAGER; printenv TERM").pty()).await;
        assert_eq!(outcome.output, "1 cat\nxterm");
        assert_eq!(rig.run("printenv PAGER TERM").await, "1: ");
        rig.execute(Script::new("export PAGER=more").pty()).await;
        assert_eq!(rig.execute(Script::new("echo $PAGER").pty()).await.output, "cat");
        assert_eq!(rig.run("echo $PAGER").await, "more");
    }
}

#[tokio::test]
async fn channels_are_reused() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    for _ in 0..30 {
        assert_eq!(rig.shell().await.raw(Script::new("cat").stdin("x")).await.unwrap().stdout, b"x");
    }
    assert!(rig.counts.channels.load(Ordering::SeqCst) < 15);
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_script_that_never_started_is_reported_as_unavailable() {
    let rig = Rig::new(Kind::Local, |_| {});
    let shell = rig.shell().await;
    let refusals = [
        shell.execute(Script::new("touch ran\0")).await.err(),
        shell.start(Script::new("touch ran").workdir(".\0")).await.err(),
    ];
    for refusal in refusals {
        assert!(matches!(&refusal, Some(Error::Unavailable(message)) if message.contains("NUL")), "{refusal:?}");
    }
    assert_eq!(rig.run("ls").await, "");
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn an_option_that_does_not_suit_the_way_of_running_is_dropped() {
    let rig = Rig::new(Kind::Local, |_| {});
    let raw = rig.shell().await.raw(Script::new("cat; echo done").streaming_stdin().workdir("/absent")).await;
    assert_eq!(&raw.unwrap().stdout[..], b"done\n");
    let lenient = rig.execute(Script::new("cat; echo done").streaming_stdin().max_output(1)).await;
    assert_eq!(lenient.output, "done");
    rig.pool.shutdown().await;
}
