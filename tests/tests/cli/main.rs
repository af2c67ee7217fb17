//! The program as a person runs it.
#![cfg(test)]

mod cp;
mod signals;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary};

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {}{}", self.stdout, self.stderr))
    }
}

fn run_with_input(scratch: &Scratch, arguments: &[&str], input: &str) -> Ran {
    let mut command = scratch.command(binary!());
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn run(scratch: &Scratch, arguments: &[&str]) -> Ran {
    run_with_input(scratch, arguments, "")
}

fn scratch() -> Scratch {
    Scratch::new().unwrap()
}

fn tool_names(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    let tools = run(scratch, &[&["tools", "--format", "mcp"], flags].concat()).json();
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[test]
fn call_prints_the_result_and_nothing_else() {
    let ran = run(&scratch(), &["call", "terminal", r#"{"command": "echo hi; exit 3"}"#]);
    assert_eq!(ran.json(), json!({"output": "hi", "exit_code": 3, "error": null}));
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
}

#[test]
fn call_reads_stdin_even_with_a_byte_order_mark() {
    let ran = run_with_input(&scratch(), &["call", "terminal", "-"], "\u{feff}{\"command\": \"echo é\"}\r\n");
    assert_eq!(ran.json()["output"], "é");
}

#[test]
fn call_exits_with_one_on_an_error() {
    let scratch = scratch();
    for (tool, arguments, wanted) in [
        ("termnal", "{}", "Did you mean `terminal`?"),
        ("terminal", "{command: ls}", "not valid JSON"),
        ("terminal", "{}", "`command` is required"),
        ("terminal", r#"{"command": "touch ran", "background": "true"}"#, "toolyard mcp serve"),
    ] {
        let ran = run(&scratch, &["call", tool, arguments]);
        assert!(ran.json()["error"].as_str().is_some_and(|error| error.contains(wanted)), "{}", ran.stdout);
        assert_eq!(ran.code, Some(1));
    }
    assert!(!scratch.work().join("ran").exists());
}

#[test]
fn the_log_shows_each_call_in_its_span() {
    let ran = run(&scratch().with_variable("TOOLYARD_LOG", "toolyard_dispatch=debug"), &["call", "todo"]);
    assert!(ran.stderr.contains(r#"call{tool="todo" agent="main"}"#), "{}", ran.stderr);
    assert_eq!(ran.json()["todos"], json!([]));
}

#[test]
fn tools_prints_a_table_or_definitions() {
    let scratch = scratch();
    let table = run(&scratch, &["tools"]).stdout;
    assert!(table.lines().any(|line| line.split_whitespace().take(2).eq(["file", "read_file"])), "{table}");
    for (format, schema) in [
        ("openai", "/function/parameters"),
        ("openai-responses", "/parameters"),
        ("anthropic", "/input_schema"),
        ("mcp", "/inputSchema"),
    ] {
        let tools = run(&scratch, &["tools", "--format", format, "--toolsets", "terminal"]).json();
        assert_eq!(tools[1].pointer(schema).unwrap()["required"], json!(["command"]));
    }
}

#[test]
fn toolsets_come_from_flags_then_variables_then_the_file() {
    let config = "toolsets = ['mine']\n[custom_toolsets.mine]\ntools = ['patch']\nincludes = ['terminal']";
    let scratch = scratch().with_config(config).unwrap();
    assert_eq!(tool_names(&scratch, &[]), ["patch", "process", "terminal"]);
    assert_eq!(tool_names(&scratch, &["--disable-toolsets", "terminal,hermes-cli"]), ["patch"]);
    let scratch = scratch.with_variable("TOOLYARD_TOOLSETS", "todo");
    assert_eq!(tool_names(&scratch, &[]), ["todo"]);
    assert_eq!(tool_names(&scratch, &["--toolsets", "terminal"]), ["process", "terminal"]);
    assert!(run(&scratch, &["call", "terminal", r#"{"command": "true"}"#]).stdout.contains("not enabled"));
}

#[test]
fn a_wrong_setting_is_named_and_nothing_runs() {
    let scratch = scratch();
    std::fs::write(scratch.work().join("other.toml"), "[terminal]\ntimout = 1").unwrap();
    for (flag, value, wanted) in [
        ("--toolsets", "files", "Did you mean `file`?"),
        ("--disable-toolsets", "nonsense", "`nonsense`"),
        ("--backend", "dokcer", "`dokcer`"),
        ("--approvals", "maybe", "ask, deny, off"),
        ("--config", "absent.toml", "absent.toml"),
        ("--config", "other.toml", "other.toml: `terminal.timout`"),
        ("--mcp-config", "absent.json", "absent.json"),
    ] {
        let ran = run(&scratch, &[flag, value, "call", "terminal", r#"{"command": "touch ran"}"#]);
        assert!(ran.stderr.contains(wanted), "{}", ran.stderr);
        assert_eq!((ran.code, &*ran.stdout), (Some(2), ""));
    }
    assert!(!scratch.work().join("ran").exists());
}

#[test]
fn doctor_says_what_works_and_what_does_not() {
    let has_line =
        |ran: &Ran, start: [&str; 2]| ran.stdout.lines().any(|line| line.split_whitespace().take(2).eq(start));
    let healthy = run(&scratch().with_config("[custom_toolsets.mine]\ntools = ['pacth']").unwrap(), &["doctor"]);
    assert!(has_line(&healthy, ["note", "toolsets"]) && healthy.stdout.contains("`pacth`"));
    assert!(healthy.code == Some(0) && has_line(&healthy, ["ok", "backend"]), "{}", healthy.stdout);
    assert!(has_line(&healthy, ["note", "web_search"]) && healthy.stdout.contains("SEARXNG_URL"));

    let occupied = scratch();
    let file = occupied.work().join("file");
    std::fs::write(&file, "").unwrap();
    let damaged = scratch();
    std::fs::create_dir(damaged.home().join("conversations")).unwrap();
    std::fs::write(damaged.home().join("conversations/conversations.db"), "garbage".repeat(999)).unwrap();
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let no_model = format!("[delegation]\nbase_url = 'http://{}/v1'", deaf.local_addr().unwrap());
    for (scratch, subject) in [
        (damaged, "conversations"),
        (scratch().with_config(&no_model).unwrap(), "model"),
        (scratch().with_config("[mcp.http]\ntokens = ['']").unwrap(), "mcp.http"),
        (scratch().with_config("[termnal]").unwrap(), "settings"),
        (scratch().with_config("[mcp_servers.gone]\ncommand = './absent'").unwrap(), "mcp-gone"),
        (occupied.with_variable("TOOLYARD_HOME", file.display()), "home"),
        (scratch().with_variable("TOOLYARD_DISABLE_TOOLSETS", "all"), "tools"),
    ] {
        let ran = run(&scratch, &["doctor"]);
        assert!(ran.code == Some(1) && has_line(&ran, ["FAIL", subject]), "{}", ran.stdout);
    }
}

#[test]
fn doctor_waits_a_slow_server_out_and_says_why_it_failed() {
    let config = "[mcp_servers.mute]\ncommand = 'sleep'\nargs = ['600']\nconnect_timeout = 16";
    let ran = run(&scratch().with_config(config).unwrap(), &["doctor"]);
    assert!(ran.code == Some(1) && ran.stdout.contains("within 16 s (connect_timeout)"), "{}", ran.stdout);
}

#[test]
fn completions_need_no_settings() {
    let scratch = scratch().with_config("not TOML").unwrap();
    for shell in ["bash", "zsh", "fish"] {
        let ran = run(&scratch, &["completions", shell]);
        assert!(ran.code == Some(0) && ran.stdout.contains("disable-toolsets"), "{shell}");
    }
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = scratch().command(binary!()).args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn call_prints_plain_text_on_request() {
    let todos = r#"{"todos": [{"id": "a", "content": "Plan", "status": "pending"}]}"#;
    assert_eq!(run(&scratch(), &["call", "todo", todos, "--results", "text"]).stdout, "[pending] a: Plan\n");
    let ran = run(&scratch().with_variable("TOOLYARD_RESULTS", "text"), &["call", "todo", "{oops"]);
    assert!(ran.stdout.starts_with("Error: The arguments are not valid JSON"), "{}", ran.stdout);
    assert_eq!(ran.code, Some(1));
}
