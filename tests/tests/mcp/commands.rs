//! Outside servers from the command line.

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, eventually, is_running, venv};

use crate::peers::{Running, assert_has, python, stdio_peer, toolyard};

#[test]
fn the_reference_servers_answer_toolyard_call() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let servers =
        json!({"time": {"command": bin.join("mcp-server-time")}, "git": {"command": bin.join("mcp-server-git")}});
    std::fs::write(scratch.work().join("servers.json"), json!({"mcpServers": servers}).to_string()).unwrap();
    let call = |tool, arguments: Value| {
        toolyard(&scratch, &["--mcp-config", "servers.json", "call", tool, &arguments.to_string()])
    };
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert_has(&call("mcp__time__convert_time", zones)["result"], "21:00");
    call("terminal", json!({"command": "git init -q && touch new.txt"}));
    assert_has(&call("mcp__git__git_status", json!({"repo_path": scratch.work()}))["result"], "new.txt");

    let tools = toolyard(&scratch, &["tools", "--format", "mcp", "--mcp-config", "servers.json", "--toolsets", "time"]);
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    let own = ["convert_time", "get_current_time", "get_prompt", "list_prompts", "list_resources", "read_resource"];
    assert_eq!(json!(names), json!(own.map(|name| format!("mcp__time__{name}"))));
}

#[test]
fn broken_servers_are_reported_and_no_built_in_tool_starts_them() {
    let config = "[mcp_servers]\n\
        absent = { command = '/not/installed' }\n\
        dying = { command = 'sh', args = ['-c', 'touch started; echo no licence >&2; exit 4'] }\n\
        mute = { command = 'sleep', args = ['120'], connect_timeout = 0.5 }\n\
        off = { command = 'sleep', enabled = false }\n\
        unset = { url = 'http://127.0.0.1/${NOT_SET_ANYWHERE}' }\n";
    let scratch = Scratch::new().unwrap().with_config(config).unwrap();
    assert_eq!(toolyard(&scratch, &["call", "terminal", r#"{"command": "ls"}"#])["output"], "");
    assert_has(&toolyard(&scratch, &["call", "mcp__dying__x"])["error"], "no licence");
    let listed = toolyard(&scratch, &["mcp", "list", "--json"]);
    for (index, part) in ["cannot start", "no licence", "connect_timeout", "disabled", "NOT_SET"].iter().enumerate() {
        assert_has(&listed[index], part);
    }
}

#[tokio::test]
async fn a_mute_server_delays_no_call_and_ends_when_we_are_killed() {
    let stubborn = r#"['-c', 'trap "" TERM; echo $$ > pid; exec sleep 120']"#;
    let config = format!("[mcp_servers.mute]\ncommand = 'sh'\nargs = {stubborn}\nconnect_timeout = 600");
    let scratch = Scratch::new().unwrap().with_config(&config).unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "t", "version": "1"},
    });
    let params = json!({"name": "terminal", "arguments": {"command": "echo $((6 * 7))x"}, "_meta": meta});
    let (input, mut requests) = std::io::pipe().unwrap();
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    std::io::Write::write_all(&mut requests, format!("{request}\n").as_bytes()).unwrap();
    let (server, reply) = Running::start(scratch.command(binary!()).args(["mcp", "serve"]).stdin(input));
    assert!(reply.contains("42x"), "{reply}");
    let pid = || serde_json::from_slice::<Value>(&std::fs::read(scratch.work().join("pid")).ok()?).ok();
    eventually("the mute server to run", async || pid().is_some()).await;
    drop(server);
    eventually("the mute server to end", async || !is_running(pid().unwrap())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_binary_samples_with_its_model_and_asks_on_its_terminal() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "sdk_server.py");
    let scratch = scratch.with_config(&config).unwrap();
    let mut at_a_terminal = python(&bin, &scratch, "at_a_terminal.py");
    let shown = at_a_terminal.args([binary!(), "call", "mcp__peer__greet"]).output().unwrap().stdout;
    assert_has(&String::from_utf8_lossy(&shown).into(), "Hello Ada, 36");

    let echo = async |axum::Json(request): axum::Json<Value>| {
        let message = json!({"role": "assistant", "content": request["messages"].to_string()});
        axum::Json(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
    let args = ["call", "mcp__peer__summarize", r#"{"text": "a long tale"}"#, "--model", "echo", "--base-url", &url];
    assert_has(&toolyard(&scratch, &args)["result"], "a long tale");
}
