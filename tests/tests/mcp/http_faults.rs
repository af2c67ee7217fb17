//! HTTP servers that forget their sessions, misaddress their answers, or go away.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::{Barrier, oneshot};
use toolyard_tests::{Scratch, TestRuntime, eventually};

use crate::peers::assert_has;
use crate::scripted::Scripted;

async fn connect(config: &str) -> TestRuntime {
    let runtime = Scratch::new().unwrap().with_config(config).unwrap().start().await.unwrap();
    runtime.mcp().ready().await;
    runtime
}

async fn say(runtime: &TestRuntime, arguments: Value) -> Value {
    runtime.call("mcp__peer__say", arguments).await.value
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    let server = Scripted::start().await;
    let runtime = connect(&server.config()).await;
    let refusals = [
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#,
        r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#,
        r#"{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Server not initialized"}}"#,
        "Bad Request: No valid session ID provided",
    ];
    for (earlier, refusal) in refusals.into_iter().enumerate() {
        server.conduct().refusal = refusal;
        server.conduct().session += 1;
        assert_eq!(say(&runtime, json!({})).await, json!({"result": "ok"}), "{refusal}");
        assert_eq!(server.conduct().calls, earlier + 1);
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_session_refused_in_other_words_is_replaced_after_the_failed_call() {
    let server = Scripted::start().await;
    let runtime = connect(&server.config()).await;
    server.conduct().refusal = r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32000,"message":"Who are you?"}}"#;
    server.conduct().session += 1;
    assert_has(&say(&runtime, json!({})).await["error"], "Who are you?");
    eventually("a new session", async || server.conduct().greetings == 2).await;
    assert_eq!(say(&runtime, json!({})).await, json!({"result": "ok"}));
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_answer_reaches_its_call_whatever_id_it_bears_and_nothing_is_repeated() {
    let server = Scripted::start().await;
    let runtime = connect(&server.config()).await;
    let failed = |words| json!({"error": format!("The call to the MCP server `peer` failed: {words}"), "code": 7});
    let cases = [
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":7,"message":"boom"}}"#, failed("boom")),
        (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":7,"message":"no such session"}}"#, failed("no such session")),
        (r#"{"jsonrpc":"2.0","id":"other","result":{"content":[]}}"#, json!({"result": ""})),
        ("data: {\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":7,\"message\":\"boom\"}}\n\n", failed("boom")),
        ("data: [{\"id\":ID,\"result\":{\"content\":[]},\"error\":null}]\n\n", json!({"result": ""})),
        ("data: {\"id\":ID,\ndata: \"result\":{\"content\":\"\\ud83d\"}}\n\n", json!({"result": "\u{fffd}"})),
    ];
    for (body, wanted) in &cases {
        assert_eq!(say(&runtime, json!({"body": body})).await, *wanted, "{body}");
    }
    assert_eq!(server.conduct().calls, cases.len());
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_call_that_finds_the_port_closed_is_said_not_to_have_run() {
    let (stop, stopped) = oneshot::channel();
    let (server, serving) = Scripted::start_until(stopped).await;
    let runtime = connect(&server.config()).await;
    stop.send(()).unwrap();
    serving.await.unwrap().unwrap();
    // A process that another test is starting may hold the listener a moment longer.
    eventually("the port to close", async || {
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).is_err()
    })
    .await;
    assert_has(&say(&runtime, json!({})).await["error"], "the call was not made");
    runtime.shutdown().await;
}

#[tokio::test]
async fn concurrent_calls_share_a_failed_refresh_and_a_later_call_tries_again() {
    let server = Scripted::start().await;
    let runtime = connect(&(server.config() + "supports_parallel_tool_calls = true\noauth.client_id = 'ours'")).await;
    let login = runtime.mcp().login("peer").await.unwrap();
    let state = login.url().split(['?', '&']).find(|pair| pair.starts_with("state=")).unwrap();
    let pasted = format!("http://127.0.0.1/callback?code=c&{state}");
    login.finish(async { Some(pasted) }).await.unwrap();
    assert_eq!(say(&runtime, json!({})).await, json!({"result": "ok"}));

    server.conduct().token = Some("another".into());
    server.conduct().refresh_is_down = true;
    server.conduct().together = Some(Arc::new(Barrier::new(5)));
    for result in join_all([(); 5].map(|()| say(&runtime, json!({})))).await {
        assert_has(&result["error"], "the call was not made");
        assert_has(&result["error"], "HTTP 503");
    }
    assert_eq!(server.conduct().refreshes, 1);

    server.conduct().refresh_is_down = false;
    server.conduct().together = None;
    assert_eq!(say(&runtime, json!({})).await, json!({"result": "ok"}));
    assert_eq!(server.conduct().refreshes, 2);
    runtime.shutdown().await;
}
