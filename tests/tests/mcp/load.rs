//! The server with clients that do not read, with more clients than descriptors, and as it ends.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};
use toolyard_tests::{PATIENCE, Scratch, binary, eventually_blocking};

use crate::http_server::{Http, answer};
use crate::peers::{Running, hello, request};

#[test]
fn a_client_that_does_not_read_is_held_back_and_loses_nothing() {
    const TOO_MANY: usize = 5_000;
    let scratch = Scratch::new().unwrap();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut command = scratch.command(binary!());
    command.args(["mcp", "serve"]).stdin(OwnedFd::from(theirs.try_clone().unwrap())).stdout(OwnedFd::from(theirs));
    let _server = Running(command.spawn().unwrap());
    drop(command);

    // Each answer is large. The padding makes the requests fill the socket soon after the server stops reading.
    let listing = json!({"_meta": {"padding": "x".repeat(1_500)}});
    writeln!(ours, "{}", request(0, "initialize", hello())).unwrap();
    ours.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    let mut sent = 1;
    loop {
        match ours.write_all(format!("{}\n", request(sent, "tools/list", listing.clone())).as_bytes()) {
            Ok(()) => sent += 1,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
            Err(cause) => panic!("{cause}"),
        }
        assert!(sent < TOO_MANY, "the server reads without end");
    }

    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    let answers = BufReader::new(&ours).lines().take(sent);
    let mut ids: Vec<_> =
        answers.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..sent as u64));
    ours.shutdown(Shutdown::Both).unwrap();
}

#[test]
fn at_shutdown_calls_over_http_get_their_result_so_far_in_both_eras() {
    let mut http = Http::start(512, "[mcp.http]\ndrain_seconds = 1");
    let command = |file| format!("echo $((6 * 7)) so far; touch {file}; sleep 120");
    let calls = [http.run_statelessly(&command("a")), http.run_in_a_session(&command("b"))];
    let both_run = || ["a", "b"].iter().all(|file| http.scratch.work().join(file).exists());
    eventually_blocking("the commands to run", || both_run().then_some(()));

    http.terminate();
    for call in calls {
        let text = answer(call);
        assert!(text.starts_with("HTTP/1.1 200") && text.contains("42 so far"), "{text}");
    }
    let status = eventually_blocking("the server to exit", || http.server.0.try_wait().unwrap());
    assert_eq!(status.code(), Some(143));
}

#[test]
fn more_clients_than_descriptors_wait_their_turn() {
    let http = Http::start(256, "");
    let calls: Vec<_> = (0..280).map(|number| http.run_statelessly(&format!("echo $(({number} + 1))x"))).collect();
    for (number, call) in calls.into_iter().enumerate() {
        let text = answer(call);
        assert!(text.contains(&format!(r#"\"{}x\""#, number + 1)), "{text}");
    }
}
