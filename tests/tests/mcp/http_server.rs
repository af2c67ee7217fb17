//! The program as an HTTP server, and a client that writes each request by hand.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use toolyard_tests::{PATIENCE, Scratch, binary};

use crate::peers::{Running, hello, request};

pub(crate) const TOKEN: &str = "made-up-token";

pub(crate) struct Http {
    pub(crate) server: Running,
    address: String,
    pub(crate) scratch: Scratch,
}

impl Http {
    pub(crate) fn start(open_files: usize, config: &str) -> Self {
        let scratch = Scratch::new().unwrap().with_config(config).unwrap().with_variable("TOOLYARD_MCP_TOKEN", TOKEN);
        let launch = format!(r#"ulimit -n {open_files} && exec "$0" mcp serve --http 0 2>&1"#);
        let (server, notice) =
            Running::start(scratch.command("bash").args(["-c", &launch, binary!()]).stdin(Stdio::null()));
        let address = notice.trim_start_matches("Serving MCP at http://").trim_end_matches("/mcp").into();
        Self { server, address, scratch }
    }

    pub(crate) fn terminate(&self) {
        let stop = format!("kill -TERM {}", self.server.0.id());
        assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    }

    /// Sends these bytes, and returns the connection on which the answer will come.
    pub(crate) fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut connection = TcpStream::connect(&self.address).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(bytes).unwrap();
        connection
    }

    fn post(&self, headers: &str, body: &str) -> TcpStream {
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\
             Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n{headers}"
        );
        self.send(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
    }

    pub(crate) fn run_statelessly(&self, command: &str) -> TcpStream {
        self.call_statelessly("terminal", &json!({"command": command}))
    }

    pub(crate) fn call_statelessly(&self, tool: &str, arguments: &Value) -> TcpStream {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": "t", "version": "1"},
        });
        let call = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let headers = format!("MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n");
        self.post(&headers, &request(1, "tools/call", call))
    }

    pub(crate) fn run_in_a_session(&self, command: &str) -> TcpStream {
        let greeting = answer(self.post("", &request(0, "initialize", hello())));
        let session = greeting.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
        let headers = format!("{session}\r\n");
        answer(self.post(&headers, r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#));
        self.post(&headers, &request(1, "tools/call", json!({"name": "terminal", "arguments": {"command": command}})))
    }
}

pub(crate) fn answer(mut connection: TcpStream) -> String {
    let mut text = String::new();
    connection.read_to_string(&mut text).unwrap();
    text
}
