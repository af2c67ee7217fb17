//! Which outside servers a command starts and waits for.

use std::path::Path;

use axum::{Json, Router};
use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, venv};

use crate::peers::{assert_has, notes, stdio_peer, toolyard};

/// A server that notes its start, and a model whose answer is the names of its tools.
async fn scratch(bin: &Path) -> Scratch {
    let name_tools = async |Json(request): Json<Value>| {
        let tools = request["tools"].as_array().into_iter().flatten();
        let names = Value::from_iter(tools.map(|tool| tool["function"]["name"].clone()));
        Json(json!({"choices": [{"message": {"content": names.to_string()}}]}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = format!("[delegation]\nbase_url = 'http://{}/v1'\n", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(name_tools)).into_future());
    let toolsets = "[custom_toolsets]\none.tools = ['mcp__peer__bare']\nouter.includes = ['peer']\n";
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(bin, &scratch, "odd_server.py") + "protocol = 'legacy'\n" + &model + toolsets;
    scratch.with_config(&config).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_the_toolsets_leave_out_is_not_started() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = scratch(&bin).await;
    for flag in ["--toolsets=terminal", "--disable-toolsets=mcp-peer", "--disable-toolsets=outer"] {
        for command in [&["tools"][..], &["run", "go"], &["doctor"]] {
            let output = scratch.command(binary!()).arg(flag).args(command).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        assert_has(&toolyard(&scratch, &[flag, "call", "mcp__peer__bare"])["error"], "not enabled");
    }
    toolyard(&scratch, &["call", "delegate_task", r#"{"goal": "go", "toolsets": ["file"]}"#]);
    assert_eq!(notes(&scratch), "");

    assert_eq!(toolyard(&scratch, &["--toolsets=terminal", "mcp", "list", "--json"])[0]["state"], "connected");
    for flag in ["--toolsets=one", "--toolsets=outer", "--disable-toolsets=one"] {
        assert!(toolyard(&scratch, &[flag, "call", "mcp__peer__bare"]).is_object());
    }
    assert_eq!(notes(&scratch), "start\n".repeat(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delegation_waits_for_the_servers_that_it_names() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = scratch(&bin).await;
    for arguments in [
        json!({"goal": "go", "toolsets": ["mcp-peer"]}),
        json!({"goal": "go", "toolsets": "peer"}),
        json!({"tasks": [{"goal": "go", "toolsets": ["file", "peer"]}]}),
    ] {
        let result = toolyard(&scratch, &["call", "delegate_task", &arguments.to_string()]);
        assert!(result["results"][0]["summary"].to_string().contains("mcp__peer__bare"), "{result}");
    }
}
