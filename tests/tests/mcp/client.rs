//! A runtime as the client of a server on the official SDK.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::mcp::{Answer, Elicitor, Form, Sample, Sampler, SamplingRequest, ServerState};
use toolyard::protocol::Attachment;
use toolyard::registry::{BoxError, CancellationToken};
use toolyard::toolsets::Format;
use toolyard_tests::{Scratch, eventually, is_running, program, venv};

use crate::peers::{Running, assert_has, notes, python, stdio_peer};

struct Handlers;

#[async_trait]
impl Sampler for Handlers {
    async fn sample(&self, request: SamplingRequest) -> Result<Sample, BoxError> {
        Ok(Sample::new("echo", format!("{} in {}", request.turns[0].text, request.max_tokens)))
    }
}

#[async_trait]
impl Elicitor for Handlers {
    async fn elicit(&self, form: Form) -> Answer {
        Answer::Accept(serde_json::from_value(json!({"name": form.message, "age": 36})).unwrap())
    }
}

async fn connect(scratch: &Scratch, config: &str) -> Runtime {
    let builder = scratch.builder().settings(toolyard::Settings::from_toml(config).unwrap());
    let runtime = builder.sampler(Arc::new(Handlers)).elicitor(Arc::new(Handlers)).build().await.unwrap();
    runtime.mcp().ready().await;
    runtime
}

async fn call(runtime: &Runtime, tool: &str, arguments: Value) -> Value {
    runtime.call(&format!("mcp__peer__{tool}"), arguments).await.value
}

async fn check_results(runtime: &Runtime) {
    let older = call(runtime, "older", json!({"person": {"name": "Ada", "age": 1}, "years": "2"})).await;
    assert_eq!(older["structuredContent"], json!({"name": "Ada", "age": 3}), "{older} {:?}", runtime.mcp());
    let picture = runtime.call("mcp__peer__picture", json!({})).await;
    assert_eq!(picture.value, json!({"result": "a dot"}));
    assert_eq!(picture.attachments, [Attachment::Image { media_type: "image/png".into(), data: b"\x89PNG".into() }]);
    assert_has(&call(runtime, "fail", json!({})).await["error"], "out of cheese");
    assert_has(&call(runtime, "list_resources", json!({})).await["resources"], "memo://today");
    assert_eq!(call(runtime, "read_resource", json!({"uri": "memo://today"})).await, json!({"result": "buy milk"}));
    assert_has(&call(runtime, "list_prompts", json!({})).await["prompts"], "review");
    let prompt = call(runtime, "get_prompt", json!({"name": "review", "arguments": {"lines": 3}})).await;
    assert_eq!(prompt["messages"], json!([{"role": "user", "content": "Review 3 lines"}]));
}

async fn check_handlers(runtime: &Runtime) {
    assert_has(&call(runtime, "summarize", json!({"text": "x".repeat(2_000)})).await["error"], "max_request_bytes");
    assert_eq!(call(runtime, "summarize", json!({"text": "hi"})).await["result"], "echo: hi in 50");
    assert_has(&call(runtime, "summarize", json!({"text": "hi"})).await["error"], "max_rpm");
    assert_eq!(call(runtime, "greet", json!({})).await["result"], "Hello Who are you?, 36");
}

async fn check_cancellation(runtime: &Runtime, scratch: &Scratch) {
    let token = CancellationToken::new();
    let context = runtime.context().with_cancellation(token.clone()).with_progress(move |_| token.cancel());
    assert_has(&context.invoke("mcp__peer__linger", json!({})).await.value["error"], "cancelled");
    eventually("the server to stop the call", async || notes(scratch) == "stopped\n").await;
}

/// Goes through all that a connection does, and ends with a crash in the middle of a call.
async fn exercise(transport: &str, era: &str) {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let listen = |port: &str| Running::start(python(&bin, &scratch, "sdk_server.py").args([transport, port]));
    let server = (transport != "stdio").then(|| listen("0"));
    let path = if transport == "sse" { "sse" } else { "mcp" };
    let mut config = match &server {
        Some((_, port)) => format!("[mcp_servers.peer]\nurl = 'http://127.0.0.1:{port}/{path}'\n"),
        None => stdio_peer(&bin, &scratch, "sdk_server.py"),
    };
    config +=
        &format!("protocol = '{era}'\nsampling = {{ max_rpm = 1, max_tokens_cap = 50, max_request_bytes = 999 }}");
    let runtime = connect(&scratch, &config).await;
    check_results(&runtime).await;
    let status = runtime.mcp().status().remove(0);
    assert_eq!(status.transport.to_string(), transport);
    let is_stateless = era == "auto" && transport != "sse";
    assert_eq!(status.protocol.unwrap() == "2026-07-28", is_stateless);
    check_handlers(&runtime).await;
    assert_has(&call(&runtime, "interrupt", json!({})).await, if is_stateless { "legacy" } else { "Who?" });
    check_cancellation(&runtime, &scratch).await;

    call(&runtime, "grow", json!({})).await;
    let has = |tool: &str| runtime.host().registry().get(tool).is_some();
    eventually("the toolset to be rebuilt", async || has("mcp__peer__sprout") && !has("mcp__peer__fail")).await;

    let crash = call(&runtime, "crash", json!({})).await;
    assert_has(&crash["error"], "was not repeated");
    assert!(!crash.to_string().contains("timed out"), "{crash}");
    let _restarted = server.map(|(dead, port)| {
        drop(dead);
        listen(&port)
    });
    assert_eq!(call(&runtime, "picture", json!({})).await, json!({"result": "a dot"}));
    assert_eq!(notes(&scratch), "stopped\ncrash\n");
    runtime.shutdown().await;
}

#[tokio::test]
async fn stdio_in_the_stateless_era() {
    exercise("stdio", "auto").await;
}

#[tokio::test]
async fn stdio_in_the_older_era() {
    exercise("stdio", "legacy").await;
}

#[tokio::test]
async fn http_in_the_stateless_era() {
    exercise("http", "auto").await;
}

#[tokio::test]
async fn http_in_the_older_era() {
    exercise("http", "legacy").await;
}

#[tokio::test]
async fn sse_found_by_falling_back() {
    exercise("sse", "auto").await;
}

#[tokio::test]
async fn a_stdio_server_is_filtered_confined_timed_out_and_ended() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap().with_variable("PRIVATE", "mine").with_variable("XDG_X", "x");
    let config = stdio_peer(&bin, &scratch, "sdk_server.py")
        + "timeout = 4\nenv = { GIVEN = '${PRIVATE}!' }\nsuspicious_descriptions = 'block'\n\
           tools = { include = ['variables', 'linger', 'start_child', 'poisoned'], exclude = ['linger'], prompts = false }";
    let runtime = connect(&scratch, &config).await;
    let entries = runtime.host().registry().entries();
    let ours = entries.iter().filter(|entry| entry.toolset() == "mcp-peer").map(|entry| &entry.name()[11..]);
    assert_eq!(Vec::from_iter(ours), ["linger", "list_resources", "read_resource", "start_child", "variables"]);
    assert_has(&json!(runtime.mcp().status()[0].warnings), "mcp__peer__poisoned is blocked");

    let variables = call(&runtime, "variables", json!({})).await["structuredContent"].take();
    assert_eq!(json!([variables["GIVEN"], variables["XDG_X"], variables["PRIVATE"]]), json!(["mine!", "x", null]));
    assert_has(&call(&runtime, "linger", json!({})).await["error"], "timed out after 4 s");
    eventually("the server to stop the call", async || notes(&scratch) == "stopped\n").await;

    let pids = call(&runtime, "start_child", json!({})).await["structuredContent"]["result"].take();
    assert!(is_running(&pids[0]) && is_running(&pids[1]));
    runtime.shutdown().await;
    eventually("the server and its child to end", async || !is_running(&pids[0]) && !is_running(&pids[1])).await;
    assert_eq!(runtime.mcp().status()[0].state, ServerState::Stopped);
}

#[tokio::test]
async fn five_hundred_tools_fold_behind_search_and_one_is_found_and_called() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let runtime = connect(&scratch, &stdio_peer(&bin, &scratch, "many_tools.py")).await;
    assert_eq!(runtime.mcp().status()[0].tools, 500, "{:?}", runtime.mcp());
    let full = json!(Format::OpenAi.render_all(&runtime.context().tools().await)).to_string().len();
    let shown = json!(runtime.definitions(Format::OpenAi).await).to_string().len();
    assert!(shown * 10 < full, "{shown} of {full}");
    let found = runtime.call("tool_search", json!({"query": "archive an invoice"})).await.value;
    let result = runtime.call("tool_call", json!({"name": found["matches"][0]["name"], "arguments": {"id": 7}})).await;
    assert_eq!(result.value, json!({"result": "archive-invoice 7"}));
    runtime.shutdown().await;
}

fn make_certificates(scratch: &Scratch, openssl: &Path) {
    let signed =
        "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("authority", ""), ("server", signed), ("client", signed)] {
        let args = format!(
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        let output = scratch.command(openssl).args(args.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test]
async fn tls_settings_and_headers_are_used() {
    let (Some(bin), Some(openssl)) = (venv("mcp"), program("openssl")) else { return };
    let scratch = Scratch::new().unwrap();
    make_certificates(&scratch, &openssl);
    let (_server, port) = Running::start(python(&bin, &scratch, "sdk_server.py").arg("tls"));
    let folder = scratch.work();
    let scratch = scratch.with_variable("DIR", folder.display());
    let trust = "ssl_verify = '${DIR}/authority.pem'";
    let identity = "client_cert = '${DIR}/client.pem'\nclient_key = '${DIR}/client.key'";
    let server = |name, trust, identity| {
        format!(
            "[mcp_servers.{name}]\nurl = 'https://127.0.0.1:{port}/mcp'\nheaders.x-team = 'red'\n{trust}\n{identity}\n"
        )
    };
    let servers = [
        server("anonymous", trust, ""),
        server("careless", "ssl_verify = false", identity),
        server("peer", trust, identity),
        server("wary", "", identity),
    ];
    let runtime = connect(&scratch, &servers.concat()).await;
    let connected = runtime.mcp().status().into_iter().map(|status| status.state == ServerState::Connected);
    assert_eq!(Vec::from_iter(connected), [false, true, true, false], "{:?}", runtime.mcp());
    assert_eq!(call(&runtime, "header", json!({"name": "x-team"})).await["result"], "red");
    runtime.shutdown().await;
}
