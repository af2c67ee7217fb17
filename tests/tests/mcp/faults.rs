//! Servers that bend the protocol, freeze, or are not what the settings say.

use serde_json::json;
use toolyard_tests::{Scratch, binary, eventually, venv};

use crate::peers::{assert_has, notes, stdio_peer, toolyard};

#[tokio::test]
async fn odd_tools_and_results_cost_nothing_else() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py");
    let runtime = scratch.with_config(&config).unwrap().start().await.unwrap();
    let call = async |tool: &str, arguments| runtime.call(&format!("mcp__peer__{tool}"), arguments).await.value;
    runtime.mcp().ready().await;
    assert_eq!(runtime.mcp().status()[0].tools, 9, "{:?}", runtime.mcp());
    assert_eq!(call("echo", json!({"_top": "3"})).await, json!({"result": r#"{"$top": 3}"#}));
    let blocks = "known\n{\"type\":\"video\",\"uri\":\"x:1\"}\nuntyped";
    assert_eq!(call("blocks", json!({})).await, json!({"result": blocks}));
    assert_has(&call("refuse", json!({})).await["error"], "not today");
    assert_has(&call("huge", json!({})).await["error"], "16 MiB");
    assert_eq!(call("torn", json!({})).await, json!({"result": "half \u{fffd}"}));
    assert_eq!(call("bare", json!({})).await, json!({"result": "{}"}));
    assert_eq!(notes(&runtime.scratch), "start\n");
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_answer_that_is_nearly_json_rpc_reaches_its_call() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py") + "timeout = 90";
    let runtime = scratch.with_config(&config).unwrap().start().await.unwrap();
    runtime.mcp().ready().await;
    let ok = json!({"result": "ok"});
    let failed =
        |words, code| json!({"error": format!("The call to the MCP server `peer` failed: {words}"), "code": code});
    let mut with_data = failed("boom", 7);
    with_data["data"] = json!({"field": "x"});
    for (line, wanted) in [
        (r#"{"jsonrpc":"2.0","id":ID,"result":OK,"error":null}"#, &ok),
        (r#"{"jsonrpc":"2.0","id":ID,"method":null,"result":OK,"error":{"code":0,"message":""}}"#, &ok),
        (r#"{"id":ID,"result":OK}"#, &ok),
        (r#"[{"jsonrpc":"2.0","id":ID,"result":OK}]"#, &ok),
        (r#"{"jsonrpc":"2.0","id":ID,"result":null,"error":{"code":7,"message":"boom"}}"#, &failed("boom", 7)),
        (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":"7","message":"boom"}}"#, &failed("boom", 7)),
        (r#"{"jsonrpc":"2.0","id":ID,"error":{"message":"boom"}}"#, &failed("boom", -32603)),
        (r#"{"jsonrpc":"2.0","id":ID,"error":"boom"}"#, &failed("boom", -32603)),
        (r#"{"jsonrpc":"2.0","id":ID}"#, &failed("the answer has neither a result nor an error", -32603)),
        (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":7,"message":"boom","data":{"field":"x"}}}"#, &with_data),
    ] {
        let line = line.replace("OK", r#"{"content":[{"type":"text","text":"ok"}]}"#);
        assert_eq!(runtime.call("mcp__peer__raw", json!({"line": line})).await.value, *wanted, "{line}");
    }
    runtime.shutdown().await;
}

#[test]
fn a_null_is_sent_wherever_the_servers_schema_allows_it() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py");
    let arguments = r#"{"owner": null, "title": null, "patch": {"owner": null, "title": null}}"#;
    let result = toolyard(&scratch.with_config(&config).unwrap(), &["call", "mcp__peer__update", arguments]);
    assert_eq!(result, json!({"result": r#"{"owner": null, "patch": {"owner": null}}"#}));
}

#[test]
fn an_exclusion_that_matches_nothing_is_reported() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py") + "tools.exclude = ['ecoh', 'huge', 'get_prompt']";
    let listed = toolyard(&scratch.with_config(&config).unwrap(), &["mcp", "list", "--json"]);
    assert_eq!(listed[0]["warnings"], json!(["`exclude` names `ecoh`, which the server does not have"]));
}

#[tokio::test]
async fn a_frozen_server_is_replaced_and_its_call_is_not_repeated() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py") + "protocol = 'legacy'\ntimeout = 3\nconnect_timeout = 10";
    let runtime = scratch.with_config(&config).unwrap().start().await.unwrap();
    runtime.mcp().ready().await;
    assert_has(&runtime.call("mcp__peer__freeze", json!({})).await.value["error"], "timed out");
    eventually("the server to be replaced", async || notes(&runtime.scratch) == "start\nfreeze\nstart\n").await;
    assert_eq!(runtime.call("mcp__peer__bare", json!({})).await.value, json!({"result": "{}"}));
    runtime.shutdown().await;
}

#[test]
fn an_endless_list_of_tools_is_cut() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let config = stdio_peer(&bin, &scratch, "odd_server.py").replace(r#""stdio""#, r#""endless""#);
    let listed = toolyard(&scratch.with_config(&config).unwrap(), &["mcp", "list", "--json"]);
    assert_eq!(listed[0]["tools"], 5_000, "{listed}");
    assert_has(&listed[0]["warnings"], "first 5000 tools");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_quotes_neither_a_secret_address_nor_a_whole_page() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let open = listener.local_addr().unwrap();
    let page = async || (axum::http::StatusCode::FORBIDDEN, "<p>Keep out</p>\n".repeat(2_000));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = deaf.local_addr().unwrap();
    let config = format!("[mcp_servers]\na.url = 'http://{closed}/hunter2?key=hunter2'\nb.url = 'http://{open}/'");
    let listed = toolyard(&Scratch::new().unwrap().with_config(&config).unwrap(), &["mcp", "list", "--json"]);
    assert_has(&listed[0]["detail"], &closed.to_string());
    assert_has(&listed[1]["detail"], "403");
    assert!(!listed.to_string().contains("hunter2") && listed.to_string().len() < 2_000, "{listed}");
}

#[test]
fn toolyard_as_its_own_server_starts_once() {
    // The count ends the chain if toolyard does not.
    let wrapper = format!("echo start >> notes; [ $(wc -l < notes) -lt 4 ] && exec '{}' mcp serve", binary!());
    let scratch = Scratch::new().unwrap();
    let args = json!(["-c", wrapper]);
    let home = json!(scratch.home());
    let config = format!("[mcp_servers.own]\ncommand = 'sh'\nargs = {args}\nenv.TOOLYARD_HOME = {home}");
    let scratch = scratch.with_config(&config).unwrap();
    assert_has(&toolyard(&scratch, &["call", "mcp__own__terminal", r#"{"command": "echo $((6 * 7))x"}"#]), "42x");
    assert_eq!(notes(&scratch), "start\n");
}
