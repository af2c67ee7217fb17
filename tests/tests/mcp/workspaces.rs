//! The workspaces of an HTTP server: its two tools, its limit, and names that are closed or refused.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolyard::Runtime;
use toolyard::dispatch::{Call, CallRecord, Hook, Observer, Outcome};
use toolyard::mcp::{HttpServer, HttpSettings};
use toolyard::protocol::{ToolError, tool_error};
use toolyard::registry::{CallContext, Restriction, async_trait};
use toolyard_tests::{Scratch, in_time};

const TOKEN: &str = "made-up-token";

/// Refuses to open a workspace in `/usr`.
struct Policy;

#[async_trait]
impl Hook for Policy {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        if call.arguments()["directory"] == "/usr" { Err(tool_error("not there")) } else { Ok(()) }
    }
}

#[derive(Default)]
struct Audit(Mutex<Vec<(String, Outcome)>>);

impl Observer for Audit {
    fn call_ended(&self, call: &CallRecord) {
        self.0.lock().unwrap().push((call.tool.clone(), call.outcome));
    }
}

struct Server {
    address: SocketAddr,
    runtime: Runtime,
    audit: Arc<Audit>,
    scratch: Scratch,
}

impl Server {
    async fn start(limit: usize, narrow: impl FnOnce(CallContext) -> CallContext) -> Self {
        let scratch = Scratch::new().unwrap();
        let audit = Arc::new(Audit::default());
        let runtime = scratch.builder().hook(Policy).observer(audit.clone()).build().await.unwrap();
        let mut settings = HttpSettings::default();
        settings.tokens = vec![TOKEN.into()];
        settings.max_idle_workspaces = limit;
        let server = HttpServer::bind("0", settings).await.unwrap();
        let address = server.address();
        tokio::spawn(server.serve(narrow(runtime.context())));
        Self { address, runtime, audit, scratch }
    }

    /// Makes one stateless request, and returns its result.
    async fn request(&self, method: &str, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": "t", "version": "1"},
        });
        let name = params["name"].as_str().map(|name| format!("Mcp-Name: {name}\r\n")).unwrap_or_default();
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let request = format!(
            "POST /mcp HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\
             Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
             MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: {method}\r\n{name}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut connection = TcpStream::connect(self.address).await.unwrap();
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        in_time("the answer", connection.read_to_string(&mut response)).await.unwrap();
        let answer = response.lines().map(|line| line.trim_start_matches("data: ")).rfind(|line| line.starts_with('{'));
        serde_json::from_str::<Value>(answer.expect(&response)).unwrap()["result"].take()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments})).await;
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    async fn run(&self, workspace: &str, command: &str) -> Value {
        self.call("terminal", json!({"workspace": workspace, "command": command})).await
    }

    async fn open(&self, workspace: &str) -> Value {
        self.call("workspace_open", json!({ "workspace": workspace })).await
    }

    async fn close(&self, workspace: &str) {
        assert_eq!(self.call("workspace_close", json!({ "workspace": workspace })).await["status"], "closed");
    }
}

#[track_caller]
fn assert_error(result: &Value, part: &str) {
    assert!(result["error"].as_str().is_some_and(|error| error.contains(part)), "wanted `{part}` in {result}");
}

#[tokio::test]
async fn the_tools_meet_hooks_and_observers_and_are_offered_to_no_other_caller() {
    let server = Server::start(8, |context| context).await;
    assert_error(&server.call("workspace_open", json!({"workspace": "task", "directory": "/usr"})).await, "not there");
    assert_eq!(server.call("workspace_open", json!({"workspace": 17})).await["workspace"], "17");
    server.close("17").await;
    let expected = [
        ("workspace_open".to_owned(), Outcome::Refused),
        ("workspace_open".to_owned(), Outcome::Succeeded),
        ("workspace_close".to_owned(), Outcome::Succeeded),
    ];
    assert_eq!(*server.audit.0.lock().unwrap(), expected);

    assert!(server.runtime.context().tools().await.iter().all(|tool| !tool.name.starts_with("workspace")));
    assert!(server.runtime.call("workspace_open", json!({"workspace": "task"})).await.value["error"].is_string());
    server.runtime.shutdown().await;
}

#[tokio::test]
async fn a_scope_can_take_the_tools_away() {
    let without = Restriction::WithoutToolsets(["workspaces".to_owned()].into());
    let server = Server::start(8, |context| context.narrowed(without)).await;
    let listing = server.request("tools/list", json!({})).await.to_string();
    assert!(listing.contains("\"terminal\"") && !listing.contains("workspace_open"), "{listing}");
    assert_error(&server.open("task").await, "not enabled");
    server.runtime.shutdown().await;
}

#[tokio::test]
async fn a_name_that_was_closed_or_refused_runs_nothing_until_it_is_opened() {
    let server = Server::start(8, |context| context).await;
    for refused in [
        json!({"workspace": "by-hook", "directory": "/usr"}),
        json!({"workspace": "by-schema", "image": {}}),
        json!({"workspace": "by-backend", "image": "python"}),
        json!({"workspace": "by-directory", "directory": "/no/such/folder"}),
    ] {
        assert!(server.call("workspace_open", refused).await["error"].is_string());
    }
    server.open("opened").await;
    server.run("named", "true").await;
    server.close("opened").await;
    server.close("named").await;

    for name in ["by-hook", "by-schema", "by-backend", "by-directory", "opened", "named"] {
        for _ in 0..2 {
            assert_error(&server.run(name, "touch ran").await, "workspace_open");
        }
        assert_eq!(server.open(name).await["status"], "open");
        assert_eq!(server.run(name, "export KEPT=yes").await["exit_code"], 0);
    }
    assert!(!server.scratch.work().join("ran").exists());
    assert_error(&server.call("workspace_open", json!({"workspace": "opened", "directory": "/"})).await, "in use");
    assert_eq!(server.run("opened", "echo $KEPT").await["output"], "yes");
    server.runtime.shutdown().await;
}

#[tokio::test]
async fn at_the_limit_a_newcomer_is_refused_unless_a_workspace_was_abandoned() {
    let server = Server::start(3, |context| context).await;
    server.open("sandbox").await;
    let job = server.call("terminal", json!({"workspace": "job", "command": "sleep 600", "background": true})).await;
    server.run("plain", "export KEPT=yes").await;
    assert_error(&server.run("newcomer", "true").await, "limit of 3 workspaces");
    assert_error(&server.open("another").await, "limit of 3 workspaces");
    assert_eq!(server.run("plain", "echo $KEPT").await["output"], "yes");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3_601)).await;
    tokio::time::resume();
    assert_eq!(server.run("newcomer", "true").await["exit_code"], 0);
    assert_error(&server.run("plain", "true").await, "closed to make room");
    assert_error(&server.run("plain", "true").await, "limit of 3 workspaces");
    let poll = json!({"workspace": "job", "action": "poll", "session_id": job["session_id"]});
    assert_eq!(server.call("process", poll).await["status"], "running");

    server.close("sandbox").await;
    assert_eq!(server.run("plain", "echo ${KEPT-afresh}").await["output"], "afresh");
    server.runtime.shutdown().await;
}
