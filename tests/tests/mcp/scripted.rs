//! A Streamable HTTP server of the older era and its authorization server, which misbehave on request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::{Barrier, oneshot};
use tokio::task::JoinHandle;

#[derive(Default)]
pub(crate) struct Conduct {
    /// The only session that is known.
    pub session: usize,
    /// The body of the 400 for any other. `ID` stands for the request's id.
    pub refusal: &'static str,
    /// How many times `initialize` has come.
    pub greetings: usize,
    /// How many calls have reached the tool.
    pub calls: usize,
    /// The only token that is accepted, if one is needed.
    pub token: Option<String>,
    /// Holds each 401 back until several are due.
    pub together: Option<Arc<Barrier>>,
    pub refreshes: usize,
    pub refresh_is_down: bool,
    /// The authorization server takes the address of a Client ID Metadata Document as a client's id.
    pub takes_metadata_documents: bool,
    /// The authorization server's metadata says nothing of PKCE.
    pub omits_pkce: bool,
    /// The `client_id` in the form of each request for tokens, still encoded.
    pub token_clients: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Scripted {
    pub url: String,
    conduct: Arc<Mutex<Conduct>>,
    /// Bound and not listening, it keeps the port from other tests once the server has stopped.
    _port: Arc<TcpSocket>,
}

impl Scripted {
    pub(crate) async fn start() -> Self {
        Self::start_until(oneshot::channel().1).await.0
    }

    /// The task ends once a word has come and the port is closed.
    pub(crate) async fn start_until(stop: oneshot::Receiver<()>) -> (Self, JoinHandle<std::io::Result<()>>) {
        let [port, listener] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        for socket in [&port, &listener] {
            socket.set_reuseport(true).unwrap();
        }
        listener.bind(port.local_addr().unwrap()).unwrap();
        let listener = listener.listen(64).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let resource = json!({"resource": format!("{url}/mcp"), "authorization_servers": [url]});
        let server = Self { url, conduct: Arc::default(), _port: Arc::new(port) };
        let router = Router::new()
            .route("/mcp", post(answer))
            .route("/token", post(issue))
            .route("/.well-known/oauth-protected-resource/mcp", get(Json(resource)))
            .route("/.well-known/oauth-authorization-server", get(describe_authority))
            .with_state(server.clone());
        let stopped = async {
            if stop.await.is_err() {
                std::future::pending().await
            }
        };
        (server, tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future()))
    }

    /// The settings of a server named `peer`, to which more keys can be appended.
    pub(crate) fn config(&self) -> String {
        format!("[mcp_servers.peer]\nurl = '{}/mcp'\nprotocol = 'legacy'\ntimeout = 90\n", self.url)
    }

    pub(crate) fn conduct(&self) -> MutexGuard<'_, Conduct> {
        self.conduct.lock().unwrap()
    }
}

fn raw(status: StatusCode, body: &str, id: &Value) -> Response {
    let kinds = [("{", "application/json"), ("data:", "text/event-stream"), ("", "text/plain")];
    let (_, kind) = kinds.into_iter().find(|(start, _)| body.starts_with(start)).unwrap();
    (status, [("content-type", kind)], body.replace(":ID", &format!(":{id}"))).into_response()
}

/// The tool `say` answers `ok`, or with the `body` that it is given.
async fn answer(State(server): State<Scripted>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let has = |name: &str, value: String| headers.get(name).is_some_and(|given| *given == value);
    let (token, together) = {
        let conduct = server.conduct();
        (conduct.token.clone(), conduct.together.clone())
    };
    if token.is_some_and(|token| !has("authorization", format!("Bearer {token}"))) {
        if let Some(together) = together {
            together.wait().await;
        }
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let mut conduct = server.conduct();
    let id = &request["id"];
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => {
            conduct.greetings += 1;
            let about = json!({"name": "scripted", "version": "0"});
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
        }
        _ if !has("mcp-session-id", conduct.session.to_string()) => {
            return raw(StatusCode::BAD_REQUEST, conduct.refusal, id);
        }
        _ if id.is_null() => return StatusCode::ACCEPTED.into_response(),
        "tools/list" => json!({"tools": [{"name": "say", "inputSchema": {"type": "object"}}]}),
        "tools/call" => {
            conduct.calls += 1;
            if let Some(body) = request["params"]["arguments"]["body"].as_str() {
                return raw(StatusCode::OK, body, id);
            }
            json!({"content": [{"type": "text", "text": "ok"}]})
        }
        _ => json!({}),
    };
    let session = [("mcp-session-id", conduct.session.to_string())];
    (session, Json(json!({"jsonrpc": "2.0", "id": id, "result": result}))).into_response()
}

async fn describe_authority(State(server): State<Scripted>) -> Json<Value> {
    let url = &server.url;
    let conduct = server.conduct();
    let mut authority = json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "response_types_supported": ["code"],
        "client_id_metadata_document_supported": conduct.takes_metadata_documents,
    });
    if !conduct.omits_pkce {
        authority["code_challenge_methods_supported"] = json!(["S256"]);
    }
    Json(authority)
}

/// Gives `expires_in` as text, as some identity providers do.
async fn issue(State(server): State<Scripted>, form: String) -> Response {
    let form: HashMap<_, _> = form.split('&').filter_map(|pair| pair.split_once('=')).collect();
    let mut conduct = server.conduct();
    conduct.refreshes += usize::from(form["grant_type"] == "refresh_token");
    conduct.token_clients.extend(form.get("client_id").map(|id| (*id).to_owned()));
    if conduct.refresh_is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let token = format!("made-up-access-{}", conduct.refreshes);
    conduct.token = Some(token.clone());
    let mut tokens = json!({"access_token": token, "token_type": "bearer", "expires_in": "3600"});
    tokens["refresh_token"] = "made-up-refresh".into();
    Json(tokens).into_response()
}
