//! `toolyard mcp serve`.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, eventually, is_running, venv};

use crate::peers::{Running, assert_has, hello, python, request, stdio_peer};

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
fn one_http_clients_approval_does_not_cover_another() {
    official_client("approvals_apart", "http");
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
        eventually("the command to run", async || pid().is_some()).await;
        match signal {
            Some(signal) => drop(Command::new("sh").args(["-c", &format!("kill {signal} {}", server.0.id())]).output()),
            None => ours.shutdown(std::net::Shutdown::Write).unwrap(),
        }
        eventually("the server to exit", async || !is_running(server.0.id())).await;
        assert!(server.0.wait().unwrap().code().is_some() && !is_running(pid().unwrap()), "{signal:?}");
    }
}

/// A server over stdio that has been greeted.
struct Greeted {
    server: Running,
    instructions: String,
}

impl Greeted {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let (input, mut requests) = std::io::pipe().unwrap();
        writeln!(requests, "{}", request(0, "initialize", hello())).unwrap();
        let (mut server, greeting) =
            Running::start(scratch.command(binary!()).args(flags).args(["mcp", "serve"]).stdin(input));
        server.0.stdin = Some(OwnedFd::from(requests).into());
        let greeting: Value = serde_json::from_str(&greeting).unwrap();
        Self { server, instructions: greeting["result"]["instructions"].as_str().unwrap().into() }
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{}", request(1, method, params)).unwrap();
        serde_json::from_str::<Value>(&self.server.next_line()).unwrap()["result"].take()
    }
}

#[test]
fn the_instructions_say_where_commands_run() {
    let scratch = Scratch::new().unwrap().with_config("terminal.timeout = 77").unwrap();
    let instructions = Greeted::start(&scratch, &[]).instructions;
    let directory = format!("start in {}.", scratch.work().display());
    for part in ["local backend", std::env::consts::OS, &directory, "77 s", "50000 characters"] {
        assert!(instructions.contains(part), "no `{part}` in {instructions}");
    }
    assert!(instructions.lines().count() <= 4, "{instructions}");
}

#[test]
fn the_instructions_for_a_sandbox_need_no_sandbox() {
    let scratch = Scratch::new().unwrap().with_config("terminal.docker_image = 'made-up:1'").unwrap();
    let no_engine = format!("unix://{}/absent.sock", scratch.home().display());
    let scratch = scratch.with_variable("DOCKER_HOST", no_engine).with_variable("TERMINAL_CWD", "/project");
    let instructions = Greeted::start(&scratch, &["--backend", "docker"]).instructions;
    for part in ["docker backend", "made-up:1", "start in /project."] {
        assert!(instructions.contains(part), "no `{part}` in {instructions}");
    }
    assert!(!instructions.contains("own machine"), "{instructions}");
}

#[test]
fn todo_is_harmless_has_another_name_and_reads_as_text() {
    let scratch = Scratch::new().unwrap();
    let mut server = Greeted::start(&scratch, &["--results", "text"]);
    let listing = server.ask("tools/list", json!({}));
    let todo = listing["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "todo").unwrap();
    assert_eq!(todo["annotations"], json!({"readOnlyHint": false, "destructiveHint": false, "openWorldHint": false}));

    let todos = json!([{"id": "a", "content": "Plan", "status": "in_progress"}]);
    let result = server.ask("tools/call", json!({"name": "todo_list", "arguments": {"todos": todos}}));
    assert_eq!(result["content"], json!([{"type": "text", "text": "[in_progress] a: Plan"}]));
}
