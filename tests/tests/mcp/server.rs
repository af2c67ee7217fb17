//! `toolyard mcp serve`.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, venv};

use crate::peers::{Running, assert_has, has_ended, python, stdio_peer, until};

fn over_both(scenario: &str) {
    official_client(scenario, "stdio");
    official_client(scenario, "http");
}

fn official_client(scenario: &str, transport: &str) {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let mut config = "[mcp.http]\nmax_request_bytes = 10000\nmax_idle_workspaces = 8\n".to_owned();
    if scenario == "relay" {
        config += &stdio_peer(&bin, &scratch, "sdk_server.py");
    }
    let scratch = scratch.with_config(&config).unwrap();
    let output = python(&bin, &scratch, "official_client.py").args([scenario, transport, binary!()]).output().unwrap();
    assert!(output.status.success(), "over {transport}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_official_client_lists_tools_and_commits_in_separate_calls() {
    over_both("git");
}

#[test]
fn calls_overlap_can_be_cancelled_and_carry_images_and_events() {
    over_both("calls");
}

#[test]
fn approvals_are_elicited_and_the_command_runs_once() {
    over_both("approvals");
}

#[test]
fn an_outside_servers_changes_and_progress_reach_our_client() {
    over_both("relay");
}

#[test]
fn http_checks_the_token_host_origin_and_size() {
    official_client("gate", "http");
}

#[test]
fn http_clients_share_state_only_by_naming_a_workspace() {
    official_client("workspaces", "http");
}

#[test]
fn a_session_is_unknown_to_any_other_token() {
    official_client("sessions", "http");
}

#[test]
fn a_request_that_cannot_be_read_is_answered_and_not_run() {
    let scratch = Scratch::new().unwrap();
    let (input, mut requests) = std::io::pipe().unwrap();
    writeln!(requests, "no JSON at all\n{}", request(0, "initialize", hello())).unwrap();
    let (mut server, _) = Running::start(scratch.command(binary!()).args(["mcp", "serve"]).stdin(input));
    let mut ask = |id, command: &str| {
        let call = request(id, "tools/call", json!({"name": "terminal", "arguments": {"command": command}}));
        writeln!(requests, "{}", call.replace("HALF", r"\ud83d")).unwrap();
        serde_json::from_str::<Value>(&server.next_line()).unwrap()
    };
    let refusal = ask(1, "touch ran # HALF");
    assert_eq!(json!([refusal["id"], refusal["error"]["code"]]), json!([1, -32700]), "{refusal}");
    assert_has(&ask(2, "test -e ran || echo $((6 * 7))x")["result"], "42x");
}

fn request(id: usize, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

fn hello() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}})
}

/// Node's clients hand a server sockets, not pipes.
#[tokio::test]
async fn the_end_of_input_or_a_signal_ends_running_commands() {
    for signal in [None, Some("-TERM"), Some("-INT")] {
        let scratch = Scratch::new().unwrap();
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut command = scratch.command(binary!());
        command.args(["mcp", "serve"]).stdin(OwnedFd::from(theirs.try_clone().unwrap())).stdout(OwnedFd::from(theirs));
        let mut server = Running(command.spawn().unwrap());
        let call = json!({"name": "terminal", "arguments": {"command": "sleep 120 & echo $! > pid; wait"}});
        writeln!(ours, "{}\n{}", request(0, "initialize", hello()), request(1, "tools/call", call)).unwrap();
        let pid = || serde_json::from_slice::<Value>(&std::fs::read(scratch.work().join("pid")).ok()?).ok();
        until("the command runs", || pid().is_some()).await;
        match signal {
            Some(signal) => drop(Command::new("sh").args(["-c", &format!("kill {signal} {}", server.0.id())]).output()),
            None => ours.shutdown(std::net::Shutdown::Write).unwrap(),
        }
        until("the server exits", || has_ended(&server.0.id().into())).await;
        assert!(server.0.wait().unwrap().code().is_some() && has_ended(&pid().unwrap()), "{signal:?}");
    }
}
