//! A harness's calls on the wire: the workspace tools, `/files`, `/health`, `/metrics` and draining.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, eventually_blocking};

use crate::http_server::{Http, TOKEN, answer};
use crate::peers::{Running, hello, request};

const WITH_TOOLS: &str = r#"toolsets = ["terminal", "workspaces"]"#;
const SECRET: &str = "made-up-secret-0123456789";

struct OverStdio {
    server: Running,
    answers: BufReader<ChildStdout>,
    scratch: Scratch,
}

impl OverStdio {
    fn start(flags: &[&str]) -> Self {
        let scratch = Scratch::new().unwrap().with_variable("OPENAI_API_KEY", SECRET);
        let mut command = scratch.command(binary!());
        command.args(["mcp", "serve"]).args(flags).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = Running(command.spawn().unwrap());
        let mut started = Self { answers: BufReader::new(server.0.stdout.take().unwrap()), server, scratch };
        started.request("initialize", hello());
        started
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{}", request(1, method, params)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    fn workspace_tools(&mut self) -> usize {
        self.request("tools/list", json!({})).to_string().matches(r#""name":"workspace_"#).count()
    }
}

impl Http {
    fn call(&self, tool: &str, arguments: Value) -> Value {
        let response = answer(self.call_statelessly(tool, &arguments));
        let reply = response.lines().map(|line| line.trim_start_matches("data: ")).rfind(|line| line.starts_with('{'));
        let reply: Value = serde_json::from_str(reply.expect(&response)).unwrap();
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    /// Makes a request with the token, and returns the head and the body of its answer.
    fn fetch(&self, method_and_path: &str, body: &[u8]) -> (String, Vec<u8>) {
        let mut response = Vec::new();
        self.send(&[&head_of(method_and_path, body.len()), body].concat()).read_to_end(&mut response).unwrap();
        let head_length = response.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        (String::from_utf8(response[..head_length].to_vec()).unwrap(), response.split_off(head_length + 4))
    }

    fn status_without_token(&self, path: &str) -> String {
        answer(self.send(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()))[9..12].to_owned()
    }
}

fn head_of(method_and_path: &str, length: usize) -> Vec<u8> {
    format!("{method_and_path} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}\r\n\r\n").into()
}

#[test]
fn the_tools_are_off_unless_they_are_asked_for() {
    for flags in [&[][..], &["--toolsets", "all"]] {
        let mut server = OverStdio::start(flags);
        assert_eq!(server.workspace_tools(), 0);
        assert!(server.call("workspace_exec", json!({"argv": ["true"]}))["error"].is_string());
    }
    for flags in [&["--workspaces"][..], &["--toolsets", "workspaces"]] {
        assert_eq!(OverStdio::start(flags).workspace_tools(), 6);
    }
    let http = Http::start(512, "");
    assert!(http.call("workspace_exec", json!({"argv": ["true"]}))["error"].is_string());
    assert!(http.fetch("GET /files?path=/etc/passwd", b"").0.contains(" 404 "));
    assert_eq!(http.call("workspace_list", json!({})), json!({"workspaces": []}));
}

#[test]
fn an_exact_result_is_json_and_is_neither_masked_nor_cut() {
    let mut server = OverStdio::start(&["--workspaces", "--results", "text"]);
    let text = format!("{SECRET} {}\n\n", "x".repeat(300_000));
    let result = server.call("workspace_exec", json!({"script": r"cat; printf '\377' >&2; exit 124", "stdin": text}));
    assert!(result["stdout"] == text);
    assert_eq!(
        json!([result["outcome"], result["exit_code"], result["stderr_base64"]]),
        json!(["exited", 124, "/w=="])
    );

    let result = server.call("workspace_exec", json!({"script": "echo long; kill $$", "max_output_bytes": 2}));
    let fields = ["outcome", "signal", "stdout", "stdout_truncated", "stdout_bytes"].map(|name| &result[name]);
    assert_eq!(json!(fields), json!(["signaled", 15, "lo", true, 5]));
    for (arguments, kind) in [
        (json!({"argv": ["true"], "script": "true"}), "invalid_arguments"),
        (json!({"argv": []}), "invalid_arguments"),
        (json!({"argv": ["true"], "timeot": 1}), "invalid_arguments"),
        (json!({"argv": ["true"], "cwd": "missing"}), "not_found"),
        (json!({"argv": ["true"], "user": "54321"}), "unsupported"),
    ] {
        assert_eq!(server.call("workspace_exec", arguments.clone())["kind"], kind, "{arguments}");
    }
}

#[test]
fn the_guard_judges_an_exact_command() {
    let http = Http::start(512, &format!("{WITH_TOOLS}\n[approvals]\ndeny = ['touch *']"));
    assert_eq!(http.call("workspace_exec", json!({"argv": ["touch", "made"]}))["kind"], "blocked");
    assert!(!http.scratch.work().join("made").exists());
}

#[test]
fn a_workspace_over_stdio_is_listed_and_takes_files_of_this_machine() {
    let mut server = OverStdio::start(&["--workspaces"]);
    let work = server.scratch.work();
    fs::create_dir(work.join("task")).unwrap();
    fs::write(work.join("sent"), b"\0\x01\x02").unwrap();
    assert_eq!(server.call("workspace_open", json!({"workspace": "a", "cpus": 1}))["kind"], "unsupported");
    let spec = json!({"workspace": "a", "directory": "task", "env": {"SEED": "7"}, "ttl_seconds": 3600});
    assert_eq!(server.call("workspace_open", spec)["status"], "open");
    assert_eq!(server.call("terminal", json!({"workspace": "a", "command": "echo $SEED"}))["output"], "7");

    let upload = json!({"workspace": "a", "path": "in", "host_path": work.join("sent"), "mode": "640"});
    assert_eq!(server.call("workspace_upload", upload)["bytes"], 3);
    let path = work.join("task/in");
    let expected = json!({"path": path, "type": "file", "mode": "640", "bytes": 3, "content_base64": "AAEC"});
    assert_eq!(server.call("workspace_download", json!({"workspace": "a", "path": "in"})), expected);
    let refusal = server.call("workspace_download", json!({"workspace": "a", "path": "."}));
    assert_eq!(json!([refusal["kind"], refusal["path"]]), json!(["is_directory", work.join("task")]));

    let row = server.call("workspace_list", json!({}))["workspaces"][0].take();
    assert_eq!(
        json!([row["workspace"], row["state"], row["sandbox"], row["env"]]),
        json!(["a", "open", "running", null])
    );
}

#[test]
fn a_workspace_whose_time_is_up_says_so() {
    let http = Http::start(512, "");
    assert_eq!(http.call("workspace_open", json!({"workspace": "a", "ttl_seconds": 0.2}))["status"], "open");
    let is_gone = || (http.call("workspace_list", json!({}))["workspaces"] == json!([])).then_some(());
    eventually_blocking("the workspace to expire", is_gone);
    let refusal = http.call("terminal", json!({"workspace": "a", "command": "true"}));
    assert!(refusal["error"].as_str().unwrap().contains("time to live"), "{refusal}");
}

#[test]
fn over_http_files_stream_and_the_servers_own_cannot_be_named() {
    let http = Http::start(512, WITH_TOOLS);
    let work = http.scratch.work();
    let bytes: Vec<u8> = (0..=255).cycle().take(5_000_000).collect();
    assert!(http.fetch("PUT /files?path=a%20b/data&mode=600", &bytes).0.contains(" 200 "));
    let (head, body) = http.fetch("GET /files?path=a%20b/data", b"");
    assert!(head.contains("toolyard-mode: 600") && body == bytes, "{head}");
    let (_, archive) = http.fetch("GET /files?path=a%20b&archive=true", b"");
    assert!(http.fetch("PUT /files?path=copy&archive=true", &archive).0.contains(" 200 "));
    assert!(fs::read(work.join("copy/data")).unwrap() == bytes);

    let (head, body) = http.fetch("PUT /files?path=copy", &bytes);
    assert!(head.contains(" 409 ") && String::from_utf8_lossy(&body).contains("is_directory"), "{head}");
    assert!(http.fetch("GET /files?path=missing", b"").0.contains(" 404 "));
    assert_eq!(http.status_without_token("/files?path=copy/data"), "401");
    for tool in ["workspace_upload", "workspace_download"] {
        assert_eq!(http.call(tool, json!({"path": "copy/data", "host_path": work.join("own")}))["kind"], "unsupported");
    }

    let cut_short = http.send(&[head_of("PUT /files?path=copy/data", 9_000_000), vec![7; 4_500_000]].concat());
    let entries = || fs::read_dir(work.join("copy")).unwrap().count();
    eventually_blocking("a piece to be staged", || (entries() == 2).then_some(()));
    cut_short.shutdown(Shutdown::Both).unwrap();
    eventually_blocking("the piece to be removed", || (entries() == 1).then_some(()));
    assert!(fs::read(work.join("copy/data")).unwrap() == bytes);
}

#[test]
fn metrics_count_calls_and_need_the_token() {
    let http = Http::start(512, "");
    http.call("workspace_open", json!({"workspace": "a"}));
    http.call("terminal", json!({"workspace": "a", "command": "true"}));
    http.call("invented", json!({"workspace": "a"}));
    assert_eq!([http.status_without_token("/health"), http.status_without_token("/metrics")], ["200", "401"]);
    let metrics = String::from_utf8(http.fetch("GET /metrics", b"").1).unwrap();
    for expected in [
        r#"toolyard_calls_total{tool="terminal",outcome="ok"} 1"#,
        r#"toolyard_calls_total{tool="unknown",outcome="unknown_tool"} 1"#,
        r#"toolyard_call_duration_seconds_count{tool="terminal"} 1"#,
        r#"toolyard_sandboxes{state="running"} 1"#,
        r#"toolyard_faults_total{kind="lost"} 0"#,
        "toolyard_workspaces 1",
        "toolyard_calls_under_way 0",
        "toolyard_queued_requests 0",
    ] {
        assert!(metrics.lines().any(|line| line == expected), "{expected} is not in {metrics}");
    }
}

#[test]
fn sigterm_refuses_new_calls_and_lets_those_under_way_finish() {
    let mut http = Http::start(512, "[mcp.http]\ndrain_seconds = 600");
    let work = http.scratch.work();
    let under_way = http.run_statelessly("touch begun; until [ -e go ]; do sleep 0.05; done; echo $((6 * 7)) done");
    eventually_blocking("the command to run", || work.join("begun").exists().then_some(()));
    http.terminate();
    eventually_blocking("draining to begin", || (http.status_without_token("/health") == "503").then_some(()));
    let refusal = http.call("terminal", json!({"command": "touch late"}));
    assert!(refusal["error"].as_str().unwrap().contains("takes no new calls") && !work.join("late").exists());

    fs::write(work.join("go"), "").unwrap();
    assert!(answer(under_way).contains("42 done"));
    eventually_blocking("the server to exit", || http.server.0.try_wait().unwrap());
}
